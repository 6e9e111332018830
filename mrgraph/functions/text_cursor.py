"""Reads numbers, names and characters from every row of a column of text at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.functions import strings
from mrgraph.functions.values import Mask

_LOWER_CASE_BIT = 0x20


class Cursor:
    """A position in each row's text, and whether the row has had all that was expected so far.

    Each row ends with a zero, which nothing matches, so no position leaves its row. A method's
    `rows` is the mask of the rows that it applies to, or True for all.
    """

    def __init__(self, column: pa.Array) -> None:
        self._data, offsets = strings.terminated(column)
        self._positions, self._ends = offsets[:-1].copy(), offsets[1:] - 1
        self._next = self._data[self._positions]
        self._is_matching = np.ones(len(column), bool)

    def _advance(self, steps: NDArray[Any]) -> None:
        if steps.any():
            self._positions += steps
            self._next = self._data.take(self._positions)

    def expect(self, holds: Mask, rows: Any = True) -> None:
        """Fails the rows for which the condition does not hold."""
        self._is_matching &= holds if rows is True else holds | ~rows

    def has_matched_all(self) -> Mask:
        """Returns the rows that have not failed, and that have been read to their ends."""
        is_at_end: Mask = self._positions == self._ends
        return self._is_matching & is_at_end

    def is_at_digit(self) -> Mask:
        return self._next - np.uint8(ord("0")) < 10

    def skip(self, choices: bytes, rows: Any = True) -> Mask:
        """Passes one byte if it is among the choices, and returns the rows in which it was."""
        found = np.zeros(len(self._next), bool)
        for byte in choices.replace(b"\0", b""):
            found |= self._next == byte
        if rows is not True:
            found &= rows
        self._advance(found)
        return found

    def skip_all(self, choices: bytes, rows: Any = True) -> None:
        """Passes any number of bytes that are among the choices."""
        if self.skip(choices, rows).any() and (more := self.skip(choices, rows)).any():
            # One search serves the longer runs, which would otherwise take a pass for each byte.
            others = np.flatnonzero(~np.isin(self._data, np.frombuffer(choices, np.uint8)))
            self._advance(
                (others[np.searchsorted(others, self._positions)] - self._positions) * more
            )

    def number(
        self, fewest: int, most: int, rows: Any = True
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        """Reads up to `most` digits, and returns their value and count. Other rows give 0."""
        number = np.zeros(len(self._next), np.int64)
        count = np.zeros(len(self._next), np.uint8)
        for _ in range(most):
            found = self.is_at_digit() if rows is True else self.is_at_digit() & rows
            if not found.any():
                break
            number *= found * np.uint8(9) + np.uint8(1)
            number += (self._next - np.uint8(ord("0"))) * found
            count += found
            self._advance(found)
        self.expect(count >= fewest, rows)
        return number, count

    def name(self, names: Sequence[str]) -> NDArray[np.int64]:
        """Reads one of the names or its first three letters, in any case. Counts them from 1."""
        letters = [
            self._data.take(self._positions + place, mode="clip") | _LOWER_CASE_BIT
            for place in range(max(map(len, names)))
        ]
        numbers, lengths = np.zeros((2, len(self._next)), np.int64)
        for number, name in enumerate(names, 1):
            for spelling in (name[:3], name):
                pairs = zip(letters, spelling.encode(), strict=False)
                found = np.logical_and.reduce([actual == wanted for actual, wanted in pairs])
                numbers[found], lengths[found] = number, len(spelling)
        self.expect(numbers > 0)
        self._advance(lengths)
        return numbers
