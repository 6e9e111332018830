"""Puts what rank 0 found out into the nodes that asked, so that later rewrites carry it along."""

from collections.abc import Sequence

from mrgraph.ir.node import Node, transform
from mrgraph.lowering.context import PlanningContext


def attach_metadata(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    def attach(node: Node, original: Node) -> Node:
        known = original in context.metadata
        return node.replace(metadata=context.metadata[original]) if known else node

    return transform(sinks, attach) if context.metadata else sinks
