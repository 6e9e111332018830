"""Fast kernels for the commonest calls, each bound once to its call's types and constants.

They compare numbers and times, combine conditions, divide integers by constants, and compute with
decimals as 64-bit unscaled integers, which nearly all decimals fit. They pass NumPy arrays to each
other with no conversion. A kernel returns None for a batch with a null, or with a value that needs
more bits, and the function's general kernel then takes that batch.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import decimals
from mrgraph.data import columns
from mrgraph.data.narrow import NarrowDecimals
from mrgraph.functions import values
from mrgraph.functions.comparison import EXACT_IN_FLOAT, as_decimal_if_exact
from mrgraph.functions.values import Mask, Operand

# Takes a call's arguments and the number of rows.
BoundKernel: TypeAlias = Callable[[Sequence[Any], int], Any]
# Takes one argument, and returns its values for NumPy, or None if it cannot.
_Reader: TypeAlias = Callable[[Any], Any]

# The digits that every 64-bit integer can hold.
_INT64_DIGITS = 18
_ARITHMETIC = {"+": decimals.add, "-": decimals.subtract, "*": decimals.multiply}
_LOGICAL = {"&": np.logical_and, "|": np.logical_or, "invert": np.logical_not}
# With a positive constant on the right, these can neither overflow nor raise.
_BY_POSITIVE_CONSTANT = {
    ">>": np.right_shift,
    "//": np.floor_divide,
    "%": np.remainder,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


class Flags:
    """A column of booleans without nulls, with a byte for each. It never leaves the evaluator."""

    __slots__ = ("mask",)
    type = pa.bool_()

    def __init__(self, mask: Mask) -> None:
        self.mask = mask


def bind(
    function: str, operands: Sequence[Operand], get_result_type: Callable[[], pa.DataType]
) -> BoundKernel | None:
    """Returns the kernel for a call, if there is one. A field stands for each column."""
    if all(map(values.is_constant, operands)):
        return None
    if function in _LOGICAL:
        are_flags = all(x.type == pa.bool_() and not values.is_constant(x) for x in operands)
        return _applied(_LOGICAL[function], [_mask] * len(operands)) if are_flags else None
    if function == "is_null" and values.is_number(operands[0]):
        return _no_nulls
    if function == "cast" and values.is_number(operands[0]):
        is_same_type = operands[0].type == get_result_type()
        return (lambda arguments, rows: arguments[0]) if is_same_type else None
    if function in _BY_POSITIVE_CONSTANT and operands[0].type == pa.int64():
        return _bind_by_constant(_BY_POSITIVE_CONSTANT[function], operands[1])
    has_decimals = any(values.is_decimal(x) and not values.is_constant(x) for x in operands)
    if function in _COMPARISONS:
        readers = _scaled_alike(operands) if has_decimals else _comparable(*operands)
        return None if readers is None else _applied(_COMPARISONS[function], readers)
    if not (has_decimals and all(map(_has_unscaled_values, operands))):
        return None
    if function == "cast":
        return _bind_cast(operands[0].type.scale, get_result_type())
    return (
        _bind_arithmetic(function, operands, get_result_type()) if function in _ARITHMETIC else None
    )


def _applied(ufunc: np.ufunc, readers: Sequence[_Reader]) -> BoundKernel:
    def compute(arguments: Sequence[Any], rows: int) -> Flags | None:
        sides = []
        for read, argument in zip(readers, arguments, strict=True):
            if (side := read(argument)) is None:
                return None
            sides.append(side)
        return Flags(ufunc(*sides))

    return compute


def _bind_by_constant(ufunc: np.ufunc, right: Operand) -> BoundKernel | None:
    is_integer = values.is_constant(right) and pa.types.is_signed_integer(right.type)
    if not is_integer or (constant := right.as_py() or 0) < 1:
        return None

    def compute(arguments: Sequence[Any], rows: int) -> pa.Array | None:
        if arguments[0].null_count:
            return None
        return columns.from_numbers(ufunc(columns.numpy_view(arguments[0]), constant))

    return compute


def _no_nulls(arguments: Sequence[Any], rows: int) -> Flags | None:
    has_nulls = type(arguments[0]) is not Flags and arguments[0].null_count
    return None if has_nulls else Flags(np.zeros(rows, bool))


def _mask(column: Any) -> Mask | None:
    if type(column) is Flags:
        return column.mask
    return None if column.null_count else values.to_numpy(column)


def _comparable(left: Operand, right: Operand) -> list[_Reader] | None:
    """Returns readers for two sides that NumPy compares exactly as they are stored."""
    sides = (left, right)
    if all(pa.types.is_integer(side.type) for side in sides):
        return list(map(_stored_values, sides))
    if all(map(_is_exact_float, sides)):
        return [_stored_values(side, np.float64) for side in sides]
    is_time = pa.types.is_timestamp(left.type) or left.type == pa.date32()
    return list(map(_stored_values, sides)) if is_time and left.type == right.type else None


def _is_exact_float(operand: Operand) -> bool:
    if values.is_constant(operand) and pa.types.is_integer(operand.type):
        return bool(abs(operand.as_py()) <= EXACT_IN_FLOAT)
    return bool(pa.types.is_floating(operand.type))


def _stored_values(operand: Operand, constant_type: Callable[[Any], Any] = int) -> _Reader:
    if values.is_constant(operand):
        constant = constant_type(columns.numpy_view(values.as_array(operand, 1))[0])
        return lambda _: constant
    return lambda column: None if column.null_count else columns.numpy_view(column)


def _has_unscaled_values(operand: Operand) -> bool:
    type = operand.type
    if pa.types.is_decimal128(type):
        return bool(0 <= type.scale <= _INT64_DIGITS)
    return bool(pa.types.is_signed_integer(type))


def _scale(operand: Operand) -> int:
    return getattr(operand.type, "scale", 0)


def _scaled_alike(operands: Sequence[Operand]) -> list[_Reader] | None:
    """Returns readers that give the unscaled values of both sides at the larger of their scales."""
    operands = [as_decimal_if_exact(x) if values.is_constant(x) else x for x in operands]
    if not all(map(_has_unscaled_values, operands)):
        return None
    scale = max(map(_scale, operands))
    return [_unscaled_values(operand, 10 ** (scale - _scale(operand))) for operand in operands]


def _unscaled_values(operand: Operand, factor: int = 1) -> _Reader:
    """Returns a reader of unscaled values times the factor. A constant gives a single value."""
    if values.is_constant(operand):
        number = int(Fraction(operand.as_py()) * 10 ** _scale(operand)) * factor
        constant = np.array([number]) if abs(number) < 2**63 else None
        return lambda _: constant
    factors = np.array([factor])

    def read(column: Any) -> NDArray[np.int64] | None:
        unscaled = _unscaled(column)
        return None if unscaled is None else decimals.multiply(unscaled, factors, len(unscaled))

    return _unscaled if factor == 1 else read


def _unscaled(column: Any) -> NDArray[np.int64] | None:
    if isinstance(column, NarrowDecimals):
        return column.integers
    if column.null_count:
        return None
    if values.is_decimal(column):
        return decimals.narrow(values.decimal_words(column))
    return values.to_numpy(column).astype(np.int64, copy=False)


def _bind_arithmetic(
    symbol: str, operands: Sequence[Operand], result: pa.DataType
) -> BoundKernel | None:
    readers = list(map(_unscaled_values, operands)) if symbol == "*" else _scaled_alike(operands)
    if readers is None:
        return None

    def compute(arguments: Sequence[Any], rows: int) -> NarrowDecimals | None:
        left, right = readers[0](arguments[0]), readers[1](arguments[1])
        if left is None or right is None:
            return None
        unscaled = _ARITHMETIC[symbol](left, right, rows)
        return None if unscaled is None else NarrowDecimals(unscaled, result)

    return compute


def _bind_cast(scale: int, result: pa.DataType) -> BoundKernel | None:
    """Binds a cast to floats, or to the same scale with more digits than 64 bits can hold."""
    if result == pa.float64():
        return lambda arguments, rows: values.converted(arguments[0], result)
    if not (pa.types.is_decimal128(result) and result.scale == scale):
        return None

    def relabel(arguments: Sequence[Any], rows: int) -> NarrowDecimals | None:
        unscaled = _unscaled(arguments[0])
        return None if unscaled is None else NarrowDecimals(unscaled, result)

    return relabel if result.precision > _INT64_DIGITS else None
