"""Cuts the output of Python functions into batches that are quick to make and small to hold."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

from mrgraph.data.columns import size_of

_MAX_ROWS = 8192
_MAX_BYTES = 1 << 20
# Well under the time between rounds, which a rank can join only between batches.
MAX_SECONDS = 0.02


class BatchSizer:
    """Learns how many records to take at a stride. It starts at one, as one may be huge or slow."""

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = min(max_bytes, _MAX_BYTES)
        self._stride = 1

    def drain(self, records: Iterable[Any]) -> Iterator[list[Any]]:
        iterator = iter(records)
        return self._lists(lambda stride: list(islice(iterator, stride)) or None)

    def apply(
        self, fn: Callable[[list[Any]], list[Any]], records: list[Any]
    ) -> Iterator[list[Any]]:
        """`fn` over slices of the records. A slow stretch with no output gives an empty list."""
        start = 0

        def advance(stride: int) -> list[Any] | None:
            nonlocal start
            piece = records[start : start + stride]
            start += stride
            return fn(piece) if piece else None

        return self._lists(advance)

    def _lists(self, advance: Callable[[int], list[Any] | None]) -> Iterator[list[Any]]:
        made: list[Any] = []
        size, began = 0, perf_counter()
        last = began
        while (more := advance(self._stride)) is not None:
            now, added = perf_counter(), size_of(more[:: len(more) // 4 + 1])
            added *= len(more) // 4 + 1
            strain = max((now - last) / MAX_SECONDS, added / self._max_bytes, 1 / 8)
            self._stride = max(1, min(_MAX_ROWS, int(self._stride / strain)))
            made += more
            size += added
            if len(made) >= _MAX_ROWS or size >= self._max_bytes or now - began >= MAX_SECONDS:
                yield made
                made, size, began = [], 0, perf_counter()
            last = perf_counter()
        if made:
            yield made
