"""Order statistics of groups, over unsigned 64-bit words that compare as their values do.

A `bounds` argument has the offset at which each group starts, and then the end of the last group.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]
_Words = NDArray[np.uint64]
_Offsets = NDArray[np.int64]

def sortable_words(column: Any, descending: bool, /) -> _Words:
    """Returns a word for each value of an Arrow array. A null gets the largest word.

    Text and bytes give their first 8 bytes, and decimals are clamped to 64 bits.
    """

def scatter(grouped: _Words, cursors: _Offsets, groups: _Rows, words: _Words, /) -> None:
    """Writes each word to `grouped` at its group's cursor, and advances that cursor."""

def select(grouped: _Words, bounds: _Offsets, positions: _Offsets, /) -> _Words:
    """Returns the words that would be at `positions` within each group if it were sorted.

    Every group has the same number of positions. One outside its group gives the largest word. The
    words are reordered within their groups.
    """

def rows_up_to(cutoffs: _Words, groups: _Rows, words: _Words, /) -> _Rows:
    """Returns the rows whose word is at most the cutoff of their group."""

def find_buckets(splitters: _Words, bounds: _Offsets, groups: _Rows, words: _Words, /) -> _Rows:
    """Returns each row's bucket among the sorted splitters of its group.

    A group with n splitters has 2n + 1 buckets, which are in turn the words below a splitter and
    those equal to it. Buckets are numbered through all groups. One more bucket, the last, has the
    rows whose group is out of range.
    """
