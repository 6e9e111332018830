"""Makes one node of nodes that mean the same, so that equal scans and subgraphs run once."""

from collections.abc import Hashable, Sequence

from mrgraph.ir.identity import sharing_key
from mrgraph.ir.node import Node, transform


def share_subgraphs(sinks: Sequence[Node]) -> Sequence[Node]:
    first: dict[Hashable, Node] = {}
    return transform(sinks, lambda node, _: first.setdefault(sharing_key(node), node))
