"""Hashes, indexes and sorts keys, all by means of one canonical byte encoding.

A `keys` argument is the key columns of some rows. An Arrow array and a list of the same values have
the same encodings, and so do equal numbers of any type. Encodings sort as their values do: numbers
by value with NaN after them, text by code point, tuples and multi-column keys from left to right,
and null last.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import key_buckets, key_format, key_index, key_order
from mrgraph.data import nested
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Column, Rows, from_buffers, holds_tuples, tuple_items
from mrgraph.data.key_fallback import encode_fallback

# The kernels read decimal arrays only if they have one of these scales.
_NATIVE_DECIMAL_SCALES = range(19)


class KeyIndex:
    """A hash table that numbers distinct keys from 0, in order of first appearance.

    A key's number is its group number. The keys themselves cannot be read back.
    """

    def __init__(self) -> None:
        self._table = key_index.KeyIndex()

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def peak_nbytes_after(self, new_keys: int) -> int:
        """Returns the peak bytes used while inserting this many new keys, including any resize."""
        return self._table.peak_nbytes_after(new_keys)

    def reserve(self, key_count: int) -> None:
        """Grows the table so that it can hold this many keys in total."""
        self._table.reserve(key_count)

    def insert(self, keys: Sequence[Column]) -> tuple[Rows, Rows]:
        """Inserts keys, and returns each row's group number and the first row of each new group."""
        return self._table.insert(_kernel_columns(keys), encode_fallback)

    def find(self, keys: Sequence[Column]) -> Rows:
        """Returns each row's group number, or NO_ROW if its key is not in the index."""
        return self._table.find(_kernel_columns(keys), encode_fallback)

    def clear(self) -> None:
        """Removes all keys, but keeps the table's memory for reuse."""
        self._table.clear()


def split_found(groups: Rows) -> tuple[Rows, Rows, Rows]:
    """Splits a result of `KeyIndex.find` into matched groups, matched rows and unmatched rows."""
    return key_index.split_found(groups)


def hashes(keys: Sequence[Column]) -> NDArray[np.uint64]:
    """Returns the hash of each row's key, which is the same on every rank and in every process."""
    return key_buckets.hashes(_kernel_columns(keys), encode_fallback)


def buckets(keys: Sequence[Column], count: int, salt: int = 0) -> Rows:
    """Returns each row's hash bucket, from 0 to `count - 1`.

    Different salts give independent assignments. Salt 0 is the one that assigns keys to ranks.
    """
    return key_buckets.buckets(_kernel_columns(keys), encode_fallback, count, salt)


def group_rows(groups: Rows, count: int) -> tuple[Rows, NDArray[np.int64]]:
    """Returns the row indices ordered by group, and the `count + 1` offsets of the groups.

    It is a stable counting sort, in two passes.
    """
    return key_buckets.group_rows(groups, count)


def scatter(batch: Batch, groups: Rows, count: int) -> Iterator[tuple[int, Batch]]:
    """Yields `(group, rows)` for each non-empty group. No two of these batches share memory."""
    order, bounds = group_rows(groups, count)
    for group in np.flatnonzero(bounds[1:] != bounds[:-1]).tolist():
        rows = order[bounds[group] : bounds[group + 1]]
        yield group, batch if len(rows) == batch.rows else batch.take(rows)


def sort_order(keys: Sequence[Column], descending: Sequence[bool] = ()) -> Rows:
    """Returns the row indices in stable sorted order. Nulls come last in both directions."""
    columns, flags = _kernel_columns(keys), _descending_flags(keys, descending)
    for position, column in enumerate(columns):
        if isinstance(column, list):
            columns[position] = encode([column], [flags[position]])
            flags[position] = False
    return key_order.sort_order(columns, encode_fallback, flags)


def encode(keys: Sequence[Column], descending: Sequence[bool] = ()) -> pa.Array:
    """Returns the encodings of the keys as a binary array. They sort bytewise as the keys do."""
    offsets, data = key_order.encode(
        _kernel_columns(keys), encode_fallback, _descending_flags(keys, descending)
    )
    return from_buffers(pa.binary(), len(offsets) - 1, offsets, data)


def encode_value(key: Any) -> bytes:
    """Returns the encoding of one Python value, which is the same as `encode` would give."""
    return key_format.encode_value(key, encode_fallback, 0)


def search(
    bounds: list[bytes], keys: Sequence[Column], descending: Sequence[bool] = ()
) -> tuple[Rows, Rows]:
    """Locates each row's key among `bounds`, which are sorted encodings.

    It returns two arrays: the number of bounds that are less than each key, and the number that are
    less than or equal to it.
    """
    return key_order.search(
        _kernel_columns(keys), encode_fallback, _descending_flags(keys, descending), bounds
    )


def _descending_flags(keys: Sequence[Column], descending: Sequence[bool]) -> list[bool]:
    return list(map(bool, descending)) or [False] * len(keys)


def _kernel_columns(keys: Sequence[Column]) -> list[Column]:
    """A tuple column becomes its items, between the bytes that start and end a tuple's encoding.

    So tuple columns can be hashed and indexed, but not sorted.
    """
    flat: list[Column] = []
    for column in keys:
        if holds_tuples(column):
            flat += [key_format.TUPLE[0], *_kernel_columns(tuple_items(column)), 0]
        else:
            flat.append(column if isinstance(column, list) else _kernel_column(column))
    return flat


def _kernel_column(array: pa.Array) -> Column:
    """Returns the array, or its values as Python objects if the kernels cannot read its type."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        return _kernel_column(array.storage)
    if _is_refused(type):
        raise TypeError(f"a column of type {type} cannot be a key")
    if pa.types.is_decimal(type):
        is_native = type.bit_width <= 128 and type.scale in _NATIVE_DECIMAL_SCALES
    else:
        is_native = not (pa.types.is_nested(type) or pa.types.is_float16(type))
    if is_native:
        return array
    array = nested.storage(array)
    has_times = nested.contains(array.type, lambda inner: hasattr(inner, "unit"))
    return list(map(_with_exact_times, array) if has_times else map(_as_tuples, array.to_pylist()))


def _is_refused(type: pa.DataType) -> bool:
    return bool(pa.types.is_union(type) or pa.types.is_map(type) or pa.types.is_interval(type))


def check_key_type(field: pa.Field, verb: str) -> None:
    """Raises TypeError if a column of this type cannot be a key."""
    if _is_refused(getattr(field.type, "storage_type", field.type)):
        raise TypeError(f"{verb}: column {field.name!r} is {field.type}, which cannot be a key")


def _as_tuples(value: Any) -> Any:
    """Converts the lists and dicts of a nested Arrow value to tuples, which can be keys."""
    if isinstance(value, list | tuple | dict):
        return tuple(map(_as_tuples, value.values() if isinstance(value, dict) else value))
    return value


def _with_exact_times(scalar: pa.Scalar | None) -> Any:
    """Converts a nested value to tuples. Times stay Arrow scalars, which lose no nanoseconds."""
    if scalar is None or not scalar.is_valid:
        return None
    if isinstance(scalar, pa.UnionScalar):
        return _with_exact_times(scalar.value)
    if isinstance(scalar, pa.StructScalar):
        return tuple(_with_exact_times(scalar[child]) for child in range(len(scalar)))
    if isinstance(scalar, pa.ListScalar):
        return tuple(map(_with_exact_times, scalar.values))
    return scalar if hasattr(scalar.type, "unit") else _as_tuples(scalar.as_py())
