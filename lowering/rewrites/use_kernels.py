"""A rewrite that replaces well-known Python functions with kernels that give the same results.

It handles `str.split` in a flat map, and `operator.add`, `min` and `max` in a fold.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace

from mrgraph.functions.accumulators.folds import Kernel
from mrgraph.ir.aggregates import Fold
from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.map import FlatApply, Map, SplitWords
from mrgraph.ir.node import Node, transform
from mrgraph.lowering.context import PlanningContext

_FOLD_KERNELS: tuple[tuple[object, Kernel], ...] = (
    (operator.add, "sum"),
    (min, "min"),
    (max, "max"),
)


def use_kernels(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    return transform(sinks, _with_kernel)


def _with_kernel(node: Node, original: Node) -> Node:
    match node:
        case Map(steps=(FlatApply(fn=str.split, origin=origin),)):
            return node.replace(steps=(SplitWords(origin=origin),))
        case (
            Combine(aggregates=((name, Fold() as fold),))
            | CombineAll(aggregates=((name, Fold() as fold),))
        ):
            for function, kernel in _FOLD_KERNELS:
                if fold.fn is function and not fold.key:
                    fold = replace(fold, kernel=kernel)
                    return node.replace(aggregates=((name, fold),))
    return node
