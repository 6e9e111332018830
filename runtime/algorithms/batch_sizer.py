"""Collects the output of Python functions into batches that are limited in rows, bytes and time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

from mrgraph.data.columns import size_of

_MAX_ROWS = 8192
_MAX_BYTES = 1 << 20
# The time limit for producing one batch. A rank can join a round of communication only between
# batches, so this is well under the time between rounds.
MAX_BATCH_SECONDS = 0.02


class BatchSizer:
    """Adapts the number of records that it processes at a time to their measured time and size.

    It starts with a single record, because one record may be huge or slow.
    """

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = min(max_bytes, _MAX_BYTES)
        self._records_per_step = 1

    def drain(self, records: Iterable[Any]) -> Iterator[list[Any]]:
        """Yields all of the records, in lists of limited size."""
        iterator = iter(records)
        return self._batches(lambda count: list(islice(iterator, count)) or None)

    def apply(
        self, fn: Callable[[list[Any]], list[Any]], records: list[Any]
    ) -> Iterator[list[Any]]:
        """Calls `fn` on consecutive slices of the records, and yields its output in lists.

        A list is empty if `fn` produced no output within the time limit.
        """
        start = 0

        def advance(count: int) -> list[Any] | None:
            nonlocal start
            piece = records[start : start + count]
            start += count
            return fn(piece) if piece else None

        return self._batches(advance)

    def _batches(self, advance: Callable[[int], list[Any] | None]) -> Iterator[list[Any]]:
        """Calls `advance` with a record count until it returns None, and batches its output."""
        batch: list[Any] = []
        batch_bytes, batch_start = 0, perf_counter()
        step_start = batch_start
        while (output := advance(self._records_per_step)) is not None:
            # The size of the output is extrapolated from at most four of its records.
            now, output_bytes = perf_counter(), size_of(output[:: len(output) // 4 + 1])
            output_bytes *= len(output) // 4 + 1
            # The step is scaled so that it just meets the tighter limit, but it grows at most
            # eightfold.
            load = max(
                (now - step_start) / MAX_BATCH_SECONDS, output_bytes / self._max_bytes, 1 / 8
            )
            self._records_per_step = max(1, min(_MAX_ROWS, int(self._records_per_step / load)))
            batch += output
            batch_bytes += output_bytes
            if (
                len(batch) >= _MAX_ROWS
                or batch_bytes >= self._max_bytes
                or now - batch_start >= MAX_BATCH_SECONDS
            ):
                yield batch
                batch, batch_bytes, batch_start = [], 0, perf_counter()
            step_start = perf_counter()
        if batch:
            yield batch
