"""The functions of `math`, and the methods of numbers."""

import functools
import math
import operator
from typing import Any

from mrgraph.lowering.python import iteration, sequences
from mrgraph.lowering.python.arithmetic import float_call, floating, is_finite, to_float
from mrgraph.lowering.python.builder import library_functions
from mrgraph.lowering.python.emitter import Emitter, integer
from mrgraph.lowering.python.handlers import Handler, Native, by_python
from mrgraph.lowering.python.prelude import iterables, numeric
from mrgraph.lowering.python.value_types import BYTES, FLOAT, INT, STR, Tuple, Value, union_of

_C_FUNCTIONS = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "erf", "erfc"),
    *("exp", "exp2", "expm1", "log10", "log1p", "log2", "sin", "sinh", "tan", "tanh"),
    *("atan2", "fmod", "pow"),
)
_IN_PRELUDE = (
    *("ceil", "copysign", "degrees", "fabs", "floor", "gcd", "isclose", "isfinite", "isinf"),
    *("isnan", "isqrt", "lcm", "log", "radians", "sqrt", "trunc"),
)
_RESULTS = {
    **dict.fromkeys(["comb", "factorial", "perm"], INT),
    **dict.fromkeys(["fma", "gamma", "ldexp", "lgamma", "nextafter", "remainder", "ulp"], FLOAT),
    "frexp": Tuple(tuple, (FLOAT, INT)),
    "modf": Tuple(tuple, (FLOAT, FLOAT)),
    "sumprod": union_of([INT, FLOAT]),
}


def call_native(e: Emitter, name: Value, *numbers: Value) -> Value:
    function = e.known(name)
    (result,) = e.call(function, *(number.operand for number in numbers))
    return floating(result) if library_functions()[function][1][0] == "d" else integer(result)


def call_exact(e: Emitter, name: Value, *numbers: Value) -> Value:
    operands = [number.operand for number in numbers]
    if e.known(name) == "divide":
        return floating(e.op("fdiv double {}, {}".format(*operands)))
    return floating(float_call(e, e.known(name), *operands))


def _checked(e: Emitter, result: str, function: Any, *arguments: Value) -> Value:
    """Returns a finite result. CPython decides whether any other is right, or is an error."""
    ask = functools.partial(e.call_python, function, FLOAT, *arguments)
    return e.choose(is_finite(e, result), lambda: floating(result), ask, is_likely=True)


def _c_function(name: str, e: Emitter, /, *numbers: Value) -> Value:
    if len(numbers) != len(library_functions()[f"math_{name}"][1]) - 1:
        e.fall_back()
    (result,) = e.call(f"math_{name}", *(to_float(e, number) for number in numbers))
    return _checked(e, result, getattr(math, name), *numbers)


def _hypot(e: Emitter, /, *numbers: Value) -> Value:
    coordinates = [floating(to_float(e, number)) for number in numbers]
    (result,) = e.call("math_norm", e.spill(coordinates), len(coordinates))
    return _checked(e, result, math.hypot, *coordinates)


def _dist(e: Emitter, first: Value, second: Value, /) -> Value:
    if isinstance(first.type, Tuple) and isinstance(second.type, Tuple):
        if len(first.items) != len(second.items):
            e.throw(ValueError)
        pairs = zip(first.items, second.items, strict=True)
        return _hypot(
            e,
            *(floating(e.op(f"fsub double {to_float(e, a)}, {to_float(e, b)}")) for a, b in pairs),
        )
    if not (sequences.is_indexable(first) and sequences.is_indexable(second)):
        with e.at("first"):
            first = iteration.to_list(e, first)
        second = iteration.to_list(e, second)
    return _norm(e, e.apply(numeric.differences, first, second))


def hypot_of_items(e: Emitter, numbers: Value) -> Value:
    return _norm(e, e.apply(numeric.as_floats, numbers))


def _norm(e: Emitter, coordinates: Value) -> Value:
    items = e.load_word(coordinates.operand, sequences.ITEMS, "ptr")
    (result,) = e.call("math_norm", items, sequences.length(e, coordinates))
    return _checked(e, result, _hypot_of_list, coordinates)


def _hypot_of_list(coordinates: list[float]) -> float:
    return math.hypot(*coordinates)


def _bit_operation(name: str, e: Emitter, number: Value, /) -> Value:
    magnitude = f"i64 {e.apply(abs, e.apply(operator.index, number)).operand}"
    if name == "bit_count":
        return integer(e.intrinsic("ctpop.i64", "i64", magnitude))
    return integer(e.op(f"sub i64 64, {e.intrinsic('ctlz.i64', 'i64', magnitude, 'i1 false')}"))


MATH_FUNCTIONS: dict[Any, Handler] = {
    **{getattr(math, n): Native(functools.partial(_c_function, n), False) for n in _C_FUNCTIONS},
    **{getattr(math, name): getattr(numeric, name) for name in _IN_PRELUDE},
    **{
        getattr(math, n): by_python(getattr(math, n), t)
        for n, t in _RESULTS.items()
        if hasattr(math, n)
    },
    math.hypot: Native(_hypot, splits_unions=False),
    math.dist: Native(_dist),
    math.fsum: iterables.exact_total,
    math.prod: iterables.product,
    float.is_integer: numeric.is_integer,
    float.hex: by_python(float.hex, STR),
    float.fromhex: by_python(float.fromhex, FLOAT),
    float.as_integer_ratio: by_python(float.as_integer_ratio, Tuple(tuple, (INT, INT))),
    int.bit_count: Native(functools.partial(_bit_operation, "bit_count")),
    int.bit_length: Native(functools.partial(_bit_operation, "bit_length")),
    int.to_bytes: by_python(int.to_bytes, BYTES),
    int.from_bytes: by_python(int.from_bytes, INT),
}
