"""The sort-merge walk along two sorted runs.

At each step the *bound* is the lower of the last keys of the two batches in hand. All rows below
it are in those batches, and are joined at once. The rows equal to it may go on for any number of
batches, so they are spooled first.
"""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from mrgraph._kernels import sorted_runs
from mrgraph.data import keys
from mrgraph.data.batch import Batch
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.runtime.algorithms.joining.indexes import SortedIndex
from mrgraph.runtime.algorithms.joining.local import LocalJoin
from mrgraph.runtime.algorithms.joining.probing import BuiltSide
from mrgraph.runtime.memory.budget import Spool


class _Cursor:
    def __init__(self, batches: Iterable[Batch], names: Sequence[str], batch_bytes: int) -> None:
        self._names = names
        self._batches = (p for batch in batches for p in batch.pieces(batch_bytes) if p.rows)
        self._advance()

    def _advance(self) -> None:
        self.batch = next(self._batches, Batch({}))
        if self.batch.rows:
            self._run = keys.encode([self.batch[name] for name in self._names])

    @property
    def last(self) -> pa.Array:
        return self._run[-1:]

    def take(self, bound: pa.Array, equal: bool) -> Batch:
        """The rows in hand below the bound, or up to it."""
        stop = int(sorted_runs.match(self._run, bound, bound)[equal][0])
        taken = self.batch.slice(0, stop)
        if stop == self.batch.rows:
            self._advance()
        else:
            self.batch, self._run = self.batch.slice(stop, self.batch.rows), self._run[stop:]
        return taken

    def rest(self) -> Iterator[Batch]:
        while self.batch.rows:
            yield self.batch
            self._advance()


def sort_merge_join(join: LocalJoin, runs: Sequence[Iterable[Batch]]) -> Iterator[Batch]:
    """The result is in the order of the left keys, but for unmatched rows that `where` leaves."""
    cursors = [_Cursor(runs[s], join.spec.merge.keys[s], join.batch_bytes) for s in SIDES]
    while all(cursor.batch.rows for cursor in cursors):
        bound = min((cursor.last for cursor in cursors), key=lambda last: last[0].as_py())
        left, right = (cursor.take(bound, equal=False) for cursor in cursors)
        if left.rows and right.rows:
            built = BuiltSide(join.spec, RIGHT, right, SortedIndex, join.batch_bytes)
            yield from built.join(left)
            yield from built.emit_unmatched()
        else:
            yield from join.unmatched(LEFT if left.rows else RIGHT, [left if left.rows else right])
        spools = [Spool(join.budget) for _ in SIDES]
        for cursor, spool in zip(cursors, spools, strict=True):
            while cursor.batch.rows and (equal := cursor.take(bound, equal=True)).rows:
                spool.add(equal)
        yield from join.join(spools)
    for side in SIDES:
        yield from join.unmatched(side, cursors[side].rest())
