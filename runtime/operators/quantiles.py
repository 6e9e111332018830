"""Runs the operators for exact quantiles. `lowering/rules/quantiles.py` describes their steps."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import from_numbers, numpy_view, rows_where
from mrgraph.lowering.rules import quantiles as physical
from mrgraph.runtime.algorithms.quantile_buckets import (
    BucketFinder,
    ChosenBuckets,
    choose_buckets,
    choose_splitters,
)
from mrgraph.runtime.algorithms.quantile_selection import QuantileTable
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader

# No user's column has this name.
_BUCKET = "\0bucket"


def _check_type(op: physical.QuantileOp, batch: Batch) -> None:
    """Raises TypeError for an unsuitable column whose type was not known before the run."""
    op.quantiles[0][1].result_type(dict(batch.column_types)[op.column])


def _added(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """Adds two arrays of counts, each of which may leave out trailing zeros."""
    shorter, longer = sorted((first, second), key=len)
    return np.concatenate([longer[: len(shorter)] + shorter, longer[len(shorter) :]])


class ChooseSplitters(StatisticsReader[physical.ChooseSplitters]):
    def finish(self) -> Iterator[Batch]:
        if not self.statistics[0]:
            return
        samples, positions, totals = zip(*self.statistics[0], strict=True)
        sizes = [len(rank_positions) for rank_positions in positions]
        sample, op = concat([Batch(sample) for sample in samples]), self.op
        _check_type(op, sample)
        weights = np.repeat(np.divide(totals, sizes), sizes)
        if splitters := choose_splitters(sample, weights, op.keys, op.column, self.env.ranks):
            yield Batch.of_records([splitters])


class AssignBuckets(StatisticsReader[physical.AssignBuckets]):
    @functools.cached_property
    def _finder(self) -> BucketFinder:
        return BucketFinder(self.statistics[1][0], self.op.keys, self.op.column)

    def stream(self, batch: Batch) -> Iterable[Batch]:
        if not (self.statistics[1] and batch.rows):
            return [batch]
        return [Batch(batch.columns | {_BUCKET: from_numbers(self._finder.buckets(batch))})]


class CountBuckets(Operator[physical.CountBuckets]):
    _counts: NDArray[np.int64] = np.zeros(0, np.int64)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows and _BUCKET in batch.columns:
            self._counts = _added(self._counts, np.bincount(numpy_view(batch[_BUCKET])))
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records([self._counts])] if len(self._counts) else ()


class ChooseBuckets(StatisticsReader[physical.ChooseBuckets]):
    _counts: NDArray[np.int64] = np.zeros(0, np.int64)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port:
            return super().push(port, batch)
        self._counts = functools.reduce(_added, batch.records(), self._counts)
        return ()

    def finish(self) -> Iterator[Batch]:
        quantiles = [quantile.q for _, quantile in self.op.quantiles]
        for splitters in self.statistics[1]:
            yield Batch.of_records([choose_buckets(splitters, self._counts, quantiles)])


class KeepBuckets(StatisticsReader[physical.KeepBuckets]):
    def stream(self, batch: Batch) -> Iterable[Batch]:
        if _BUCKET not in batch.columns:
            return [batch]
        is_kept = self.statistics[1][0].is_kept.take(numpy_view(batch[_BUCKET]))
        return [batch.without(_BUCKET).take(rows_where(is_kept))]

    def finish(self) -> Iterator[Batch]:
        if self.env.rank == 0:
            yield from (Batch(chosen.added_rows) for chosen in self.statistics[1])


class SelectQuantiles(Operator[physical.SelectQuantiles]):
    def __init__(self, op: physical.SelectQuantiles, env: Environment) -> None:
        super().__init__(op, env)
        self._narrowed: ChosenBuckets | None = None
        self._table = self._new_table()

    def _new_table(self) -> QuantileTable:
        quantiles = {name: quantile.q for name, quantile in self.op.quantiles}
        return QuantileTable(self.op.keys, self.op.column, quantiles, self.env.budget)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 0:
            _check_type(self.op, batch)
            self._table.add(batch)
        elif batch.rows:
            (self._narrowed,) = batch.records()
        return ()

    def finish(self) -> Iterable[Batch]:
        return self._table.results(self._narrowed)

    def close(self) -> None:
        self._table = self._new_table()
