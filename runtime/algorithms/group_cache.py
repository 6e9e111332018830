"""Finds the groups of keys from small domains without hashing them.

The keys must be integers from narrow ranges, or dictionary columns. A perfect hash then gives each
key a slot in an array, which caches the group number that the hash table has for the key.

A wider range will do if the keys cluster in it, as the cells of a grid or the ids of some days do.
The array then has only those *pages* of slots that hold a key.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import perfect_hash
from mrgraph.data import columns, encoded
from mrgraph.data.columns import Column, Rows
from mrgraph.functions.values import present_rows

_MAX_SLOTS, _MAX_PAGED_SLOTS = 1 << 21, 1 << 26
_PAGE_BITS = 6
_PAGE_SLOTS = 1 << _PAGE_BITS
# With more pages than this for each group, the keys are too scattered, and hashing them is faster.
_MAX_PAGES_PER_GROUP = 1 / 2
# Smaller batches are hashed, which has a lower fixed cost.
_MIN_BATCH_ROWS = 1024
# Hashing one key costs about as much as clearing this many slots.
_SLOTS_PER_KEY = 32
_INT64 = np.iinfo(np.int64)


class _Domain(NamedTuple):
    """The values that one key column may have: a range of integers, or of dictionary indices."""

    low: int
    span: int
    dictionary: pa.Array | None


class _Pages:
    """Numbers the pages in order of first use, so that the slots in use lie close together."""

    def __init__(self, slot_count: int, max_pages: int) -> None:
        self._directory = np.zeros(slot_count // _PAGE_SLOTS + 1, np.uint32)
        self._max_pages = max_pages
        self.count = 0

    @property
    def nbytes(self) -> int:
        return self._directory.nbytes + 4 * _PAGE_SLOTS * self.count

    def compacted(self, slots: Rows) -> Rows | None:
        """Returns the slots' places in the array, or None if it is too small for their pages."""
        places, self.count = perfect_hash.compact(self._directory, slots, _PAGE_BITS, self.count)
        return places if self.count <= self._max_pages else None


