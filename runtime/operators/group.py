"""Operators that hand whole groups to a function."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from time import perf_counter
from typing import Any

import pyarrow as pa

from mrgraph.data import columns, tables
from mrgraph.data.batch import KEY, VALUE, Batch
from mrgraph.lowering.rules import group as physical
from mrgraph.runtime.algorithms.batch_sizer import MAX_SECONDS, BatchSizer
from mrgraph.runtime.algorithms.group_results import GroupResults
from mrgraph.runtime.algorithms.grouping import Groups, Side, grouped
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator, OpT


class _Grouping(Operator[OpT]):
    def __init__(self, op: OpT, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in op.inputs]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            self._spools[port].add(batch)
        return ()

    def _groups(self, names: Sequence[str]) -> Iterator[Groups]:
        return grouped(self._spools, names, self.env.budget)

    def close(self) -> None:
        self._spools.clear()


class Group(_Grouping[physical.Group]):
    def finish(self) -> Iterator[Batch]:
        sizer = BatchSizer(self.env.batch_bytes)
        for groups in self._groups([KEY]):
            lists = [side.lists(VALUE) for side in groups.sides]
            values = list(zip(*lists, strict=True)) if self.op.cogroup else lists[0]
            if self.op.fn is None:
                yield Batch({KEY: groups.keys[KEY], VALUE: values})
            else:
                yield from self._reduce(groups.keys[KEY], values, sizer)

    def _reduce(
        self, keys: columns.Column, values: list[Any], sizer: BatchSizer
    ) -> Iterator[Batch]:
        fn, start = self.op.fn, 0
        assert fn
        pairs = list(zip(columns.to_list(keys), values, strict=True))
        for made in sizer.apply(lambda some: [fn(key, group) for key, group in some], pairs):
            yield Batch({KEY: keys[start : start + len(made)], VALUE: columns.pack(made)})
            start += len(made)


class ReduceTable(_Grouping[physical.ReduceTable]):
    def finish(self) -> Iterator[Batch]:
        fn, schema = self.op.fn, self.op.schema
        results = GroupResults(schema, self.env.batch_bytes)
        due = perf_counter() + MAX_SECONDS
        for groups in self._groups(self.op.by):
            for group in self._as_users_batches(groups.sides[0]):
                results.add(fn(group))
                if results.is_full or perf_counter() > due:
                    yield from results.drain()
                    due = perf_counter() + MAX_SECONDS
        yield from results.drain()
        if schema is not None:
            yield Batch.empty(schema)

    def _as_users_batches(self, side: Side) -> Iterator[Any]:
        """Many groups are converted at once, and each is a view of its stretch."""
        rows, stretches = side.rows, pairwise(side.bounds)
        if self.op.format == "arrow":
            whole = rows.to_arrow()
            return (whole.slice(start, stop - start) for start, stop in stretches)
        if any(map(_has_null_flags, rows.columns.values())):
            return (tables.to_user(rows.slice(*stretch), "numpy") for stretch in stretches)
        arrays = list(tables.to_user(rows, "numpy").items())
        return ({name: array[start:stop] for name, array in arrays} for start, stop in stretches)


def _has_null_flags(array: pa.Array) -> bool:
    """One null turns booleans into objects, which must not spread to other groups."""
    return bool(array.null_count and pa.types.is_boolean(array.type))
