"""Nodes that start a graph from data in memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrgraph.ir.node import Node, frozen


@frozen
class Inspected(Node):
    """A node whose plan depends on the outside world.

    Before a run, rank 0 calls `inspect(node, settings)` in the node's runtime module, and lowering
    finds the result here.
    """

    metadata: Any = None

    @property
    def affects_plan(self) -> bool:
        """False if only a run needs the facts, so that drawing a plan need not ask for them."""
        return True


@frozen
class FromSequence(Node):
    """Records that every rank has; each takes its own stretch."""

    records: Sequence[Any]
    length: int

    def label(self) -> str:
        return f"from_sequence, {self.length:,} records"


class LocalRecords:
    """One rank's iterable. An iterator would be silently empty in a second run, so that raises."""

    def __init__(self, records: Iterable[Any]) -> None:
        self.records = records
        self._used = False

    def take(self) -> Iterable[Any]:
        if self._used and isinstance(self.records, Iterator):
            raise ValueError(
                "an earlier run has used up the iterator given to from_local:"
                " persist() the collection, or pass a list"
            )
        self._used = True
        return self.records


@frozen
class FromLocal(Node):
    """Each rank's own records."""

    local: LocalRecords


@frozen
class FromTable(Node):
    """A dict of NumPy and Arrow arrays: the same on all ranks, or each rank's own."""

    data: Any
    names: tuple[str, ...]
    # The types of all the columns in `data`, of which `names` are read.
    schema: pa.Schema
    # Rows and bytes, when all ranks have the same data.
    size: tuple[int, int] | None

    def label(self) -> str:
        return f"from_table, {self.size[0]:,} rows" if self.size else "from_local_table"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return pa.schema(map(self.schema.field, self.names))
