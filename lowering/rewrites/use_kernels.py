"""Replaces known Python functions by kernels of identical meaning."""

import operator
from collections.abc import Sequence
from dataclasses import replace

from mrgraph.logical.aggregates import Fold, Max, Min, Sum
from mrgraph.logical.combine import Combine, CombineAll
from mrgraph.logical.map import FlatApply, Map, SplitWords
from mrgraph.logical.node import Node, transform
from mrgraph.lowering.facts import Facts

_FOLDS = ((operator.add, Sum), (min, Min), (max, Max))


def use_kernels(sinks: Sequence[Node], facts: Facts) -> Sequence[Node]:
    return transform(sinks, _with_kernel)


def _with_kernel(node: Node, original: Node) -> Node:
    match node:
        case Map(steps=(FlatApply(fn=str.split, origin=origin),)):
            return node.replace(steps=(SplitWords(origin=origin),))
        case (
            Combine(aggregates=((name, Fold() as fold),))
            | CombineAll(aggregates=((name, Fold() as fold),))
        ):
            for known, kernel in _FOLDS:
                if fold.fn is known:
                    fold = replace(fold, kernel=kernel(column=fold.column))
                    return node.replace(aggregates=((name, fold),))
    return node
