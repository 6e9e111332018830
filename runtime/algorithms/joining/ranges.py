"""Range routing for band joins, based on a histogram of the keys.

One side is *partitioned*: each of its rows goes to one rank. Its keys are divided into equi-depth
buckets, and each bucket's load is its estimated input and output rows. The buckets are laid end to
end and divided evenly among the ranks. If a bucket straddles several ranks, its rows are spread
over them at random.

A row of the other side is replicated to every rank that has part of a bucket that it may match. So
any histogram balances the load, and a finer one replicates fewer rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrgraph._kernels import sorted_runs
from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import rows_where
from mrgraph.runtime.algorithms.joining.indexes import band_key
from mrgraph.runtime.algorithms.joining.routing import Routing, Sender
from mrgraph.runtime.algorithms.joining.side_statistics import SideStatistics
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.shuffling import scatter


class RangeRouting(Routing):
    """Partitions one side of a band join by key range, and replicates the other as needed."""

    def __init__(
        self, partitioned_side: int, bounds: list[bytes], edges: NDArray[np.float64]
    ) -> None:
        """Bucket `b` starts at the key `bounds[b - 1]` and covers the ranks `edges[b : b + 2]`.

        The edges are fractional: 1.5 is halfway through the share of rank 1.
        """
        self._partitioned_side, self._bounds, self._edges = partitioned_side, bounds, edges

    def describe(self) -> str:
        side = ("left", "right")[self._partitioned_side]
        return f"range-partition the {side} side, buckets: {len(self._bounds) + 1}"

    def route(self, sender: Sender, batch: Batch) -> Iterator[Batch]:
        spec, side, ranks = sender.spec, sender.side, sender.ranks
        assert spec.band
        values, unmatchable = spec.band_values(side, batch)
        if unmatchable is not None and unmatchable.any():
            # Rows that cannot match stay on this rank, or are dropped if the output omits them.
            if spec.emits_by_match(side):
                yield batch.take(rows_where(unmatchable)).addressed((sender.rank,))
            batch, values = batch.take(rows_where(~unmatchable)), values[~unmatchable]

        def buckets(values: NDArray[np.generic]) -> columns.Rows:
            return keys.search(self._bounds, band_key(spec, side, batch, values))[1]

        # The first and the last rank of each bucket.
        first_ranks = np.minimum(self._edges[:-1].astype(np.uint32), ranks - 1)
        last_ranks = np.clip(np.ceil(self._edges[1:]) - 1, first_ranks, ranks - 1).astype(np.uint32)
        if side == self._partitioned_side:
            bucket = buckets(values)
            positions = (
                self._edges[bucket] + sender.random.draw(batch.rows) * np.diff(self._edges)[bucket]
            )
            yield from scatter(
                batch, np.minimum(positions.astype(np.uint32), last_ranks[bucket]), ranks
            )
            return
        lows, highs = spec.band.match_range(values)
        # Each row's first and last rank are packed in one integer, to group rows by destination.
        packed = first_ranks[buckets(lows)].astype(np.int64) * ranks + last_ranks[buckets(highs)]
        distinct, groups = np.unique(packed, return_inverse=True)
        for group, rows in keys.scatter(batch, groups.astype(np.uint32), len(distinct)):
            first, last = divmod(int(distinct[group]), ranks)
            yield rows.addressed(range(first, last + 1))


def plan_range_routing(
    spec: JoinSpec, sides: Sequence[SideStatistics], side: int, buckets: int, ranks: int
) -> RangeRouting:
    """Builds a histogram of at most `buckets` buckets from the samples, and assigns it to ranks.

    `side` is the side to partition.
    """
    assert spec.band
    if not all(statistics.sample.rows for statistics in sides):
        return RangeRouting(side, [], np.array([0.0, ranks]))
    sample, values, weights = _sorted_sample(spec, side, sides[side])
    others, other_values, other_weights = _sorted_sample(spec, 1 - side, sides[1 - side])
    if not sample.rows:
        return RangeRouting(side, [], np.array([0.0, ranks]))
    run = keys.encode(band_key(spec, side, sample, values))
    other_run = keys.encode(band_key(spec, 1 - side, others, other_values))
    limits = (
        keys.encode(band_key(spec, side, sample, end)) for end in spec.band.match_range(values)
    )
    starts, stops = sorted_runs.match(other_run, *limits)
    rows_before = np.append(0, np.cumsum(other_weights))
    forms_pairs = spec.merge.emits_pairs or spec.merge.where is not None
    # A sampled row's load is the rows that it stands for, plus the pairs that they form.
    loads = weights * (1 + (rows_before[stops] - rows_before[starts]) * forms_pairs)

    depth = np.cumsum(weights)
    targets = np.arange(1, min(buckets, sample.rows)) * depth[-1] / min(buckets, sample.rows)
    quantile_rows = np.searchsorted(depth, targets, "right").clip(max=sample.rows - 1)
    # Each bucket starts at the first sampled row with its key, so no bucket is empty.
    first_rows = np.union1d(sorted_runs.match(run, run, run)[0][quantile_rows], 0).astype(np.uint32)
    bounds = columns.take(run, first_rows[1:])
    other_starts = sorted_runs.match(other_run, bounds, bounds)[0]
    other_rows = np.diff(rows_before[other_starts], prepend=0, append=rows_before[-1])
    totals = np.cumsum(np.add.reduceat(loads, first_rows.astype(np.intp)) + other_rows)
    return RangeRouting(side, columns.to_list(bounds), np.append(0, totals / totals[-1] * ranks))


def _sorted_sample(
    spec: JoinSpec, side: int, statistics: SideStatistics
) -> tuple[Batch, NDArray[np.generic], NDArray[np.float64]]:
    """Returns the sampled rows that can match, sorted, with their band values and weights."""
    values, unmatchable = spec.band_values(side, statistics.sample)
    order = keys.sort_order(band_key(spec, side, statistics.sample, values))
    if unmatchable is not None:
        order = order[~unmatchable[order]]
    return statistics.sample.take(order), values[order], statistics.weights[order]
