"""Physical operators and rules for the windows that depend on the order of the rows.

The rows are sorted across the ranks by their group and their order, so a large group spans several
ranks. Each `WindowStep` then has three parts:

1. `FindGroups` holds the sorted rows, and tells all ranks about its first and last group.
2. `SendBoundaries` sends other ranks what their windows need from this one: rows, and sums of rows.
3. `Window` computes the new columns.
"""

from mrgraph.ir import sort, window as logical
from mrgraph.ir.map import Names, Project, selection
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, Exchange, all_gather
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.row_order import attached, narrow_size, with_positions
from mrgraph.lowering.rules.sort import SortKeys, lower_sort, sorted_within_ranks


@frozen
class FindGroups(Op):
    """Holds this rank's sorted rows for later operators, and yields a summary of them."""

    by: tuple[str, ...]

    def label(self) -> str:
        return "find groups"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * (machine.combine if self.by else machine.row)


@frozen
class WindowPart(Op):
    """The base class of operators that read the rows in `held`. Port 0 has all ranks' records."""

    held: FindGroups
    step: logical.WindowStep


@frozen
class SendBoundaries(WindowPart):
    """Addresses to each other rank the rows and the sums that its windows reach on this rank."""

    def label(self) -> str:
        return "boundary rows and sums"


@frozen
class Window(WindowPart):
    """Yields the held rows with the step's columns. Port 1 receives the boundaries."""

    heading: str

    def label(self) -> str:
        return f"{self.heading}\n{self.step.label()}"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * len(self.step.outputs) * machine.combine


def selected(op: Op, names: Names, origin: Origin) -> Op:
    """Returns only the named columns, in that order, or all columns if the names are unknown."""
    return op if names is None else map_op(op, origin, selection(names, origin))


def lower_window(node: logical.Window, planner: Planner, source: Op) -> Op:
    origin, outputs = node.origin, node.outputs
    if not any(isinstance(step, logical.WindowStep) for step in node.steps):
        return selected(_apply_steps(node, source), outputs, origin)
    keys = _sort_keys(node, source)
    is_in_order = source.layout.order[: len(keys)] == keys and (
        not keys or source.layout.ordered_globally or _has_whole_groups(node, planner, source)
    )
    if is_in_order or not node.in_order:
        rows = selected(source, node.required_columns(0), origin)
        rows = rows if is_in_order else _sorted(node, keys, planner, rows)
        return selected(_apply_steps(node, rows), outputs, origin)
    computed = tuple(name for name in node.computed if outputs is None or name in outputs)
    rows = _sorted(node, keys, planner, with_positions(source, node.inputs_for(computed), origin))
    passed = outputs and tuple(name for name in outputs if name not in computed)
    waiting = selected(source, passed, origin)
    return selected(attached(waiting, _apply_steps(node, rows), computed, origin), outputs, origin)


def _sort_keys(node: logical.Window, source: Op) -> SortKeys:
    """Any order of the groups will do, so one that the rows have already is preferred."""
    groups = source.layout.order[: len(node.by)]
    if {name for name, _ in groups} != set(node.by):
        groups = tuple((name, False) for name in node.by)
    return groups + node.order


def _has_whole_groups(node: logical.Window, planner: Planner, rows: Op) -> bool:
    """Returns whether all the rows of each group are on one rank."""
    current = rows.layout.partitioning
    return planner.context.ranks == 1 or bool(
        current and not current.unless_broken_by and set(current.keys) <= set(node.by)
    )


def _sorted(node: logical.Window, keys: SortKeys, planner: Planner, rows: Op) -> Op:
    if _has_whole_groups(node, planner, rows):
        return sorted_within_ranks(planner, rows, keys, node.origin)
    names, descending = zip(*keys, strict=True)
    return lower_sort(sort.Sort(origin=node.origin, by=names, descending=descending), planner, rows)


def _apply_steps(node: logical.Window, rows: Op) -> Op:
    for step in node.steps:
        if isinstance(step, Project):
            rows = map_op(rows, step.origin, step)
        else:
            rows = _window(node, step, rows)
    return rows


def _window(node: logical.Window, step: logical.WindowStep, rows: Op) -> Op:
    origin, names = step.origin, tuple(dict(step.outputs))
    held = FindGroups(inputs=(rows,), origin=origin, size=STATISTICS_SIZE, by=node.by)
    inputs = [all_gather(held, origin)]
    if any(function.columns for _, function in step.outputs):
        boundaries = SendBoundaries(
            inputs=tuple(inputs), origin=origin, size=STATISTICS_SIZE, held=held, step=step
        )
        inputs.append(
            Exchange(
                inputs=(boundaries,),
                origin=origin,
                size=STATISTICS_SIZE,
                route="addressed",
                purpose="statistics",
                ordered=True,
                description="to the ranks that share a group",
            )
        )
    added_bytes = narrow_size(rows.size.rows, len(names)).bytes
    return Window(
        inputs=tuple(inputs),
        origin=origin,
        layout=rows.layout.without(names),
        size=rows.size._replace(bytes=rows.size.bytes + added_bytes),
        held=held,
        step=step,
        heading=logical.describe_window(node.by, node.order),
    )
