from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | memoryview
_Offsets: TypeAlias = NDArray[np.int32]

def split_words(strings: Any, /) -> tuple[_Offsets, NDArray[np.uint8]]:
    """The buffers of a string column: the words of all strings, as `str.split()` finds them."""

def valid_utf8(text: _Bytes, /) -> int:
    """The length of the longest start of `text` that is valid UTF-8."""

def count_records(text: _Bytes, delimiter: bytes, period: int, /) -> tuple[int, int]:
    """How many records end, each at its `period`-th delimiter, and the position after the last."""

def split_records(
    text: _Bytes, delimiter: bytes, period: int, /
) -> tuple[_Offsets, NDArray[np.uint8]]:
    """The buffers of a string column: those records, and any text left after them."""

def crlf_to_lf(text: _Bytes, /) -> bytes: ...
def csv_rows(
    text: _Bytes, delimiter: int, quote: int, quoted: bool, /
) -> tuple[_Offsets, _Offsets, bool, int]:
    """Finds the rows of text that starts a line, inside quotes if `quoted`.

    Gives 0 and the position after each whole row; the numbers of the rows with only blank fields;
    whether the text ends inside quotes; and the position of the first quote that is never closed,
    or is closed in the middle of a field on a later line (-1 if there is none).
    """
