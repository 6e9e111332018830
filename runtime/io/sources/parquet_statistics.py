"""Whether a Parquet row group may hold a row that passes a filter. In doubt, it may."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.ir.node import fold_graph

# No value from `low` to `high` passes. A NaN among the three makes each of these false.
_RULED_OUT: dict[str, Callable[[Any, Any, Any], bool]] = {
    "<": lambda low, high, value: low >= value,
    "<=": lambda low, high, value: low > value,
    ">": lambda low, high, value: high <= value,
    ">=": lambda low, high, value: high < value,
    "==": lambda low, high, value: value < low or value > high,
    # Statistics leave NaN out, and NaN differs from everything.
    "!=": lambda low, high, value: low == value == high and not isinstance(low, float),
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_EXACT_IN_FLOAT = 1 << 53


def may_match(predicate: Expr, group: Any, schema: pa.Schema, leaves: Mapping[str, range]) -> bool:
    def visit(expr: Expr, *arguments: bool) -> bool:
        if not isinstance(expr, Call):
            return True
        if expr.function in ("&", "|"):
            return all(arguments) if expr.function == "&" else any(arguments)
        match expr.function, expr.arguments:
            case function, (Col(name=name), Lit(value=value)) if function in _RULED_OUT:
                values = (value,)
            case function, (Lit(value=value), Col(name=name)) if function in _RULED_OUT:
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
        return _may_hold(group.column(leaves[name][0]).statistics, function, values)

    return fold_graph([predicate], visit)[predicate]


def _may_hold(statistics: Any, function: str, values: tuple[Any, ...]) -> bool:
    if statistics is None or not statistics.has_min_max:
        return True
    try:
        low, high = statistics.min, statistics.max
        if isinstance(low, int) and max(-low, high) > _EXACT_IN_FLOAT:
            return any(
                isinstance(v, float) or not _RULED_OUT[function](low, high, v) for v in values
            )
        return not all(_RULED_OUT[function](low, high, value) for value in values)
    except (ValueError, TypeError, ArithmeticError):
        # Text cut short inside a character, or a time that Python cannot hold or compare.
        return True


def _compares_exactly(type: pa.DataType, value: Any) -> bool:
    """Whether Python compares the column's values with `value` as the filter will."""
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
        return abs(value) <= _EXACT_IN_FLOAT and float(np.float32(value)) == value
    if type == pa.float64():
        return isinstance(value, float) or abs(value) <= _EXACT_IN_FLOAT
    return bool(pa.types.is_integer(type))
