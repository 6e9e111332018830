"""Prunes Parquet row groups by comparing a predicate with their min/max statistics.

The test is conservative: a row group is kept unless its statistics prove that no row can match. The
filter's own kernels compare the bounds, so they treat units, zones and rounding as the filter does.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.functions.values import Mask, true_rows
from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.runtime.algorithms.evaluation import evaluate
from mrgraph.runtime.io.sources.parquet_file import ParquetFile, RowGroup
from mrgraph.runtime.io.sources.parquet_schema import can_widen, plain_type
from mrgraph.runtime.io.sources.pruning import may_pass

_LOW, _HIGH = Col(name="low"), Col(name="high")
# Each function gives the condition on which no value from low to high passes the comparison.
# Comparisons with NaN are false, and those with null are null, so neither rules anything out.
_RULES_OUT: dict[str, Callable[[Expr], Expr]] = {
    "<": lambda value: value <= _LOW,
    "<=": lambda value: value < _LOW,
    ">": lambda value: value >= _HIGH,
    ">=": lambda value: value > _HIGH,
    "==": lambda value: (value < _LOW) | (value > _HIGH),
    "!=": lambda value: (value == _LOW) & (value == _HIGH),
}
# The equivalent operator when the operands are swapped.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
# The constants of a longer `isin` are tested as this many ranges.
_MAX_RANGES = 64
_STORED_NUMBERS = {"INT32": "i4", "INT64": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
_UNIT_NAMES = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# Before it took the name parquet-cpp-arrow, this writer ordered decimals wrongly.
_OLD_ARROW_WRITER = "parquet-cpp version"


class _Bounds(NamedTuple):
    """The bounds of one column in some row groups: each group's minimum, then its maximum."""

    groups: list[int]
    values: pa.Array


class Statistics:
    """Collects the bounds in the row groups of many files, and tests them all at once."""

    def __init__(self, fields: Iterable[pa.Field]) -> None:
        self._types = {field.name: field.type for field in fields}
        self._bounds: dict[str, list[_Bounds]] = {name: [] for name in self._types}
        self._count = 0

    def add(self, file: ParquetFile, groups: Sequence[RowGroup]) -> None:
        for name, type in self._types.items():
            if name in file.leaves and (bounds := _decode(file, name, groups, type)):
                numbers = [self._count + number for number in bounds.groups]
                self._bounds[name].append(bounds._replace(groups=numbers))
        self._count += len(groups)

    def may_match(self, predicate: Expr) -> Mask:
        """Returns whether each row group that was added may have a row that passes."""
        tables = {}
        for name, pieces in self._bounds.items():
            if pieces:
                values = columns.concat([piece.values for piece in pieces])
                low = np.arange(0, len(values), 2, dtype=np.uint32)
                batch = Batch(
                    {"low": columns.take(values, low), "high": columns.take(values, low + 1)}
                )
                tables[name] = np.concatenate([piece.groups for piece in pieces]), batch

        def test(condition: Expr) -> Mask | None:
            name, rules = _rules(condition)
            if name not in tables:
                return None
            if pa.types.is_floating(self._types[name]) and _is_inequality(condition):
                return None  # Statistics omit NaN, which differs from every value.
            groups, bounds = tables[name]
            # Bounds that are NaN or out of order say nothing.
            is_ruled_out = true_rows(evaluate(_LOW <= _HIGH, bounds)).copy()
            for rule in rules:
                is_ruled_out &= true_rows(evaluate(rule, bounds))
            mask = np.ones(self._count, bool)
            mask[groups[is_ruled_out]] = False
            return mask

        return may_pass(predicate, self._count, test)


def _is_inequality(condition: Expr) -> bool:
    return isinstance(condition, Call) and condition.function == "!="


def _rules(condition: Expr) -> tuple[str | None, list[Expr]]:
    """Returns the column that a condition tests, and what must all hold to rule out a row group."""
    if isinstance(condition, Call):
        match condition.function, condition.arguments:
            case function, (Col(name=name), Lit() as value) if function in _RULES_OUT:
                return name, [_RULES_OUT[function](value)]
            case function, (Lit() as value, Col(name=name)) if function in _RULES_OUT:
                return name, [_RULES_OUT[_MIRRORED[function]](value)]
            case "isin", (Col(name=name),):
                if ranges := _ranges(condition.options):
                    pairs = ((Lit(value=low), Lit(value=high)) for low, high in ranges)
                    return name, [(high < _LOW) | (low > _HIGH) for low, high in pairs]
    return None, []