class GroupCache:
    """Caches the group numbers of one hash table, and gives up for good once that does not pay."""

    def __init__(self, get_known_keys: Callable[[], Sequence[Column]]) -> None:
        """The function returns the key columns of all groups so far, in their order."""
        self._get_known_keys = get_known_keys
        self._domains: list[_Domain] = []
        # Each slot's group number plus one, or 0 if its key has not been seen.
        self._table = np.zeros(0, np.uint32)
        self._pages: _Pages | None = None
        self._is_useful = True
        # The rows looked up so far, and the work that emptying the cache has caused, in keys.
        self._rows = self._wasted = 0
        # Whether every group so far is in the cache, so that any other key must be new.
        self.is_complete = False
        self._cached_groups = 0
        # The slots of the latest batch, and the first rows of those that were not cached.
        self._latest = self._table, self._table

    @property
    def nbytes(self) -> int:
        """Pages that are not in use were never written to, and so take no memory."""
        return self._pages.nbytes if self._pages else self._table.nbytes

    def look_up(
        self, keys: Sequence[Column], group_count: int, max_bytes: int
    ) -> tuple[Rows, Rows] | None:
        """Returns each row's group and the first row of each key that was not cached, or None.

        Those keys are numbered from `group_count` on, as if they were new. Unless `is_complete`,
        the caller must look them up, and pass their real groups to `correct`.
        """
        if group_count != self._cached_groups:
            self.is_complete = False
        if not self._is_useful or (len(keys[0]) < _MIN_BATCH_ROWS and not self.is_complete):
            return None
        integers = [values for key in keys if (values := _integers(key)) is not None]
        if len(integers) < len(keys):
            return None
        slots = self._slots(keys, integers)
        if slots is None and self._restart(keys, integers, group_count, max_bytes):
            slots = self._slots(keys, integers)
        if slots is not None and self._pages:
            slots = self._pages.compacted(slots)
        if slots is None:
            self._give_up()
            return None
        groups, unseen = perfect_hash.look_up(self._table, slots, group_count)
        if self._pages and self._pages.count > _MAX_PAGES_PER_GROUP * (group_count + len(unseen)):
            self._give_up()
            return None
        self._rows += len(slots)
        self._latest, self._cached_groups = (slots, unseen), group_count + len(unseen)
        return groups, unseen

    def _give_up(self) -> None:
        self._is_useful = self.is_complete = False
        self._table, self._pages = np.zeros(0, np.uint32), None

    def correct(self, unseen_groups: Rows, new_count: int) -> Rows:
        """Sets the groups of the keys that were not cached, and returns the batch's groups anew."""
        slots, unseen = self._latest
        self._wasted += len(unseen) - new_count
        self._table[slots.take(unseen)] = unseen_groups + 1
        return perfect_hash.look_up(self._table, slots, 0)[0]

    def _slots(self, keys: Sequence[Any], integers: Sequence[NDArray[Any]]) -> Rows | None:
        """Returns each row's slot, or None if a key lies outside the current domains."""
        if not self._domains:
            return None
        for key, domain in zip(keys, self._domains, strict=True):
            if encoded.is_dictionary(key) != (domain.dictionary is not None):
                return None
            if domain.dictionary is not None and not domain.dictionary.equals(key.dictionary):
                return None
        if len(keys) == 1 and self._domains[0].dictionary is not None:
            return integers[0].view(np.uint32)
        slots = np.zeros(len(keys[0]), np.uint32)
        for values, domain in zip(integers, self._domains, strict=True):
            if not perfect_hash.add_column(slots, values, domain.low, domain.span):
                return None
        return slots

    def _restart(
        self,
        keys: Sequence[Any],
        integers: Sequence[NDArray[Any]],
        group_count: int,
        max_bytes: int,
    ) -> bool:
        """Starts a table whose domains hold these keys too, or returns False if that cannot pay."""
        if self._wasted > self._rows // 2 + _MIN_BATCH_ROWS:
            return False
        # A dictionary may have a value twice, so its unseen keys are never sure to be new.
        self.is_complete = not any(map(encoded.is_dictionary, keys))
        known_keys = self._get_known_keys() if self.is_complete and group_count else []
        known = [values for key in known_keys if (values := _integers(key)) is not None]
        self.is_complete &= len(known) == len(known_keys)
        earlier: list[_Domain | None] = [*self._domains] or [None] * len(keys)
        if self.is_complete and known:
            earlier = list(map(_domain, known_keys, known, earlier))
        self._domains = list(map(_domain, keys, integers, earlier))
        slot_count = math.prod(domain.span for domain in self._domains)
        # The directory of pages takes a sixteenth of a byte for each slot.
        if slot_count > min(_MAX_PAGED_SLOTS, 4 * max_bytes):
            return False
        self._wasted += (self.nbytes // 4 + 8 * group_count) // _SLOTS_PER_KEY
        self._pages = None
        if slot_count > min(_MAX_SLOTS, max_bytes // 4):
            max_pages = min(4 * _MAX_SLOTS, max_bytes // 4) // _PAGE_SLOTS
            self._pages, slot_count = _Pages(slot_count, max_pages), max_pages * _PAGE_SLOTS
        self._table = np.zeros(slot_count, np.uint32)
        if self.is_complete and known and (slots := self._slots(known_keys, known)) is not None:
            if (places := self._pages.compacted(slots) if self._pages else slots) is None:
                return False
            perfect_hash.look_up(self._table, places, 0)
        return True


def _integers(key: Any) -> NDArray[Any] | None:
    """Returns integers that are equal where the keys are, or None if there are none at hand."""
    if encoded.is_dictionary(key):
        indices = key.indices
        if not indices.null_count:
            return columns.numpy_view(indices)
        null_index = np.int32(len(key.dictionary))
        return np.where(present_rows(indices), columns.numpy_view(indices), null_index)
    if isinstance(key, list) or key.null_count or not pa.types.is_integer(key.type):
        return None
    values = columns.numpy_view(key)
    if values.dtype in (np.int32, np.int64):
        return values
    return None if values.dtype == np.uint64 else values.astype(np.int64)


def _domain(key: Any, values: NDArray[Any], earlier: _Domain | None) -> _Domain:
    if encoded.is_dictionary(key):
        # The last index stands for null.
        return _Domain(0, len(key.dictionary) + 1, key.dictionary)
    low, high = int(values.min()), int(values.max())
    if earlier and earlier.dictionary is None:
        if earlier.low <= low and high < earlier.low + earlier.span:
            return earlier
        low, high = min(low, earlier.low), max(high, earlier.low + earlier.span - 1)
    # Later batches are likely to reach a little further.
    margin = (high - low) // 16
    low, high = max(low - margin, _INT64.min), min(high + margin, _INT64.max)
    return _Domain(low, high - low + 1, None)
