"""Expressions over a Table's columns: immutable trees that compute nothing themselves.

`==` builds an expression, so sets and dicts of them work by identity and lists must not be
searched. Nothing here recurses: a sum may have thousands of terms.
"""

from __future__ import annotations

import datetime
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from mrgraph.ir.node import fold_graph, frozen, post_order

# A key has three bits a level, and is an int64.
MAX_OCTREE_DEPTH = 21

_LITERALS = (bool, int, float, str, bytes, Decimal, datetime.date, datetime.timedelta)
_TYPE_NAMES = {bool: "bool", int: "int64", float: "float64", str: "string", bytes: "binary"}


def _comparable(value: Any) -> Any:
    if value is None:
        raise TypeError("a comparison with None is null for every row: use is_null()")
    return value


def _binary(symbol: str) -> Callable[[Expr, Any], Expr]:
    return lambda left, right: call(symbol, left, right)


def _both_ways(symbol: str) -> tuple[Callable[[Expr, Any], Expr], Callable[[Expr, Any], Expr]]:
    return _binary(symbol), lambda right, left: call(symbol, left, right)


@frozen
class Expr:
    """A value for each row of a Table. Start with `col` or `lit`, and use Python's operators."""

    # Makes NumPy scalars defer to the reflected operators.
    __array_ufunc__ = None

    __add__, __radd__ = _both_ways("+")
    __sub__, __rsub__ = _both_ways("-")
    __mul__, __rmul__ = _both_ways("*")
    __truediv__, __rtruediv__ = _both_ways("/")
    __floordiv__, __rfloordiv__ = _both_ways("//")
    __mod__, __rmod__ = _both_ways("%")
    __pow__, __rpow__ = _both_ways("**")
    __and__, __rand__ = _both_ways("&")
    __or__, __ror__ = _both_ways("|")
    __xor__, __rxor__ = _both_ways("^")
    __lshift__, __rlshift__ = _both_ways("<<")
    __rshift__, __rrshift__ = _both_ways(">>")
    __lt__ = _binary("<")
    __le__ = _binary("<=")
    __gt__ = _binary(">")
    __ge__ = _binary(">=")
    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> Expr:  # type: ignore[override]
        return call("==", self, _comparable(other))

    def __ne__(self, other: Any) -> Expr:  # type: ignore[override]
        return call("!=", self, _comparable(other))

    def __neg__(self) -> Expr:
        return call("negate", self)

    def __invert__(self) -> Expr:
        return call("invert", self)

    def __abs__(self) -> Expr:
        return call("abs", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression is lazy and has no truth value: write (a < x) & (x < b) with & | ~ and "
            "parentheses, in place of 'and', 'or', 'not', 'in' and chained comparisons"
        )

    def __repr__(self) -> str:
        return fold_graph([self], _show)[self][0]

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return ()

    def isin(self, values: Iterable[Any]) -> Expr:
        """Whether the value equals any of `values`."""
        if isinstance(values, str | bytes | Expr):
            raise TypeError(f"isin takes a collection of constants, not {values!r}")
        constants = tuple(map(_constant, values))
        if isinstance(values, set | frozenset):  # whose order differs between ranks
            constants = tuple(sorted(constants, key=repr))
        return call("isin", self, options=constants)

    def is_null(self) -> Expr:
        """Whether the value is missing. NaN is a value."""
        return call("is_null", self)

    def fill_null(self, value: Any) -> Expr:
        """The value, or `value` where it is missing."""
        return call("fill_null", self, value)

    def cast(self, type: Any) -> Expr:
        """The value in another type: Arrow's, NumPy's, Python's, or a name such as "int32"."""
        return call("cast", self, options=(arrow_type(type),))

    @property
    def str(self) -> TextMethods:
        """Tests on text: `startswith`, `endswith` and `contains`."""
        return TextMethods(self)


@frozen
class Col(Expr):
    name: str


@frozen
class Lit(Expr):
    """A constant of a plain Python type, or a tuple of numbers for a vector."""

    value: Any


