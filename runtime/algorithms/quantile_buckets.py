"""Narrows large groups to the buckets of values that hold their quantiles.

`lowering/rules/quantiles.py` gives the steps, and `selection.find_buckets` numbers the buckets.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph._kernels import selection
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import Column, Rows, rows_where
from mrgraph.data.keys import KeyIndex
from mrgraph.functions.quantiles import Positions, positions_of, words_of
from mrgraph.functions.sortable_words import Words
from mrgraph.functions.values import Mask, present_rows

# A group is large if this many such groups would make up a rank's even share of the rows.
_LARGE_GROUPS_PER_RANK = 8
# Narrowing is also faster than a shuffle wherever the sample has enough rows of a group. So if most
# rows are in groups of which this many would make up the whole, those groups count as large too.
_WELL_SAMPLED_GROUPS = 512
# These are the aims, if the sample is fine enough. Every rank sends a count for every bucket.
_BUCKETS_PER_RANK, _MAX_BUCKETS, _MIN_BUCKETS_PER_GROUP = 64, 1 << 14, 24


class Splitters(NamedTuple):
    """The large groups, and the values that divide each of them into buckets."""

    # One sampled row of each large group.
    group_rows: dict[str, Column]
    # The sampled rows whose values are the splitters, in the order of `words`.
    splitter_rows: dict[str, Column]
    # Group `g` has the rising splitters `words[bounds[g] : bounds[g + 1]]`.
    words: Words
    bounds: NDArray[np.int64]

    @property
    def first_buckets(self) -> NDArray[np.int64]:
        """Each group's first bucket, and then the bucket for the rows of all small groups.

        One more bucket after that has the nulls of the large groups.
        """
        return 2 * self.bounds + np.arange(len(self.bounds))


class ChosenBuckets(NamedTuple):
    """What the large groups are narrowed to."""

    group_rows: dict[str, Column]
    # Whether the rows of each bucket are kept.
    is_kept: Mask
    # A row for each chosen bucket of equal values, and a null for each group that has only nulls.
    added_rows: dict[str, Column]
    # Where each group's quantiles lie among its kept and added rows.
    positions: Positions


def group_numbers(index: KeyIndex, batch: Batch, keys: Sequence[str]) -> tuple[Rows, Rows]:
    """As `KeyIndex.insert` does, except that with no keys all rows form group 0."""
    if keys:
        return index.insert([batch[name] for name in keys])
    return np.zeros(batch.rows, np.uint32), np.zeros(1, np.uint32)


def choose_splitters(
    sample: Batch, weights: NDArray[np.float64], keys: Sequence[str], column: str, ranks: int
) -> Splitters | None:
    """Returns None if no group is large. Each sampled row stands for its weight in rows."""
    groups, first_rows = group_numbers(KeyIndex(), sample, keys)
    shares = weights / weights.sum()
    group_shares = np.bincount(groups, shares)
    is_large = group_shares * _LARGE_GROUPS_PER_RANK * ranks >= 1
    is_well_sampled = group_shares * _WELL_SAMPLED_GROUPS >= 1
    if group_shares[is_well_sampled].sum() > 0.5:
        is_large |= is_well_sampled
    if not is_large.any():
        return None
    words = words_of(column, sample[column])
    rows = rows_where(is_large[groups] & present_rows(sample[column]))
    rows = rows[np.lexsort((words[rows], groups[rows]))]
    # A splitter is a row at which the running share of the rows has filled another bucket.
    bucket_share = 1 / min(_BUCKETS_PER_RANK * ranks, _MAX_BUCKETS)
    bucket_shares = np.minimum(bucket_share, group_shares / _MIN_BUCKETS_PER_GROUP)
    filled_buckets = np.floor(np.cumsum(shares[rows] / bucket_shares[groups[rows]]))
    rows = rows[np.diff(filled_buckets, prepend=0) > 0]
    is_repeat = (np.diff(words[rows]) == 0) & (np.diff(groups[rows]) == 0)
    rows = np.delete(rows, np.flatnonzero(is_repeat))
    counts = np.bincount(groups[rows], minlength=len(is_large))[is_large]
    return Splitters(
        sample.take(first_rows[is_large]).columns,
        sample.take(rows).columns,
        words[rows],
        np.concatenate([[0], np.cumsum(counts)]),
    )


class BucketFinder:
    """Finds the bucket of each row."""

    def __init__(self, splitters: Splitters, keys: Sequence[str], column: str) -> None:
        self._splitters, self._keys, self._column = splitters, keys, column
        self._index = KeyIndex()
        group_numbers(self._index, Batch(splitters.group_rows), keys)

    def buckets(self, batch: Batch) -> Rows:
        splitters, values = self._splitters, batch[self._column]
        assert not isinstance(values, list)
        if self._keys:
            groups = self._index.find([batch[name] for name in self._keys])
        else:
            groups = np.zeros(batch.rows, np.uint32)
        words = words_of(self._column, values)
        buckets = selection.find_buckets(splitters.words, splitters.bounds, groups, words)
        if values.null_count:
            of_small_groups = int(splitters.first_buckets[-1])
            buckets[~present_rows(values) & (buckets != of_small_groups)] = of_small_groups + 1
        return buckets


def choose_buckets(
    splitters: Splitters, counts: NDArray[np.int64], quantiles: Sequence[float]
) -> ChosenBuckets:
    """Finds the buckets that hold the quantiles. Their `counts` may leave out trailing zeros."""
    first_buckets = splitters.first_buckets
    counts = np.pad(counts, (0, first_buckets[-1] + 2 - len(counts)))
    rows_before = np.cumsum(counts) - counts
    totals = np.diff(rows_before[first_buckets])
    positions = positions_of(totals, quantiles)

    # These arrays are indexed as the positions are, but leave out the groups that have no values.
    groups = np.flatnonzero(totals)[:, None, None]
    wanted_rows = rows_before[first_buckets[groups]] + positions.neighbors[totals > 0]
    buckets = np.searchsorted(rows_before, wanted_rows, "right") - 1
    splitter_numbers, is_tie = np.divmod(buckets - groups, 2)

    is_kept = np.zeros(len(counts), bool)
    is_kept[buckets[is_tie == 0]] = is_kept[first_buckets[-1]] = True
    kept_counts = counts * is_kept
    kept_counts[buckets[is_tie == 1]] = 1
    kept_before = np.cumsum(kept_counts) - kept_counts
    within_buckets = np.where(is_tie, 0, wanted_rows - rows_before[buckets])
    positions.neighbors[totals > 0] = (
        kept_before[buckets] - kept_before[first_buckets[groups]] + within_buckets
    )
    tied_splitters = np.flatnonzero(np.bincount(splitter_numbers[is_tie == 1]))
    ties = Batch(splitters.splitter_rows).take(tied_splitters.astype(np.uint32))
    nulls = Batch(splitters.group_rows).take(rows_where(totals == 0))
    return ChosenBuckets(splitters.group_rows, is_kept, concat([ties, nulls]).columns, positions)
