"""The entry point of lowering, which is a pure function of a graph and a planning context."""

from collections.abc import Sequence

from mrgraph.ir.node import Node
from mrgraph.lowering.balance import plan_balancing
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.schedule import schedule
from mrgraph.lowering.physical.verify import verify
from mrgraph.lowering.rewrites import optimize
from mrgraph.lowering.rules.registry import lower_nodes


def lower(sinks: Sequence[Node], context: PlanningContext) -> Plan:
    """Returns the verified plan that computes `sinks`, a graph that has already been simplified."""
    plan = schedule(lower_nodes(optimize(sinks, context), context), context)
    verify(plan)
    return plan._replace(balancing=plan_balancing(plan, context))
