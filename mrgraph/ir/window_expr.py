"""Windows as parts of expressions, before they become the nodes of `window.py`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from mrgraph.functions.windows import WINDOW_FUNCTIONS
from mrgraph.ir.expr import Call, Expr, call, col
from mrgraph.ir.node import fold_graph, frozen, post_order


def row_number() -> Expr:
    """Numbers the rows from 1. With `over`, it numbers the rows of each group."""
    return call("row_number", None)


def _method(name: str) -> Callable[..., Expr]:
    def method(self: WindowOperand, *args: Any, **kwargs: Any) -> Expr:
        result: Expr = getattr(self._as_expr(), name)(*args, **kwargs)
        return result

    method.__name__, method.__doc__ = name, getattr(Expr, name).__doc__
    return method


def _operator(name: str) -> Callable[..., Expr]:
    return _method(f"__{name}__")


@frozen
class _AggregateEquality(Call):
    """`==` or `!=` on two aggregates. Its truth value is by identity, so lists can be searched."""

    def __bool__(self) -> bool:  # type: ignore[override]
        left, right = (side.options[0] for side in self.arguments if isinstance(side, Call))
        return (left is right) == (self.function == "==")


def _equality(symbol: str) -> Callable[[WindowOperand, Any], Any]:
    def method(self: WindowOperand, other: Any) -> Any:
        if isinstance(other, WindowOperand):
            sides = self._as_expr(), other._as_expr()
            return _AggregateEquality(function=symbol, arguments=sides)
        return NotImplemented if other is None else call(symbol, self, other)

    return method


class WindowOperand:
    """Lets an aggregation be part of an expression, where each row gets its group's value."""

    __hash__ = object.__hash__

    __add__, __radd__ = _operator("add"), _operator("radd")
    __sub__, __rsub__ = _operator("sub"), _operator("rsub")
    __mul__, __rmul__ = _operator("mul"), _operator("rmul")
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("rtruediv")
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("rfloordiv")
    __mod__, __rmod__ = _operator("mod"), _operator("rmod")
    __pow__, __rpow__ = _operator("pow"), _operator("rpow")
    __and__, __rand__ = _operator("and"), _operator("rand")
    __or__, __ror__ = _operator("or"), _operator("ror")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("invert")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __eq__, __ne__ = _equality("=="), _equality("!=")
    __array_ufunc__, __round__ = _operator("array_ufunc"), _operator("round")
    cast, clip, round = _method("cast"), _method("clip"), _method("round")
    is_null, fill_null = _method("is_null"), _method("fill_null")
    isin, is_between = _method("isin"), _method("is_between")

    def _as_expr(self) -> Expr:
        return call("aggregate", None, options=(self,))

    def over(
        self,
        by: Any = None,
        *more_by: Any,
        order_by: Any = None,
        descending: bool | Sequence[bool] = False,
    ) -> Expr:
        """Gives each row the aggregate of its whole group, which is all rows if there is no `by`.

        The order has no effect on an aggregate.
        """
        return self._as_expr().over(by, *more_by, order_by=order_by, descending=descending)


@frozen
class BoundWindow(Expr):
    """A call of a window function, with the keys of every `over` that encloses it."""

    function: str
    options: tuple[Any, ...]
    arguments: tuple[Expr, ...]
    by: tuple[Expr, ...] = ()
    order_by: tuple[Expr, ...] = ()
    descending: tuple[bool, ...] = ()

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (*self.arguments, *self.by, *self.order_by)


def has_windows(exprs: Iterable[Expr]) -> bool:
    """Returns whether any of the expressions calls a window function or `over`."""
    calls = (part for part in post_order(exprs) if isinstance(part, Call))
    return any(part.function in WINDOW_FUNCTIONS for part in calls)


def with_inputs(part: Expr, inputs: Sequence[Expr]) -> Expr:
    """Returns one part of an expression with other inputs."""
    if all(map(operator.is_, inputs, part.inputs)):
        return part
    if isinstance(part, Call):
        return replace(part, arguments=tuple(inputs))
    assert isinstance(part, BoundWindow)
    first, last = len(part.arguments), len(part.arguments) + len(part.by)
    arguments, by, order_by = map(tuple, (inputs[:first], inputs[first:last], inputs[last:]))
    return replace(part, arguments=arguments, by=by, order_by=order_by)


def bind_windows(expr: Expr) -> Expr:
    """Returns the expression without `over`, and with a `BoundWindow` for each window function."""

    def bind(part: Expr, *inputs: Expr) -> Expr:
        if not isinstance(part, Call) or part.function not in WINDOW_FUNCTIONS:
            return with_inputs(part, inputs)
        if part.function == "over":
            return _within(inputs[0], inputs[1:], part.options)
        arguments = () if part.function == "row_number" else inputs
        if part.function == "aggregate":
            given = part.options[0].arguments
            arguments = tuple(col(x) if isinstance(x, str) else bind_windows(x) for x in given)
        return BoundWindow(function=part.function, options=part.options, arguments=arguments)

    return fold_graph([expr], bind)[expr]


def _within(expr: Expr, keys: tuple[Expr, ...], descending: tuple[bool, ...]) -> Expr:
    """Adds the keys of one `over` to each window in the expression.

    As in Polars, a window that has keys already divides the outer groups further, and the outer
    order breaks its ties.
    """
    groups = len(keys) - len(descending)

    def add_keys(part: Expr, *inputs: Expr) -> Expr:
        part = with_inputs(part, inputs)
        if not isinstance(part, BoundWindow):
            return part
        return replace(
            part,
            by=keys[:groups] + part.by,
            order_by=part.order_by + keys[groups:],
            descending=part.descending + descending,
        )

    return fold_graph([expr], add_keys)[expr]
