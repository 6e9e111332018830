"""Emits arithmetic on Python's and NumPy's numbers. An integer that passes 64 bits falls back."""

import contextlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mrgraph.lowering.python.builder import MIN_INT, UNKNOWN, real
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.prelude import numeric
from mrgraph.lowering.python.value_types import BOOL, FLOAT, NUMBERS, Number, Value

Operator = Callable[[Any, Any], Any]

# The predicates for integers and for floats.
PREDICATES: dict[Operator, tuple[str, str]] = {
    operator.eq: ("eq", "oeq"),
    operator.ne: ("ne", "une"),
    operator.lt: ("slt", "olt"),
    operator.le: ("sle", "ole"),
    operator.gt: ("sgt", "ogt"),
    operator.ge: ("sge", "oge"),
}
_BASIC: dict[Operator, str] = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE: dict[Operator, str] = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
_FLOAT_FUNCTIONS: dict[Operator, Operator] = {
    operator.floordiv: numeric.float_floordiv,
    operator.mod: numeric.float_mod,
    operator.pow: numeric.float_pow,
}
_INT_FUNCTIONS: dict[Operator, Operator] = {
    operator.truediv: numeric.int_truediv,
    operator.pow: numeric.int_pow,
}


def kind_of(value: Value) -> str:
    """Returns the kind of a number, or "" for any other value."""
    return value.type.kind if isinstance(value.type, Number) else ""


def is_numpy(value: Value) -> bool:
    return isinstance(value.type, Number) and value.type.is_numpy


def floating(operand: str) -> Value:
    return Value(FLOAT, (operand,))


def to_int(e: Emitter, value: Value) -> str:
    """Returns an integer or a boolean as a 64-bit integer."""
    if kind_of(value) == "i":
        return value.operand
    return {"true": "1", "false": "0"}.get(value.operand) or e.op(f"zext i1 {value.operand} to i64")


def to_index(e: Emitter, value: Value) -> str:
    """Does what `operator.index` does."""

    def convert(value: Value) -> Value:
        if kind_of(value) != "i" and value.type is not BOOL:
            e.refuse("uses a {} as an integer", value)
        return integer(to_int(e, value))

    return e.dispatch(value, convert).operand


def to_float(e: Emitter, value: Value) -> str:
    """Returns any number as a double."""

    def convert(value: Value) -> Value:
        if not kind_of(value):
            e.refuse("uses a {} as a number", value)
        if kind_of(value) == "f":
            return floating(value.operand)
        whole = to_int(e, value)
        return floating(
            e.op(f"sitofp i64 {whole} to double") if whole[0] == "%" else real(int(whole))
        )

    return e.dispatch(value, convert).operand


def float_call(e: Emitter, name: str, *operands: str) -> str:
    """Calls an LLVM intrinsic whose result is exact."""
    return e.intrinsic(f"{name}.f64", "double", *(f"double {operand}" for operand in operands))


def is_finite(e: Emitter, operand: str) -> str:
    return e.op(f"fcmp olt double {float_call(e, 'fabs', operand)}, {real(math.inf)}")


def truncate(e: Emitter, operand: str) -> Value:
    """Converts a double to an integer as `int` does."""
    fits = e.op(f"fcmp olt double {float_call(e, 'fabs', operand)}, {real(2.0**63)}")
    if e.frame.handler_of(ValueError):
        e.throw_unless(e.op(f"fcmp ord double {operand}, 0.0"), ValueError)
    e.require(fits)
    return integer(e.op(f"fptosi double {operand} to i64"))


def _folded(e: Emitter, function: Callable[..., Any], *operands: Value) -> Value | None:
    """Returns the result of an operation on constants, unless it fails or may take long."""
    constants = [e.known(operand) for operand in operands]
    may_grow = function in (operator.pow, operator.lshift)
    if UNKNOWN not in constants and not (may_grow and constants[1] > 64):
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            return e.literal(function(*constants))
    return None


