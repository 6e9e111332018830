"""Runs the operators of an as-of merge, which `lowering/rules/asof.py` describes."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from mrgraph.data import columns
from mrgraph.data.batch import Batch, concat
from mrgraph.ir.asof import MergeAsof
from mrgraph.lowering.rules import asof as physical
from mrgraph.runtime.algorithms.asof_matching import AsofSpec, Deduplicator, Matcher, row_of
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader

# The column with the rank that an edge row is from.
_RANK = "\0rank"
_SCHEMA_PORTS, _RIGHT_PORT, _EDGES_PORT = (1, 2), 3, 4


def _bind(merge: MergeAsof, statistics: Mapping[int, list[Any]]) -> AsofSpec:
    """The types of an empty batch may be guesses, so those of a batch with rows are preferred."""
    listed = (statistics[port] for port in _SCHEMA_PORTS)
    best = (max(pairs, key=lambda pair: pair[0], default=(False, None)) for pairs in listed)
    return AsofSpec(merge, [schema for _, schema in best])


class AsofKeys(StatisticsReader[physical.AsofKeys]):
    """Renames one side's columns and adds its keys. It ends with an empty batch, for the types."""

    @functools.cached_property
    def _spec(self) -> AsofSpec:
        return _bind(self.op.merge, self.statistics)

    def stream(self, batch: Batch) -> Iterable[Batch]:
        return [self._spec.with_keys(self.op.side, batch)] if batch.rows else ()

    def finish(self) -> Iterable[Batch]:
        return [self._spec.with_keys(self.op.side, Batch.empty(self._spec.schemas[self.op.side]))]


class DistinctKeys(Operator[physical.DistinctKeys]):
    """Drops the right rows that lose a tie."""

    def __init__(self, op: physical.DistinctKeys, env: Environment) -> None:
        super().__init__(op, env)
        self._deduplicator = Deduplicator(op.merge)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        return self._deduplicator.add(batch)

    def finish(self) -> Iterable[Batch]:
        return self._deduplicator.finish()


class EdgeRows(Operator[physical.EdgeRows]):
    """Yields two rows if this rank has any, even if they are the same."""

    _edges: tuple[Batch, ...] = ()

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            first = self._edges[0] if self._edges else row_of(batch, 0)
            self._edges = first, row_of(batch, batch.rows - 1)
        return ()

    def finish(self) -> Iterator[Batch]:
        if self._edges:
            ranks = columns.from_numbers(np.full(2, self.env.rank))
            yield Batch(concat(self._edges).columns | {_RANK: ranks})


class AsofJoin(StatisticsReader[physical.AsofJoin]):
    """Matches left rows with the lower ranks' last rows, its own, and the higher ranks' first."""

    _matcher: Matcher | None = None

    def __init__(self, op: physical.AsofJoin, env: Environment) -> None:
        super().__init__(op, env)
        self._lower, self._own, self._higher = (Spool(env.budget) for _ in range(3))

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == _RIGHT_PORT:
            self._own.add(batch)
        elif port != _EDGES_PORT:
            return super().push(port, batch)
        elif batch.rows:
            ranks, rank = columns.numpy_view(batch[_RANK]), self.env.rank
            is_last = np.arange(batch.rows) % 2 == 1
            for spool, wanted in (
                (self._lower, is_last & (ranks < rank)),
                (self._higher, ~is_last & (ranks > rank)),
            ):
                spool.add(batch.without(_RANK).take(columns.rows_where(wanted)))
        return ()

    def stream(self, batch: Batch) -> Iterable[Batch]:
        if self._matcher is None:
            right = chain(self._lower.drain(), self._own.drain(), self._higher.drain())
            spec = _bind(self.op.merge, self.statistics)
            self._matcher = Matcher(spec, right, self.env.batch_bytes)
        return self._matcher.match(batch)

    def close(self) -> None:
        self._matcher = None
        for spool in (self._lower, self._own, self._higher):
            spool.clear()
