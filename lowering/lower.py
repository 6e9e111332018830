"""The whole of lowering, as a pure function of a graph and facts."""

from collections.abc import Sequence

from mrgraph.ir.node import Node
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.schedule import schedule
from mrgraph.lowering.physical.verify import verify
from mrgraph.lowering.rewrites import optimize
from mrgraph.lowering.rules.registry import lower_nodes


def lower(sinks: Sequence[Node], context: PlanningContext) -> Plan:
    plan = schedule(lower_nodes(optimize(sinks, context), context), context)
    verify(plan)
    return plan
