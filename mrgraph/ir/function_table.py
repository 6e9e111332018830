"""The table of expression functions, and helpers for the methods that build their calls.

Typing, printing, the planner and the evaluator all work from a function's entry in this table.
"""

import operator
from collections.abc import Callable, Collection
from typing import Any, Generic, Protocol, TypeVar

from mrgraph.functions.function import Function

MethodT = TypeVar("MethodT")


class _Expression(Protocol):
    """Stands for `Expr`, whose module imports the namespaces and so cannot be imported by them."""

    def _call(self, name: str, *arguments: Any, options: tuple[Any, ...] = ()) -> Any: ...


ExprT = TypeVar("ExprT", bound=_Expression)

# Every function by name. Importing `expr.py` fills it.
FUNCTIONS: dict[str, Function] = {}


def defines(function: Function) -> Callable[[MethodT], MethodT]:
    """Adds an entry to the table. It decorates the method that builds the function's calls."""
    FUNCTIONS[function.name] = function
    return lambda method: method


class Namespace(Generic[ExprT]):
    """A group of an expression's methods, such as `expr.str`."""

    def __init__(self, expr: ExprT) -> None:
        self._expr = expr

    def _call(self, name: str, *arguments: Any, options: tuple[Any, ...] = ()) -> ExprT:
        """Calls the named function on this expression and any further arguments."""
        result: ExprT = self._expr._call(name, *arguments, options=options)
        return result


def unary_method(function: Function, doc: str) -> Callable[[Namespace[ExprT]], ExprT]:
    """Adds an entry to the table, and returns a namespace's method that takes no parameters."""

    def method(self: Namespace[ExprT]) -> ExprT:
        return self._call(function.name)

    method.__name__, method.__doc__ = function.name.rpartition(".")[2], doc
    return defines(function)(method)


def integer_option(name: str, value: Any) -> int:
    """Returns a user's argument as a plain integer that fits in 64 bits."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a constant integer, not {value!r:.80}")
    if not -(2**63) <= operator.index(value) < 2**63:
        raise OverflowError(f"{name} must fit in 64 bits, unlike {value}")
    return operator.index(value)


def text_option(name: str, value: Any) -> str:
    """Returns a user's argument as plain text."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be constant text, not {value!r:.80}")
    return str(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Returns a user's argument, which must be one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r:.80}")
    return str(value)
