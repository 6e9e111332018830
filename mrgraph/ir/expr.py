"""Expressions over a Table's columns, and the methods that build them.

An expression is an immutable tree of `Col`, `Lit` and `Call`. Each function has one entry in the
table of `function_table.py`, written where its method is defined: here, in the module of a
namespace such as `expr.str`, or in `numpy_functions.py`.

`==` builds an expression, so sets and dicts of expressions work by identity, and lists of them must
not be searched. Nothing here recurses, because a sum may have thousands of terms.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np
import pyarrow as pa

from mrgraph.functions import (
    arithmetic,
    casts,
    comparison,
    conditional,
    extremes,
    lists,
    notation,
    octree,
    rounding,
    values,
    windows,
)
from mrgraph.functions.constants import arrow_type, plain_value
from mrgraph.functions.function import Function, Nulls, checked, returns
from mrgraph.ir import numpy_functions
from mrgraph.ir.function_table import FUNCTIONS, defines, integer_option, one_of
from mrgraph.ir.list_functions import ListFunctions
from mrgraph.ir.node import fold_graph, frozen, post_order
from mrgraph.ir.string_functions import StringFunctions as StringFunctions
from mrgraph.ir.time_functions import TimeFunctions

_CLOSED_ENDS = ("both", "left", "right", "none")


def _unary(function: Function, doc: str | None = None) -> Callable[[Any], Expr]:
    """Adds an entry to the table, and returns its method, which takes no parameters."""

    def method(self: Expr) -> Expr:
        return call(function.name, self)

    method.__name__, method.__doc__ = function.name, doc
    return defines(function)(method)


def _unary_operator(name: str, **traits: Any) -> Callable[[Any], Expr]:
    typing_rule, kernel = partial(arithmetic.unary_type, name), partial(arithmetic.unary, name)
    traits["can_raise_on"] = partial(arithmetic.can_raise_on, name)
    return _unary(Function(name, typing_rule, Nulls.PROPAGATE, kernel, **traits))


def _binary_operator(
    symbol: str, nulls: Nulls = Nulls.PROPAGATE, **traits: Any
) -> tuple[Callable[[Expr, Any], Expr], Callable[[Expr, Any], Expr]]:
    """Adds an entry to the table, and returns the operator's method and its reflected method."""
    rule, kernel = partial(arithmetic.binary_type, symbol), partial(arithmetic.binary, symbol)
    traits["can_raise_on"] = partial(arithmetic.can_raise_on, symbol)
    defines(Function(symbol, rule, nulls, kernel, **traits))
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
    return defines(function)(method)


