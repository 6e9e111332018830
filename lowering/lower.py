"""The whole of lowering, as a pure function of a graph and facts."""

from collections.abc import Sequence

from mrgraph.logical.node import Node
from mrgraph.lowering.facts import Facts
from mrgraph.lowering.plan import Plan
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rewrites import optimize
from mrgraph.lowering.schedule import schedule
from mrgraph.lowering.verify import verify


def lower(sinks: Sequence[Node], facts: Facts) -> Plan:
    plan = schedule(Planner(facts).lower(optimize(sinks, facts)), facts)
    verify(plan)
    return plan
