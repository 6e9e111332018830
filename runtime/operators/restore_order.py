"""Returns the output of lent rows to the rank that had them, and puts it in its place there.

Later operators therefore get the same rows, on the same rank and in the same order, as if no work
had been lent. A *stream* is the output of a rank's own rows or of one loan. It has a `Lent` marker
wherever the stream of a further loan belongs.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter

from mrgraph.data import wire
from mrgraph.data.batch import Batch
from mrgraph.data.markers import Borrowed, Lent, LoanId, Marker, Repaid
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.rules.results import Gather
from mrgraph.lowering.rules.write import WritePart
from mrgraph.runtime import algorithms
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator

# A marker travels as the only value of this column. The NUL keeps the name apart from users'.
_MARKER = "\0marker"
# A rank checks the first rows of its own batches, for a fixed time and then a share of its time.
_CHECKED_ROWS, _CHECKING_SECONDS, _CHECKING_SHARE = 16, 0.005, 1 / 128
_UNPICKLABLE = (
    'the output for rows that another rank took over cannot be sent back; set balance="off"'
)
_COPIED = (
    "another rank computed some of these rows, so an object that they share with the rest of the"
    ' program was replaced by a copy. If its identity matters, set balance="off"'
)

_Stream = deque[Spool | Marker]


def _pickles_rows(op: Op) -> bool:
    return op.write.sink.pickles_rows if isinstance(op, WritePart) else isinstance(op, Gather)


class RestoreOrder(Operator[Op]):
    """Follows the operator `op`. It yields addressed batches for other ranks, as well as output."""

    takes_tuple_columns = takes_encoded = takes_markers = True

    def __init__(
        self, op: Op, env: Environment, consumers: Sequence[Op], warn: Callable[[str, str], None]
    ) -> None:
        super().__init__(op, env)
        # Whether the job would pickle the rows in any case, and whether it keeps the objects.
        self._copies_rows = copies_rows = all(map(_pickles_rows, consumers))
        self._keeps_identity = not all(isinstance(c, Exchange | WritePart) for c in consumers)
        self._warn = warn
        self._next_check = perf_counter() - _CHECKING_SECONDS / _CHECKING_SHARE
        # The rank that gets the rows which are being pushed.
        self._owner = env.rank
        self._own: _Stream = deque()
        self._streams: dict[LoanId, _Stream] = defaultdict(deque)
        # The stream that each rank is adding to, and the nested streams that are being read.
        self._written: dict[int, _Stream] = {env.rank: self._own}
        self._read = [self._own]
        self._has_yielded = False
        # Whether the rows so far could be replaced by copies. It is None until there is a row.
        self.rows_can_move: bool | None = copies_rows or None

    @property
    def is_complete(self) -> bool:
        """Whether all rows have been yielded, given that the input has ended."""
        return len(self._read) == 1 and not self._own

    @property
    def has_next(self) -> bool:
        return bool(self._read[-1])

    def _check(self, batch: Batch) -> None:
        """Looks for rows that must not move, so that this rank stops lending and borrowing."""
        is_own, start = self._owner == self.env.rank, perf_counter()
        if is_own and (start < self._next_check or self.rows_can_move is False):
            return
        if not any(isinstance(column, list) for column in batch.columns.values()):
            can_move = True
        else:
            rows = _CHECKED_ROWS if is_own else None
            can_move = algorithms.copying.can_be_copied(batch, rows, self._keeps_identity)
            self._next_check += (perf_counter() - start) / _CHECKING_SHARE if is_own else 0
        self.rows_can_move = can_move and self.rows_can_move is not False
        if not (can_move or is_own):
            try:
                wire.encode(batch)
            except Exception as error:
                raise TypeError(f"{error}, so {_UNPICKLABLE}") from error
            self._warn("copied rows", _COPIED)

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        rank = self.env.rank
        if batch.rows and not self._copies_rows:
            self._check(batch)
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
