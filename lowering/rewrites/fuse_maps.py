"""A rewrite that fuses a map with the map before it, if that map has no other consumer."""

from collections.abc import Sequence

from mrgraph.ir.map import Map
from mrgraph.ir.node import Node, count_uses, transform
from mrgraph.lowering.context import PlanningContext

# A fused map is limited because its steps run as nested generators, and its label lists them all.
_MAX_STEPS = 16


def fuse_maps(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    uses = count_uses(sinks)

    def fuse(node: Node, original: Node) -> Node:
        if not isinstance(node, Map) or uses[original.inputs[0]] > 1:
            return node
        (source,) = node.inputs
        if not isinstance(source, Map) or len(source.steps) + len(node.steps) > _MAX_STEPS:
            return node
        return source.replace(steps=source.steps + node.steps)

    return transform(sinks, fuse)
