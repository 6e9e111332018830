"""Lets a concatenation leave rows where they are, if nothing downstream can see their order."""

from collections.abc import Sequence

from mrgraph.ir.arrange import Concat
from mrgraph.ir.node import Node, post_order, transform
from mrgraph.lowering.context import PlanningContext


def relax_order(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    nodes = post_order(sinks)
    if not any(isinstance(node, Concat) for node in nodes):
        return sinks
    seen_in_order = set(sinks)
    for node in reversed(nodes):
        if node.reveals_order(node in seen_in_order):
            seen_in_order.update(node.inputs)

    def relax(node: Node, original: Node) -> Node:
        is_free = isinstance(node, Concat) and original not in seen_in_order
        return node.replace(in_order=False) if is_free else node

    return transform(sinks, relax)
