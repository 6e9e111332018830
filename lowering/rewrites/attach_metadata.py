"""Stores the metadata that rank 0 collected in the nodes, so that later rewrites preserve it."""

from collections.abc import Sequence

from mrgraph.ir.node import Node, transform
from mrgraph.lowering.context import PlanningContext


def attach_metadata(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    def attach(node: Node, original: Node) -> Node:
        has_metadata = original in context.metadata
        return node.replace(metadata=context.metadata[original]) if has_metadata else node

    return transform(sinks, attach) if context.metadata else sinks
