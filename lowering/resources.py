"""Estimates the resources that a plan needs, so that the job queue can order and admit jobs."""

from typing import NamedTuple

from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.rules.scan import Scan, SourceOp


class ResourceEstimate(NamedTuple):
    """A job's estimated input size and memory use, and the memory limit, all in bytes."""

    # The output of the plan's sources, summed over all ranks.
    size: float
    # The data that the busiest rank receives in exchanges, and may have to hold.
    memory: float
    # The memory that one rank may use.
    memory_limit: int


def estimate_resources(plan: Plan, memory_limit: int) -> ResourceEstimate:
    exchanges = [op for op in plan.ops() if isinstance(op, Exchange)]
    size = sum(op.size.bytes for op in plan.ops() if _is_source(op))
    memory = sum(
        op.size.bytes / (1 if op.route in ("all", "root") else plan.ranks) for op in exchanges
    )
    return ResourceEstimate(size, memory, memory_limit)


def _is_source(op: Op) -> bool:
    """Returns whether an operator yields input data. A scan may have statistics as its inputs."""
    return isinstance(op, Scan) if isinstance(op, SourceOp) else not op.inputs
