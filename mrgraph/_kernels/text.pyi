"""Validates UTF-8 text, and splits it into words, records and CSV rows."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | memoryview
_Offsets: TypeAlias = NDArray[np.int32]

def split_words(strings: Any, /) -> tuple[_Offsets, NDArray[np.uint8]]:
    """Splits all strings as `str.split()` does, and returns the words' offsets and data."""

def valid_utf8_length(text: _Bytes, /) -> int:
    """Returns the length of the longest prefix of `text` that is valid UTF-8."""

def count_records(text: _Bytes, delimiter: bytes, period: int, /) -> tuple[int, int]:
    """Returns the number of complete records, each of which ends at its `period`-th delimiter, and
    the position after the last one.
    """

def split_records(
    text: _Bytes, delimiter: bytes, period: int, /
) -> tuple[_Offsets, NDArray[np.uint8]]:
    """Returns the offsets and data of the records that `count_records` counts, with any remaining
    text as a last record.
    """

def crlf_to_lf(text: _Bytes, /) -> bytes:
    """Returns the text with each CRLF replaced by LF."""

def csv_rows(
    text: _Bytes, delimiter: int, quote: int, quoted: bool, /
) -> tuple[_Offsets, _Offsets, bool, int]:
    """Finds the CSV rows in text that begins at the start of a line, inside quotes if `quoted`.

    It returns four things: 0 and the position after each complete row; the numbers of the rows that
    have only blank fields; whether the text ends inside quotes; and the position of the first quote
    that is never closed, or is closed in the middle of a field on a later line (-1 if there is
    none).
    """