@frozen
class Call(Expr):
    """`function` is a binary operator's symbol, or a name."""

    function: str
    arguments: tuple[Expr, ...]
    options: tuple[Any, ...] = ()

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.arguments

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as a flat list, as pickle would recurse."""
        parts: list[Expr] = post_order([self])
        places = {part: place for place, part in enumerate(parts)}
        steps = [
            (part.function, [places[argument] for argument in part.arguments], part.options)
            if isinstance(part, Call)
            else part
            for part in places
        ]
        return _unflatten, (steps,)


def _unflatten(steps: list[Any]) -> Expr:
    built: list[Expr] = []
    for step in steps:
        if not isinstance(step, Expr):
            function, places, options = step
            step = call(function, *(built[place] for place in places), options=options)
        built.append(step)
    return built[-1]


class TextMethods:
    """`expr.str`. The text sought is taken as it is: it is no pattern, and case matters."""

    def __init__(self, subject: Expr) -> None:
        self._subject = subject

    def startswith(self, text: str) -> Expr:
        return self._test("startswith", text)

    def endswith(self, text: str) -> Expr:
        return self._test("endswith", text)

    def contains(self, text: str) -> Expr:
        return self._test("contains", text)

    def _test(self, name: str, text: str) -> Expr:
        if not isinstance(text, str | bytes):
            raise TypeError(f"str.{name} takes text, not {text!r}")
        return call(f"str.{name}", self._subject, options=(_constant(text),))


def col(name: str) -> Expr:
    """The column of this name."""
    if not isinstance(name, str):
        raise TypeError(f"a column name is text, not {name!r}")
    return Col(name=str(name))


def lit(value: Any) -> Expr:
    """A constant. A list or one-dimensional array of numbers is a constant vector."""
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
        vector = np.asarray(value)
        if vector.ndim > 1 or not vector.size or vector.dtype.kind not in "iuf":
            raise TypeError("a constant vector is a flat sequence of one or more numbers")
        return Lit(value=tuple(vector.tolist()))
    return as_expr(value)


def where(condition: Any, then: Any, otherwise: Any) -> Expr:
    """`then` where `condition` is true, and `otherwise` where it is false or null."""
    return call("where", condition, then, otherwise)


def octree_key(x: Any, y: Any, z: Any, *, bounds: Any, depth: int = 15) -> Expr:
    """The octree cell of each point, as an int64 with one octal digit a level.

    The coordinates are expressions or column names. `bounds` is `(low, high)`, each a number or
    one for each axis, or else three such pairs. The box is halved `depth` times; an axis's bit is 1
    strictly above the midpoint, and a digit is `bx + 2*by + 4*bz`. Points outside give null.
    """
    depth = operator.index(depth)
    if not 0 <= depth <= MAX_OCTREE_DEPTH:
        raise ValueError(f"depth must be between 0 and {MAX_OCTREE_DEPTH}, not {depth}")
    box = np.asarray(bounds, dtype=float)
    if box.shape not in ((2,), (2, 3), (3, 2)):
        raise ValueError(f"bounds must be (low, high), or such a pair for each axis: {bounds!r}")
    lows, highs = np.broadcast_to(box.T if box.shape == (2, 3) else box, (3, 2)).T.tolist()
    if not all(-math.inf < low < high < math.inf for low, high in zip(lows, highs, strict=True)):
        raise ValueError(f"bounds must be finite, with low below high: {bounds!r}")
    axes = (col(axis) if isinstance(axis, str) else axis for axis in (x, y, z))
    return call("octree_key", *axes, options=(tuple(lows), tuple(highs), depth))


def call(function: str, *arguments: Any, options: tuple[Any, ...] = ()) -> Expr:
    return Call(function=function, arguments=tuple(map(as_expr, arguments)), options=options)


def as_expr(value: Any) -> Expr:
    """An expression as it is, and anything else, text too, as a constant."""
    return value if isinstance(value, Expr) else Lit(value=_constant(value))


def columns_of(expr: Expr) -> frozenset[str]:
    return frozenset(part.name for part in post_order([expr]) if isinstance(part, Col))


def substitute(expr: Expr, replacements: Mapping[str, Expr]) -> Expr:
    """The expression with the named columns replaced, all at once."""

    def rebuild(part: Expr, *arguments: Expr) -> Expr:
        if isinstance(part, Col):
            return replacements.get(part.name, part)
        if isinstance(part, Call) and any(map(operator.is_not, arguments, part.arguments)):
            return call(part.function, *arguments, options=part.options)
        return part

    return fold_graph([expr], rebuild)[expr]


def conjuncts(expr: Expr) -> list[Expr]:
    """The terms of `a & b & ...`, in order. A term may raise on rows that earlier ones reject."""

    def terms(part: Expr) -> tuple[Expr, ...]:
        return part.arguments if isinstance(part, Call) and part.function == "&" else ()

    return [part for part in post_order([expr], terms) if not terms(part)]


def _constant(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        # Python has no type for units finer than a microsecond.
        coarse = value.astype(f"{value.dtype.char}8[us]")
        if coarse != value:
            raise ValueError(f"a constant time is in whole microseconds, unlike {value!r}")
        value = coarse
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    elif isinstance(value, pa.Scalar):
        value = value.as_py()
    if value is None or isinstance(value, _LITERALS):
        return value
    raise TypeError(
        f"an expression cannot hold a {type(value).__name__}: use mr.col(name) for a column, "
        "mr.lit([...]) for a constant vector, and map_batches for a function"
    )


def arrow_type(wanted: Any) -> pa.DataType:
    if isinstance(wanted, pa.DataType):
        return wanted
    name = _TYPE_NAMES.get(wanted, wanted)
    return pa.type_for_alias(name) if isinstance(name, str) else pa.from_numpy_dtype(name)


# How tightly each form binds, as in Python.
_LEVELS = ["== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // %", "negate invert", "**"]
_BINDING = {name: level for level, names in enumerate(_LEVELS) for name in names.split()}
_ATOM = len(_LEVELS)
_MAX_SHOWN = 400
_MAX_OPTIONS_SHOWN = 6


def _show(expr: Expr, *arguments: tuple[str, int]) -> tuple[str, int]:
    """The text of an expression, cut to a bounded length, and how tightly it binds."""
    if isinstance(expr, Col):
        return expr.name if expr.name.isidentifier() else f"col({expr.name!r})", _ATOM
    if isinstance(expr, Lit):
        text = _show_constant(expr.value)
        return text, _BINDING["negate"] if text.startswith("-") else _ATOM
    assert isinstance(expr, Call)

    def operand(position: int, least: int) -> str:
        text, binding = arguments[position]
        return text if binding >= least else f"({text})"

    name, level = expr.function, _BINDING.get(expr.function, _ATOM)
    if name in ("negate", "invert"):
        text = ("-" if name == "negate" else "~") + operand(0, level)
    elif name in _BINDING:
        chains = name != "**" and level != _BINDING["=="]
        text = f"{operand(0, level if chains else level + 1)} {name} {operand(1, level + 1)}"
    elif name in ("abs", "where", "octree_key"):
        text = f"{name}({', '.join(text for text, _ in arguments)})"
    else:
        shown = [text for text, _ in arguments[1:]]
        shown += map(_show_constant, expr.options[:_MAX_OPTIONS_SHOWN])
        shown += ["..."] * (len(expr.options) > _MAX_OPTIONS_SHOWN)
        text = f"{operand(0, _ATOM)}.{name}({', '.join(shown)})"
    if len(text) > _MAX_SHOWN:
        text = f"{text[: _MAX_SHOWN // 2]} ... {text[-_MAX_SHOWN // 4 :]}"
    return text, level


def _show_constant(value: Any) -> str:
    return repr(value) if isinstance(value, str) else str(value)
