"""Every function of an expression by name, each taking its arguments and then its options."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from mrgraph._kernels import octree
from mrgraph.functions import arithmetic, comparison, values
from mrgraph.functions.values import Value, arrow, from_numpy, present


def _is_null(column: pa.Array) -> pa.Array:
    if column.null_count in (0, len(column)):
        return from_numpy(np.full(len(column), column.null_count > 0))
    return from_numpy(~np.asarray(present(column)))


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    """Two alternatives for one column. Numbers get one type here, and Arrow matches the rest."""
    left, right = values.type_nulls(left, right, pa.null())
    sides = (left, right)
    if left.type == right.type:
        return sides
    if all(map(values.is_whole, sides)):
        return values.as_integers(left, right)
    if not all(values.is_number(side) or values.is_decimal(side) for side in sides):
        return sides
    if any(pa.types.is_floating(side.type) for side in sides):
        return left.cast(pa.float64(), safe=False), right.cast(pa.float64(), safe=False)
    left, right = values.as_decimal(left), values.as_decimal(right)
    scale = max(left.type.scale, right.type.scale)
    digits = scale + max(side.type.precision - side.type.scale for side in (left, right))
    type = pa.decimal128(min(digits, values.MAX_DIGITS), scale)
    return left.cast(type), right.cast(type)


def _where(condition: Value, then: Value, otherwise: Value) -> pa.Array:
    rows = values.rows_of(condition, then, otherwise)
    chosen = from_numpy(values.true_rows(values.as_array(condition, rows)))
    if values.is_constant(then) and values.is_constant(otherwise):
        then = values.as_array(then, rows)
    return arrow("if_else", chosen, *_alike(then, otherwise))


def _fill_null(column: Value, filler: Value) -> pa.Array:
    return arrow("coalesce", *_alike(column, filler))


def _cast(column: pa.Array, type: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(type) or type in (pa.string_view(), pa.binary_view()):
        raise TypeError(f"a Table holds no columns of type {type}")
    if column.type == type:
        return column
    if pa.types.is_integer(type) and pa.types.is_floating(column.type):
        column = arrow("trunc", column.cast(pa.float64()))
    elif pa.types.is_integer(type) and values.is_decimal(column):
        column = column.cast(pa.decimal128(values.MAX_DIGITS, 0), safe=False)
    elif pa.types.is_decimal(type) and values.is_whole(column):
        column = values.as_decimal(column)
    # Rounding to a float is expected; any other loss raises.
    return column.cast(type, safe=not pa.types.is_floating(type))


def _test_text(function: str, column: pa.Array, text: str | bytes) -> pa.Array:
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), pa.bool_())
    return arrow(function, column, pattern=text)


def _octree_key(
    x: Value, y: Value, z: Value, low: tuple[float, ...], high: tuple[float, ...], depth: int
) -> pa.Array:
    rows = values.rows_of(x, y, z)
    axes = [values.as_array(axis, rows) for axis in (x, y, z)]
    axes = [axis.cast(pa.float64()) if pa.types.is_null(axis.type) else axis for axis in axes]
    xs, ys, zs = map(values.to_floats, axes)
    keys, outside = octree.keys(xs, ys, zs, low, high, depth)
    valid = present(*axes)
    if outside:
        valid = keys >= 0 if valid is None else valid & (keys >= 0)
    return from_numpy(keys, valid)


FUNCTIONS: dict[str, Callable[..., pa.Array]] = {
    **{symbol: partial(arithmetic.binary, symbol) for symbol in arithmetic.UFUNCS},
    **{name: partial(arithmetic.unary, name) for name in ("negate", "invert", "abs")},
    **{symbol: partial(comparison.compare, name) for symbol, name in comparison.NAMES.items()},
    "isin": comparison.isin,
    "is_null": _is_null,
    "fill_null": _fill_null,
    "where": _where,
    "cast": _cast,
    "str.startswith": partial(_test_text, "starts_with"),
    "str.endswith": partial(_test_text, "ends_with"),
    "str.contains": partial(_test_text, "match_substring"),
    "octree_key": _octree_key,
}
