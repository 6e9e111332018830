"""What a plan asks of the ranks, for ordering and admitting jobs."""

from typing import NamedTuple

from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.rules.scan import Scan, SourceOp


class ResourceEstimate(NamedTuple):
    # Bytes that its sources give, over all ranks.
    size: float
    # Bytes that the busiest rank receives and may have to hold, and bytes that a rank may use.
    memory: float
    room: int


def estimate_resources(plan: Plan, room: int) -> ResourceEstimate:
    exchanges = [op for op in plan.ops() if isinstance(op, Exchange)]
    size = sum(op.size.bytes for op in plan.ops() if _is_source(op))
    memory = sum(
        op.size.bytes / (1 if op.route in ("all", "root") else plan.ranks) for op in exchanges
    )
    return ResourceEstimate(size, memory, room)


def _is_source(op: Op) -> bool:
    """Returns whether an operator yields input data. A scan may have statistics as its inputs."""
    return isinstance(op, Scan) if isinstance(op, SourceOp) else not op.inputs
