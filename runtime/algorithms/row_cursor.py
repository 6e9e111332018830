"""Reads a stream of batches in pieces of any length, to pair its rows with those of another."""

from collections import deque
from collections.abc import Iterable

from mrgraph.data.batch import Batch, concat


class RowCursor:
    """A position in a stream of batches. It reads ahead only as far as it is asked to."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = iter(batches)
        self._pending: deque[Batch] = deque()

    def available(self, rows: int, max_bytes: int) -> int:
        """Returns how many of the next `rows` rows can be read within about `max_bytes`.

        That is at least one. The stream must have that many rows.
        """
        count = nbytes = index = 0
        while count < rows and (not count or nbytes < max_bytes):
            if index == len(self._pending):
                self._pending.append(next(self._batches))
            count += self._pending[index].rows
            nbytes += self._pending[index].nbytes
            index += 1
        return min(count, rows)

    def read(self, rows: int) -> Batch:
        """Returns the next `rows` rows, which must be at least one."""
        parts = []
        while rows:
            batch = self._pending.popleft() if self._pending else next(self._batches)
            if batch.rows > rows:
                self._pending.appendleft(batch.slice(rows, batch.rows))
                batch = batch.slice(0, rows)
            parts.append(batch)
            rows -= batch.rows
        return concat(parts)
