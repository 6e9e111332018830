"""Returns the output of lent rows to the rank that had them, and puts it in its place there.

Later operators therefore get the same rows, on the same rank and in the same order, as if no work
had been lent. A *stream* is the output of a rank's own rows or of one loan. It has a `Lent` marker
wherever the stream of a further loan belongs.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from mrgraph.data import pickling
from mrgraph.data.batch import Batch
from mrgraph.data.markers import Borrowed, Lent, LoanId, Marker, Repaid
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator

# A marker travels as the only value of this column. The NUL keeps the name apart from users'.
_MARKER = "\0marker"

_Stream = deque[Spool | Marker]


class RestoreOrder(Operator[Op]):
    """Follows the operator `op`. It yields addressed batches for other ranks, as well as output."""

    takes_tuple_columns = takes_encoded = takes_markers = True

    def __init__(self, op: Op, env: Environment, rows_must_pickle: bool) -> None:
        """`rows_must_pickle` says that the job would pickle the rows in any case."""
        super().__init__(op, env)
        # The rank that gets the rows which are being pushed.
        self._owner = env.rank
        self._own: _Stream = deque()
        self._streams: dict[LoanId, _Stream] = defaultdict(deque)
        # The stream that each rank is adding to, and the nested streams that are being read.
        self._written: dict[int, _Stream] = {env.rank: self._own}
        self._read = [self._own]
        self._has_yielded = False
        # Whether the first row could be sent to another rank. It is None until there is a row.
        self._rows_pickle: bool | None = rows_must_pickle or None

    @property
    def is_complete(self) -> bool:
        """Whether all rows have been yielded, given that the input has ended."""
        return len(self._read) == 1 and not self._own

    @property
    def has_next(self) -> bool:
        return bool(self._read[-1])

    def may_send(self, rows_scanned: int) -> bool:
        """Returns whether rows seem able to travel, given how many the scan is done with."""
        return bool(rows_scanned) if self._rows_pickle is None else self._rows_pickle

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        rank = self.env.rank
        if self._rows_pickle is None and batch.rows:
            self._rows_pickle = _pickles(batch.slice(0, 1))
        if isinstance(batch, Borrowed):
            self._owner = batch.owner
        is_marker, owner = isinstance(batch, Marker), self._owner
        if isinstance(batch, Repaid):
            self._owner = rank
        if owner != rank:
            # Operators that follow on this rank need a Table's types, even if it keeps no rows.
            if not is_marker and not self._has_yielded and batch.schema:
                self._has_yielded = True
                yield batch.plain().slice(0, 0)
            yield (Batch({_MARKER: [batch]}) if is_marker else batch).addressed([owner])
        elif self.is_complete and self._written[rank] is self._own and not is_marker:
            self._has_yielded = True
            yield batch
        else:
            self._add(rank, batch)
        yield from self.release()

    def receive(self, source: int, batch: Batch) -> Iterable[Batch]:
        self._add(source, batch[_MARKER][0] if _MARKER in batch.columns else batch)
        return ()

    def _add(self, source: int, batch: Batch) -> None:
        if isinstance(batch, Borrowed):
            self._written[source] = self._streams[batch.loan]
            return
        stream = self._written[source]
        if isinstance(batch, Marker):
            stream.append(batch)
            if isinstance(batch, Repaid):
                self._written[source] = self._own
            return
        if not stream or not isinstance(spool := stream[-1], Spool):
            stream.append(spool := Spool(self.env.budget))
        spool.add(batch.plain())

    def release(self) -> Iterator[Batch]:
        """Yields the rows that come next, as far as they have arrived."""
        while stream := self._read[-1]:
            item = stream[0]
            if isinstance(item, Spool):
                # More may arrive in this spool while its batches go downstream.
                while item.batch_count:
                    self._has_yielded = True
                    yield from item.drain()
            elif isinstance(item, Lent):
                self._read.append(self._streams[item.loan])
            else:
                self._read.pop()
            stream.popleft()

    def close(self) -> None:
        self._streams.clear()
        self._own.clear()


def _pickles(batch: Batch) -> bool:
    try:
        pickling.dumps_out_of_band([c for c in batch.columns.values() if isinstance(c, list)])
    except Exception:
        return False
    return True
