"""Routing a band join by a histogram of its keys.

One side is *cut*: each row goes to one rank. Its keys fall into buckets of equal depth, each
weighed by the rows that go in and come out. The buckets are laid end to end and shared out evenly;
one that straddles ranks is dealt among them by lot. A row of the other side goes to every rank
that has part of a bucket within its reach. So any histogram balances, and a finer one copies less.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrgraph._kernels import sorted_runs
from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch
from mrgraph.runtime.algorithms.joining.indexes import band_key
from mrgraph.runtime.algorithms.joining.masks import rows_where
from mrgraph.runtime.algorithms.joining.routing import Routing, Sender
from mrgraph.runtime.algorithms.joining.side_statistics import SideStatistics
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.shuffling import scatter


class ByRange(Routing):
    def __init__(self, cut: int, bounds: list[bytes], edges: NDArray[np.float64]) -> None:
        """Bucket `b` has keys from `bounds[b - 1]` on, and spans `edges[b : b + 2]` in ranks."""
        self._cut, self._bounds, self._edges = cut, bounds, edges

    def describe(self) -> str:
        side = ("left", "right")[self._cut]
        return f"the {side} side cut into ranges, buckets: {len(self._bounds) + 1}"

    def route(self, sender: Sender, batch: Batch) -> Iterator[Batch]:
        spec, side, ranks = sender.spec, sender.side, sender.ranks
        assert spec.band
        values, absent = spec.band_values(side, batch)
        if absent is not None and absent.any():
            if spec.emits_by_match(side):
                yield batch.take(rows_where(absent)).addressed((sender.rank,))
            batch, values = batch.take(rows_where(~absent)), values[~absent]

        def buckets(values: NDArray[np.generic]) -> columns.Rows:
            return keys.search(self._bounds, band_key(spec, side, batch, values))[1]

        # The ranks that have the start and the end of each bucket.
        firsts = np.minimum(self._edges[:-1].astype(np.uint32), ranks - 1)
        lasts = np.clip(np.ceil(self._edges[1:]) - 1, firsts, ranks - 1).astype(np.uint32)
        if side == self._cut:
            own = buckets(values)
            places = self._edges[own] + sender.lots.draw(batch.rows) * np.diff(self._edges)[own]
            yield from scatter(batch, np.minimum(places.astype(np.uint32), lasts[own]), ranks)
            return
        lows, highs = spec.band.reach(values)
        timeline = firsts[buckets(lows)].astype(np.int64) * ranks + lasts[buckets(highs)]
        distinct, groups = np.unique(timeline, return_inverse=True)
        for group, rows in keys.scatter(batch, groups.astype(np.uint32), len(distinct)):
            first, last = divmod(int(distinct[group]), ranks)
            yield rows.addressed(range(first, last + 1))


def cut_ranges(
    spec: JoinSpec, sides: Sequence[SideStatistics], cut: int, buckets: int, ranks: int
) -> ByRange:
    assert spec.band
    if not all(surveyed.sample.rows for surveyed in sides):
        return ByRange(cut, [], np.array([0.0, ranks]))
    sample, values, weights = _in_order(spec, cut, sides[cut])
    others, other_values, other_weights = _in_order(spec, 1 - cut, sides[1 - cut])
    if not sample.rows:
        return ByRange(cut, [], np.array([0.0, ranks]))
    run = keys.encode(band_key(spec, cut, sample, values))
    other_run = keys.encode(band_key(spec, 1 - cut, others, other_values))
    reach = (keys.encode(band_key(spec, cut, sample, end)) for end in spec.band.reach(values))
    starts, stops = sorted_runs.match(other_run, *reach)
    before = np.append(0, np.cumsum(other_weights))
    gives_rows = spec.merge.gives_pairs or spec.merge.where is not None
    loads = weights * (1 + (before[stops] - before[starts]) * gives_rows)

    depth = np.cumsum(weights)
    targets = np.arange(1, min(buckets, sample.rows)) * depth[-1] / min(buckets, sample.rows)
    chosen = np.searchsorted(depth, targets, "right").clip(max=sample.rows - 1)
    # Each bucket starts at the first sampled row with its key, and so none is empty.
    firsts = np.union1d(sorted_runs.match(run, run, run)[0][chosen], 0).astype(np.uint32)
    bounds = columns.take(run, firsts[1:])
    other_starts = sorted_runs.match(other_run, bounds, bounds)[0]
    other_rows = np.diff(before[other_starts], prepend=0, append=before[-1])
    totals = np.cumsum(np.add.reduceat(loads, firsts.astype(np.intp)) + other_rows)
    return ByRange(cut, columns.to_list(bounds), np.append(0, totals / totals[-1] * ranks))


def _in_order(
    spec: JoinSpec, side: int, surveyed: SideStatistics
) -> tuple[Batch, NDArray[np.generic], NDArray[np.float64]]:
    """The sampled rows that can match, sorted; their band values; and their weights."""
    values, absent = spec.band_values(side, surveyed.sample)
    order = keys.sort_order(band_key(spec, side, surveyed.sample, values))
    if absent is not None:
        order = order[~absent[order]]
    return surveyed.sample.take(order), values[order], surveyed.weights[order]
