"""Physical operators and rules for sorting within ranks, sorting across ranks, and top-k.

A sort across ranks is a sample sort:

1. Each rank samples its keys, and sends the sample to rank 0.
2. Rank 0 chooses the bounds of each rank's key range, and sends them to all ranks.
3. Each rank partitions its rows by those ranges, and the rows are shuffled.
4. Each rank sorts the rows that it received.
"""

import math
from dataclasses import replace

from mrgraph.data.batch import ITEM, KEY, VALUE
from mrgraph.ir import map as steps, sort as logical
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import (
    STATISTICS_SIZE,
    Exchange,
    addressed_shuffle,
    all_gather,
    gather_to_root,
)
from mrgraph.lowering.physical.op import Layout, Op, Partitioning, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.results import Head

# The sort columns, as (column, descending) pairs.
SortKeys = tuple[tuple[str, bool], ...]

# The number of rows that a rank samples. A sample of n rows gives each rank a share that is off by
# about 1 / sqrt(n). With many ranks the samples shrink, down to the minimum, to limit their total.
_MAX_SAMPLE_ROWS_PER_RANK = 4096
_MIN_SAMPLE_ROWS_PER_RANK = 256
_TARGET_TOTAL_SAMPLE_ROWS = 1 << 19
# This is a guess, for size estimates.
_GROUPS_PER_ROW = 0.05


@frozen
class Ordering(Op):
    """The base class of operators that compare rows."""

    by: SortKeys
    # If true, `by` has one column, whose values compare by Python's `<` instead of by the canonical
    # key encoding.
    as_python: bool = False

    def _describe_keys(self) -> str:
        return ", ".join(name + " descending" * descending for name, descending in self.by)


@frozen
class Sort(Ordering):
    """Sorts this rank's rows. The sort is stable."""

    def label(self) -> str:
        return f"sort by {self._describe_keys()}"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * max(1, math.log(self.size.rows + 1, 64)) * machine.sort


@frozen
class TopK(Ordering):
    """Yields the first `k` of this rank's rows in sorted order."""

    k: int

    def label(self) -> str:
        return f"top {self.k:,} by {self._describe_keys()}"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * (machine.call if self.as_python else machine.row)


@frozen
class PerGroup(Ordering):
    """The base class of operators that keep the first `k` rows of each group of `per`."""

    k: int
    per: tuple[str, ...]

    def label(self) -> str:
        return f"top {self.k:,} by {self._describe_keys()} per {', '.join(self.per)}"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.combine + self.size.rows * machine.key


@frozen
class PruneGroups(PerGroup, StreamingOp):
    """Drops rows that cannot be among the first of their group, as far as its memory allows."""

    def label(self) -> str:
        return f"prune to {super().label()}"


@frozen
class TopKPerGroup(PerGroup):
    """Yields the first `k` rows of each group on this rank, together and in sorted order."""


@frozen
class SampleKeys(Ordering):
    """Yields a sample of at most `rows` of this rank's keys, with their positions in the input."""

    rows: int

    def label(self) -> str:
        return "sample keys"


@frozen
class ChooseBounds(Ordering):
    """Chooses, from all ranks' samples, the row at which each rank after the first begins."""

    def label(self) -> str:
        return "choose bounds"


@frozen
class RangePartition(Ordering, StreamingOp):
    """Assigns each row to a rank by the bounds that port 1 receives.

    Rows with equal keys are ordered by their position in the input, so one key may span ranks.
    """

    def label(self) -> str:
        return "range partition"


def is_sorted(op: Op, by: SortKeys) -> bool:
    """Returns whether each rank's part of `op`'s output is known to be sorted by `by`."""
    return op.layout.order[: len(by)] == by


def sorted_within_ranks(planner: Planner, op: Op, by: SortKeys, origin: Origin) -> Op:
    """Returns `op`'s rows with each rank's part sorted by the canonical key encoding.

    A sort is added only if the rows are not already sorted, and equal requests share it.
    """
    if is_sorted(op, by):
        return op
    layout = Layout(op.layout.partitioning, by)
    return planner.memoized(
        (Sort, op, by),
        lambda: Sort(inputs=(op,), origin=origin, layout=layout, size=op.size, by=by),
    )


def _sort_keys(node: logical.Sort) -> SortKeys:
    names = node.by or (KEY if node.key else ITEM,)
    return tuple(zip(names, node.descending, strict=True))


def _has_order(source: Op, node: logical.Sort) -> bool:
    """Returns whether each rank's part of `source` is already in the order that `node` asks for.

    This is never assumed with a key function, which may read variables that have since changed.
    """
    return node.key is None and is_sorted(source, _sort_keys(node))


