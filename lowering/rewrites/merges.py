"""The rewrites of merges, and the order in which they are applied."""

from collections.abc import Sequence

from mrgraph.ir.node import Node
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.add_runtime_filters import add_runtime_filters
from mrgraph.lowering.rewrites.combine_before_joins import combine_before_joins
from mrgraph.lowering.rewrites.estimate_merges import estimate_merges
from mrgraph.lowering.rewrites.grid_cycles import grid_cycles
from mrgraph.lowering.rewrites.order_joins import order_joins

_REWRITES = grid_cycles, order_joins, combine_before_joins, estimate_merges, add_runtime_filters


def plan_merges(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    for rewrite in _REWRITES:
        sinks = rewrite(sinks, context)
    return sinks
