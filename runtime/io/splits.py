"""Assigns the splits of a source to ranks.

The splits are laid end to end, and each rank gets one contiguous share of equal weight. A job that
only maps therefore keeps the order of its input.
"""

from collections.abc import Sequence

from mrgraph.ir.scan import Split, SplitRange
from mrgraph.lowering.rules.scan import SourceOp


def rank_ranges(op: SourceOp, rank: int, ranks: int) -> list[SplitRange]:
    """Returns the ranges that one rank starts with, which are the same in every pass of a scan."""
    splits = op.listing.splits
    if op.layout.partitioning:
        return partitioned_ranges(splits, rank)
    return balanced_ranges(splits, op.scan.source.split_overhead, rank, ranks)


def balanced_ranges(
    splits: Sequence[Split], split_overhead: int, rank: int, ranks: int
) -> list[SplitRange]:
    """Returns one rank's ranges. Each split weighs `split_overhead` more than its own weight."""
    total = sum(split.weight + split_overhead for split in splits)
    low, high = total * rank // ranks, total * (rank + 1) // ranks
    ranges = []
    weight_before = 0
    for number, split in enumerate(splits):
        weight = split.weight + split_overhead
        if weight_before < high and weight_before + weight > low:
            start, stop = (
                _nearest_cut(split, edge - weight_before, weight) for edge in (low, high)
            )
            if start < stop:
                ranges.append(SplitRange(number, split, start, stop))
        weight_before += weight
    return ranges


def partitioned_ranges(splits: Sequence[Split], rank: int) -> list[SplitRange]:
    """Returns the whole splits that a stored partitioning places on one rank."""
    return [
        SplitRange(number, split, split.start, split.stop)
        for number, split in enumerate(splits)
        if split.rank == rank
    ]


def _nearest_cut(split: Split, position: int, weight: int) -> int:
    """Returns the allowed cut that is nearest to the fraction `position / weight` of a split."""
    nearest = (2 * split.max_ranges * max(position, 0) + weight) // (2 * weight)
    return min(split.start + nearest * split.granularity, split.stop)
