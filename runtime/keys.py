"""Keys under the one canonical encoding, which serves hashing, equality and order.

Every function takes the key columns of some rows. A native column and a list of the same values
encode alike, and so do equal numbers of any type. Encodings sort as their values do: numbers by
value with NaN after them, text by code point, tuples and several columns from the left, and
null last.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrgraph.runtime.columns import Column, Rows


class KeyIndex:
    """Numbers distinct keys from 0, in order of first appearance. It cannot give keys back."""

    def __len__(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def nbytes_with(self, more: int) -> int:
        """The peak memory while `more` new keys go in, growth of the table included."""

    def reserve(self, keys: int) -> None: ...

    def insert(self, keys: Sequence[Column]) -> tuple[Rows, Rows]:
        """Each row's group number, and the rows that began a new group."""

    def find(self, keys: Sequence[Column]) -> Rows:
        """Each row's group number, or NO_ROW."""

    def clear(self) -> None:
        """Forgets the keys and keeps the table's memory."""


def hashes(keys: Sequence[Column]) -> NDArray[np.uint64]:
    """The same on every rank and in every process."""


def buckets(keys: Sequence[Column], count: int, salt: int = 0) -> Rows:
    """Each row's bucket below `count`. Salt 0 picks the owning rank; each salt is independent."""


def group_rows(groups: Rows, count: int) -> tuple[Rows, NDArray[np.int64]]:
    """Two-pass grouping: row numbers ordered stably by group, and the `count + 1` boundaries."""


def sort_order(keys: Sequence[Column], descending: Sequence[bool] = ()) -> Rows:
    """The stable order of the rows. Nulls come last in both directions."""


def encode(keys: Sequence[Column], descending: Sequence[bool] = ()) -> Any:
    """Encodings as a binary array, whose byte order is the keys' order."""
