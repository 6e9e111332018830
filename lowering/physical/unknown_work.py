"""Finds the Python code that an operator calls, and whose time the cost model cannot know."""

from collections.abc import Iterable
from typing import Any

from mrgraph.ir.aggregates import Fold
from mrgraph.ir.expr import Expr
from mrgraph.ir.identity import parameter_names
from mrgraph.ir.node import Node, function_name
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Layout, Op, Partitioning

_PLAIN_TYPES = frozenset([type(None), bool, int, float, str, frozenset, Layout, Size])
# The functions in these run in other operators.
_RUN_ELSEWHERE = (Op, Node, Expr)


def unknown_work(op: Op) -> tuple[str, ...]:
    """Returns the names of the functions among an operator's parameters.

    An operator that runs other code of the user's names it in a method `other_unknown_work`.
    """
    values = _parameters(op)
    # Every later operator has the partitioning in its layout too, but only the exchange applies it.
    if isinstance(op, Exchange):
        values.append(op.layout.partitioning)
    values += [each.partitioner for each in values if type(each) is Partitioning]
    names: list[str] = []
    _add_function_names(values, names)
    names += getattr(op, "other_unknown_work", list)()
    return tuple(dict.fromkeys(names)) if names else ()


def _add_function_names(values: Iterable[Any], names: list[str]) -> None:
    for value in values:
        if type(value) in _PLAIN_TYPES or isinstance(value, _RUN_ELSEWHERE):
            continue
        if type(value) is tuple:
            _add_function_names(value, names)
        elif isinstance(value, Fold) and (value.kernel or value.key):
            _add_function_names([value.key], names)
        elif callable(value):
            names.append(function_name(value))
        else:
            _add_function_names(_parameters(value), names)


def _parameters(value: object) -> list[Any]:
    cls: type = type(value)
    return [getattr(value, name) for name in parameter_names(cls) or ()]
