"""Routing by key, with the keys that would swamp one rank split over all of them.

A hot key's rows on one side are dealt out evenly, and those on the other are copied to every rank.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrgraph.data import keys
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import NO_ROW, Rows
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.lowering.physical.op import Partitioning
from mrgraph.runtime.algorithms.joining.masks import rows_where
from mrgraph.runtime.algorithms.joining.routing import Routing, Sender
from mrgraph.runtime.algorithms.joining.side_statistics import SideStatistics
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.shuffling import owners, scatter

# A key is hot if its rows in and out are more than this part of one rank's fair share,
_HOT_SHARE = 0.2
# if it has enough rows to matter, and if the sample met it too often for chance.
_LEAST_HOT_ROWS = 256
_LEAST_SIGHTINGS = 8
# In place of a side to copy, for a null key: it matches nothing.
_NEITHER = 2


class HotKeys:
    def __init__(self, key_rows: Batch, copied: NDArray[np.uint8]) -> None:
        self.count = len(copied)
        self._key_rows = key_rows
        # For each key, the side whose rows are copied.
        self.copied = copied

    @functools.cached_property
    def index(self) -> keys.KeyIndex:
        return _index_of(self._key_rows)

    def copied_keys(self, side: int) -> keys.KeyIndex | None:
        rows = rows_where(self.copied == side)
        return _index_of(self._key_rows.take(rows)) if len(rows) else None


def _index_of(key_rows: Batch) -> keys.KeyIndex:
    index = keys.KeyIndex()
    index.insert(list(key_rows.columns.values()))
    return index


def find_hot_keys(
    spec: JoinSpec, sides: Sequence[SideStatistics], placed: Sequence[bool], ranks: int
) -> HotKeys:
    """Rows that are `placed` already are never dealt out again."""
    index, merge = keys.KeyIndex(), spec.merge
    groups, firsts, keyless = [], [], []
    for side, surveyed in enumerate(sides):
        numbers = first_rows = np.empty(0, np.uint32)
        if surveyed.sample.rows:
            numbers, first_rows = index.insert(spec.equal_keys(side, surveyed.sample))
            distinct = surveyed.sample.take(first_rows)
            nulls = spec.keyless(side, distinct)
            keyless.append(np.zeros(distinct.rows, bool) if nulls is None else nulls)
            firsts.append(
                Batch(dict(zip(merge.keys[LEFT], spec.equal_keys(side, distinct), strict=True)))
            )
        groups.append(numbers)
    if not firsts:
        return HotKeys(Batch({}), np.empty(0, np.uint8))
    is_null = np.concatenate(keyless)
    rows = np.array([np.bincount(groups[s], sides[s].weights, len(index)) for s in SIDES])
    sightings = np.array([np.bincount(groups[s], minlength=len(index)) for s in SIDES])
    # Keys seen once or twice would seem to have far more pairs than they do.
    sure = np.where(sightings >= _LEAST_SIGHTINGS, rows, np.minimum(rows, 1))
    pairs = sure.prod(axis=0) * ~is_null * (merge.gives_pairs or merge.where is not None)
    loads = rows.sum(axis=0) + pairs

    # With `where`, no rank could tell whether a copied row matches on another.
    may_deal = [
        not placed[side] and (merge.where is None or not merge.emits_by_match(1 - side))
        for side in SIDES
    ]
    dealable = np.where(np.array(may_deal)[:, None] | is_null, sure, 0)
    dealt = dealable.argmax(axis=0)
    is_hot = (loads > _HOT_SHARE * loads.sum() / ranks) & (dealable.max(axis=0) >= _LEAST_HOT_ROWS)
    if merge.gives_pairs or merge.where is not None:
        # Copying must not bring a rank more than it would have had.
        is_hot &= is_null | (rows.max(axis=0) <= dealable.max(axis=0) + pairs / ranks)
    else:
        dealt[:] = LEFT
    hot = rows_where(is_hot)
    copied = np.where(is_null, _NEITHER, 1 - dealt).astype(np.uint8)
    return HotKeys(concat(firsts).take(hot), copied[hot])


class ByKey(Routing):
    def __init__(self, placed: Sequence[bool], hot: HotKeys, reason: str) -> None:
        self._placed, self._hot, self._reason = placed, hot, reason
        self.keeps_partitioning = not hot.count
        # Each side's. It may hold a user's function, so each rank sets it from its own plan.
        self.partitionings: Sequence[Partitioning] = ()

    def describe(self) -> str:
        split = f", hot keys split: {self._hot.count}" if self._hot.count else ""
        return f"by key{split}{self._reason and ': '}{self._reason}"

    def shuffles(self, side: int) -> bool:
        return not self._placed[side]

    def moves(self, side: int) -> bool:
        return self.shuffles(side) or side in self._hot.copied

    def copied_keys(self, side: int) -> keys.KeyIndex | None:
        return self._hot.copied_keys(side)

    def route(self, sender: Sender, batch: Batch) -> Iterator[Batch]:
        side, ranks = sender.side, sender.ranks
        if not self.moves(side):
            yield batch.addressed((sender.rank,))
            return
        if self._placed[side]:
            to = np.full(batch.rows, sender.rank, np.uint32)
        else:
            to = owners(batch, self.partitionings[side], ranks)
        if not self._hot.count:
            yield from scatter(batch, to, ranks)
            return
        self._divert(sender, batch, to)
        if sender.in_order and (everywhere := to == ranks).any():
            for rank in range(ranks):
                yield batch.take(rows_where(everywhere | (to == rank))).addressed((rank,))
            return
        for rank, rows in keys.scatter(batch, to, ranks + 2):
            if rank <= ranks:
                yield rows.addressed(range(ranks) if rank == ranks else (rank,))

    def _divert(self, sender: Sender, batch: Batch, to: Rows) -> None:
        """Readdresses the rows with hot keys: `ranks` is all of them, and one more is none."""
        side, merge = sender.side, sender.spec.merge
        groups = self._hot.index.find(sender.spec.equal_keys(side, batch))
        hot = rows_where(groups != NO_ROW)
        is_copied = self._hot.copied[groups[hot]] == side
        if not self._placed[side]:
            to[hot] = sender.deal(len(hot), sender.ranks)
        copied = hot[is_copied]
        if side == RIGHT and not merge.gives_pairs and merge.where is None:
            # One row is proof enough that the key is there.
            to[copied] = sender.ranks + 1
            copied = copied[np.unique(groups[copied], return_index=True)[1]]
        to[copied] = sender.ranks
