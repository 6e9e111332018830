"""Decides for each scan whether idle ranks may take over its work, and what must be kept in order.

A rank that takes over rows also runs the maps that follow the scan. If a later operator would
notice where a row is or when it comes, the maps' output goes back to the rank that had the rows.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Literal

from mrgraph.ir.map import (
    ApplyBatches,
    ApplyItems,
    AsItems,
    AsPairs,
    Filter,
    FunctionStep,
    Project,
    Rename,
    ReturnsBatches,
    SelectColumn,
    Step,
    ToBag,
)
from mrgraph.ir.node import post_order
from mrgraph.ir.reshaping import Drop
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Balancing, Plan
from mrgraph.lowering.rules.map import Map
from mrgraph.lowering.rules.results import CollectLocal, Head
from mrgraph.lowering.rules.scan import Scan

# With no user's function, a scan of fewer blocks for each rank ends before stealing could help.
_MIN_BLOCKS_PER_RANK = 4
# These steps make one row of each row, and call no function.
_ROW_BY_ROW = (AsItems, AsPairs, Drop, Project, Rename, SelectColumn, ToBag)

# The consumers of each operator, each with the port at which it takes that operator's output.
_Consumers = Mapping[Op, Sequence[tuple[Op, int]]]


def plan_balancing(plan: Plan, context: PlanningContext) -> dict[Op, Balancing]:
    ops = list(plan.ops())
    scans = [op for op in ops if isinstance(op, Scan) and op not in plan.pulled]
    if not scans:
        return {}
    consumers: dict[Op, list[tuple[Op, int]]] = defaultdict(list)
    for op in ops:
        for port, source in enumerate(plan.inputs[op]):
            consumers[source].append((op, port))
    # The operators that can tell the order of their input, and those that show its ranks.
    reveals_order: set[Op] = set()
    shows_ranks: set[Op] = set()
    for op in reversed(ops):
        following = [consumer for consumer, _ in consumers[op]]
        order_matters = not following or not reveals_order.isdisjoint(following)
        if order_matters if isinstance(op, Map) else op.reveals_order(order_matters):
            reveals_order.add(op)
        is_local = op.pulls or isinstance(op, CollectLocal | Head)
        if is_local or not (isinstance(op, Exchange) or shows_ranks.isdisjoint(following)):
            shows_ranks.add(op)
    may_steal = context.ranks > 1 and context.settings.balance != "off"
    balancing = {
        scan: _balancing(
            scan, consumers, reveals_order, may_steal and scan not in shows_ranks, context
        )
        for scan in scans
    }
    return {scan: b for scan, b in balancing.items() if b.steals or b.slices_for}


def _balancing(
    scan: Scan,
    consumers: _Consumers,
    reveals_order: set[Op],
    may_steal: bool,
    context: PlanningContext,
) -> Balancing:
    def reached(follows: Callable[[Op, Op, int], bool]) -> list[Op]:
        """Returns the scan, and then the operators that it reaches by the edges that follow."""
        roots: list[Op] = [scan]
        return post_order(
            roots, lambda op: [c for c, port in consumers[op] if follows(op, c, port)]
        )[::-1]

    mapped = reached(lambda _, consumer, port: isinstance(consumer, Map))
    ordered = {
        op: others
        for op in mapped
        if (others := tuple(c for c, _ in consumers[op] if c in reveals_order and c not in mapped))
    }
    # Where no rows go back, all the operators that they stream through run on the borrower.
    moved = mapped
    if not ordered:
        moved = reached(lambda op, c, port: c.streams(port) and not isinstance(op, Exchange))
    first_functions = _first_functions(moved, consumers)
    blocks = max(scan.listing.bytes, scan.total_weight) / context.settings.block
    # Returning rows to their rank costs about as much as reading them there.
    is_large = not ordered and blocks >= _MIN_BLOCKS_PER_RANK * context.ranks
    resumes = scan.scan.unfinished is not None
    is_worthwhile = bool(first_functions) or is_large or resumes
    steals = may_steal and is_worthwhile and not scan.layout.partitioning
    # Types that are inferred from a few rows could differ from one slice to the next. That does not
    # hold after `from_map`, whose batches are at least as large as its function makes them.
    on_this_rank = reached(
        lambda op, *_: not isinstance(op, Exchange) and _steps(op) == _steps_before_items(op)
    )
    infers = any(_infers_types(step) for op in on_this_rank for step in _steps_before_items(op))
    return Balancing(
        tuple(mapped[1:]),
        ordered if steals else {},
        _lending_steps(mapped, consumers),
        None if infers else _slices_for(first_functions, steals or resumes),
        steals,
        _first_steps([consumer for consumer, _ in consumers[scan]]),
        _has_later_functions([step for op in mapped for step in _steps(op)]),
    )


def _steps(op: Op) -> Sequence[Step]:
    return op.steps if isinstance(op, Map) else ()


def _steps_before_items(op: Op) -> Sequence[Step]:
    return tuple(takewhile(lambda step: not isinstance(step, ApplyItems), _steps(op)))


def _infers_types(step: Step) -> bool:
    return isinstance(step, ReturnsBatches) and step.infers_types


def _lending_steps(mapped: Sequence[Op], consumers: _Consumers) -> dict[Op, int]:
    """A step that infers types holds rows back, so later steps cannot tell whose rows they have."""
    counts: dict[Op, int] = {}
    after_inferring: set[Op] = set()
    for op in mapped:
        free = takewhile(lambda step: not _infers_types(step), _steps(op))
        counts[op] = 0 if op in after_inferring else len(list(free))
        if op in after_inferring or counts[op] < len(_steps(op)):
            after_inferring.update(consumer for consumer, _ in consumers[op])
    return counts


def _first_steps(consumers: Sequence[Op]) -> frozenset[tuple[Op, int]]:
    if len(consumers) != 1:
        return frozenset()
    leading = takewhile(lambda step: isinstance(step, (*_ROW_BY_ROW, Filter)), _steps(consumers[0]))
    return frozenset((consumers[0], index) for index in range(len(list(leading)) + 1))


def _has_later_functions(steps: Sequence[Step]) -> bool:
    later = list(dropwhile(lambda step: isinstance(step, _ROW_BY_ROW), steps))[1:]
    return any(isinstance(s, FunctionStep) and not isinstance(s, ApplyBatches) for s in later)


def _first_functions(ops: Sequence[Op], consumers: _Consumers) -> list[FunctionStep]:
    """Returns the user's functions that no other comes before. Each operator follows its input."""
    functions: list[FunctionStep] = []
    after_function: set[Op] = set()
    for op in ops:
        step = next((step for step in _steps(op) if isinstance(step, FunctionStep)), None)
        if step and op not in after_function:
            functions.append(step)
        if step or op in after_function:
            after_function.update(consumer for consumer, _ in consumers[op])
    return functions


def _slices_for(
    functions: Sequence[FunctionStep], needs_short_calls: bool
) -> Literal["records", "batches"] | None:
    if any(isinstance(step, ApplyBatches) for step in functions):
        return "batches" if needs_short_calls else None
    return "records" if functions else None
