"""Lowers a scan to a physical operator, preceded by any passes that it needs.

When several ranks read ranges of one split, they may first have to find the record boundaries, or
count the records in the earlier ranges. If bad files are skipped, they must also agree on which of
the files that they share are bad. Each such pass ends in an all-gather of its statistics.
"""

import heapq
from collections import Counter
from collections.abc import Callable
from functools import partial

from mrgraph.ir import scan as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather
from mrgraph.lowering.physical.op import Layout, Op, Partitioning
from mrgraph.lowering.planner import Planner

_POSITION_BYTES = 8


@frozen
class SourceOp(Op):
    """One pass over this rank's splits. Its inputs are the statistics of the earlier passes."""

    scan: logical.Scan

    @property
    def listing(self) -> logical.Listing:
        listing: logical.Listing = self.scan.metadata
        return listing

    @property
    def total_weight(self) -> int:
        return sum(split.weight for split in self.listing.splits)

    def parallelism(self, ranks: int) -> int:
        """Returns how many ranks can read. Splits such as compressed files cannot be divided."""
        return max(1, min(ranks, sum(split.max_ranges for split in self.listing.splits)))

    def seconds(self, machine: Machine) -> float:
        return self.total_weight * self.scan.source.seconds_per_weight(machine)


@frozen
class FindRecordBoundaries(SourceOp):
    """Summarizes this rank's last range, so that later ranks can find their first records."""

    def label(self) -> str:
        return f"find where records begin in {self.scan.source.name}"

    def seconds(self, machine: Machine) -> float:
        return self.total_weight * machine.read_text


@frozen
class CheckFiles(SourceOp):
    """Reads this rank's ranges of the files that are read in pieces, to find the bad ones."""

    # The number of places at which one rank's share ends and the next begins.
    cuts: int
    # The files that have several splits.
    divided_files: frozenset[str]

    def label(self) -> str:
        return f"check shared files of {self.scan.source.name}"

    def seconds(self, machine: Machine) -> float:
        """Counts the divided files, and assumes that each cut falls in another large file."""
        weights = [(s.path in self.divided_files, s.weight) for s in self.listing.splits]
        others = heapq.nlargest(self.cuts, (w for is_divided, w in weights if not is_divided))
        weight = sum(w for is_divided, w in weights if is_divided) + sum(others)
        return weight * self.scan.source.seconds_per_weight(machine)


@frozen
class CountRecords(SourceOp):
    """Counts the records in this rank's last range, so that later ranks can number theirs."""

    def label(self) -> str:
        return f"count records in {self.scan.source.name}"


@frozen
class Scan(SourceOp):
    """Yields this rank's rows. If the layout is partitioned, `Split.rank` reads each split.

    Its last inputs are the key sets of `scan.filtered_keys`.
    """

    @property
    def kind(self) -> str:
        return self.scan.kind

    def label(self) -> str:
        return self.scan.source.plan_label(self.scan)


def lower_scan(node: logical.Scan, planner: Planner, *key_sets: Op) -> Op:
    node = node.replace(inputs=()) if key_sets else node
    listing: logical.Listing = node.metadata
    source, ranks = node.source, planner.context.ranks
    path_column, position_column = node.added_columns()
    passes: list[Callable[..., SourceOp]] = []
    is_cut = False
    layout = Layout()
    resumes = node.unfinished is not None
    if listing.partition_keys and listing.partition_ranks == ranks and not resumes:
        layout = Layout(Partitioning(listing.partition_keys))
    elif (ranks > 1 or resumes) and any(split.max_ranges > 1 for split in listing.splits):
        is_cut = True
    if is_cut and source.needs_earlier_ranges:
        passes.append(FindRecordBoundaries)
    if source.skips_bad_files:
        counts = Counter(split.path for split in listing.splits)
        divided = frozenset(path for path, count in counts.items() if count > 1)
        if is_cut or divided:
            passes.append(partial(CheckFiles, cuts=(ranks - 1) * is_cut, divided_files=divided))
    if is_cut and position_column and not source.offsets_are_rows:
        passes.append(CountRecords)
    statistics: tuple[Op, ...] = ()
    for make_pass in passes:
        op = make_pass(inputs=statistics, origin=node.origin, size=STATISTICS_SIZE, scan=node)
        statistics += (all_gather(op, node.origin),)
    added_bytes_per_row = _POSITION_BYTES if position_column else 0
    if path_column:
        added_bytes_per_row += max((len(split.path) for split in listing.splits), default=0)
    size = Size(listing.rows, listing.bytes + listing.rows * added_bytes_per_row, listing.bounded)
    inputs = (*statistics, *key_sets)
    return Scan(inputs=inputs, origin=node.origin, layout=layout, size=size, scan=node)
