"""What one merge means, once its inputs' types are known: what matches, and what comes out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns, keys, tables
from mrgraph.data.batch import KEY, VALUE, Batch
from mrgraph.data.columns import Column, Rows
from mrgraph.ir.merge import EITHER, LEFT, SIDES, Merge, Output, schema_of
from mrgraph.runtime.algorithms.evaluation import matching_rows
from mrgraph.runtime.algorithms.joining.band import Band
from mrgraph.runtime.algorithms.joining.masks import (
    Mask,
    null_rows,
    rows_where,
)

# A tracked side is copied to several ranks, so none can tell alone that a row has no match. Its
# rows carry a number, and the join yields reports of the numbers that matched.
NUMBER = "\0number"
REPORTS = ("\0left matched", "\0right matched")

# Some rows of a batch; None for all of them.
Chosen = tuple[Batch, Rows | None]


class JoinSpec:
    def __init__(
        self,
        merge: Merge,
        schemas: Sequence[pa.Schema | None],
        tracked: Sequence[bool] = (False, False),
    ) -> None:
        """A Table side has no schema only if it has no rows, and never declared its types."""
        self.tracked = tracked
        self.band: Band | None = None
        # For each side, keys whose rows were copied to all ranks, and that match on some rank.
        self.copied: list[keys.KeyIndex | None] = [None, None]
        self.merge = merge
        self.schemas: list[pa.Schema] = []
        if merge.tabular:
            self._resolve_types(schemas)

    def _resolve_types(self, schemas: Sequence[pa.Schema | None]) -> None:
        merge = self.merge
        if any(schema is None for schema in schemas):
            merge = merge.replace(where=None)
        for side, schema in enumerate(schemas):
            untyped = [(name, pa.null()) for name in merge.reads(side) or merge.keys[side]]
            self.schemas.append(pa.schema(untyped) if schema is None else schema)
            Batch.empty(self.schemas[side]).select(merge.keys[side])
        if merge.outputs is None:
            merge = merge.named(*([n for n in s.names if n != NUMBER] for s in self.schemas))
        self.merge = merge
        merge.check_keys(self.schemas)
        if merge.within is not None:
            fields = (self.schemas[side].field(merge.keys[side][-1]) for side in SIDES)
            self.band = Band(merge.within, *fields)
        outputs = (*(merge.outputs or ()), *merge.where_inputs)
        shared = {source: (source, side, source) for _, side, source in outputs if side == EITHER}
        self._shared_keys = schema_of(list(shared.values()), self.schemas)

    def emits_by_match(self, side: int) -> bool:
        """Whether it matters to the result which rows of this side have a match."""
        return self.merge.emits_by_match(side)

    def equal_keys(self, side: int, batch: Batch) -> list[Column]:
        return [batch[name] for name in self.merge.equal_keys(side)]

    def keyless(self, side: int, batch: Batch) -> Mask | None:
        """The rows that match nothing for a null key. In a Bag, None is a key like any other."""
        return null_rows(self.equal_keys(side, batch)) if self.merge.tabular else None

    def band_values(self, side: int, batch: Batch) -> tuple[NDArray[Any], Mask | None]:
        """The band's key on its scale, and the rows that can match nothing."""
        assert self.band
        values, absent = self.band.values(batch[self.merge.keys[side][-1]])
        keyless = self.keyless(side, batch)
        if absent is None or keyless is None:
            return values, keyless if absent is None else absent
        return values, absent | keyless

    def passing(self, chosen: Sequence[Chosen]) -> Rows:
        """The pairs for which `where` is true."""
        assert self.merge.where is not None
        return matching_rows(self.merge.where, self._table(self.merge.where_inputs, chosen, LEFT))

    def pairs(self, chosen: Sequence[Chosen], whole: int) -> Batch:
        """Result rows from each side's rows. Only on the side `whole` may none be NO_ROW."""
        if self.merge.tabular:
            return self._table(self.merge.outputs or (), chosen, whole)
        values = (columns.to_list(_column(some, VALUE)) for some in chosen)
        return Batch({KEY: _column(chosen[whole], KEY), VALUE: list(zip(*values, strict=True))})

    def no_rows(self) -> Iterator[Batch]:
        """The result's types, if it is a Table."""
        if self.merge.tabular:
            chosen = [(Batch.empty(schema), None) for schema in self.schemas]
            if self.merge.where is not None:
                self.passing(chosen)
            yield self.pairs(chosen, LEFT)

    def alone(self, side: int, batch: Batch, matched: Mask) -> Mask:
        """The rows that have no match on any rank, given those that have one here."""
        if (copied := self.copied[side]) is None:
            return ~matched
        alone: Mask = ~matched & (copied.find(self.equal_keys(side, batch)) == columns.NO_ROW)
        return alone

    def emit_unmatched(self, side: int, batch: Batch, matched: Mask) -> Iterator[Batch]:
        """What rows of a watched side give, apart from pairs, once all their matches are known."""
        if self.tracked[side]:
            if matched.any():
                yield Batch({REPORTS[side]: columns.take(batch[NUMBER], rows_where(matched))})
            return
        rows = rows_where(matched if self.merge.how == "semi" else self.alone(side, batch, matched))
        if not len(rows):
            return
        if not (self.merge.tabular or self.merge.gives_pairs):
            yield batch.select((KEY, VALUE)).take(rows)
            return
        nothing = Batch.empty(self.schemas[1 - side]) if self.schemas else Batch({VALUE: []})
        absent = np.full(len(rows), columns.NO_ROW, np.uint32)
        yield self.pairs(by_side(side, (batch, rows), (nothing, absent)), side)

    def _table(self, outputs: Sequence[Output], chosen: Sequence[Chosen], whole: int) -> Batch:
        made = {}
        for name, side, source in outputs:
            if side == EITHER:
                column = _column(chosen[whole], source)
                made[name] = tables.to_array(column, self._shared_keys.field(source).type)
            else:
                made[name] = _column(chosen[side], source)
        batch, rows = chosen[whole]
        return Batch(made, batch.rows if rows is None else len(rows))


def by_side(side: int, own: Any, other: Any) -> tuple[Any, Any]:
    """(left, right), given what belongs to `side` and what to the other."""
    return (own, other) if side == LEFT else (other, own)


def _column(chosen: Chosen, name: str) -> Column:
    batch, rows = chosen
    return batch[name] if rows is None else columns.take(batch[name], rows)
