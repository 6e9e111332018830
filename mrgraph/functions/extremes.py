"""Typing rules and kernels of `minimum`, `maximum`, `fmin`, `fmax` and `clip`.

They compare as the operators do, and their results have the types that `where` would give.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from mrgraph.functions import comparison, conditional, values, vectors
from mrgraph.functions.values import Operand, Value, from_numpy, to_numpy, valid_rows

_CONDITION = values.column_of(pa.bool_())


def extreme_type(left: Operand, right: Operand) -> pa.DataType:
    if vectors.are_among(left, right):
        return vectors.type_by_element(extreme_type, left, right)
    left, right = (x if values.is_constant(x) else values.column_of(x.type) for x in (left, right))
    comparison.compare_type("less", left, right)
    return conditional.where_type(_CONDITION, left, right)


def extreme(name: str, left: Value, right: Value) -> pa.Array:
    """`name` is NumPy's name for the function."""
    if vectors.are_among(left, right):
        return vectors.by_element(partial(extreme, name), left, right)
    type = extreme_type(left, right)
    if pa.types.is_null(left.type) or pa.types.is_null(right.type):
        return pa.nulls(values.rows_of(left, right), type)
    if pa.types.is_floating(type) or pa.types.is_integer(type):
        is_exact = not pa.types.is_floating(type)
        sides = (to_numpy(values.converted(x, type, safe=is_exact)) for x in (left, right))
        with np.errstate(all="ignore"):
            return from_numpy(getattr(np, name)(*sides), valid_rows(left, right))
    is_left = comparison.compare("less" if "min" in name else "greater", left, right)
    # Where the left side is null it is chosen, so that a null on either side gives null.
    chosen, valid = values.true_rows(is_left), valid_rows(left)
    return conditional.where(from_numpy(chosen if valid is None else chosen | ~valid), left, right)


def _has_values(bound: Operand) -> bool:
    return not pa.types.is_null(bound.type)


def clip_type(column: Operand, lower: Operand, upper: Operand) -> pa.DataType:
    if vectors.are_among(column, lower, upper):
        return vectors.type_by_element(clip_type, column, lower, upper)
    result = values.column_of(column.type) if not values.is_constant(column) else column
    for bound in filter(_has_values, (upper, lower)):
        bound = bound if values.is_constant(bound) else values.column_of(bound.type)
        comparison.compare_type("less", values.column_of(column.type), bound)
        result = values.column_of(conditional.where_type(_CONDITION, bound, result))
    return result.type


def clip(column: Value, lower: Value, upper: Value) -> pa.Array:
    """A bound that is null or NaN has no effect, since no value is beyond it."""
    rows = values.rows_of(column, lower, upper)
    if not _has_values(column):
        return pa.nulls(rows, clip_type(column, lower, upper))
    if vectors.are_among(column, lower, upper):
        return vectors.by_element(clip, column, lower, upper, required=1)
    result, compared = column, values.as_array(column, rows)
    for test, bound in (("greater", upper), ("less", lower)):
        if _has_values(bound):
            result = conditional.where(comparison.compare(test, compared, bound), bound, result)
    return values.as_array(result, rows)
