"""The sets of keys that runtime filters test rows against.

A single integer key is kept as it is, so that a bitmap can hold it exactly and a source can use its
range. Any other key is kept as the hash of its canonical encoding, which equal values of all types
share.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels.key_filter import KeyFilter
from mrgraph.data import columns, encoded, keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Column, Rows, rows_where
from mrgraph.functions.values import from_numpy, present_rows, true_rows
from mrgraph.ir.expr import Expr, col

# A bitmap may always take this many bytes, and otherwise as many as the keys themselves.
_SMALL_BITMAP_BYTES = 1 << 23
# A source is told the keys themselves if there are at most this many, and otherwise their range.
_MAX_LISTED_KEYS = 64


class Keys(NamedTuple):
    """Some keys, with repeats."""

    values: NDArray[np.int64]
    are_hashes: bool

    @staticmethod
    def of(key_columns: Sequence[Column]) -> "Keys":
        integers = _integers(key_columns)
        if integers is None:
            return Keys(_without_runs(_hashes(key_columns)), True)
        column: Any = key_columns[0]
        integers = integers[rows_where(present_rows(column))] if column.null_count else integers
        return Keys(_without_runs(integers).astype(np.int64, copy=False), False)

    @staticmethod
    def concat(parts: Sequence["Keys"]) -> "Keys":
        are_hashes = any(part.are_hashes for part in parts if len(part.values))
        values = [part.hashes() if are_hashes else part.values for part in parts]
        return Keys(np.concatenate([np.empty(0, np.int64), *values]), are_hashes)

    def hashes(self) -> NDArray[np.int64]:
        return self.values if self.are_hashes else _hashes([columns.from_numbers(self.values)])


class KeySet:
    """Finds the rows whose keys may be in a set.

    It never misses a row whose key is in the set. Of the rows of one column that share any other
    key, it finds all or none, on every rank. So a later aggregation never sees part of a group.
    """

    def __init__(self, members: Keys, memory: int) -> None:
        """`memory` is a rank's budget, and must be the same on all ranks."""
        self._members = members
        self._max_bitmap_bytes = max(min(_SMALL_BITMAP_BYTES, memory // 64), members.values.nbytes)
        # The filters over the integers and over their hashes, which are built on first use.
        self._filters: dict[bool, KeyFilter] = {}

    @property
    def max_nbytes(self) -> int:
        return self._members.values.nbytes + self._max_bitmap_bytes

    def describe(self) -> str:
        kinds = ("a bitmap" if f.is_exact else "a Bloom filter" for f in self._filters.values())
        return f"{next(kinds, 'a set')} of {len(self._members.values):,} keys"

    def matching_rows(self, names: Sequence[str], batch: Batch) -> Rows:
        """Returns the numbers of the rows whose values in the named columns may be in the set."""
        key_columns: list[Any] = [batch[name] for name in names]
        if len(names) == 1 and encoded.is_dictionary(column := key_columns[0]):
            is_member = np.zeros(len(column.dictionary), bool)
            is_member[self._filter(by_hash=True).select(_hashes([column.dictionary]))] = True
            return rows_where(true_rows(encoded.looked_up(from_numpy(is_member), column)))
        integers = None if self._members.are_hashes else _integers(key_columns)
        if integers is None:
            rows = self._filter(by_hash=True).select(_hashes(key_columns))
        else:
            rows = self._matching_integers(integers)
        for column in key_columns:
            rows = rows[present_rows(column)[rows]] if column.null_count else rows
        return rows

    def _matching_integers(self, integers: NDArray[Any]) -> Rows:
        key_filter, members = self._filter(by_hash=False), self._members.values
        rows = key_filter.select(integers)
        if key_filter.is_exact:
            return rows
        # A source may have skipped the rows that fail `condition`, so all such rows must go.
        found, (low, high) = integers.take(rows), self._range
        is_listed = len(members) <= _MAX_LISTED_KEYS
        return rows[np.isin(found, members) if is_listed else (low <= found) & (found <= high)]

    def _filter(self, *, by_hash: bool) -> KeyFilter:
        if by_hash not in self._filters:
            members = self._members.hashes() if by_hash else self._members.values
            self._filters[by_hash] = KeyFilter(members, self._max_bitmap_bytes)
        return self._filters[by_hash]

    @functools.cached_property
    def _range(self) -> tuple[int, int]:
        return int(self._members.values.min()), int(self._members.values.max())

    def condition(self, field: pa.Field) -> Expr | None:
        """Returns a condition on a column that every matching row meets, if there is one."""
        values, key = self._members.values, col(field.name)
        if self._members.are_hashes or not pa.types.is_signed_integer(field.type):
            return None
        if len(values) <= _MAX_LISTED_KEYS:
            return key.isin(values.tolist())
        return (key >= self._range[0]) & (key <= self._range[1])


def _integers(key_columns: Sequence[Any]) -> NDArray[Any] | None:
    """Returns a key that is one signed integer as int32 or int64. A null has any value."""
    if len(key_columns) > 1 or not pa.types.is_signed_integer(key_columns[0].type):
        return None
    values = columns.numpy_view(key_columns[0])
    return values if values.itemsize >= 4 else values.astype(np.int32)


def _hashes(key_columns: Sequence[Column]) -> NDArray[np.int64]:
    return keys.hashes(list(map(encoded.plain, key_columns))).view(np.int64)


def _without_runs(values: NDArray[Any]) -> NDArray[Any]:
    """Drops each value that equals the one before it. The result is a copy."""
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return values.take(rows_where(is_new))