@frozen
class Expr:
    """A value for each row of a Table. Start with `col` or `lit`, and use Python's operators."""

    __hash__ = object.__hash__
    # Python would otherwise iterate by calling `__getitem__` for ever.
    __iter__ = None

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

    @defines(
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

    @defines(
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

    @defines(Function("cast", casts.cast_type, Nulls.PROPAGATE, casts.cast))
    def cast(self, type: Any) -> Expr:
        """Converts to an Arrow, NumPy or Python type, or to a named type such as "int32"."""
        return call("cast", self, options=(arrow_type(type),))

    @defines(
        checked(
            "round",
            rounding.round_type,
            rounding.round_numbers,
            is_safe_with=lambda decimals, mode: decimals >= 0,
            keywords=(("mode", "half_to_even"),),
        )
    )
    def round(self, decimals: int = 0, mode: rounding.Mode = "half_to_even") -> Expr:
        """Rounds to `decimals` digits after the point, or before it if that is negative."""
        options = integer_option("decimals", decimals), one_of("mode", mode, rounding.MODES)
        return call("round", self, options=options)

    def __round__(self, decimals: int = 0) -> Expr:
        return self.round(decimals)

    @defines(
        checked("clip", extremes.clip_type, extremes.clip, Nulls.CUSTOM, takes_categories=True)
    )
    def clip(self, lower_bound: Any = None, upper_bound: Any = None) -> Expr:
        """Replaces a value that is beyond a bound by that bound. A null bound is no bound."""
        return call("clip", self, lower_bound, upper_bound)

    def is_between(
        self,
        lower_bound: Any,
        upper_bound: Any,
        closed: Literal["both", "left", "right", "none"] = "both",
    ) -> Expr:
        """Tests whether the value lies between the bounds. `closed` names those that it may equal.

        The result is two plain comparisons, so the planner and the readers can use each of them.
        """
        one_of("closed", closed, _CLOSED_ENDS)
        above = call(">=" if closed in ("both", "left") else ">", self, lower_bound)
        return above & call("<=" if closed in ("both", "right") else "<", self, upper_bound)

    @defines(
        checked(
            "element", lists.element_type, lists.element, can_raise=False, takes_categories=True
        )
    )
    @defines(
        checked("field", lists.field_type, lists.field, can_raise=False, takes_categories=True)
    )
    def __getitem__(self, key: int | builtins.str | Expr) -> Expr:
        """Gives a struct's field by its name, or an element of a list or vector by its index.

        A negative index counts from the end. An index that a list lacks gives null.
        """
        if isinstance(key, str):
            return call("field", self, options=(str(key),))
        index = key if isinstance(key, Expr) else integer_option("an index", key)
        return call("element", self, index)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: builtins.str, *inputs: Any, **options: Any
    ) -> Expr:
        return numpy_functions.call_ufunc(call, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_functions.call_function(call, function, args, kwargs)

    def shift(self, n: int = 1) -> Expr:
        """Gives the value `n` rows earlier, or later if `n` is negative. It is a window."""
        return call("shift", self, options=(windows.parse_rows("shift", n),))

    def cum_sum(self) -> Expr:
        """Gives the sum of the values up to each row, and null for a null. It is a window."""
        return call("cum_sum", self)

    def rolling_mean(self, n: int) -> Expr:
        """Gives the mean of the last `n` rows, or null unless all have values. It is a window."""
        return call("rolling_mean", self, options=(windows.parse_rows("rolling_mean", n),))

    def over(
        self,
        by: Any = None,
        *more_by: Any,
        order_by: Any = None,
        descending: bool | Sequence[bool] = False,
    ) -> Expr:
        """Computes the windows in this expression within the groups `by`, in the order `order_by`.

        Both take column names or expressions. Ties keep the order of the Table's rows.
        """
        keys, flags = windows.parse_over((by, *more_by), order_by, descending, Expr)
        return call(
            "over", self, *(col(k) if isinstance(k, str) else k for k in keys), options=flags
        )

    @property
    def str(self) -> StringFunctions[Expr]:
        """The functions on text."""
        return StringFunctions(self)

    @property
    def dt(self) -> TimeFunctions[Expr]:
        """The functions on dates and times."""
        return TimeFunctions(self)

    @property
    def list(self) -> ListFunctions[Expr]:
        """The functions on lists and vectors."""
        return ListFunctions(self)

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return ()

    def _call(self, name: builtins.str, *arguments: Any, options: tuple[Any, ...] = ()) -> Expr:
        """Builds a call for a namespace, with this expression as its first argument."""
        return call(name, self, *arguments, options=options)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression is lazy and has no truth value: write (a < x) & (x < b) with & | ~ and "
            "parentheses, in place of 'and', 'or', 'not', 'in' and chained comparisons"
        )

    def __repr__(self) -> builtins.str:
        return fold_graph([self], _format)[self].text


@defines(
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


@defines(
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
        """The function's entry, whose `can_raise` takes account of this call's options."""
        entry = FUNCTIONS.get(self.function) or windows.WINDOW_FUNCTIONS[self.function]
        if entry.is_safe_with and entry.is_safe_with(*self.options):
            return entry._replace(can_raise=False)
        return entry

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
    if isinstance(expr, Call) and expr.function in windows.WINDOW_FUNCTIONS:
        return windows.format_call(expr.function, arguments, expr.options)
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
    if hasattr(type(value), "_as_expr"):  # An aggregate stands for its value over a window.
        value = value._as_expr()
    return value if isinstance(value, Expr) else Lit(value=plain_value(value))
