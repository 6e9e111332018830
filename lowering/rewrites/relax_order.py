"""A rewrite that skips the work of keeping rows in order, where no result depends on their order.

That work is the shuffle of a concatenation, and the return of rows to their places after a window
or an as-of merge.
"""

from collections.abc import Sequence

from mrgraph.ir.arrange import Concat
from mrgraph.ir.node import Node, post_order, transform
from mrgraph.ir.ordered import OrderKeeping, OrderReading
from mrgraph.ir.sort import Sort
from mrgraph.lowering.context import PlanningContext


def relax_order(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    nodes = post_order(sinks)
    if not any(isinstance(node, Concat | OrderKeeping) for node in nodes):
        return sinks
    # The nodes whose row order can affect a result. Consumers are visited before their inputs.
    order_matters = set(sinks)
    # The nodes whose row order can affect computed values. That includes the ties of a sort.
    order_is_read: set[Node] = set()
    for node in reversed(nodes):
        if node.reveals_order(node in order_matters):
            order_matters.update(node.inputs)
        for port, source in enumerate(node.inputs):
            if (isinstance(node, OrderReading) and node.reads_order(port)) or (
                node in order_is_read and (isinstance(node, Sort) or node.reveals_order(True))
            ):
                order_is_read.add(source)
                order_matters.add(source)

    def relax(node: Node, original: Node) -> Node:
        can_relax = isinstance(node, Concat | OrderKeeping) and original not in order_matters
        return node.replace(in_order=False) if can_relax else node

    return transform(sinks, relax)
