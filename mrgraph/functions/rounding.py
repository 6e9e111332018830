"""Typing rules and kernels of `round`, `floor`, `ceil`, `trunc` and `rint`.

Integers and decimals are rounded exactly, and stay integers and decimals.
"""

from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.functions import values, vectors
from mrgraph.functions.constants import MAX_DIGITS
from mrgraph.functions.function import require
from mrgraph.functions.values import Operand, arrow, from_numpy, valid_rows

Mode = Literal["half_to_even", "half_away_from_zero"]
MODES = get_args(Mode)
# The ufuncs that round to whole numbers, with their modes.
WHOLE_UFUNCS = {"floor": "down", "ceil": "up", "trunc": "towards_zero", "rint": "half_to_even"}

_ARROW_MODES = {"half_away_from_zero": "half_towards_infinity"}
_MAX_WIDE_DIGITS = 76
# From here on, every float is a whole number.
_FIRST_WITHOUT_FRACTION = 2.0**52
_MAX_EXPONENT = 308


def whole_type(column: Operand) -> pa.DataType:
    return round_type(column, 0, "")


def to_whole(name: str, column: pa.Array) -> pa.Array:
    return round_numbers(column, 0, WHOLE_UFUNCS[name])


def round_type(column: Operand, decimals: int, mode: str) -> pa.DataType:
    if values.is_vector(column):
        return vectors.type_by_element(lambda x: round_type(x, decimals, mode), column)
    require(column, values.is_numeric, "numbers")
    type = column.type
    if values.is_integral(column):
        return type if type == pa.uint64() else pa.int64()
    if not values.is_decimal(column):
        return type if pa.types.is_null(type) else pa.float64()
    if decimals >= type.scale:
        return type
    if not 0 <= type.scale <= type.precision < _MAX_WIDE_DIGITS:
        raise TypeError(f"cast the decimals to fewer than {_MAX_WIDE_DIGITS} digits first")
    # One more digit before the point makes room for a carry, as from 9.9 to 10.
    scale = max(decimals, 0)
    precision = type.precision - type.scale + scale + 1
    if type.bit_width == 256:
        return pa.decimal256(precision, scale)
    return pa.decimal128(min(precision, MAX_DIGITS), scale)


def round_numbers(column: pa.Array, decimals: int, mode: str) -> pa.Array:
    if values.is_vector(column):
        return vectors.by_element(lambda x: round_numbers(x, decimals, mode), column)
    type = round_type(column, decimals, mode)
    if pa.types.is_floating(type):
        with np.errstate(all="ignore"):
            rounded = _round_floats(values.to_floats(column), decimals, mode)
        return from_numpy(rounded, valid_rows(column))
    if pa.types.is_null(type) or decimals >= getattr(column.type, "scale", 0):
        return values.converted(column, type)
    try:
        return _round_decimals(values.as_decimal(column), decimals, mode).cast(type)
    except pa.ArrowInvalid:
        raise OverflowError("overflow") from None


def _round_decimals(column: pa.Array, decimals: int, mode: str) -> pa.Array:
    precision, scale = column.type.precision, column.type.scale
    if -decimals > precision - scale:  # Every value is less than half of the step.
        zeros = from_numpy(np.zeros(len(column), np.int8), valid_rows(column))
        return zeros.cast(pa.decimal128(3, 0))
    with_carry = pa.decimal128 if precision < MAX_DIGITS else pa.decimal256
    column = column.cast(with_carry(precision + 1, scale))
    return arrow("round", column, ndigits=decimals, round_mode=_ARROW_MODES.get(mode, mode))


def _round_floats(numbers: NDArray[Any], decimals: int, mode: str) -> Any:
    """Scales, rounds and scales back, as NumPy and Polars do."""
    if not decimals:
        return _to_whole_floats(numbers, mode)
    if -decimals > _MAX_EXPONENT:
        return np.where(np.isfinite(numbers), numbers * 0, numbers)
    factor = np.inf if decimals > _MAX_EXPONENT else float(10 ** abs(decimals))
    scaled = numbers * factor if decimals > 0 else numbers / factor
    whole = _to_whole_floats(scaled, mode)
    rounded = whole / factor if decimals > 0 else whole * factor
    # A number that has no such digit must not be changed by the scaling, which may even overflow.
    return np.where(np.abs(scaled) < _FIRST_WITHOUT_FRACTION, rounded, numbers)


def _to_whole_floats(numbers: NDArray[Any], mode: str) -> Any:
    if mode == "half_away_from_zero":
        fraction, whole = np.modf(numbers)
        return np.where(np.abs(fraction) >= 0.5, whole + np.sign(numbers), whole)
    name = next(name for name, its_mode in WHOLE_UFUNCS.items() if its_mode == mode)
    return getattr(np, name)(numbers)
