"""Replaces known Python functions by kernels of identical meaning."""

from collections.abc import Sequence

from mrgraph.logical.map import FlatApply, Map, SplitWords
from mrgraph.logical.node import Node, transform
from mrgraph.lowering.facts import Facts


def use_kernels(sinks: Sequence[Node], facts: Facts) -> Sequence[Node]:
    return transform(sinks, _with_kernel)


def _with_kernel(node: Node, original: Node) -> Node:
    match node:
        case Map(steps=(FlatApply(fn=str.split, origin=origin),)):
            return node.replace(steps=(SplitWords(origin=origin),))
    return node
