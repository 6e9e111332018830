"""Keys under the one canonical encoding, which serves hashing, equality and order.

Every function takes the key columns of some rows. A native column and a list of the same values
encode alike, and so do equal numbers of any type. Encodings sort as their values do: numbers by
value with NaN after them, text by code point, tuples and several columns from the left, and
null last.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import key_buckets, key_format, key_index, key_order
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Column, Rows, from_buffers
from mrgraph.data.key_fallback import encode_fallback

_NATIVE_DECIMAL_SCALES = range(19)


class KeyIndex:
    """Numbers distinct keys from 0, in order of first appearance. It cannot give keys back."""

    def __init__(self) -> None:
        self._table = key_index.KeyIndex()

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def nbytes_with(self, more: int) -> int:
        """The peak memory while `more` new keys go in, growth of the table included."""
        return self._table.nbytes_with(more)

    def reserve(self, keys: int) -> None:
        """Makes room for this many keys in all."""
        self._table.reserve(keys)

    def insert(self, keys: Sequence[Column]) -> tuple[Rows, Rows]:
        """Each row's group number, and the rows that began a new group."""
        return self._table.insert(_readable(keys), encode_fallback)

    def find(self, keys: Sequence[Column]) -> Rows:
        """Each row's group number, or NO_ROW."""
        return self._table.find(_readable(keys), encode_fallback)

    def clear(self) -> None:
        """Forgets the keys and keeps the table's memory."""
        self._table.clear()


def split_found(groups: Rows) -> tuple[Rows, Rows, Rows]:
    """Of what `KeyIndex.find` gave: the groups found, their rows, and the rows that found none."""
    return key_index.split_found(groups)


def hashes(keys: Sequence[Column]) -> NDArray[np.uint64]:
    """The same on every rank and in every process."""
    return key_buckets.hashes(_readable(keys), encode_fallback)


def buckets(keys: Sequence[Column], count: int, salt: int = 0) -> Rows:
    """Each row's bucket below `count`. Salt 0 picks the owning rank; each salt is independent."""
    return key_buckets.buckets(_readable(keys), encode_fallback, count, salt)


def group_rows(groups: Rows, count: int) -> tuple[Rows, NDArray[np.int64]]:
    """Two-pass grouping: row numbers ordered stably by group, and the `count + 1` boundaries."""
    return key_buckets.group_rows(groups, count)


def scatter(batch: Batch, groups: Rows, count: int) -> Iterator[tuple[int, Batch]]:
    """Each group that has rows, with a batch of them that shares no memory with another's."""
    order, bounds = group_rows(groups, count)
    for group in np.flatnonzero(bounds[1:] != bounds[:-1]).tolist():
        rows = order[bounds[group] : bounds[group + 1]]
        yield group, batch if len(rows) == batch.rows else batch.take(rows)


def sort_order(keys: Sequence[Column], descending: Sequence[bool] = ()) -> Rows:
    """The stable order of the rows. Nulls come last in both directions."""
    columns, directions = _readable(keys), _directions(keys, descending)
    for position, column in enumerate(columns):
        if isinstance(column, list):
            columns[position] = encode([column], [directions[position]])
            directions[position] = False
    return key_order.sort_order(columns, encode_fallback, directions)


def encode(keys: Sequence[Column], descending: Sequence[bool] = ()) -> pa.Array:
    """Encodings as a binary array, whose byte order is the keys' order."""
    offsets, data = key_order.encode(
        _readable(keys), encode_fallback, _directions(keys, descending)
    )
    return from_buffers(pa.binary(), len(offsets) - 1, offsets, data)


def encode_value(key: Any) -> bytes:
    """What `encode` gives for one Python value."""
    return key_format.encode_value(key, encode_fallback, 0)


def search(
    bounds: list[bytes], keys: Sequence[Column], descending: Sequence[bool] = ()
) -> tuple[Rows, Rows]:
    """For each row, how many of the sorted encodings lie below its own, and how many not above."""
    return key_order.search(_readable(keys), encode_fallback, _directions(keys, descending), bounds)


def _directions(keys: Sequence[Column], descending: Sequence[bool]) -> list[bool]:
    return list(map(bool, descending)) or [False] * len(keys)


def _readable(keys: Sequence[Column]) -> list[Column]:
    return [column if isinstance(column, list) else _readable_array(column) for column in keys]


def _readable_array(array: pa.Array) -> Column:
    """The array, or its values as Python objects if the kernels cannot read its type."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        return _readable_array(array.storage)
    if pa.types.is_union(type) or pa.types.is_map(type) or pa.types.is_interval(type):
        raise TypeError(f"a column of type {type} cannot be a key")
    if pa.types.is_decimal(type):
        is_native = type.bit_width <= 128 and type.scale in _NATIVE_DECIMAL_SCALES
    else:
        is_native = not (pa.types.is_nested(type) or pa.types.is_float16(type))
    return array if is_native else list(map(_as_tuples, array.to_pylist()))


def _as_tuples(value: Any) -> Any:
    if isinstance(value, list | dict):
        return tuple(map(_as_tuples, value.values() if isinstance(value, dict) else value))
    return value
