"""The nodes that read each rank's own data, and the base class of nodes that have metadata.

Data that any rank can read is a `Source`, and is read by the node in `scan.py`.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from mrgraph.ir.node import Node, frozen


@frozen
class NodeWithMetadata(Node):
    """A node whose plan or run depends on state outside the graph, such as files.

    Before a run, rank 0 collects that state (see `driver/metadata.py`) and sends it to all ranks.
    Lowering finds it in `metadata`.
    """

    metadata: Any = None

    @property
    def affects_plan(self) -> bool:
        """Whether planning needs the metadata. If not, drawing a plan does not collect it."""
        return True


class LocalRecords:
    """The iterable that this rank passed to `from_local`."""

    def __init__(self, records: Iterable[Any]) -> None:
        self.records = records
        self._used = False

    def take(self) -> Iterable[Any]:
        """Returns the records. Raises if an iterator is reused, as it would silently be empty."""
        if self._used and isinstance(self.records, Iterator):
            raise ValueError(
                "an earlier run has used up the iterator given to from_local:"
                " persist() the collection, or pass a list"
            )
        self._used = True
        return self.records


@frozen
class FromLocal(Node):
    """Reads the records that each rank passed to `from_local`."""

    local: LocalRecords


@frozen
class FromLocalTable(Node):
    """Reads the NumPy and Arrow arrays that each rank passed to `from_local_table`."""

    arrays: dict[str, Any]
    names: tuple[str, ...]
    # The types of all the columns in `arrays`. Only the columns in `names` are read.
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
