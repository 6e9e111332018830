"""The constants under which the cost model best explains measured runs.

Each operator's time is an equation, linear in the constants. It is set up with the sizes that the
operator really saw, so the planner's misjudgements do not pass into the constants.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrgraph.ir.node import fold_graph
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.model import barriers
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.runtime.execution.measures import Measures, Numbers

_NAMES = Machine._fields
_UNIT_MACHINES = [Machine(*unit) for unit in np.eye(len(_NAMES)).tolist()]
# A run in which no operator sees more rows than this, for each rank, shows only fixed costs.
_FEW_ROWS = 100
_ITERATIONS = 500


class Observation(NamedTuple):
    """One run. Times and amounts are means over its ranks."""

    seconds: float
    # For each operator: how many of each constant's unit it was given, and its time.
    amounts: Numbers
    operator_seconds: Numbers
    is_idle: bool
    bytes: float
    barriers: float
    seconds_exchanging: float
    seconds_waiting: float


def observed(plan: Plan, measures: Measures) -> Observation:
    operators = measures.operators
    rows, volumes = operators["rows_out"].sum(axis=0), operators["bytes_out"].sum(axis=0)
    sizes = dict(zip(plan.ops(), map(Size, rows, volumes), strict=True))

    def as_run(op: Op, *inputs: Op) -> Op:
        return replace(op, inputs=inputs, size=sizes[op])

    actual = fold_graph(plan.ops(), as_run)
    amounts = [
        [actual[op].seconds(unit) / op.parallelism(plan.ranks) for unit in _UNIT_MACHINES]
        for op in plan.ops()
    ]
    steps = {name: values.mean(axis=0).sum() for name, values in measures.supersteps.items()}
    return Observation(
        measures.seconds,
        np.array(amounts),
        operators["seconds"].mean(axis=0),
        bool(operators["rows_out"].max() <= _FEW_ROWS * plan.ranks),
        steps["bytes_sent"],
        barriers(steps["rounds"], plan.ranks),
        steps["seconds_exchanging"],
        steps["seconds_waiting"],
    )


def fit(runs: Sequence[Observation]) -> dict[str, float]:
    """Leaves out constants that no run depends on, as g and l on one rank."""
    idle, busy = ([run for run in runs if run.is_idle is wanted] for wanted in (True, False))
    fixed = _fixed_costs(idle)
    amounts = np.vstack([run.amounts for run in busy])
    used = amounts.any(axis=0)
    rates = _solve(amounts[:, used], np.hstack([run.operator_seconds for run in busy]))
    exchanging = sum(run.seconds_exchanging for run in busy)
    if moved := sum(run.bytes for run in busy):
        fixed["byte"] = exchanging / moved
    # Time also passes between operators, and while ranks with even shares wait for each other.
    rates *= (sum(run.seconds for run in busy) - exchanging) / (amounts[:, used] @ rates).sum()
    found = fixed | dict(zip(np.array(_NAMES)[used].tolist(), rates.tolist(), strict=True))
    return {name: float(found[name]) for name in _NAMES if name in found}


def _fixed_costs(idle: Sequence[Observation]) -> dict[str, float]:
    in_rounds = sum(run.seconds_exchanging + run.seconds_waiting for run in idle)
    elsewhere = sum(run.seconds for run in idle) - in_rounds
    fixed = {"operator": elsewhere / sum(len(run.amounts) for run in idle)}
    if count := sum(run.barriers for run in idle):
        fixed["barrier"] = in_rounds / count
    return fixed


def _solve(amounts: Numbers, seconds: Numbers) -> Numbers:
    """Positive rates with `amounts @ rates` near `seconds`, by Richardson and Lucy's iteration."""
    modelled = amounts.any(axis=1)
    amounts, seconds = amounts[modelled], seconds[modelled].clip(1e-9)
    totals = amounts.sum(axis=0)
    rates: Numbers = 1 / totals
    for _ in range(_ITERATIONS):
        rates *= (seconds / (amounts @ rates)) @ amounts / totals
    # A rate that others explain away must still not be free.
    return rates.clip(1e-4 * seconds.sum() / totals)
