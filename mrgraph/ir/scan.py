"""The `Source` protocol, and the node that scans a source.

A source divides its data into numbered *splits*, such as files, Parquet row groups or the parts of
a checkpoint. Before a run, rank 0 lists the splits for all ranks. Each rank then reads some whole
splits and some ranges of splits. The sources themselves are in `runtime/io/sources`.
"""

from __future__ import annotations

import builtins
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.data.markers import Position
from mrgraph.ir.expr import Expr
from mrgraph.ir.node import frozen
from mrgraph.ir.sources import NodeWithMetadata

# A scan reports a skipped file as a warning. Its topic is this text, followed by the file's path.
SKIPPED_TOPIC = "skipped file "


class Split(NamedTuple):
    """A piece of a source that can be read on its own, from offset `start` to offset `stop`.

    Offsets count the rows of a file, or its bytes if `Source.offsets_are_rows` is false.
    """

    # The file that holds the split, or "" if there is no file.
    path: str
    start: int
    stop: int
    # The work of reading the split. Ranks get equal total weights. A file's weight is in bytes.
    weight: int
    # The split may be cut into ranges at multiples of this many offsets from its start.
    granularity: int = 1
    # Anything else that the source needs to read the split. It must be picklable.
    details: Any = None
    # The rank that reads the whole split when the scan keeps a stored partitioning.
    rank: int | None = None
    # Whether it takes little longer to read in many ranges than in one.
    is_cheap_to_cut: bool = True

    @property
    def max_ranges(self) -> int:
        """The largest number of ranges that the split can be cut into."""
        return -((self.start - self.stop) // self.granularity)


class SplitRange(NamedTuple):
    """The offsets from `start` to `stop` of a split. `number` is the split's listing index."""

    number: int
    split: Split
    start: int
    stop: int

    @property
    def path(self) -> str:
        return self.split.path

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop) == (self.split.start, self.split.stop)

    @property
    def weight(self) -> float:
        return self.split.weight * (self.stop - self.start) / (self.split.stop - self.split.start)


class Listing(NamedTuple):
    """A scan's metadata: its splits in the order of their rows, and their size in memory."""

    # A split's number is its index here. No split is empty.
    splits: tuple[Split, ...]
    rows: float
    bytes: float
    # Whether the real size is known to be not much larger than this estimate.
    bounded: bool = True
    # On `partition_ranks` ranks, the rows are hash-partitioned by these columns if each split is
    # read by its `Split.rank`.
    partition_keys: tuple[str, ...] = ()
    partition_ranks: int = 0
    # The version of each split's file, packed by `runtime/io/sources/stamps.py`, and the time in
    # nanoseconds at which the listing began. The scan checks the files only if there are stamps.
    stamps: builtins.bytes = b""
    listed_at: int = 0
    # The bad files that the listing left out, each with the reason.
    skipped: tuple[tuple[str, str], ...] = ()
    # The files and folders that hold some of the rows, besides the splits' own files.
    other_files: tuple[str, ...] = ()


class ScanRequest:
    """What one rank asks of a source during a scan. All calls in that scan share one request."""

    def __init__(
        self, scan: Scan, block: int, batch_bytes: int, spill_dir: str | None = None
    ) -> None:
        # The columns to read, in the source's order. The schema is empty for a Bag.
        self.schema = pa.schema(filter(lambda f: scan.keeps(f.name), scan.source.schema or ()))
        # The source may skip rows for which the predicate is not true, and may also return them.
        self.predicate = scan.predicate
        # The runtime filters, as key columns and their `KeySet`. The same holds for their rows.
        self.key_sets: list[tuple[tuple[str, ...], Any]] = []
        # The bytes to read from a file at a time, and the target size of a batch in memory.
        self.block = block
        self.batch_bytes = batch_bytes
        self.spill_dir = spill_dir
        # The rank's memory budget. A source may use a small part of it to read faster.
        self.memory = 0
        # These are for a source that `adds_own_columns`: the names of the two columns, if they are
        # needed, and the position of the current range's first row.
        self.path_column, self.position_column = scan.added_columns()
        self.first_position = 0
        # A source that `reports_progress` keeps the fraction of the current range that it has read.
        self.progress = 0.0
        # The source may add to these counts, which go into `Run.counts`.
        self.counts: Counter[str] = Counter()
        # The source may put a warning here for each topic, which the user gets after the run.
        self.warnings: dict[str, str] = {}
        # The bad files that were left out, each with the reason. They go into `Run.skipped`.
        self.skipped: dict[str, str] = {}
        # This is the same dict if the source `skips_bad_files`, and otherwise None.
        self.bad_files = self.skipped if scan.source.skips_bad_files else None
        # The source may keep anything here between reads, such as an open file.
        self.state: Any = None
        # The size of each file, which a source of files fills in while it lists its splits.
        self.file_sizes: Mapping[str, int] = {}


