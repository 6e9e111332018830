"""A rewrite that lets a concatenation skip its shuffle if no result depends on its row order."""

from collections.abc import Sequence

from mrgraph.ir.arrange import Concat
from mrgraph.ir.node import Node, post_order, transform
from mrgraph.lowering.context import PlanningContext


def relax_order(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    nodes = post_order(sinks)
    if not any(isinstance(node, Concat) for node in nodes):
        return sinks
    # The nodes whose row order can affect a result. Consumers are visited before their inputs.
    order_matters = set(sinks)
    for node in reversed(nodes):
        if node.reveals_order(node in order_matters):
            order_matters.update(node.inputs)

    def relax(node: Node, original: Node) -> Node:
        can_relax = isinstance(node, Concat) and original not in order_matters
        return node.replace(in_order=False) if can_relax else node

    return transform(sinks, relax)
