"""A rewrite that merges equivalent nodes, so that equal scans and subgraphs run only once."""

from collections.abc import Hashable, Sequence

from mrgraph.ir.identity import sharing_key
from mrgraph.ir.node import Node, transform


def share_subgraphs(sinks: Sequence[Node]) -> Sequence[Node]:
    first_by_key: dict[Hashable, Node] = {}
    return transform(sinks, lambda node, _: first_by_key.setdefault(sharing_key(node), node))