def _ranges(constants: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Returns a few ranges that cover the constants, or none if they have no plain order."""
    values = [value for value in constants if value is not None]
    if len(values) <= _MAX_RANGES:
        return [(value, value) for value in values]
    if set(map(type, values)) not in ({int}, {str}):
        return []
    values.sort()
    step = -(-len(values) // _MAX_RANGES)
    return [(values[n], values[n : n + step][-1]) for n in range(0, len(values), step)]


def _decode(
    file: ParquetFile, name: str, groups: Sequence[RowGroup], expected: pa.DataType
) -> _Bounds | None:
    """Returns the bounds that can be trusted, with the type that the filter sees."""
    type = file.schema.field(name).type
    if pa.types.is_dictionary(expected) or not can_widen(type, expected):
        return None  # The values are converted, or have an order of their own.
    type, leaf = type if type == expected else plain_type(type), file.leaves[name][0]
    column = file.metadata.schema.column(leaf)
    stored = _STORED_NUMBERS.get(column.physical_type)
    is_signed = stored is not None and not pa.types.is_unsigned_integer(type)
    numbers: list[int] = []
    encoded: list[bytes] = []
    for number, group in enumerate(groups):
        chunk = group.chunks[leaf]
        if chunk.bounds and (chunk.has_type_order or is_signed):
            numbers.append(number)
            encoded += chunk.bounds
    try:
        if not encoded:
            return None
        if stored:
            values = _decode_numbers(encoded, np.dtype(stored), type, str(column.logical_type))
        elif pa.types.is_decimal(type):
            if file.metadata.created_by.startswith(_OLD_ARROW_WRITER):
                return None
            values = _decimals([int.from_bytes(data, signed=True) for data in encoded], type)
        elif type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            # A bound may be cut inside a character, which does not matter to the order of bytes.
            is_text = type in (pa.string(), pa.large_string())
            offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
            values = columns.from_buffers(
                pa.string() if is_text else pa.binary(), len(encoded), offsets, b"".join(encoded)
            )
        else:
            return None
        if values is None:
            return None
        return _Bounds(numbers, values if values.type == expected else values.cast(expected))
    except (ValueError, OverflowError, pa.ArrowException):
        return None  # A bound is damaged, or out of the type's range.


def _decode_numbers(
    encoded: Sequence[bytes], stored: np.dtype[Any], type: pa.DataType, logical_type: str
) -> pa.Array | None:
    """Decodes the bounds of a column that Parquet stores as integers or floats."""
    if set(map(len, encoded)) != {stored.itemsize}:
        return None
    data = b"".join(encoded)
    if pa.types.is_decimal(type):
        return _decimals(np.frombuffer(data, stored).tolist(), type)
    if pa.types.is_integer(type):
        kind = "u" if pa.types.is_unsigned_integer(type) else "i"
        wide = np.frombuffer(data, f"{kind}{stored.itemsize}")
        narrow = wide.astype(f"{kind}{type.byte_width}")
        return columns.from_numbers(narrow) if (narrow == wide).all() else None
    if pa.types.is_timestamp(type):
        is_stored_as_is = f"timeUnit={_UNIT_NAMES.get(type.unit)}" in logical_type
    else:
        is_stored_as_is = pa.types.is_floating(type) or pa.types.is_date32(type)
    if is_stored_as_is and type.byte_width == stored.itemsize:
        return columns.from_buffers(type, len(encoded), np.frombuffer(data, stored).copy())
    return None


def _decimals(unscaled: Sequence[int], type: pa.DataType) -> pa.Array | None:
    if max(map(abs, unscaled)) >= 10**type.precision:
        return None
    data = b"".join(number.to_bytes(type.byte_width, "little", signed=True) for number in unscaled)
    return columns.from_buffers(type, len(unscaled), np.frombuffer(data, np.uint8).copy())
