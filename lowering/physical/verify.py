"""Checks a plan before it runs. A failure here is a fault in lowering, never the user's."""

from mrgraph.errors import MrgraphError
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Layout, Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.schedule import streaming_ports


class PlanError(MrgraphError):
    def __init__(self, op: Op, fault: str) -> None:
        super().__init__(f"invalid plan: {op.label()!r}, made at {op.origin.place}, {fault}")


def verify(plan: Plan) -> None:
    steps = {op: number for number, step in enumerate(plan.supersteps) for op in step.ops}
    places = {op: place for place, op in enumerate(plan.ops())}
    # The place of the first operator whose output can stream into each one.
    starts: dict[Op, int] = {}
    for op in places:
        inputs, streaming = plan.inputs[op], streaming_ports(op)
        for port, source in enumerate(inputs):
            if source not in starts:
                raise PlanError(op, "finishes before its input")
            if isinstance(source, Exchange) and (steps[op] == steps[source] or port in streaming):
                raise PlanError(op, "may yield while its exchange is still receiving")
            _check_layout(op, op.needs(port), source.layout)
        starts[op] = min((starts[inputs[port]] for port in streaming), default=places[op])
        if any(places[s] > starts[op] for port, s in enumerate(inputs) if port not in streaming):
            raise PlanError(op, "streams before its other inputs are whole")


def _check_layout(op: Op, needed: Layout, given: Layout) -> None:
    if needed.partitioning and needed.partitioning != given.partitioning:
        raise PlanError(op, f"needs its input partitioned by {needed.partitioning.keys}")
    if needed.order != given.order[: len(needed.order)]:
        raise PlanError(op, f"needs its input in the order {needed.order}")
