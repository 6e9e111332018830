"""Prunes Parquet row groups by comparing a predicate with their min/max statistics.

The test is conservative: a row group is kept unless its statistics prove that no row can match. The
filter's own kernels compare the bounds, so they treat units, zones and rounding as the filter does.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.data.decoding import decoded_type
from mrgraph.functions.values import Mask, true_rows
from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.runtime.algorithms.evaluation import evaluate
from mrgraph.runtime.io.sources.parquet_file import ParquetFile, RowGroup
from mrgraph.runtime.io.sources.parquet_schema import can_widen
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


class _Storage(NamedTuple):
    """How a file stores a column."""

    type: pa.DataType
    physical_type: str
    # Parquet's own description of a timestamp, whose unit may differ from that of the Arrow type.
    logical_type: str


class _Bounds(NamedTuple):
    """The bounds of one column in some row groups: each group's minimum, then its maximum."""

    groups: list[int]
    encoded: list[bytes]


class Statistics:
    """Collects the bounds in the row groups of many files, and tests them all at once."""

    def __init__(self, fields: Iterable[pa.Field]) -> None:
        self._types = {field.name: field.type for field in fields}
        self._bounds: dict[str, dict[_Storage, _Bounds]] = {name: {} for name in self._types}
        self._count = 0

    def add(self, file: ParquetFile, groups: Sequence[RowGroup]) -> None:
        for name, by_storage in self._bounds.items():
            if storage := _storage(file, name):
                is_number = storage.physical_type in _STORED_NUMBERS
                is_signed = is_number and not pa.types.is_unsigned_integer(storage.type)
                bounds = by_storage.setdefault(storage, _Bounds([], []))
                for number, group in enumerate(groups, self._count):
                    chunk = group.chunks[file.leaves[name][0]]
                    if chunk.bounds and (chunk.has_type_order or is_signed):
                        bounds.groups.append(number)
                        bounds.encoded.extend(chunk.bounds)
        self._count += len(groups)

    def _table(self, name: str) -> tuple[list[int], Batch] | None:
        """Returns the row groups that have bounds for a column, and a batch of those bounds."""
        groups: list[int] = []
        arrays = []
        for storage, bounds in self._bounds[name].items():
            if (array := _decode(bounds.encoded, storage, self._types[name])) is not None:
                groups += bounds.groups
                arrays.append(array)
        if not arrays:
            return None
        values, low = columns.concat(arrays), np.arange(0, 2 * len(groups), 2, dtype=np.uint32)
        return groups, Batch(
            {"low": columns.take(values, low), "high": columns.take(values, low + 1)}
        )

    def may_match(self, predicate: Expr) -> Mask:
        """Returns whether each row group that was added may have a row that passes."""
        tables = {name: table for name in self._types if (table := self._table(name))}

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
            mask[np.compress(is_ruled_out, groups)] = False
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
            case "isin", (Col(name=name),) if not condition.options:
                return name, []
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


def _storage(file: ParquetFile, name: str) -> _Storage | None:
    """Returns how a file stores a column, or None if its statistics are of no use."""
    if file.schema.get_field_index(name) < 0:
        return None
    type = file.schema.field(name).type
    if pa.types.is_dictionary(type):
        type = type.value_type
    if type.num_fields or isinstance(type, pa.BaseExtensionType):
        return None
    if pa.types.is_decimal(type) and file.writer.startswith(_OLD_ARROW_WRITER):
        return None
    leaf = file.leaf(file.leaves[name][0])
    logical_type = str(leaf.logical_type) if pa.types.is_timestamp(type) else ""
    return _Storage(type, leaf.physical_type, logical_type)


def _decode(encoded: Sequence[bytes], storage: _Storage, expected: pa.DataType) -> pa.Array | None:
    """Returns bounds with the type that the filter sees, or None if they cannot be trusted."""
    type = decoded_type(storage.type)
    # Seconds are stored as milliseconds. The cast below raises if a bound has a fraction.
    fits = can_widen(type, expected) or (pa.types.is_timestamp(type) and can_widen(expected, type))
    if not encoded or isinstance(expected, pa.BaseExtensionType) or not fits:
        return None  # The values are converted, or have an order of their own.
    try:
        if stored := _STORED_NUMBERS.get(storage.physical_type):
            values = _decode_numbers(encoded, np.dtype(stored), type, storage.logical_type)
        elif pa.types.is_decimal(type):
            values = _decimals([int.from_bytes(data, signed=True) for data in encoded], type)
        elif type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            # A bound may be cut inside a character, which does not matter to the order of bytes.
            is_large = type in (pa.large_string(), pa.large_binary())
            ends = [0, *accumulate(map(len, encoded))]
            offsets = np.array(ends, np.int64 if is_large else np.int32)
            values = columns.from_buffers(type, len(encoded), offsets, b"".join(encoded))
        else:
            return None
        return values if values is None or values.type == expected else values.cast(expected)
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
