"""The nodes that read each rank's own data, and the base class of nodes that have metadata.

Data that any rank can read is a `Source`, and is read by the node in `scan.py`.
"""

from collections.abc import Iterable, Iterator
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
class FromLocalTable(Node):
    """Each rank's own columns, as NumPy and Arrow arrays."""

    arrays: dict[str, Any]
    names: tuple[str, ...]
    # The types of all the columns in `arrays`, of which `names` are read.
    schema: pa.Schema

    @property
    def kind(self) -> str:
        return "FromTable"

    def label(self) -> str:
        return "from_local_table"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return pa.schema(map(self.schema.field, self.names))
