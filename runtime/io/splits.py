"""Assigns the splits of a source to ranks.

The splits are laid end to end, and each rank starts with one contiguous share of equal weight. A
job that only maps therefore keeps the order of its input.
"""

from collections.abc import Sequence
from itertools import pairwise

from mrgraph.ir.scan import Split, SplitRange
from mrgraph.lowering.rules.scan import SourceOp
from mrgraph.settings import Settings

# A range that cannot be cut during the scan is cut beforehand, into at most this many.
_MAX_EARLY_CUTS, _MIN_BLOCKS_PER_EARLY_CUT = 16, 4
# Unfinished checkpoints number their rows by the fixed ranges, so these must never change.
_FIXED_RANGES, _MIN_FIXED_WEIGHT, _MAX_FIXED_WEIGHT = 1024, 16, 64 << 20


def rank_ranges(op: SourceOp, rank: int, ranks: int, settings: Settings) -> list[SplitRange]:
    """Returns the ranges that one rank starts with, which are the same in every pass of a scan."""
    splits, overhead = op.listing.splits, op.scan.source.split_overhead
    if op.layout.partitioning:
        return partitioned_ranges(splits, rank)
    if op.scan.unfinished is not None:
        ranges = fixed_ranges(splits, overhead)
        return ranges[len(ranges) * rank // ranks : len(ranges) * (rank + 1) // ranks]
    ranges = balanced_ranges(splits, overhead, rank, ranks)
    # The earlier passes read only the splits that ranks share, so only those get further cuts.
    if op.scan.needs_passes and settings.balance != "off" and ranges and not ranges[-1].is_whole:
        count = int(ranges[-1].weight // (_MIN_BLOCKS_PER_EARLY_CUT * settings.block))
        ranges[-1:] = _divided(ranges[-1], min(count, _MAX_EARLY_CUTS))
    return ranges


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
            start, stop = (nearest_cut(split, edge - weight_before, weight) for edge in (low, high))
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


def fixed_ranges(splits: Sequence[Split], split_overhead: int) -> list[SplitRange]:
    """Cuts all the splits into ranges that depend on neither the ranks nor the settings."""
    weight = min(sum(split.weight for split in splits) // _FIXED_RANGES, _MAX_FIXED_WEIGHT)
    weight = max(weight, _MIN_FIXED_WEIGHT, 32 * split_overhead)
    return [
        part
        for number, split in enumerate(splits)
        for part in _divided(
            SplitRange(number, split, split.start, split.stop),
            split.weight // weight if split.is_cheap_to_cut else 1,
        )
    ]


def _divided(part: SplitRange, count: int) -> list[SplitRange]:
    """Cuts a range into at most `count` ranges of about equal length."""
    if count < 2:
        return [part]
    split, length = part.split, part.stop - part.start
    offsets = (part.start - split.start + length * index // count for index in range(1, count))
    cuts = {
        part.start,
        part.stop,
        *(nearest_cut(split, n, split.stop - split.start) for n in offsets),
    }
    cuts = {cut for cut in cuts if part.start <= cut <= part.stop}
    return [part._replace(start=start, stop=stop) for start, stop in pairwise(sorted(cuts))]


def nearest_cut(split: Split, position: int, weight: int) -> int:
    """Returns the allowed cut that is nearest to the fraction `position / weight` of a split."""
    nearest = (2 * split.max_ranges * max(position, 0) + weight) // (2 * weight)
    return min(split.start + nearest * split.granularity, split.stop)
