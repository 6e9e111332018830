"""Puts what rank 0 found out into the nodes that asked, so that later rewrites carry it along."""

from collections.abc import Sequence

from mrgraph.logical.node import Node, transform
from mrgraph.lowering.facts import Facts


def attach_facts(sinks: Sequence[Node], facts: Facts) -> Sequence[Node]:
    def attach(node: Node, original: Node) -> Node:
        known = original in facts.inspected
        return node.replace(facts=facts.inspected[original]) if known else node

    return transform(sinks, attach) if facts.inspected else sinks
