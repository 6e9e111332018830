"""Rewrites the reducers of each shuffle space so that they share one shuffle of its input Bags."""

from collections import defaultdict
from collections.abc import Sequence

from mrgraph.ir.node import Node, post_order
from mrgraph.ir.space import Link, LinkedReduce, SpaceReduce, SpaceShuffle
from mrgraph.lowering.context import PlanningContext


def share_spaces(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Replaces each `SpaceReduce` by a `LinkedReduce` that reads its space's `SpaceShuffle`."""
    # A space's inputs exist before its reducers do, so no reducer feeds another of the same space,
    # and sharing a shuffle cannot create a cycle.
    sources: dict[object, list[Node]] = defaultdict(list)
    links: dict[object, dict[Node, Link]] = defaultdict(dict)
    for node in post_order(sinks):
        if isinstance(node, SpaceReduce):
            known = sources[node.space]
            known += [source for source in dict.fromkeys(node.inputs) if source not in known]
            positions = tuple(map(known.index, node.inputs))
            links[node.space][node] = Link(
                origin=node.origin, maps=node.maps, sources=positions, fn=node.fn, shape=node.shape
            )
    if not links:
        return sinks

    def inputs_of(node: Node) -> Sequence[Node]:
        return sources[node.space] if isinstance(node, SpaceReduce) else node.inputs

    rebuilt: dict[Node, Node] = {}
    shuffles: dict[object, Node] = {}
    for node in post_order(sinks, inputs_of):
        inputs = tuple(rebuilt[source] for source in inputs_of(node))
        if isinstance(node, SpaceReduce):
            linked, origin = links[node.space], node.origin
            shuffle = SpaceShuffle(inputs=inputs, origin=origin, links=tuple(linked.values()))
            shared_shuffle = shuffles.setdefault(node.space, shuffle)
            rebuilt[node] = LinkedReduce(inputs=(shared_shuffle,), origin=origin, link=linked[node])
        else:
            rebuilt[node] = node if inputs == node.inputs else node.replace(inputs=inputs)
    return [rebuilt[sink] for sink in sinks]
