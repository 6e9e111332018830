"""The operators and functions of numbers that take more than an instruction or two."""

import math
import operator
import os
from typing import Any

from mrgraph.lowering.python.prelude.intrinsics import (
    ask_python,
    exact,
    fall_back,
    native,
    to_float,
)

# The error of this library's `pow` is under 0.52 units in the last place, for moderate results.
_HAS_GLIBC = "CS_GNU_LIBC_VERSION" in os.confstr_names


def fmod(x: float, y: float) -> Any:
    """The remainder is exact, so one fused operation finds it if the quotient is exact."""
    size, unit = abs(x), abs(y)
    quotient = exact("floor", exact("divide", size, unit))
    if not (quotient < 4503599627370496.0 and unit < 1e300):
        return native("math_fmod", x, y)
    remainder = exact("fma", -quotient, unit, size)
    if remainder < 0.0:  # The division has rounded up to an integer.
        remainder += unit
    return exact("copysign", remainder, x)


def float_mod(x: float, y: float) -> Any:
    if y == 0.0:
        raise ZeroDivisionError
    remainder = fmod(x, y)
    if remainder == 0.0:
        return exact("copysign", 0.0, y)
    return remainder + y if (y < 0.0) != (remainder < 0.0) else remainder


def float_floordiv(x: float, y: float) -> Any:
    if y == 0.0:
        raise ZeroDivisionError
    ratio = x / y
    floor = exact("floor", ratio)
    if floor != ratio and abs(ratio) < 1e15:
        return floor
    # The ratio may have been rounded to an integer, so the remainder decides.
    remainder = fmod(x, y)
    quotient = (x - remainder) / y
    if remainder != 0.0 and (y < 0.0) != (remainder < 0.0):
        quotient -= 1.0
    if quotient == 0.0:
        return exact("copysign", 0.0, ratio)
    floor = exact("floor", quotient)
    return floor + 1.0 if quotient - floor > 0.5 else floor


def float_pow(x: float, y: float) -> Any:
    if _HAS_GLIBC and y == 2.0:
        # `pow` may round the other way, but only if the square is nearly halfway between floats.
        square = x * x
        error = exact("fma", x, x, -square)
        if square + 1.04 * error == square and (1e-27 < square < 1e27 or x == 0.0):
            return square
    power = native("math_pow", x, y)
    return power if math.isfinite(power) else ask_python(float, operator.pow, x, y)


def int_truediv(x: int, y: int) -> Any:
    if y == 0:
        raise ZeroDivisionError
    if abs(x) | abs(y) < 9007199254740992:
        return exact("divide", float(x), float(y))
    return ask_python(float, operator.truediv, x, y)


def int_pow(x: int, y: int) -> Any:
    if y == 2:
        return x * x
    return native("int_power", x, y) if y >= 0 else float_pow(float(x), float(y))


def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if type(base) is int and type(exp) is int and type(mod) is int and exp >= 0 and mod > 0:
        return native("int_power_modulo", base % mod, exp, mod)
    return ask_python(int, pow, base, exp, mod)


def quotient_and_remainder(x: Any, y: Any, /) -> Any:
    if not isinstance(x - y, int | float):
        fall_back()
    return x // y, x % y


def rounded(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        if isinstance(number, float):
            return int(exact("roundeven", to_float(number)))
        return int(number) if isinstance(number, int) else ask_python(int, round, number)
    if type(number) is float:
        return native("round_float", number, operator.index(ndigits))
    return ask_python(int if isinstance(number, int) else type(number), round, number, ndigits)


def floor(x: Any, /) -> Any:
    if isinstance(x, float):
        return int(exact("floor", to_float(x)))
    return int(x) if isinstance(x, int) else ask_python(int, math.floor, x)


def ceil(x: Any, /) -> Any:
    if isinstance(x, float):
        return int(exact("ceil", to_float(x)))
    return int(x) if isinstance(x, int) else ask_python(int, math.ceil, x)


def trunc(x: Any, /) -> Any:
    return int(x) if isinstance(x, int | float) else ask_python(int, math.trunc, x)


def sqrt(x: Any, /) -> Any:
    number = to_float(x)
    if number < 0.0:
        raise ValueError
    return exact("sqrt", number)


def logarithm(x: Any) -> Any:
    result = native("math_log", to_float(x))
    return result if math.isfinite(result) else ask_python(float, math.log, x)


def log(x: Any, *base: Any) -> Any:
    if not base:
        return logarithm(x)
    if len(base) > 1:
        fall_back()
    return logarithm(x) / logarithm(base[0])


def fabs(x: Any, /) -> Any:
    return abs(to_float(x))


def copysign(x: Any, y: Any, /) -> Any:
    if y != y:  # The sign of a NaN depends on the order of a machine instruction's operands.
        fall_back()
    return exact("copysign", to_float(x), to_float(y))


def isnan(x: Any, /) -> Any:
    return to_float(x) != to_float(x)


def isinf(x: Any, /) -> Any:
    return abs(to_float(x)) == math.inf


def isfinite(x: Any, /) -> Any:
    return abs(to_float(x)) < math.inf


def degrees(x: Any, /) -> Any:
    return to_float(x) * (180.0 / math.pi)


def radians(x: Any, /) -> Any:
    return to_float(x) * (math.pi / 180.0)


def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    x, y, relative, absolute = to_float(a), to_float(b), to_float(rel_tol), to_float(abs_tol)
    if relative < 0.0 or absolute < 0.0:
        raise ValueError
    if x == y or isinf(x) or isinf(y):
        return x == y
    gap = abs(y - x)
    return gap <= abs(relative * y) or gap <= abs(relative * x) or gap <= absolute


def gcd(*integers: Any) -> Any:
    result = 0
    for integer in integers:
        other = abs(operator.index(integer))
        while other:
            result, other = other, result % other
    return result


def lcm(*integers: Any) -> Any:
    result = 1
    for integer in integers:
        other = abs(operator.index(integer))
        result = result // gcd(result, other) * other if result and other else 0
    return result


def isqrt(n: Any, /) -> Any:
    number = operator.index(n)
    root = int(sqrt(number))
    if number >= 4503599627370496:
        return ask_python(int, math.isqrt, number)
    return root - 1 if root * root > number else root


def is_integer(x: Any, /) -> Any:
    number = to_float(x)
    return isfinite(number) and exact("floor", number) == number


def differences(first: Any, second: Any) -> Any:
    if len(first) != len(second):
        raise ValueError
    return [to_float(a) - to_float(b) for a, b in zip(first, second)]  # noqa: B905


def as_floats(numbers: Any) -> Any:
    return [to_float(number) for number in numbers]
