"""Prunes Parquet row groups by comparing a predicate with their min/max statistics.

The test is conservative: a row group is kept unless its statistics prove that no row can match.
"""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.ir.node import fold_graph

# Each function returns whether no value from `low` to `high` can pass the comparison with `value`.
# Comparisons with NaN are false, so a NaN argument never rules out a row group.
_RULES_OUT: dict[str, Callable[[Any, Any, Any], bool]] = {
    "<": lambda low, high, value: low >= value,
    "<=": lambda low, high, value: low > value,
    ">": lambda low, high, value: high <= value,
    ">=": lambda low, high, value: high < value,
    "==": lambda low, high, value: value < low or value > high,
    # Floats are never pruned here, because statistics omit NaN, which differs from every value.
    "!=": lambda low, high, value: low == value == high and not isinstance(low, float),
}
# The equivalent operator when the operands are swapped.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
# A float64 represents every integer up to this magnitude exactly.
_MAX_EXACT_FLOAT_INT = 1 << 53


def may_match(predicate: Expr, group: Any, schema: pa.Schema, leaves: Mapping[str, range]) -> bool:
    """Returns whether a row of the row group may satisfy the predicate.

    `leaves` maps each column's name to the indices of its Parquet leaf columns.
    """

    def visit(expr: Expr, *arguments: bool) -> bool:
        if not isinstance(expr, Call):
            return True
        if expr.function in ("&", "|"):
            return all(arguments) if expr.function == "&" else any(arguments)
        match expr.function, expr.arguments:
            case function, (Col(name=name), Lit(value=value)) if function in _RULES_OUT:
                values = (value,)
            case function, (Lit(value=value), Col(name=name)) if function in _RULES_OUT:
                function, values = _MIRRORED[function], (value,)
            case "isin", (Col(name=name),):
                function, values = "==", expr.options
            case _:
                return True
        if name not in leaves:
            return True
        type = schema.field(name).type
        if not all(_compares_exactly(type, value) for value in values):
            return True
        return _chunk_may_match(group.column(leaves[name][0]).statistics, function, values)

    return fold_graph([predicate], visit)[predicate]


def _chunk_may_match(statistics: Any, function: str, values: tuple[Any, ...]) -> bool:
    """Returns whether a column chunk may pass the comparison with at least one of the values."""
    if statistics is None or not statistics.has_min_max:
        return True
    try:
        low, high = statistics.min, statistics.max
        # The filter may round such large integers to compare them with a float, but Python does
        # not.
        if isinstance(low, int) and max(-low, high) > _MAX_EXACT_FLOAT_INT:
            return any(
                isinstance(v, float) or not _RULES_OUT[function](low, high, v) for v in values
            )
        return not all(_RULES_OUT[function](low, high, value) for value in values)
    except (ValueError, TypeError, ArithmeticError):
        # A bound is a string truncated inside a character, or a time that Python cannot represent
        # or compare.
        return True


def _compares_exactly(type: pa.DataType, value: Any) -> bool:
    """Returns whether Python compares the column's values with `value` just as the filter does."""
    if pa.types.is_dictionary(type):
        type = type.value_type
    if isinstance(value, datetime.datetime):
        return bool(pa.types.is_timestamp(type) and type.unit != "ns" and type.tz is None)
    if isinstance(value, datetime.date):
        return bool(pa.types.is_date32(type))
    if isinstance(value, str):
        return type in (pa.string(), pa.large_string())
    if pa.types.is_decimal(type):
        return isinstance(value, int | Decimal)
    if not isinstance(value, int | float):
        return False
    if type == pa.float32():
        return abs(value) <= _MAX_EXACT_FLOAT_INT and float(np.float32(value)) == value
    if type == pa.float64():
        return isinstance(value, float) or abs(value) <= _MAX_EXACT_FLOAT_INT
    return bool(pa.types.is_integer(type))
