"""Keeps the column types of a stream the same, where each batch's types follow from its values."""

import contextlib
from collections import deque
from collections.abc import Collection, Iterator

import pyarrow as pa

from mrgraph.data import categories, tables
from mrgraph.data.batch import Batch
from mrgraph.data.markers import Marker
from mrgraph.data.promotion import has_null_type
from mrgraph.runtime.memory.budget import Budget, Spool


class InferredTypes:
    """The types that one step's batches have shown on this rank.

    A column that has had only nulls has Arrow's null type. Batches wait in a spool until a later
    one shows the real type, or until the input has ended and the other ranks have been asked.
    """

    def __init__(self, budget: Budget, schema: pa.Schema | None = None) -> None:
        self.schema = schema
        # Once a batch has been passed on, the types cannot change.
        self.is_fixed = False
        self._budget = budget
        self._waiting: deque[Spool | Marker] = deque()

    @property
    def is_incomplete(self) -> bool:
        """Whether another rank may know a type that this one does not."""
        return self._lacks_types(())

    def _lacks_types(self, unchanged: Collection[str]) -> bool:
        if self.is_fixed or self.schema is None:
            return False
        return any(has_null_type(f.type) and f.name not in unchanged for f in self.schema)

    def add(self, batch: Batch, unchanged: Collection[str]) -> Iterator[Batch]:
        """Takes a batch, and yields those that are ready. Raises if its types are different.

        The columns in `unchanged` have the types of the step's input, so they need not wait.
        """
        schema = batch.schema
        if self.is_fixed and schema == self.schema:
            yield batch
            return
        merged = schema if self.schema is None else tables.filled_schema(self.schema, schema)
        if self.is_fixed:
            tables.check_same_columns(self.schema, merged)
        self.schema = merged
        if self._lacks_types(unchanged):
            if not self._waiting or not isinstance(spool := self._waiting[-1], Spool):
                self._waiting.append(spool := Spool(self._budget))
            spool.add(batch)
        else:
            yield from self.release()
            yield tables.conform(batch, merged)

    def add_marker(self, marker: Marker) -> list[Batch]:
        """Returns the marker, unless it must wait behind batches."""
        if not self._waiting:
            return [marker]
        self._waiting.append(marker)
        return []

    def learn(self, schema: pa.Schema | None) -> None:
        """Takes the types of another rank. The verdict reports any conflict with them."""
        if schema is not None and self.is_incomplete:
            with contextlib.suppress(TypeError):
                self.schema = tables.filled_schema(self.schema, schema)

    def release(self) -> Iterator[Batch]:
        """Fixes the types as they are, and yields the batches that have waited."""
        self.is_fixed = self.schema is not None
        while self._waiting:
            if isinstance(item := self._waiting.popleft(), Marker):
                yield item
            else:
                yield from (tables.conform(batch, self.schema) for batch in item.drain())

    def close(self) -> None:
        self._waiting.clear()


class LocalTypes(InferredTypes):
    """The types of a rank's own arrays. Other ranks may have other categories, so all are asked."""

    def __init__(self, budget: Budget, schema: pa.Schema) -> None:
        super().__init__(budget, schema)
        self._known = [schema]
        self._has_categories = any(map(categories.are_in, schema.types))

    @property
    def is_incomplete(self) -> bool:
        return self._has_categories or super().is_incomplete

    def learn(self, schema: pa.Schema) -> None:
        super().learn(schema)
        self._known.append(schema)
        self._has_categories |= any(map(categories.are_in, schema.types))

    def agreed_schema(self) -> pa.Schema:
        if not self._has_categories:
            return self.schema
        # The replies arrive in any order, and all ranks must choose alike.
        return tables.common_schema(sorted(self._known, key=lambda s: s.serialize().to_pybytes()))
