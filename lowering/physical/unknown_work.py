"""Finds the Python code that an operator calls, and whose time the cost model cannot know."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from mrgraph.ir.aggregates import Fold
from mrgraph.ir.expr import Expr
from mrgraph.ir.identity import parameter_names
from mrgraph.ir.node import Node, function_name
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op, Partitioning

_PLAIN_TYPES = frozenset([type(None), bool, int, float, str])
# The functions in these run in other operators.
_RUN_ELSEWHERE = (Op, Node, Expr)


def unknown_work(op: Op) -> tuple[str, ...]:
    """Returns the names of the functions among an operator's parameters.

    An operator that runs other code of the user's names it in a method `other_unknown_work`.
    """
    values = _parameters(op)
    # Every later operator has the partitioning in its layout too, but only the exchange applies it.
    partitionings = [*values, op.layout.partitioning if isinstance(op, Exchange) else None]
    values += [each.partitioner for each in partitionings if isinstance(each, Partitioning)]
    others: list[str] = getattr(op, "other_unknown_work", list)()
    return tuple(dict.fromkeys([*_function_names(values), *others]))


def _function_names(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if type(value) in _PLAIN_TYPES or isinstance(value, _RUN_ELSEWHERE):
            continue
        if isinstance(value, Fold) and (value.kernel or value.key):
            yield from _function_names([value.key])
        elif isinstance(value, functools.partial):
            yield from _function_names([value.func])
        elif callable(value):
            yield function_name(value)
        else:
            yield from _function_names(value if type(value) is tuple else _parameters(value))


def _parameters(value: object) -> list[Any]:
    cls: type = type(value)
    return [getattr(value, name) for name in parameter_names(cls) or ()]