def unary(e: Emitter, function: Callable[[Any], Any], value: Value) -> Value:
    """Emits `-`, `+`, `~` or `abs`."""
    kind, type = kind_of(value), value.type
    if not kind or (kind, function) == ("f", operator.invert) or type.cls is np.bool_:
        e.refuse(f"applies {function.__name__} to a {{}}", value)
    if type is BOOL and function is operator.invert:
        e.fall_back()  # This gives a warning from Python 3.12 on.
    if folded := _folded(e, function, value):
        return folded
    if kind == "f":
        if function is operator.pos:
            return value
        operand = value.operand
        result = (
            float_call(e, "fabs", operand) if function is abs else e.op(f"fneg double {operand}")
        )
        return Value(type, (result,))
    result = to_int(e, value)
    if function is operator.invert:
        result = e.op(f"xor i64 {result}, -1")
    elif function is not operator.pos:
        e.require(e.compare("ne", result, MIN_INT))
        is_kept = e.compare("sge", result, 0) if function is abs else "false"
        result = e.select(is_kept, "i64", result, e.op(f"sub i64 0, {result}"))
    return _as_numpy_int(e, result, type.cls) if is_numpy(value) else integer(result)


def binary(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    if is_numpy(left) or is_numpy(right):
        return _numpy_binary(e, function, left, right)
    if folded := _folded(e, function, left, right):
        return folded
    if "f" in (kind_of(left), kind_of(right)):
        return _float_binary(e, function, to_float(e, left), to_float(e, right))
    if left.type is right.type is BOOL and function in _BITWISE:
        return boolean(e.op(f"{_BITWISE[function]} i1 {left.operand}, {right.operand}"))
    return _int_binary(e, function, to_int(e, left), to_int(e, right))


def _float_binary(e: Emitter, function: Operator, x: str, y: str) -> Value:
    if function in _BASIC:
        return floating(e.op(f"f{_BASIC[function]} double {x}, {y}"))
    if function is operator.truediv:
        e.throw_unless(e.op(f"fcmp une double {y}, 0.0"), ZeroDivisionError)
        return floating(e.op(f"fdiv double {x}, {y}"))
    if function not in _FLOAT_FUNCTIONS:
        e.refuse(f"applies {function.__name__} to a float")
    return e.apply(_FLOAT_FUNCTIONS[function], floating(x), floating(y))


def _int_binary(e: Emitter, function: Operator, x: str, y: str) -> Value:
    if function in _BASIC:
        pair = e.intrinsic(
            f"s{_BASIC[function]}.with.overflow.i64", "{i64, i1}", f"i64 {x}", f"i64 {y}"
        )
        e.require(e.negate(e.op(f"extractvalue {{i64, i1}} {pair}, 1")))
        return integer(e.op(f"extractvalue {{i64, i1}} {pair}, 0"))
    if function in _BITWISE:
        return integer(e.op(f"{_BITWISE[function]} i64 {x}, {y}"))
    if function in (operator.floordiv, operator.mod):
        return integer(_divide(e, x, y, wants_remainder=function is operator.mod))
    if function in (operator.lshift, operator.rshift):
        e.throw_unless(e.compare("sge", y, 0), ValueError)
        bits = e.select(e.compare("slt", y, 63), "i64", y, "63")
        if function is operator.rshift:
            return integer(e.op(f"ashr i64 {x}, {bits}"))
        shifted = e.op(f"shl i64 {x}, {bits}")
        e.require(e.compare("eq", e.op(f"ashr i64 {shifted}, {bits}"), x))
        e.require(e.select(e.compare("eq", x, 0), "i1", "true", e.compare("slt", y, 64)))
        return integer(shifted)
    if function not in _INT_FUNCTIONS:
        e.refuse(f"applies {function.__name__} to an int")
    return e.apply(_INT_FUNCTIONS[function], integer(x), integer(y))


def _divide(e: Emitter, x: str, y: str, wants_remainder: bool) -> str:
    """The machine rounds a quotient toward zero, and Python rounds it down."""
    if y[0] == "%" or int(y) <= 0:
        e.throw_unless(e.compare("ne", y, 0), ZeroDivisionError)
        e.require(e.op(f"or i1 {e.compare('ne', x, MIN_INT)}, {e.compare('ne', y, -1)}"))
    elif int(y).bit_count() == 1:
        bits = int(y).bit_length() - 1
        return e.op(f"and i64 {x}, {int(y) - 1}" if wants_remainder else f"ashr i64 {x}, {bits}")
    remainder = e.op(f"srem i64 {x}, {y}")
    signs_differ = e.compare("slt", e.op(f"xor i64 {remainder}, {y}"), 0)
    is_above = e.op(f"and i1 {e.compare('ne', remainder, 0)}, {signs_differ}")
    if wants_remainder:
        return e.op(f"add i64 {remainder}, {e.select(is_above, 'i64', y, '0')}")
    return e.op(f"sub i64 {e.op(f'sdiv i64 {x}, {y}')}, {e.select(is_above, 'i64', '1', '0')}")


def comparison(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    if folded := _folded(e, function, left, right):
        return folded
    type = NUMBERS[np.bool_] if is_numpy(left) or is_numpy(right) else BOOL
    for_ints, for_floats = PREDICATES[function]
    if "f" not in (kind_of(left), kind_of(right)):
        return Value(type, (e.compare(for_ints, to_int(e, left), to_int(e, right)),))
    x, y = to_float(e, left), to_float(e, right)
    if type is not BOOL and _numpy_result(operator.add, left, right) is np.float32:
        x, y = _to_single(e, x), _to_single(e, y)
    for value, rounded in ((left, x), (right, y)):
        if kind_of(value) == "i" and not (
            value.operand[0] != "%" and abs(int(value.operand)) < 2**53
        ):
            # Rounding the integer keeps the order, unless it makes the two numbers equal.
            is_exact = e.op(f"fcmp olt double {float_call(e, 'fabs', rounded)}, {real(2.0**53)}")
            e.require(e.op(f"or i1 {is_exact}, {e.op(f'fcmp une double {x}, {y}')}"))
    return Value(type, (e.op(f"fcmp {for_floats} double {x}, {y}"),))


def _numpy_result(function: Operator, left: Value, right: Value) -> Any:
    """Returns the class of NumPy's result, which does not depend on the values."""
    with contextlib.suppress(TypeError):
        return type(function(left.type.cls(1), right.type.cls(1)))


def _to_single(e: Emitter, operand: str) -> str:
    """Rounds a double to a float32, and falls back if it overflows, which NumPy warns of."""
    single = e.op(f"fpext float {e.op(f'fptrunc double {operand} to float')} to double")
    e.require(e.op(f"icmp eq i1 {is_finite(e, single)}, {is_finite(e, operand)}"))
    return single


def _as_numpy_int(e: Emitter, operand: str, cls: Any) -> Value:
    limits = np.iinfo(cls)
    if limits.bits < 64:
        offset = e.op(f"sub i64 {operand}, {limits.min}")
        e.require(e.compare("ule", offset, limits.max - limits.min))
    return Value(NUMBERS[cls], (operand,))


def _numpy_binary(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    """NumPy agrees with Python, except where Python raises or a result does not fit.

    NumPy may then wrap around, warn or raise, so those cases fall back.
    """
    type = NUMBERS.get(_numpy_result(function, left, right))
    is_single = type and type.cls is np.float32
    if (
        not type
        or (type.kind == "b" and function not in _BITWISE)
        or (is_single and function in _FLOAT_FUNCTIONS)
    ):
        e.refuse(f"applies {function.__name__} to a {{}} and a {{}}", left, right)
    if type.kind == "b":
        return Value(type, (e.op(f"{_BITWISE[function]} i1 {left.operand}, {right.operand}"),))
    with e.without_handlers():
        if type.kind == "i":
            x, y = (_as_numpy_int(e, to_int(e, v), type.cls).operand for v in (left, right))
            if function is operator.pow:
                e.require(e.compare("sge", y, 0))
                return _as_numpy_int(e, e.call("int_power", x, y)[0], type.cls)
            return _as_numpy_int(e, _int_binary(e, function, x, y).operand, type.cls)
        x, y = to_float(e, left), to_float(e, right)
        if is_single:
            x, y = _to_single(e, x), _to_single(e, y)
        result = _float_binary(e, function, x, y).operand
    result = _to_single(e, result) if is_single else result
    has_nan = e.op(f"fcmp uno double {x}, {y}") if function in _BASIC else "false"
    e.require(e.op(f"or i1 {is_finite(e, result)}, {has_nan}"))
    return Value(type, (result,))


def number_truth(e: Emitter, value: Value) -> str:
    if kind_of(value) == "b":
        return value.operand
    if (constant := e.known(value)) is not UNKNOWN:
        return boolean(bool(constant)).operand
    if kind_of(value) == "i":
        return e.compare("ne", value.operand, 0)
    return e.op(f"fcmp une double {value.operand}, 0.0")
