"""Physical operators and rules for maps, and each map step's effect on layout, size and cost."""

from collections.abc import Callable
from typing import Any

from mrgraph.data.batch import KEY
from mrgraph.ir import map as logical
from mrgraph.ir.expr import Call, Col, Expr
from mrgraph.ir.node import Origin, frozen, function_name, post_order
from mrgraph.ir.reshaping import Drop, Explode
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.op import Layout, Op, StreamingOp
from mrgraph.lowering.planner import Planner

# These are guesses, for size estimates.
_FILTER_SELECTIVITY = 0.5
_FAILURE_SHARE = 0.01
_FLAT_MAP_FAN_OUT = 4
_BYTES_PER_WORD = 6
_ITEM_ROWS, _ITEM_BYTES = 1 << 14, 1 << 20


@frozen
class Map(StreamingOp):
    """Applies a chain of fused steps to each batch."""

    steps: tuple[logical.Step, ...]

    def label(self) -> str:
        return "\n".join(step.label() for step in self.steps)

    def fused_steps(self) -> tuple[logical.Step, ...]:
        return self.steps

    def seconds(self, machine: Machine) -> float:
        total, size = 0.0, self.inputs[0].size
        for step in self.steps:
            size, before = size_after(step, size), size
            total += _step_seconds(step, before, size, machine)
        return total


@frozen
class MapPartitions(Op):
    """Calls a user's function once, with an iterator over this rank's records."""

    fn: Callable[..., Any]

    def label(self) -> str:
        return f"map_partitions {function_name(self.fn)}"

    @property
    def pulls(self) -> bool:
        return True

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.call


def _step_seconds(step: logical.Step, before: Size, after: Size, machine: Machine) -> float:
    """Estimates the seconds of work of a step, from the sizes of its input and its output."""
    match step:
        case logical.SplitWords():
            return after.rows * machine.word
        case logical.Project(outputs=outputs):
            return before.rows * _row_seconds([expr for _, expr in outputs], machine)
        case logical.Filter(condition=condition):
            return before.rows * _row_seconds([condition], machine) + after.bytes * machine.copy
        case Explode():
            return after.bytes * machine.copy
        case logical.ApplyBatches() | logical.CastToSchema() | logical.ToTable():
            return before.bytes * machine.copy
        case logical.ApplyItems():
            return before.rows * machine.call
        case logical.FunctionStep() | logical.ToBag():
            return max(before.rows, after.rows) * machine.call
    return 0.0


def _row_seconds(exprs: list[Expr], machine: Machine) -> float:
    """Estimates the seconds that evaluating the expressions takes for one row."""
    calls = (expr for expr in post_order(exprs) if isinstance(expr, Call))
    return float(sum(getattr(machine, call.definition.cost) for call in calls))


def layout_after(step: logical.Step, layout: Layout) -> Layout:
    """Returns the part of `layout` that still holds after `step`.

    For a Bag, a partitioning on KEY applies to its records when they are read as pairs.
    """
    layout_columns = [name for name, _ in layout.order]
    layout_columns += layout.partitioning.keys if layout.partitioning else ()
    match step:
        case logical.FilterRecords() | logical.Filter() | logical.AsPairs():
            return layout
        case logical.ApplyValues() | logical.SelectColumn(keyed_by_first=True):
            return layout.renamed({KEY: KEY})
        case Drop(names=names) | Explode(names=names):
            return layout.without(names)
        case logical.Rename(pairs=pairs):
            return layout.renamed({name: name for name in layout_columns} | dict(pairs))
        case logical.Project(outputs=outputs, keeps_others=keeps_others):
            copied = {expr.name: name for name, expr in outputs if isinstance(expr, Col)}
            computed = dict(outputs)
            kept = {name: name for name in layout_columns if keeps_others and name not in computed}
            return layout.renamed(copied | kept)
    return Layout()


def size_after(step: logical.Step, size: Size) -> Size:
    """Estimates the size of a step's output from the size of its input."""
    match step:
        case logical.Filter(selectivity=float() as selectivity):
            return size.filtered(selectivity)
        case logical.Filter(
            condition=Call(function="invert", arguments=[Call(function="is_null")])
        ):
            return size  # Nulls are usually rare, so dropping them changes little.
        case logical.FilterRecords() | logical.Filter():
            return size.scaled(_FILTER_SELECTIVITY)
        case logical.PickOutcomes(failed=True):
            return size.scaled(_FAILURE_SHARE)
        case logical.SplitWords():
            return Size(size.bytes / _BYTES_PER_WORD, size.bytes * 1.5, size.bounded)
        case logical.ApplyItems():
            return Size(size.rows * _ITEM_ROWS, size.rows * _ITEM_BYTES)
        case logical.FlatApply() | Explode():
            return Size(size.rows, size.bytes).scaled(_FLAT_MAP_FAN_OUT)
        case logical.FunctionStep():
            return Size(size.rows, size.bytes)
    return size


def map_op(source: Op, origin: Origin, *steps: logical.Step) -> Op:
    """Returns a Map that applies `steps` to `source`, with its layout and size derived."""
    layout, size = source.layout, source.size
    for step in steps:
        layout, size = layout_after(step, layout), size_after(step, size)
    return Map(inputs=(source,), origin=origin, layout=layout, size=size, steps=steps)


def lower_map(node: logical.Map, planner: Planner, source: Op) -> Op:
    return map_op(source, node.origin, *node.steps)


def lower_map_partitions(node: logical.MapPartitions, planner: Planner, source: Op) -> Op:
    size = Size(source.size.rows, source.size.bytes)
    return MapPartitions(inputs=(source,), origin=node.origin, size=size, fn=node.fn)