@frozen
class Source:
    """Data that any rank can read, in numbered splits.

    A subclass is `@frozen`, has its options as fields, and implements `list_splits` and `read`.
    Every other member has a default. A source is pickled for `Context(ranks=)`, so it holds no open
    files.
    """

    # A Table's columns, or None for a Bag.
    schema: pa.Schema | None = None

    # The name of the scan in `Run.rows_by_rank` and `to_networkx`.
    kind = "Scan"
    # Whether the planner may ask for only some of the columns.
    prunes_columns = True
    # Whether the planner may even ask for no columns. Batches then carry only a row count.
    reads_zero_columns = True
    # Whether the planner should pass filters down in `ScanRequest.predicate`.
    uses_predicate = False
    # Whether a few rows or columns cost little to read. The planner may then take a sample, or read
    # the source twice instead of buffering its rows.
    is_cheap_to_read = False
    # Whether it is one split of which every rank has a copy, so that no rows need be sent.
    is_on_every_rank = False
    # Whether offsets count rows. If they do not, ranks call `count` to find a row's position.
    offsets_are_rows = True
    # Whether `read` yields batches of the target size. If not, the scan slices and coalesces them.
    sizes_own_batches = False
    # Whether `read` adds the path and position columns, as it must if a split has several files.
    # The scan then never slices a batch.
    adds_own_columns = False
    # Whether `read` sets `ScanRequest.progress`. If not, progress is estimated from the rows.
    reports_progress = False
    # The fixed cost of starting to read a split, in the units of `Split.weight`.
    split_overhead = 0
    # Whole splits of a Table that weigh no more than this are read by `read_together`.
    small_split_weight = 0
    # Whether a split's rows stay the same when more data is appended to its file.
    files_may_grow = False
    # Whether a file that cannot be read is left out whole. The listing leaves out those that it
    # finds, and the scan those for which `read` raises.
    skips_bad_files = False

    def list_splits(self, request: ScanRequest) -> Listing:
        """Lists the splits that the request needs, and estimates the size of its columns.

        Rank 0 calls this before each run, and sends the result to all ranks.
        """
        raise NotImplementedError

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        """Yields the rows of a range that `align` returned, with the requested columns."""
        raise NotImplementedError

    def read_together(
        self, parts: Sequence[SplitRange], request: ScanRequest
    ) -> tuple[Batch, list[int]]:
        """Returns the rows of several small splits as one batch, and each split's row count."""
        raise NotImplementedError

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        """Moves both ends of a range to record boundaries.

        Adjacent ranges must move their common end to the same offset. If `needs_earlier_ranges` is
        true, `earlier` has the summaries of the split's earlier ranges, and `own` is this range's
        summary, or None for the split's last range.
        """
        return part

    def needs_whole_batches(self, request: ScanRequest) -> bool:
        """Returns whether users rely on which rows share a batch, so that none may be sliced."""
        return False

    @property
    def needs_earlier_ranges(self) -> bool:
        """Whether the first record boundary in a range depends on all the data before the range.

        If it does, the ranks call `summarize` and exchange the results before they read.
        """
        return False

    def summarize(self, part: SplitRange, request: ScanRequest) -> Any:
        """Returns what `align` must know about this range to align the split's later ranges."""
        raise NotImplementedError

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        """Returns the number of rows in an aligned range."""
        return sum(batch.rows for batch in self.read(part, request))

    def seconds_per_weight(self, machine: Any) -> float:
        """Returns the time to read one unit of `Split.weight`, given the cost model's `Machine`."""
        return 0.0

    def scan_counts(self, request: ScanRequest) -> Mapping[str, int]:
        """Returns the entries of `Run.counts` that are counted once per scan, not once per rank."""
        return {}

    def identity(self) -> tuple[Any, ...]:
        """Returns the values that decide whether two sources of one class are equal.

        They are compared like a node's fields, both to share scans and to check that all ranks
        built the same graph.
        """
        options = (getattr(self, f.name) for f in dataclasses.fields(self) if f.name != "schema")
        return None if self.schema is None else self.schema.serialize().to_pybytes(), *options

    @property
    def name(self) -> str:
        """A short name for the data in plans, such as the name of its file."""
        return ""

    def label(self, scan: Scan) -> str:
        """Returns the scan's one-line label in a logical graph."""
        return f"{scan.origin.verb} {self.name}".rstrip()

    def plan_label(self, scan: Scan) -> str:
        """Returns the scan's label in a physical plan, which may have several lines."""
        if scan.keep is None:
            return self.label(scan)
        return f"{self.label(scan)}\ncolumns {', '.join(scan.columns() or ['(none)'])}"

    @cached_property
    def column_names(self) -> tuple[str, ...] | None:
        return None if self.schema is None else tuple(self.schema.names)


