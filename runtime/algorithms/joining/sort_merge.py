"""The sort-merge join of two sorted runs on one rank.

At each step, the *bound* is the lower of the last keys of the two current batches. All remaining
rows below the bound are in those two batches, and are joined at once. The rows equal to the bound
may continue for any number of batches, so they are first collected in spools, which spill to disk.
"""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from mrgraph._kernels import sorted_runs
from mrgraph.data import keys
from mrgraph.data.batch import Batch
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.runtime.algorithms.joining.indexes import SortedIndex
from mrgraph.runtime.algorithms.joining.local import LocalJoin
from mrgraph.runtime.algorithms.joining.probing import BuildSide
from mrgraph.runtime.memory.budget import Spool


class _Cursor:
    """A position in a sorted run. `batch` holds the current batch's unread rows."""

    def __init__(self, batches: Iterable[Batch], names: Sequence[str], batch_bytes: int) -> None:
        self._names = names
        self._batches = (p for batch in batches for p in batch.pieces(batch_bytes) if p.rows)
        self._advance()

    def _advance(self) -> None:
        self.batch = next(self._batches, Batch({}))
        if self.batch.rows:
            self._encoded_keys = keys.encode([self.batch[name] for name in self._names])

    @property
    def last_key(self) -> pa.Array:
        return self._encoded_keys[-1:]

    def take(self, bound: pa.Array, inclusive: bool) -> Batch:
        """Consumes the current batch's rows below `bound`, and those equal to it if `inclusive`."""
        stop = int(sorted_runs.match(self._encoded_keys, bound, bound)[inclusive][0])
        taken = self.batch.slice(0, stop)
        if stop == self.batch.rows:
            self._advance()
        else:
            self.batch, self._encoded_keys = (
                self.batch.slice(stop, self.batch.rows),
                self._encoded_keys[stop:],
            )
        return taken

    def rest(self) -> Iterator[Batch]:
        while self.batch.rows:
            yield self.batch
            self._advance()


def sort_merge_join(join: LocalJoin, runs: Sequence[Iterable[Batch]]) -> Iterator[Batch]:
    """Joins the sorted (left, right) runs, and yields the result in the order of the left keys.

    Unmatched right rows may be out of order, and so may unmatched left rows if there is a residual
    condition (`where=`).
    """
    cursors = [_Cursor(runs[s], join.spec.merge.keys[s], join.batch_bytes) for s in SIDES]
    while all(cursor.batch.rows for cursor in cursors):
        bound = min(
            (cursor.last_key for cursor in cursors), key=lambda last_key: last_key[0].as_py()
        )
        left, right = (cursor.take(bound, inclusive=False) for cursor in cursors)
        if left.rows and right.rows:
            build_side = BuildSide(join.spec, RIGHT, right, SortedIndex, join.batch_bytes)
            yield from build_side.join(left)
            yield from build_side.emit_by_match()
        else:
            yield from join.unmatched(LEFT if left.rows else RIGHT, [left if left.rows else right])
        spools = [Spool(join.budget) for _ in SIDES]
        for cursor, spool in zip(cursors, spools, strict=True):
            while cursor.batch.rows and (equal := cursor.take(bound, inclusive=True)).rows:
                spool.add(equal)
        yield from join.join(spools)
    for side in SIDES:
        yield from join.unmatched(side, cursors[side].rest())
