"""The `Sink` protocol, and the nodes that write files.

Ranks write their rows to *part* files. The parts are *staged* in a hidden folder until the run
succeeds. The sinks themselves are in `runtime/io/sinks`.
"""

from collections.abc import Sequence
from typing import IO, Any, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir.map import ApplyBatches
from mrgraph.ir.node import Node, frozen, short_path
from mrgraph.ir.sources import NodeWithMetadata


class Part(NamedTuple):
    """A description of a part file that one rank wrote."""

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


class Joiner(Protocol):
    """The single file that rank 0 makes from the parts."""

    # The number of bytes that it has so far.
    size: int

    def read(self, part: Part, start: int, stop: int) -> bytes:
        """Returns some bytes of a part that has not been appended yet."""

    def append_part(self, part: Part, start: int, stop: int) -> None:
        """Appends some bytes of a part as they are, and deletes the part."""

    def write(self, data: bytes) -> None:
        """Appends other data, which it compresses if the parts are compressed."""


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
    # This is set before `open`. It is false if the part may follow another in a single file.
    starts_file = True

    def open(self, file: IO[bytes], env: Any) -> None:
        """Starts a part file. `env` is this rank's `Environment`."""
        self.file = file

    def write(self, batch: Batch) -> None:
        """Appends a batch to the part file. A Table with no rows gets one empty batch."""
        raise NotImplementedError

    @property
    def held_bytes(self) -> int:
        """The memory that it has reserved for rows that are not written yet."""
        return 0

    def write_held(self) -> None:
        """Writes those rows now, to make room, unless they are too few to be worth it."""

    def finish(self) -> Any:
        """Completes the part file, and returns its `Part.details`."""

    def abandon(self) -> None:
        """Cleans up after a failure. The part file is about to be closed, and will not be kept."""

    def join(self, parts: Sequence[Part], output: Joiner) -> None:
        """Makes a single file from one or more parts, on rank 0."""
        for part in parts:
            output.append_part(part, 0, part.size)

    def for_partitions(self, schema: pa.Schema, keys: Sequence[str]) -> "Sink":
        """Returns the sink for parts whose folders stand for the columns `keys` of `schema`."""
        return self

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
class Output(NodeWithMetadata):
    """Writes its input to a path. Its metadata is the real path, checked by rank 0."""

    path: str
    overwrite: bool
    # A unique object per call, so that two writes with equal arguments are never merged into one.
    call: object

    def label(self) -> str:
        return f"{self.origin.verb} {short_path([self.path])}"

    @property
    def affects_plan(self) -> bool:
        return False


@frozen
class Write(Output):
    """Writes its input to a folder of parts, or to a single file."""

    sink: Sink
    # A Table's schema, which is used if no rank receives a batch.
    schema: Any = None
    # The codec that compresses whole files.
    compression: str | None = None
    partition_by: tuple[str, ...] = ()
    single_file: bool = False


@frozen
class WriteFiles(Output):
    """Writes a folder with a file for each `(name, contents)` record of a Bag."""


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
