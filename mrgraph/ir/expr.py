"""Expressions over a Table's columns, and the table of the functions that they can call.

An expression is an immutable tree of `Col`, `Lit` and `Call`. Each function has one entry here: a
`Function`, written where its method is defined. Typing, printing, the planner and the evaluator all
work from that entry.

`==` builds an expression, so sets and dicts of expressions work by identity, and lists of them must
not be searched. Nothing here recurses, because a sum may have thousands of terms.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from mrgraph.functions import arithmetic, casts, comparison, conditional, notation, octree, values
from mrgraph.functions.constants import arrow_type, plain_value
from mrgraph.functions.function import Function, Nulls, arrow_kernel, returns
from mrgraph.ir.node import fold_graph, frozen, post_order

MethodT = TypeVar("MethodT")

# Every function by name. The entries below fill it.
FUNCTIONS: dict[str, Function] = {}


def _defines(function: Function) -> Callable[[MethodT], MethodT]:
    """Adds an entry to the table. It decorates the method that builds the function's calls."""
    FUNCTIONS[function.name] = function
    return lambda method: method


def _unary(function: Function, doc: str | None = None) -> Callable[[Any], Expr]:
    """Adds an entry to the table, and returns its method, which takes no parameters."""

    def method(self: Expr | _Namespace) -> Expr:
        return call(function.name, self._expr if isinstance(self, _Namespace) else self)

    method.__name__, method.__doc__ = function.name.rpartition(".")[2], doc
    return _defines(function)(method)


def _unary_operator(name: str, **traits: Any) -> Callable[[Any], Expr]:
    typing_rule, kernel = partial(arithmetic.unary_type, name), partial(arithmetic.unary, name)
    return _unary(Function(name, typing_rule, Nulls.PROPAGATE, kernel, **traits))


def _binary_operator(
    symbol: str, nulls: Nulls = Nulls.PROPAGATE, **traits: Any
) -> tuple[Callable[[Expr, Any], Expr], Callable[[Expr, Any], Expr]]:
    """Adds an entry to the table, and returns the operator's method and its reflected method."""
    rule, kernel = partial(arithmetic.binary_type, symbol), partial(arithmetic.binary, symbol)
    _defines(Function(symbol, rule, nulls, kernel, **traits))
    return (
        lambda left, right: call(symbol, left, right),
        lambda right, left: call(symbol, left, right),
    )


def _comparison(symbol: str, name: str, **traits: Any) -> Callable[[Expr, Any], Expr]:
    """Adds an entry to the table, and returns its method. `name` is Arrow's name for it."""

    def method(left: Expr, right: Any) -> Expr:
        if right is None and symbol in ("==", "!="):
            raise TypeError("a comparison with None is null for every row: use is_null()")
        return call(symbol, left, right)

    rule, kernel = partial(comparison.compare_type, name), partial(comparison.compare, name)
    traits["takes_categories"] = symbol not in ("==", "!=")
    function = Function(symbol, rule, Nulls.PROPAGATE, kernel, can_raise=False, **traits)
    return _defines(function)(method)


@frozen
class Expr:
    """A value for each row of a Table. Start with `col` or `lit`, and use Python's operators."""

    # This makes NumPy scalars defer to the reflected operators.
    __array_ufunc__ = None
    __hash__ = object.__hash__

    __add__, __radd__ = _binary_operator("+")
    __sub__, __rsub__ = _binary_operator("-")
    __mul__, __rmul__ = _binary_operator("*")
    __truediv__, __rtruediv__ = _binary_operator("/")
    __floordiv__, __rfloordiv__ = _binary_operator("//")
    __mod__, __rmod__ = _binary_operator("%")
    __pow__, __rpow__ = _binary_operator("**")
    __xor__, __rxor__ = _binary_operator("^")
    __lshift__, __rlshift__ = _binary_operator("<<")
    __rshift__, __rrshift__ = _binary_operator(">>")
    __and__, __rand__ = _binary_operator(
        "&", Nulls.CUSTOM, can_raise=False, needed_rows=partial(conditional.undecided_rows, False)
    )
    __or__, __ror__ = _binary_operator(
        "|", Nulls.CUSTOM, can_raise=False, needed_rows=partial(conditional.undecided_rows, True)
    )

    __eq__ = _comparison("==", "equal", selectivity=0.1)  # type: ignore[assignment]
    __ne__ = _comparison("!=", "not_equal")  # type: ignore[assignment]
    __lt__ = _comparison("<", "less")
    __le__ = _comparison("<=", "less_equal")
    __gt__ = _comparison(">", "greater")
    __ge__ = _comparison(">=", "greater_equal")

    __neg__ = _unary_operator("negate")
    __invert__ = _unary_operator("invert", can_raise=False)
    __abs__ = _unary_operator("abs", is_method=False)

    is_null = _unary(
        Function("is_null", returns(pa.bool_()), Nulls.NEVER, conditional.is_null, can_raise=False),
        "Tests whether the value is missing. NaN is not missing.",
    )

    @_defines(
        Function(
            "fill_null",
            conditional.fill_null_type,
            Nulls.CUSTOM,
            conditional.fill_null,
            takes_categories=True,
        )
    )
    def fill_null(self, value: Any) -> Expr:
        """Replaces missing values by `value`."""
        return call("fill_null", self, value)

    @_defines(
        Function(
            "isin",
            comparison.isin_type,
            Nulls.PROPAGATE,
            comparison.isin,
            can_raise=False,
            selectivity=0.2,
        )
    )
    def isin(self, values: Iterable[Any]) -> Expr:
        """Tests whether the value equals any of `values`."""
        if isinstance(values, str | bytes | Expr):
            raise TypeError(f"isin takes a collection of constants, not {values!r}")
        constants = tuple(map(plain_value, values))
        if isinstance(values, set | frozenset):  # The order of a set differs between ranks.
            constants = tuple(sorted(constants, key=repr))
        return call("isin", self, options=constants)

    @_defines(Function("cast", casts.cast_type, Nulls.PROPAGATE, casts.cast))
    def cast(self, type: Any) -> Expr:
        """Converts to an Arrow, NumPy or Python type, or to a named type such as "int32"."""
        return call("cast", self, options=(arrow_type(type),))

    @property
    def str(self) -> StringFunctions:
        """The functions on text."""
        return StringFunctions(self)

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return ()

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression is lazy and has no truth value: write (a < x) & (x < b) with & | ~ and "
            "parentheses, in place of 'and', 'or', 'not', 'in' and chained comparisons"
        )

    def __repr__(self) -> builtins.str:
        return fold_graph([self], _format)[self].text


