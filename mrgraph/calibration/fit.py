"""Fits the cost model's constants to measured runs.

The time of each operator gives one equation that is linear in the constants. The equation uses the
sizes that were measured, so errors in the planner's estimates do not affect the constants.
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
from mrgraph.runtime.execution.measures import FloatArray, Measures

_CONSTANT_NAMES = Machine._fields
# Each of these has one constant set to 1 and the rest to 0, so an operator's cost on it is that
# constant's coefficient.
_UNIT_MACHINES = [Machine(*unit) for unit in np.eye(len(_CONSTANT_NAMES)).tolist()]
# A run is *idle* if no operator yields more rows per rank than this. It shows only fixed costs.
_MAX_IDLE_ROWS_PER_RANK = 100
_ITERATIONS = 500


class Observation(NamedTuple):
    """The measurements of one run. Apart from `seconds`, times and amounts are means over ranks."""

    seconds: float
    # For each operator, the units of work that it did for each constant, and the time that it took.
    amounts: FloatArray
    operator_seconds: FloatArray
    is_idle: bool
    bytes: float
    barriers: float
    seconds_exchanging: float
    seconds_waiting: float


def make_observation(plan: Plan, measures: Measures) -> Observation:
    """Pairs the measured times of a run with the work that the model expects at the true sizes."""
    operators = measures.operators
    rows, byte_counts = operators["rows_out"].sum(axis=0), operators["bytes_out"].sum(axis=0)
    sizes = dict(zip(plan.ops(), map(Size, rows, byte_counts), strict=True))

    def with_measured_size(op: Op, *inputs: Op) -> Op:
        return replace(op, inputs=inputs, size=sizes[op])

    measured_ops = fold_graph(plan.ops(), with_measured_size)
    amounts = [
        [measured_ops[op].seconds(unit) / op.parallelism(plan.ranks) for unit in _UNIT_MACHINES]
        for op in plan.ops()
    ]
    steps = {name: values.mean(axis=0).sum() for name, values in measures.supersteps.items()}
    return Observation(
        measures.seconds,
        np.array(amounts),
        operators["seconds"].mean(axis=0),
        bool(operators["rows_out"].max() <= _MAX_IDLE_ROWS_PER_RANK * plan.ranks),
        steps["bytes_sent"],
        barriers(steps["rounds"], plan.ranks),
        steps["seconds_exchanging"],
        steps["seconds_waiting"],
    )


def fit(runs: Sequence[Observation]) -> dict[str, float]:
    """Returns the fitted constants by name.

    Constants that no run depends on are left out, such as `byte` and `barrier` (BSP's g and l) on
    one rank.
    """
    idle = [run for run in runs if run.is_idle]
    busy = [run for run in runs if not run.is_idle]
    fixed = _fixed_costs(idle)
    amounts = np.vstack([run.amounts for run in busy])
    used = amounts.any(axis=0)
    rates = _solve(amounts[:, used], np.hstack([run.operator_seconds for run in busy]))
    exchanging = sum(run.seconds_exchanging for run in busy)
    if bytes_sent := sum(run.bytes for run in busy):
        fixed["byte"] = exchanging / bytes_sent
    # Scale the rates to cover the time that passes between operators, and the time that ranks wait
    # for each other even when their loads are equal.
    rates *= (sum(run.seconds for run in busy) - exchanging) / (amounts[:, used] @ rates).sum()
    constants = fixed | dict(
        zip(np.array(_CONSTANT_NAMES)[used].tolist(), rates.tolist(), strict=True)
    )
    return {name: float(constants[name]) for name in _CONSTANT_NAMES if name in constants}


def _fixed_costs(idle: Sequence[Observation]) -> dict[str, float]:
    """Returns the cost of an operator and of a barrier, from runs that have almost no data."""
    in_rounds = sum(run.seconds_exchanging + run.seconds_waiting for run in idle)
    outside_rounds = sum(run.seconds for run in idle) - in_rounds
    fixed = {"operator": outside_rounds / sum(len(run.amounts) for run in idle)}
    if barrier_count := sum(run.barriers for run in idle):
        fixed["barrier"] = in_rounds / barrier_count
    return fixed


def _solve(amounts: FloatArray, seconds: FloatArray) -> FloatArray:
    """Returns positive rates for which `amounts @ rates` is close to `seconds`.

    The method is the Richardson-Lucy iteration.
    """
    modelled = amounts.any(axis=1)
    amounts, seconds = amounts[modelled], seconds[modelled].clip(1e-9)
    totals = amounts.sum(axis=0)
    rates: FloatArray = 1 / totals
    for _ in range(_ITERATIONS):
        rates *= (seconds / (amounts @ rates)) @ amounts / totals
    # A rate keeps a small positive value even if the other rates explain all of its time.
    return rates.clip(1e-4 * seconds.sum() / totals)
