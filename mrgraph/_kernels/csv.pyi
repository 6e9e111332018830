"""Inspects and rewrites the numbers in complete CSV rows.

`kinds` has a byte for each field of a row: 1 for an integer, 2 for a float and 0 for anything else.
"""

from collections.abc import Sequence

def lossy_values(text: bytes, delimiter: int, quote: int, kinds: bytes, /) -> list[int]:
    """Returns, for each field, the position of the first value that a number would alter, or -1.

    Such a value has a leading zero, is hexadecimal, or is an integer that a float would round.
    """

def without_thousands(
    text: bytes, delimiter: int, quote: int, kinds: bytes, marks: Sequence[str], /
) -> bytes:
    """Removes the marks from numbers such as 1,234.50, and pads each number to its old length."""
