"""Collects the output of Python functions into batches that are limited in rows, bytes and time."""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from time import perf_counter
from typing import Any

from mrgraph._kernels.sizes import BatchFiller
from mrgraph.data.record_notes import note_last_taken
from mrgraph.data.sizes import method_of
from mrgraph.runtime.backlog import WaitingRows

_MAX_ROWS = 8192
_MAX_BYTES = 1 << 20
# The time limit for producing one batch. A rank can join a round of communication only between
# batches, so this is well under the time between rounds.
MAX_BATCH_SECONDS = 0.02
# Of records that are in memory already, one in this many is measured. It is a prime, so that it
# rarely falls in with a period in the data.
_STORED_STRIDE = 13
# A flat map claims its records in at least this many pieces, since it can give them back only
# between two batches of its output.
_MIN_CLAIMS = 8

# A step takes a filler, a number of records to process, and the list for its output. It returns
# whether any records may remain.
_Step = Callable[[BatchFiller, int, list[Any]], bool]


class BatchSizer:
    """Ends a batch at the record that fills it, so that a few large records cannot swell it.

    Records are taken in steps that are sized by the pace so far. The first step has a single
    record, because one record may be slow. If records turn slow within a step, the filler ends it.
    """

    def __init__(self, max_bytes: int = _MAX_BYTES, max_rows: int = _MAX_ROWS) -> None:
        self._max_bytes, self._max_rows = min(max_bytes, _MAX_BYTES), max_rows
        self._records_per_step = 1

    def drain(self, records: Iterable[Any]) -> Iterator[list[Any]]:
        """Yields all of the records, in lists of limited size."""
        iterator = iter(records)
        stride = _STORED_STRIDE if type(records) in (list, tuple, range) else 1

        def step(filler: BatchFiller, count: int, output: list[Any]) -> bool:
            return filler.take(iterator, count, stride, output) == count or filler.is_full

        return self._batches(step)

    def map(
        self, fn: Callable[[Any], Any], records: list[Any], waiting: WaitingRows | None = None
    ) -> Iterator[list[Any]]:
        """Yields `fn(record)` for each record, in lists of limited size.

        With `waiting`, this and the other methods take only the records that they can claim there.
        """
        return self._over(records, waiting, lambda filler, *rest: filler.map(fn, records, *rest))

    def starmap(
        self, fn: Callable[..., Any], records: list[Any], waiting: WaitingRows | None = None
    ) -> Iterator[list[Any]]:
        """Yields `fn(*record)` for each record, in lists of limited size."""
        return self._over(records, waiting, lambda f, *rest: f.starmap(fn, records, *rest))

    def map_to_pairs(
        self, fn: Callable[[Any], Any], records: list[Any], waiting: WaitingRows | None = None
    ) -> Iterator[tuple[list[Any], list[Any]]]:
        """Yields the pairs that `fn` returns, as lists of keys and lists of values."""
        keys: list[Any] = []

        def fill(filler: BatchFiller, start: int, stop: int, values: list[Any]) -> int:
            return filler.map_to_pairs(fn, records, start, stop, keys, values)

        for values in self._over(records, waiting, fill):
            yield keys, values
            keys = []

    def filter(
        self, fn: Callable[[Any], Any], records: list[Any], waiting: WaitingRows | None = None
    ) -> Iterator[list[Any]]:
        """Yields the records for which `fn` is true. A list is empty if none came in time."""
        return self._over(records, waiting, lambda filler, *rest: filler.filter(fn, records, *rest))

    def try_map(
        self,
        fn: Callable[[Any], Any],
        recover: Callable[[Any, Exception], Any],
        records: list[Any],
        waiting: WaitingRows | None = None,
    ) -> Iterator[list[Any]]:
        """Like `map`, but with `recover(record, error)` wherever `fn` raises an Exception."""
        return self._over(records, waiting, lambda f, *rest: f.try_map(fn, recover, records, *rest))

    def flat_map(
        self, fn: Callable[[Any], Any], records: list[Any], waiting: WaitingRows | None = None
    ) -> Iterator[list[Any]]:
        """Yields the items of `fn(record)` for each record, in lists of limited size."""
        claimed = [] if waiting else records
        remaining = iter(claimed)

        def claims(rows: WaitingRows) -> Iterator[Iterator[Any]]:
            nonlocal claimed, remaining
            while taken := rows.take(min(self._records_per_step, len(records) // _MIN_CLAIMS + 1)):
                claimed = records[taken.start : taken.stop]
                yield (remaining := iter(claimed))

        inputs = chain.from_iterable(claims(waiting)) if waiting else remaining
        try:
            # The built-in `map` would mistake a StopIteration from `fn` for the end of the records.
            for batch in self.drain(chain.from_iterable(fn(record) for record in inputs)):
                if waiting and (unstarted := operator.length_hint(remaining)):
                    del claimed[-unstarted:]
                    waiting.put_back(unstarted)
                yield batch
        except (Exception, SystemExit) as error:
            note_last_taken(error, claimed, remaining)
            raise

    def _over(
        self,
        records: list[Any],
        waiting: WaitingRows | None,
        fill: Callable[[BatchFiller, int, int, list[Any]], int],
    ) -> Iterator[list[Any]]:
        """Batches the output of `fill`, which takes a range of records and returns its end."""
        start = 0

        def step(filler: BatchFiller, count: int, output: list[Any]) -> bool:
            nonlocal start
            stop = waiting.take(count).stop if waiting else start + count
            start = fill(filler, start, stop, output)
            if waiting and start < stop:
                waiting.put_back(stop - start)
            return start < (waiting.stop if waiting else len(records))

        return self._batches(step)

    def _batches(self, step: _Step) -> Iterator[list[Any]]:
        """Takes steps until no records remain, and batches their output."""
        has_more = True
        while has_more:
            batch: list[Any] = []
            filler = BatchFiller(self._max_bytes, MAX_BATCH_SECONDS, method_of)
            now = batch_start = perf_counter()
            while has_more and not filler.is_full and len(batch) < self._max_rows:
                step_start, count = now, self._records_per_step
                has_more = step(filler, count, batch)
                now = perf_counter()
                # The step is scaled so that it just meets the time limit, but it grows at most
                # eightfold.
                load = max((now - step_start) / MAX_BATCH_SECONDS, 1 / 8)
                self._records_per_step = max(1, min(_MAX_ROWS, int(count / load)))
                if now - batch_start >= MAX_BATCH_SECONDS:
                    break
            if batch or has_more:
                yield batch
