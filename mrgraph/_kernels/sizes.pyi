"""Measures Python objects, and fills batches with a function's results up to a size in bytes.

`method_of(type)` says how to measure the instances of a type. See `mrgraph.data.sizes`.
"""

from collections.abc import Callable, Iterator
from typing import Any

def object_size(value: Any, effort: int, method_of: Callable[[type], int], /) -> int:
    """Estimates a value's bytes. A container with more than `effort` members is sampled."""

def list_size(values: list[Any], method_of: Callable[[type], int], /) -> int:
    """Estimates a list's bytes from every one of its values."""

class BatchFiller:
    """Appends records to the lists of one batch, and stops as soon as they take `max_bytes`.

    It is also full within four records of becoming `max_seconds` old. The methods that call `fn` on
    `records[start:stop]` return the index of the next record, and note a failed one on its error.
    """

    def __init__(
        self, max_bytes: int, max_seconds: float, method_of: Callable[[type], int], /
    ) -> None: ...
    @property
    def is_full(self) -> bool: ...
    def map(self, fn: Any, records: list[Any], start: int, stop: int, output: list[Any], /) -> int:
        """Appends `fn(record)` for each record."""

    def try_map(
        self, fn: Any, recover: Any, records: list[Any], start: int, stop: int, output: list[Any], /
    ) -> int:
        """Appends `fn(record)`, or `recover(record, error)` if that raises an Exception."""

    def filter(
        self, fn: Any, records: list[Any], start: int, stop: int, output: list[Any], /
    ) -> int:
        """Appends each record for which `fn(record)` is true."""

    def starmap(
        self, fn: Any, records: list[Any], start: int, stop: int, output: list[Any], /
    ) -> int:
        """Appends `fn(*record)` for each record."""

    def map_to_pairs(
        self,
        fn: Any,
        records: list[Any],
        start: int,
        stop: int,
        keys: list[Any],
        values: list[Any],
        /,
    ) -> int:
        """Appends the two halves of the pair `fn(record)` for each record."""

    def take(self, records: Iterator[Any], count: int, stride: int, output: list[Any], /) -> int:
        """Appends up to `count` records, measures one in each `stride`, and returns their count."""
