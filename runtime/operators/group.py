"""Runs the operators that need all the rows of a group at once.

They spool their input, which the plan has partitioned by key, and group it when it has ended.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from time import perf_counter
from typing import Any

import pyarrow as pa

from mrgraph.data import columns, tables, tracked
from mrgraph.data.batch import KEY, VALUE, Batch
from mrgraph.data.record_notes import change_note, note_batch
from mrgraph.lowering.rules import group as physical
from mrgraph.runtime.algorithms.batch_sizer import MAX_BATCH_SECONDS, BatchSizer
from mrgraph.runtime.algorithms.group_results import GroupResults
from mrgraph.runtime.algorithms.grouping import GroupedRows, Groups, grouped, sort_each_group
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator, OpT


class _Grouping(Operator[OpT]):
    """The base class that spools each input and groups the spooled rows."""

    def __init__(self, op: OpT, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in op.inputs]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            self._spools[port].add(batch)
        return ()

    def _groups(self, names: Sequence[str], as_lists: bool = False) -> Iterator[Groups]:
        return grouped(self._spools, names, self.env.budget, as_lists=as_lists)

    def close(self) -> None:
        self._spools.clear()


class Group(_Grouping[physical.Group]):
    """Yields each key of one or more Bags with its values, or with a function's result on them."""

    def finish(self) -> Iterator[Batch]:
        sizer = BatchSizer(self.env.batch_bytes)
        for groups in self._groups([KEY], as_lists=True):
            lists = [side.lists(VALUE) for side in groups.sides]
            values = list(zip(*lists, strict=True)) if self.op.cogroup else lists[0]
            if self.op.fn is None:
                yield Batch({KEY: groups.keys[KEY], VALUE: values})
            else:
                yield from self._reduce(groups.keys[KEY], values, sizer)
            del groups, lists, values  # A large group must be gone before the next one is made.

    def _reduce(
        self, keys: columns.Column, values: list[Any], sizer: BatchSizer
    ) -> Iterator[Batch]:
        fn, start = self.op.fn, 0
        assert fn
        pairs = list(zip(columns.to_list(keys), values, strict=True))
        try:
            for results in sizer.starmap(fn, pairs):
                yield Batch({KEY: keys[start : start + len(results)], VALUE: columns.pack(results)})
                start += len(results)
        except Exception as error:
            change_note(error, lambda pair: pair[0])
            raise


class ReduceTable(_Grouping[physical.ReduceTable]):
    """Calls a user's function on each group of a Table, and concatenates the results."""

    def finish(self) -> Iterator[Batch]:
        fn, schema = self.op.fn, self.op.schema
        results = GroupResults(schema, self.env.batch_bytes)
        constant_columns = () if self.op.batched else self.op.by
        deadline = perf_counter() + MAX_BATCH_SECONDS
        for groups in self._groups(self.op.by):
            if self.op.order:
                groups.sides[0] = sort_each_group(groups.sides[0], self.op.order, self.env.budget)
            is_tracked = self.op.format == "numpy" and tracked.any_in(groups.sides[0].rows)
            for row, group in enumerate(self._user_batches(groups.sides[0])):
                try:
                    result = tracked.call(fn, group, constant_columns) if is_tracked else fn(group)
                except Exception as error:
                    note_batch(
                        error, groups.keys if self.op.batched else groups.keys.slice(row, row + 1)
                    )
                    raise
                results.add(result)
                del result
                if results.is_full or perf_counter() > deadline:
                    yield from results.drain()
                    deadline = perf_counter() + MAX_BATCH_SECONDS
            del groups, group  # A large group must be gone before the next one is made.
        yield from results.drain()
        if schema is not None:
            yield Batch.empty(schema)

    def _user_batches(self, side: GroupedRows) -> Iterator[Any]:
        """Yields each group in the format that the user's function takes.

        Where possible, all groups are converted in one call, and each is a view of its row range.
        """
        rows, row_ranges = side.rows, pairwise(side.bounds)
        if self.op.batched:
            return iter([tables.to_user(rows, self.op.format)])
        if self.op.format == "arrow":
            all_rows = tables.to_arrow(rows)
            return (all_rows.slice(start, stop - start) for start, stop in row_ranges)
        if any(map(_is_boolean_with_nulls, rows.columns.values())):
            return (tables.to_user(rows.slice(*row_range), "numpy") for row_range in row_ranges)
        arrays = list(tables.to_user(rows, "numpy").items())
        return ({name: array[start:stop] for name, array in arrays} for start, stop in row_ranges)


def _is_boolean_with_nulls(array: pa.Array) -> bool:
    """Returns whether the array is boolean and has nulls.

    One null makes the whole NumPy array an array of objects. Such a column is converted one group
    at a time, so that groups without nulls still get booleans.
    """
    return bool(array.null_count and pa.types.is_boolean(array.type))
