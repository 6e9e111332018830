"""Runs compiled Python functions, and lists the C++ functions that they may call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Words = NDArray[np.uint64]

def functions() -> dict[str, tuple[int, str]]:
    """Returns each function's address, and a letter for its result and for each parameter."""

class Runner:
    """Runs one compiled function over batches. One thread at a time may use it."""

    def __init__(
        self,
        entry: int,
        descriptors: list[Any],
        constants: tuple[Any, ...],
        outputs: str,
        arena_bytes: int,
        batch_rows: int,
        batch_bytes: int,
        max_depth: int,
        /,
    ) -> None:
        """`outputs` has a letter for each column, and `max_depth` limits recursion."""

    def capture(self, values: list[Any], types: list[int], record_bytes: int, /) -> int:
        """Copies the captured values, and returns their bytes.

        It returns -1 if one has another type, and -2 if less than `record_bytes` would be left.
        """

    def start(
        self, leaves: list[Any], record: _Words, rows: int, stops_at_fallback: bool, /
    ) -> None:
        """Starts on a batch. `record` has the words of a row that no column sets."""

    def fold(
        self,
        states: _Words,
        type: int,
        text: _Words,
        groups: NDArray[np.uint32],
        known: int,
        row: int,
        /,
    ) -> None:
        """Makes `resume` fold the rows from `row` on into `states`, of which `known` are in use."""

    def resume(self) -> int:
        """Runs for a short time, and returns the reason why it has paused."""

    def take_output(self) -> tuple[int, list[Any], list[tuple[int, int, int, int]]]:
        """Returns the number of new rows, their columns, and the records that fell back."""

    def finish(self) -> None:
        """Drops the batch, and frees the memory that its records have used."""

    def unbox_rows(self, values: list[Any], type: int, words: _Words, text: _Words, /) -> bool:
        """Converts objects to words. Returns false if one of them does not have the type.

        Their text is copied to `text`, unless that is empty.
        """

    def move_text(self, words: _Words, type: int, text: _Words, /) -> None:
        """Moves the text of rows of words to another array, which must have room for it."""

    def box_rows(self, words: _Words, type: int, count: int, /) -> list[Any]:
        """Converts words without pointers to objects."""

    @property
    def row(self) -> int:
        """The row at which the run has stopped."""

    @property
    def was_reading(self) -> bool:
        """Whether that row fell back because it does not have the type of the records."""

    @property
    def is_text_full(self) -> bool:
        """Whether the last call stopped because the states' text has no more room."""

    @property
    def group_count(self) -> int:
        """The number of groups that have a state."""
