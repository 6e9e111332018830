"""Records each merge's estimated number of rows, from which the rules choose join strategies."""

from collections.abc import Sequence

from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.cardinality import estimate_nodes


def estimate_merges(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Only a sample makes an estimate more reliable than the rules' own guess."""
    if not context.samples:
        return sinks
    estimates = estimate_nodes(sinks, context)

    def annotate(node: Node, original: Node) -> Node:
        estimate = estimates.get(original) if isinstance(node, Merge) else None
        is_informed = estimate is not None and estimate.is_informed
        return node.replace(expected_rows=estimate.rows) if estimate and is_informed else node

    return transform(sinks, annotate)