@frozen
class Scan(NodeWithMetadata):
    """Reads a source. Its metadata is a `Listing`."""

    source: Source
    # The names of the added columns for each record's file, and for its index in that file. A Bag
    # has no column names, so any name turns the option on.
    path_column: str | None = None
    position_column: str | None = None
    # The columns that remain after column pruning, or None for all columns.
    keep: tuple[str, ...] | None = None
    # A pushed-down filter. The source may skip rows for which it is not true, but does not have to.
    predicate: Expr | None = None
    # The columns that each input, which is a `KeySet`, will filter. The source may skip rows whose
    # keys are not in those sets.
    filtered_keys: tuple[tuple[str, ...], ...] = ()
    # The statistics from a sample of the rows, if the planner has any.
    sampled: Any = None
    # If this is set, only the rows between these pairs of positions are read, in any order, and
    # each slice of them is followed by a `Finished` marker.
    unfinished: tuple[tuple[Position, Position], ...] | None = None

    @property
    def needs_passes(self) -> bool:
        """Whether a range can be read only after a pass over its split's earlier ranges."""
        counts_records = self.added_columns()[1] and not self.source.offsets_are_rows
        return bool(self.source.needs_earlier_ranges or counts_records)

    @property
    def kind(self) -> str:
        return self.source.kind

    def label(self) -> str:
        return self.source.label(self)

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if self.source.column_names is None:
            return None
        names = (*self.source.column_names, *filter(None, (self.path_column, self.position_column)))
        return names if self.keep is None else tuple(filter(self.keeps, names))

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        if self.source.schema is None:
            return None
        types = {field.name: field.type for field in self.source.schema}
        types |= {self.path_column: pa.string(), self.position_column: pa.int64()}
        return pa.schema([(name, types[name]) for name in self.columns() or ()])

    def added_columns(self) -> tuple[str | None, str | None]:
        """Returns the names of the path and position columns, with None for one not needed."""
        path, position = (
            name if self.keeps(name) else None for name in (self.path_column, self.position_column)
        )
        return path, position

    def keeps(self, column: str | None) -> bool:
        """Returns whether a column is still needed after column pruning."""
        return self.keep is None or column in self._kept

    @cached_property
    def _kept(self) -> frozenset[str]:
        return frozenset(self.keep or ())
