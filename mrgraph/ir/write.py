"""The `Sink` protocol, and the node that writes a folder of part files.

Each rank that has rows writes one *part* file. The parts are *staged* in a hidden folder until the
run succeeds. The sinks themselves are in `runtime/io/sinks`.
"""

from collections.abc import Sequence
from typing import IO, Any, ClassVar, NamedTuple

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir.map import ApplyBatches
from mrgraph.ir.node import Node, frozen, short_path
from mrgraph.ir.sources import NodeWithMetadata


class Part(NamedTuple):
    """A description of the part file that one rank wrote."""

    rank: int
    name: str
    rows: int
    size: int
    # What `Sink.finish` returned for this file.
    details: Any


class OutputSummary(NamedTuple):
    """A description of a whole output, which rank 0 builds once all the parts are staged."""

    parts: Sequence[Part]
    schema: pa.Schema | None
    # The columns by which the rows are hash-partitioned across the parts, if any.
    keys: tuple[str, ...]


class Sink:
    """An output format with its options.

    A subclass stores its options in `__init__`, sets `suffix` and implements `write`. Every other
    member has a default. The sink that a `Write` node holds is never opened: each part file is
    written by a shallow copy, which gets calls of `open`, `write`, and then `finish` or `abandon`.
    """

    # The extension of a part file's name.
    suffix: ClassVar[str]
    # Whether parts are flushed to disk even if they replace no earlier output.
    always_syncs: ClassVar[bool] = False
    # Whether it can write only records that pickle.
    pickles_rows: ClassVar[bool] = False

    def open(self, file: IO[bytes], env: Any) -> None:
        """Starts a part file. `env` is this rank's `Environment`."""
        self.file = file

    def write(self, batch: Batch) -> None:
        """Appends a batch to the part file. A Table with no rows gets one empty batch."""
        raise NotImplementedError

    def finish(self) -> Any:
        """Completes the part file, and returns its `Part.details`."""

    def abandon(self) -> None:
        """Cleans up after a failure. The part file is about to be closed, and will not be kept."""

    def extra_files(self, summary: OutputSummary, env: Any) -> dict[str, bytes]:
        """Returns the files that rank 0 writes next to the parts, by name."""
        return {}

    def seconds_per_byte(self, machine: Any) -> float:
        """Returns the time to write one byte of columns, given the cost model's `Machine`."""
        seconds: float = machine.write_text
        return seconds

    def identity(self) -> tuple[Any, ...]:
        """Returns the options, which must be equal on all ranks."""
        return tuple(vars(self).values())


@frozen
class Write(NodeWithMetadata):
    """Writes its input to a folder. Its metadata is the folder's real path, checked by rank 0."""

    sink: Sink
    path: str
    overwrite: bool
    # A Table's schema, which is used if no rank receives a batch.
    schema: Any = None
    # A unique object per call, so that two writes with equal arguments are never merged into one.
    call: object

    def label(self) -> str:
        return f"{self.origin.verb} {short_path([self.path])}"

    @property
    def affects_plan(self) -> bool:
        return False


@frozen
class WriteJournal(Node):
    """Appends the output of a scan's unfinished rows to a journal for each rank, slice by slice.

    Its result, on rank 0, is batches of the extents that the ranks have written.
    """

    # The checkpoint's folder, and the start of the journals' paths.
    path: str
    prefix: str
    # A last step that infers its types. A map would hold its rows back until they are known.
    step: ApplyBatches | None = None

    def label(self) -> str:
        label = f"keep finished work in {short_path([self.path])}"
        return f"{self.step.label()}\n{label}" if self.step else label

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False
