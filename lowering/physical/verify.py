"""Checks a plan before it runs. A failed check is a bug in lowering, never the user's mistake."""

from mrgraph.errors import MrgraphError
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Layout, Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.schedule import non_streaming_ports, streaming_ports


class PlanError(MrgraphError):
    """Lowering produced a plan that breaks an operator's requirements."""

    def __init__(self, op: Op, problem: str) -> None:
        super().__init__(f"invalid plan: {op.label()!r}, created at {op.origin.place}, {problem}")


def verify(plan: Plan) -> None:
    """Raises PlanError if an input would arrive at the wrong time or in the wrong layout."""
    steps = {op: number for number, step in enumerate(plan.supersteps) for op in step.ops}
    positions = {op: position for position, op in enumerate(plan.ops())}
    # For each operator, the position of the earliest operator whose output can stream into it.
    stream_starts: dict[Op, int] = {}
    for op in positions:
        inputs, streaming = plan.inputs[op], set(streaming_ports(op))
        for port, source in enumerate(inputs):
            if source not in stream_starts:
                raise PlanError(op, "finishes before its input")
            if isinstance(source, Exchange) and (steps[op] == steps[source] or port in streaming):
                raise PlanError(op, "may yield while its exchange is still receiving")
            _check_layout(op, op.needs(port), source.layout)
        stream_starts[op] = min(
            (stream_starts[inputs[port]] for port in streaming), default=positions[op]
        )
        non_streaming = (inputs[port] for port in non_streaming_ports(op))
        if any(positions[source] > stream_starts[op] for source in non_streaming):
            raise PlanError(op, "streams before its other inputs are complete")


def _check_layout(op: Op, required: Layout, actual: Layout) -> None:
    if required.partitioning and required.partitioning != actual.partitioning:
        raise PlanError(op, f"needs its input partitioned by {required.partitioning.keys}")
    if required.order != actual.order[: len(required.order)]:
        raise PlanError(op, f"needs its input in the order {required.order}")
