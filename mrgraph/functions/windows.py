"""The window functions: their arguments, typing rules and notation.

A window is written as a call in an expression, but its value depends on other rows. `select`,
`assign` and `filter` therefore take each such call out of the expression, and compute it in a node
of its own. A call that reaches a typing rule or the evaluator is in the wrong place.
"""

import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import pyarrow as pa

from mrgraph.data import categories
from mrgraph.functions.accumulators.flat import element_of
from mrgraph.functions.aggregates import moment_type, sum_type
from mrgraph.functions.function import Function, Nulls
from mrgraph.functions.notation import Notation

# No Table has this many rows, so a longer shift or window gives the same result.
_MAX_ROWS = 1 << 62


def _refuse(*arguments: Any) -> NoReturn:
    raise TypeError(
        "a window works only in select, assign and filter, so assign it to a column first"
    )


# `row_number` and `aggregate` have a null constant as their argument, and the option of the latter
# is an aggregation. `over` has an expression and then its keys, and `parse_over` gives its options.
WINDOW_FUNCTIONS = {
    name: Function(name, _refuse, Nulls.CUSTOM, _refuse)
    for name in ("row_number", "shift", "cum_sum", "rolling_mean", "aggregate", "over")
}


def parse_rows(function: str, n: int) -> int:
    """Checks the number of rows that `shift` or `rolling_mean` is given."""
    if isinstance(n, bool) or not isinstance(n, numbers.Integral):
        raise TypeError(f"{function} takes a whole number of rows, not {n!r:.80}")
    if function == "rolling_mean" and n < 1:
        raise ValueError(f"rolling_mean needs a window of 1 or more rows, not {n}")
    return max(-_MAX_ROWS, min(int(n), _MAX_ROWS))


def parse_over(
    by: Sequence[Any], order_by: Any, descending: bool | Sequence[bool], expr_class: type
) -> tuple[list[Any], tuple[bool, ...]]:
    """Returns the keys of `over`, and one `descending` flag for each of those that give the order.

    Those come last. A key is a column's name or an instance of `expr_class`.
    """
    groups, order = [key for keys in by for key in _as_list(keys)], _as_list(order_by)
    for key in (*groups, *order):
        if not isinstance(key, str | expr_class):
            raise TypeError(f"over takes column names or expressions, not {key!r:.80}")
    if descending and not order:
        raise TypeError("over needs order_by= to go with descending=")
    flags = descending if isinstance(descending, Sequence) else [descending] * len(order)
    if len(flags) != len(order):
        raise ValueError(f"descending has {len(flags)} flags for {len(order)} columns")
    return [*groups, *order], tuple(map(bool, flags))


def _as_list(keys: Any) -> list[Any]:
    return [] if keys is None else list(keys) if isinstance(keys, list | tuple) else [keys]


def result_type(function: str, type: pa.DataType) -> pa.DataType | None:
    """Returns the type of `shift`, `cum_sum` or `rolling_mean` of a column, if it has one."""
    if function == "shift":
        return type
    plain = categories.value_type(type)
    if element_of(plain)[0] != plain or pa.types.is_decimal256(plain):
        return None
    return sum_type(type) if function == "cum_sum" else moment_type(type)


def format_call(function: str, arguments: Sequence[Notation], options: Sequence[Any]) -> Notation:
    """Writes a call of one of `WINDOW_FUNCTIONS` as a user would."""
    if function == "row_number":
        return Notation("row_number()")
    if function == "aggregate":
        return Notation(repr(options[0]))
    value, *keys = arguments
    parts = list(map(str, options))
    if function == "over":
        groups = len(keys) - len(options)
        parts = [key.text for key in keys[:groups]]
        parts += [f"order_by=[{', '.join(key.text for key in keys[groups:])}]"] * bool(options)
        parts += [f"descending={list(options)}"] * any(options)
    return Notation(f"{value.as_operand(Notation('').precedence)}.{function}({', '.join(parts)})")
