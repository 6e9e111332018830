"""Sorting within ranks, sorting over all ranks by samples, and top-k.

rows -> sample keys -> to rank 0 -> choose bounds -> to all ranks
  \\--------------------------------------------------> cut into ranges -> shuffle -> sort
"""

import math

from mrgraph.data.batch import ITEM, KEY, VALUE
from mrgraph.ir import map as steps, sort as logical
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import (
    STATISTICS_SIZE,
    addressed_shuffle,
    all_gather,
    gather_to_root,
)
from mrgraph.lowering.physical.op import Layout, Op, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.results import Head

By = tuple[tuple[str, bool], ...]

# A rank's share is off by about one part in the root of its sample's size.
_SAMPLED_ROWS = 4096
_LEAST_SAMPLED_ROWS = 256
_SAMPLED_ROWS_IN_ALL = 1 << 19


@frozen
class Ordering(Op):
    """An operator that compares rows."""

    # (column, descending) pairs.
    by: By
    # One column, compared by Python's `<` and not by the canonical encoding.
    as_python: bool = False

    def _shown(self) -> str:
        return ", ".join(name + " descending" * descending for name, descending in self.by)


@frozen
class Sort(Ordering):
    """Sorts this rank's rows, stably."""

    def label(self) -> str:
        return f"sort by {self._shown()}"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * max(1, math.log(self.size.rows + 1, 64)) * machine.sort


@frozen
class TopK(Ordering):
    """The first `k` of this rank's rows, in order."""

    k: int

    def label(self) -> str:
        return f"top {self.k:,} by {self._shown()}"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * (machine.call if self.as_python else machine.row)


@frozen
class SampleKeys(Ordering):
    """Yields a sample of this rank's keys, with their positions."""

    rows: int

    def label(self) -> str:
        return "sample keys"


@frozen
class ChooseBounds(Ordering):
    """From all ranks' samples, the row at which each rank after the first begins."""

    def label(self) -> str:
        return "choose bounds"


@frozen
class RangePartition(Ordering, StreamingOp):
    """Addresses rows by the bounds at its second port. Equal keys are told apart by position."""

    def label(self) -> str:
        return "cut into ranges"


def is_sorted(op: Op, by: By) -> bool:
    return op.layout.order[: len(by)] == by


def sorted_within_ranks(planner: Planner, op: Op, by: By, origin: Origin) -> Op:
    """`op`'s rows with each rank's in canonical order: sorted only on a mismatch, and only once."""
    if is_sorted(op, by):
        return op
    layout = Layout(op.layout.partitioning, by)
    return planner.memoized(
        (Sort, op, by),
        lambda: Sort(inputs=(op,), origin=origin, layout=layout, size=op.size, by=by),
    )


def _order_of(node: logical.Sort) -> By:
    names = node.by or (KEY if node.key else ITEM,)
    return tuple(zip(names, node.descending, strict=True))


def _has_order(source: Op, node: logical.Sort) -> bool:
    """A key function may read variables that have changed, so no layout vouches for its order."""
    return node.key is None and is_sorted(source, _order_of(node))


def _with_keys(source: Op, node: logical.Sort) -> Op:
    if node.key:
        return map_op(source, node.origin, steps.KeyBy(origin=node.origin, fn=node.key))
    return source if node.by else map_op(source, node.origin, steps.AsItems(origin=node.origin))


def _without_keys(op: Op, node: logical.Sort) -> Op:
    return (
        map_op(op, node.origin, steps.SelectColumn(origin=node.origin, column=VALUE))
        if node.key
        else op
    )


def _in_ranges(rows: Op, by: By, as_python: bool, origin: Origin, ranks: int) -> Op:
    count = max(_LEAST_SAMPLED_ROWS, min(_SAMPLED_ROWS, _SAMPLED_ROWS_IN_ALL // ranks))
    sampled = min(count * ranks, rows.size.rows)
    size = Size(sampled, 16 * sampled)
    sample = SampleKeys(inputs=(rows,), origin=origin, size=size, by=by, rows=count)
    bounds = ChooseBounds(
        inputs=(gather_to_root(sample, origin, "statistics"),),
        origin=origin,
        size=STATISTICS_SIZE,
        by=by,
        as_python=as_python,
    )
    cut = RangePartition(
        inputs=(rows, all_gather(bounds, origin)),
        origin=origin,
        size=rows.size,
        by=by,
        as_python=as_python,
    )
    return addressed_shuffle(cut, origin, "by range", ordered=True)


def lower_sort(node: logical.Sort, planner: Planner, source: Op) -> Op:
    ranks = planner.context.ranks
    if _has_order(source, node) and (source.layout.ordered_globally or ranks == 1):
        return source
    by, as_python, rows = _order_of(node), not node.by, _with_keys(source, node)
    if ranks > 1:
        rows = _in_ranges(rows, by, as_python, node.origin, ranks)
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


def lower_top_k(node: logical.TopK, planner: Planner, source: Op) -> Op:
    origin, by, ranks = node.origin, _order_of(node), planner.context.ranks

    def first(op: Op, in_order: bool, copies: int) -> Op:
        size = op.size.scaled(min(1.0, node.k * copies / max(op.size.rows, 1)))
        layout = Layout(order=by, ordered_globally=copies == 1)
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

    best = first(_with_keys(source, node), _has_order(source, node), ranks)
    if ranks > 1:
        best = first(gather_to_root(best, origin), False, 1)
    return _without_keys(best, node)