class _Namespace:
    """A group of an expression's methods, such as `expr.str`."""

    def __init__(self, expr: Expr) -> None:
        self._expr = expr


def _text_test(name: str, arrow_name: str, **traits: Any) -> Callable[[Any, str], Expr]:
    """Adds an entry to the table, and returns its method, which takes the text to look for."""

    def method(self: _Namespace, text: str) -> Expr:
        """Matches `text` literally, and not as a pattern. Letter case matters."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"{name} takes text, not {text!r}")
        return call(name, self._expr, options=(plain_value(text),))

    rule = returns(pa.bool_(), accepts=values.is_string_or_binary)
    kernel = arrow_kernel(arrow_name, "pattern")
    return _defines(Function(name, rule, Nulls.PROPAGATE, kernel, can_raise=False, **traits))(
        method
    )


class StringFunctions(_Namespace):
    """The methods of `expr.str`."""

    startswith = _text_test("str.startswith", "starts_with", selectivity=0.2)
    endswith = _text_test("str.endswith", "ends_with", selectivity=0.2)
    contains = _text_test("str.contains", "match_substring")


@_defines(
    Function(
        "where",
        conditional.where_type,
        Nulls.CUSTOM,
        conditional.where,
        is_method=False,
        takes_categories=True,
        needed_rows=conditional.rows_of_branches,
    )
)
def where(condition: Any, then: Any, otherwise: Any) -> Expr:
    """Gives `then` where `condition` is true, and `otherwise` where it is false or null."""
    return call("where", condition, then, otherwise)


@_defines(
    Function(
        "octree_key",
        returns(pa.int64(), accepts=values.is_numeric),
        Nulls.PROPAGATE,
        octree.cell_keys,
        cost="octree_key",
        is_method=False,
    )
)
def octree_key(x: Any, y: Any, z: Any, *, bounds: Any, depth: int = 15) -> Expr:
    """Gives the octree cell of each point, as an int64 with one octal digit for each level.

    The coordinates are expressions or column names. `bounds` is `(low, high)`, as two numbers or
    two points, or else one such pair for each axis. The box is halved `depth` times. An axis's bit
    is 1 strictly above the midpoint, and a digit is `bx + 2*by + 4*bz`. Points outside give null.
    """
    axes = (col(axis) if isinstance(axis, str) else axis for axis in (x, y, z))
    return call("octree_key", *axes, options=octree.parse_options(bounds, depth))


@frozen
class Col(Expr):
    """A reference to a column."""

    name: str


@frozen
class Lit(Expr):
    """A constant of a plain Python type, `Ticks`, or a tuple of numbers for a vector."""

    value: Any


@frozen
class Call(Expr):
    """A call of the function with this name. Options are Python values that no row can change."""

    function: str
    arguments: tuple[Expr, ...]
    options: tuple[Any, ...] = ()

    @property
    def definition(self) -> Function:
        return FUNCTIONS[self.function]

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.arguments

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the tree as a flat list, because pickle would recurse into it."""
        parts: list[Expr] = post_order([self])
        indexes = {part: index for index, part in enumerate(parts)}
        steps = [
            (part.function, [indexes[argument] for argument in part.arguments], part.options)
            if isinstance(part, Call)
            else part
            for part in parts
        ]
        return _unflatten, (steps,)


def _unflatten(steps: list[Any]) -> Expr:
    built: list[Expr] = []
    for step in steps:
        if not isinstance(step, Expr):
            function, indexes, options = step
            step = call(function, *(built[index] for index in indexes), options=options)
        built.append(step)
    return built[-1]


def _format(expr: Expr, *arguments: notation.Notation) -> notation.Notation:
    if isinstance(expr, Call):
        return notation.format_call(expr.definition, arguments, expr.options)
    if isinstance(expr, Col):
        return notation.format_column(expr.name)
    assert isinstance(expr, Lit)
    return notation.format_constant(expr.value)


def col(name: str) -> Expr:
    """Refers to the column of this name."""
    if not isinstance(name, str):
        raise TypeError(f"a column name must be text, not {name!r}")
    return Col(name=str(name))


def lit(value: Any) -> Expr:
    """Makes a constant. A list or one-dimensional array of numbers is a constant vector."""
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
        vector = np.asarray(value)
        if vector.ndim > 1 or not vector.size or vector.dtype.kind not in "iuf":
            raise TypeError("a constant vector must be a flat sequence of one or more numbers")
        return Lit(value=tuple(vector.tolist()))
    return as_expr(value)


def call(function: str, *arguments: Any, options: tuple[Any, ...] = ()) -> Expr:
    return Call(function=function, arguments=tuple(map(as_expr, arguments)), options=options)


def as_expr(value: Any) -> Expr:
    """Returns an expression as it is. Any other value, text included, becomes a constant."""
    return value if isinstance(value, Expr) else Lit(value=plain_value(value))
