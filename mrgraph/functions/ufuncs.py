"""Typing rules and kernels of the NumPy ufuncs that compute on floats or test numbers.

NumPy itself does the work, so the results are its own. None of them raises: a value outside a
function's domain gives NaN or an infinity.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from mrgraph.functions import values, vectors
from mrgraph.functions.function import require
from mrgraph.functions.values import Operand, Value, arrow, from_numpy, to_numpy, valid_rows

FLOAT_UFUNCS = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("degrees", "radians", "rad2deg", "deg2rad", "logaddexp", "logaddexp2"),
    *("fabs", "copysign", "float_power", "heaviside", "nextafter"),
)
TESTS = ("isnan", "isinf", "isfinite", "signbit")


def numeric_type(result: pa.DataType, *operands: Operand) -> pa.DataType:
    """The typing rule of a function that takes any numbers, and has a fixed type of result."""
    if vectors.are_among(*operands):
        return vectors.type_by_element(partial(numeric_type, result), *operands)
    for operand in operands:
        require(operand, values.is_numeric, "numbers")
    return result


def on_floats(name: str, *operands: Value) -> pa.Array:
    """Applies the named ufunc to the operands as 64-bit floats."""
    if vectors.are_among(*operands):
        return vectors.by_element(partial(on_floats, name), *operands)
    operands = tuple(x.cast(pa.float64()) if pa.types.is_null(x.type) else x for x in operands)
    with np.errstate(all="ignore"):
        result = getattr(np, name)(*map(values.to_floats, operands))
    return from_numpy(result, valid_rows(*operands))


def is_nonzero(column: pa.Array) -> pa.Array:
    if values.is_vector(column):
        return vectors.by_element(is_nonzero, column)
    if column.type in (pa.bool_(), pa.null()):
        return column.cast(pa.bool_())
    return from_numpy(values.to_floats(column) != 0, valid_rows(column))


def sign_type(column: Operand) -> pa.DataType:
    if values.is_vector(column):
        return vectors.type_by_element(sign_type, column)
    return numeric_type(pa.float64() if pa.types.is_floating(column.type) else pa.int64(), column)


def sign(column: pa.Array) -> pa.Array:
    if values.is_vector(column):
        return vectors.by_element(sign, column)
    if values.is_decimal(column):
        return arrow("sign", values.as_decimal(column)).cast(pa.int64())
    if not values.is_integral(column):
        return on_floats("sign", column).cast(sign_type(column))
    numbers = to_numpy(column)
    return from_numpy((numbers > 0).astype(np.int64) - (numbers < 0), valid_rows(column))
