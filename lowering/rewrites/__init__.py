"""Rewrites of the logical graph, and the order in which they are applied.

Each rewrite preserves the graph's results, and has a file of its own.
"""

from collections.abc import Callable, Sequence

from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, post_order
from mrgraph.lazy_imports import submodule_loader
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.attach_metadata import attach_metadata
from mrgraph.lowering.rewrites.flatten_concats import flatten_concats
from mrgraph.lowering.rewrites.fuse_maps import fuse_maps
from mrgraph.lowering.rewrites.project_aggregate_inputs import project_aggregate_inputs
from mrgraph.lowering.rewrites.prune_columns import prune_columns
from mrgraph.lowering.rewrites.push_filters import push_filters
from mrgraph.lowering.rewrites.relax_order import relax_order
from mrgraph.lowering.rewrites.share_spaces import share_spaces
from mrgraph.lowering.rewrites.share_subgraphs import share_subgraphs
from mrgraph.lowering.rewrites.share_window_sorts import share_window_sorts
from mrgraph.lowering.rewrites.use_kernels import use_kernels

Rewrite = Callable[[Sequence[Node], PlanningContext], Sequence[Node]]


def _plan_merges(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Applies the rewrites of merges, which a job without one does not even import."""
    if not any(isinstance(node, Merge) for node in post_order(sinks)):
        return sinks
    plan_merges: Rewrite = submodule_loader(__name__)("merges").plan_merges
    return plan_merges(sinks, context)


# These run before any metadata is collected, because they decide what each source must read, and
# therefore which statistics are needed.
SIMPLIFICATIONS: tuple[Callable[[Sequence[Node]], Sequence[Node]], ...] = (
    project_aggregate_inputs,
    share_subgraphs,
    flatten_concats,
    push_filters,
    share_window_sorts,
    prune_columns,
)
# These need the planning context. Every Map has exactly one step until `fuse_maps` runs.
REWRITES: tuple[Rewrite, ...] = (
    attach_metadata,
    share_spaces,
    _plan_merges,
    relax_order,
    use_kernels,
    fuse_maps,
)


def simplify(sinks: Sequence[Node]) -> Sequence[Node]:
    """Applies the rewrites that need no planning context, and returns the new sinks."""
    for rewrite in SIMPLIFICATIONS:
        sinks = rewrite(sinks)
    return sinks


def optimize(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Applies the remaining rewrites to a simplified graph, and returns the new sinks."""
    for rewrite in REWRITES:
        sinks = rewrite(sinks, context)
    return sinks