def _with_keys(source: Op, node: logical.Sort) -> Op:
    """Returns `source` with a column to sort by. A Table already has its sort columns."""
    if node.key:
        return map_op(source, node.origin, steps.KeyBy(origin=node.origin, fn=node.key))
    return source if node.by else map_op(source, node.origin, steps.AsItems(origin=node.origin))


def _without_keys(op: Op, node: logical.Sort) -> Op:
    """Drops the key column that `_with_keys` added for a key function."""
    return (
        map_op(op, node.origin, steps.SelectColumn(origin=node.origin, column=VALUE))
        if node.key
        else op
    )


def gather_sample(rows: Op, by: SortKeys, origin: Origin, ranks: int) -> Op:
    """Returns every rank's sample of the columns `by`, on rank 0."""
    rows_per_rank = max(
        _MIN_SAMPLE_ROWS_PER_RANK,
        min(_MAX_SAMPLE_ROWS_PER_RANK, _TARGET_TOTAL_SAMPLE_ROWS // ranks),
    )
    total_sampled = min(rows_per_rank * ranks, rows.size.rows)
    size = Size(total_sampled, 16 * total_sampled)
    sample = SampleKeys(inputs=(rows,), origin=origin, size=size, by=by, rows=rows_per_rank)
    return gather_to_root(sample, origin, "statistics")


def _shuffle_by_range(rows: Op, by: SortKeys, as_python: bool, origin: Origin, ranks: int) -> Op:
    """Shuffles the rows so that each rank has one range of keys, in rank order."""
    bounds = ChooseBounds(
        inputs=(gather_sample(rows, by, origin, ranks),),
        origin=origin,
        size=STATISTICS_SIZE,
        by=by,
        as_python=as_python,
    )
    partitioned = RangePartition(
        inputs=(rows, all_gather(bounds, origin)),
        origin=origin,
        size=rows.size,
        by=by,
        as_python=as_python,
    )
    return addressed_shuffle(partitioned, origin, "by range", ordered=True)


def lower_sort(node: logical.Sort, planner: Planner, source: Op) -> Op:
    ranks = planner.context.ranks
    if _has_order(source, node) and (source.layout.ordered_globally or ranks == 1):
        return source
    by, as_python, rows = _sort_keys(node), not node.by, _with_keys(source, node)
    if ranks > 1:
        rows = _shuffle_by_range(rows, by, as_python, node.origin, ranks)
    layout = Layout(order=by, ordered_globally=True)
    op = Sort(
        inputs=(rows,),
        origin=node.origin,
        layout=layout,
        size=rows.size,
        by=by,
        as_python=as_python,
    )
    return _without_keys(op, node)


def _top_k_per_group(node: logical.TopK, planner: Planner, source: Op) -> Op:
    """Prunes each rank's rows, and selects the top `k` of each group on the rank that owns it."""
    origin, by, k, per = node.origin, _sort_keys(node), node.k, node.per
    size = source.size.scaled(min(1.0, k * _GROUPS_PER_ROW))._replace(bounded=False)
    partitioning = source.layout.partitioning
    if planner.context.ranks == 1:
        partitioning = Partitioning(per)
    else:
        layout = Layout(partitioning)
        pruned = PruneGroups(
            inputs=(source,), origin=origin, layout=layout, size=size, by=by, k=k, per=per
        )
        shuffled = planner.grouped(pruned, per, None, origin)
        if isinstance(shuffled, Exchange):
            # The rows arrive in their input order, which breaks ties.
            source, partitioning = replace(shuffled, ordered=True), shuffled.layout.partitioning
    return TopKPerGroup(
        inputs=(source,), origin=origin, layout=Layout(partitioning), size=size, by=by, k=k, per=per
    )


def lower_top_k(node: logical.TopK, planner: Planner, source: Op) -> Op:
    """Selects the top `k` rows on each rank, and then the top `k` of those on rank 0."""
    if node.per and node.k:
        return _top_k_per_group(node, planner, source)
    origin, by, ranks = node.origin, _sort_keys(node), planner.context.ranks

    def top_rows(op: Op, in_order: bool, ranks_with_rows: int) -> Op:
        size = op.size.scaled(min(1.0, node.k * ranks_with_rows / max(op.size.rows, 1)))
        layout = Layout(order=by, ordered_globally=ranks_with_rows == 1)
        if in_order:
            return Head(inputs=(op,), origin=origin, layout=layout, size=size, limit=node.k)
        return TopK(
            inputs=(op,),
            origin=origin,
            layout=layout,
            size=size,
            by=by,
            as_python=not node.by,
            k=node.k,
        )

    top = top_rows(_with_keys(source, node), _has_order(source, node), ranks)
    if ranks > 1:
        top = top_rows(gather_to_root(top, origin), False, 1)
    return _without_keys(top, node)
