"""Hash routing for equi-joins, with skew handling.

A *hot key* (heavy hitter) has so many rows that it would overload the rank that it hashes to. Its
rows on one side are *spread* evenly over all ranks, and its rows on the other side are replicated
to every rank.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrgraph.data import keys
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import NO_ROW, Rows, rows_where
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.lowering.physical.op import Partitioning
from mrgraph.runtime.algorithms.joining.routing import Routing, Sender
from mrgraph.runtime.algorithms.joining.side_statistics import SideStatistics
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.shuffling import owner_ranks, scatter

# A hot key's input and output rows exceed this fraction of one rank's fair share.
_HOT_SHARE = 0.2
# A hot key also has enough rows to matter, and occurs in the sample too often for chance.
_MIN_HOT_ROWS = 256
_MIN_SAMPLE_COUNT = 8
# This stands for the replicated side of a null key, which matches nothing and needs no replicas.
_NEITHER = 2


class HotKeys:
    """The hot keys of one join, and the side that is replicated for each."""

    def __init__(self, key_rows: Batch, replicated_side: NDArray[np.uint8]) -> None:
        self.count = len(replicated_side)
        self._key_rows = key_rows
        # For each key, the side whose rows are replicated, or _NEITHER.
        self.replicated_side = replicated_side

    @functools.cached_property
    def index(self) -> keys.KeyIndex:
        return _index_of(self._key_rows)

    def replicated_keys(self, side: int) -> keys.KeyIndex | None:
        """Returns the keys whose rows on `side` are replicated, or None if there are none."""
        rows = rows_where(self.replicated_side == side)
        return _index_of(self._key_rows.take(rows)) if len(rows) else None


def _index_of(key_rows: Batch) -> keys.KeyIndex:
    index = keys.KeyIndex()
    index.insert(list(key_rows.columns.values()))
    return index


def find_hot_keys(
    spec: JoinSpec, sides: Sequence[SideStatistics], prepartitioned: Sequence[bool], ranks: int
) -> HotKeys:
    """Finds the hot keys in both sides' samples, and chooses the side to replicate for each.

    A side that is `prepartitioned` by the join key is never spread.
    """
    index, merge = keys.KeyIndex(), spec.merge
    key_ids_by_side, distinct_keys, null_masks = [], [], []
    for side, statistics in enumerate(sides):
        key_ids = first_rows = np.empty(0, np.uint32)
        if statistics.sample.rows:
            key_ids, first_rows = index.insert(spec.equality_columns(side, statistics.sample))
            distinct = statistics.sample.take(first_rows)
            nulls = spec.null_key_mask(side, distinct)
            null_masks.append(np.zeros(distinct.rows, bool) if nulls is None else nulls)
            distinct_keys.append(
                Batch(
                    dict(zip(merge.keys[LEFT], spec.equality_columns(side, distinct), strict=True))
                )
            )
        key_ids_by_side.append(key_ids)
    if not distinct_keys:
        return HotKeys(Batch({}), np.empty(0, np.uint8))
    is_null = np.concatenate(null_masks)
    # Both arrays are indexed by [side, key]. `rows` estimates the count in the whole input.
    rows = np.array([np.bincount(key_ids_by_side[s], sides[s].weights, len(index)) for s in SIDES])
    sample_counts = np.array([np.bincount(key_ids_by_side[s], minlength=len(index)) for s in SIDES])
    # Scaling up a key that was sampled once or twice would greatly overestimate its pairs.
    reliable_rows = np.where(sample_counts >= _MIN_SAMPLE_COUNT, rows, np.minimum(rows, 1))
    pairs = reliable_rows.prod(axis=0) * ~is_null * (merge.emits_pairs or merge.where is not None)
    loads = rows.sum(axis=0) + pairs

    # With a residual condition, a rank cannot tell whether a replicated row matches on another
    # rank. So a side whose output depends on whether its rows matched must not be replicated.
    may_spread = [
        not prepartitioned[side] and (merge.where is None or not merge.emits_by_match(1 - side))
        for side in SIDES
    ]
    spreadable = np.where(np.array(may_spread)[:, None] | is_null, reliable_rows, 0)
    spread_side = spreadable.argmax(axis=0)
    is_hot = (loads > _HOT_SHARE * loads.sum() / ranks) & (spreadable.max(axis=0) >= _MIN_HOT_ROWS)
    if merge.emits_pairs or merge.where is not None:
        # Replication must not give a rank more work than the unsplit key would have.
        is_hot &= is_null | (rows.max(axis=0) <= spreadable.max(axis=0) + pairs / ranks)
    else:
        spread_side[:] = LEFT
    hot = rows_where(is_hot)
    replicated_side = np.where(is_null, _NEITHER, 1 - spread_side).astype(np.uint8)
    return HotKeys(concat(distinct_keys).take(hot), replicated_side[hot])


class HashRouting(Routing):
    """Sends each row to the rank that owns its key, except for the rows of hot keys."""

    def __init__(self, prepartitioned: Sequence[bool], hot: HotKeys, reason: str) -> None:
        self._prepartitioned, self._hot, self._reason = prepartitioned, hot, reason
        self.keeps_partitioning = not hot.count
        # The target partitioning of each side. It may hold a user's function, so it is not sent
        # with the routing: each rank sets it from its own plan.
        self.partitionings: Sequence[Partitioning] = ()

    def describe(self) -> str:
        split = f", hot keys split: {self._hot.count}" if self._hot.count else ""
        return f"by key{split}{self._reason and ': '}{self._reason}"

    def shuffles(self, side: int) -> bool:
        return not self._prepartitioned[side]

    def moves(self, side: int) -> bool:
        return self.shuffles(side) or side in self._hot.replicated_side

    def replicated_keys(self, side: int) -> keys.KeyIndex | None:
        return self._hot.replicated_keys(side)

    def route(self, sender: Sender, batch: Batch) -> Iterator[Batch]:
        side, ranks = sender.side, sender.ranks
        if not self.moves(side):
            yield batch.addressed((sender.rank,))
            return
        if self._prepartitioned[side]:
            to = np.full(batch.rows, sender.rank, np.uint32)
        else:
            to = owner_ranks(batch, self.partitionings[side], ranks)
        if not self._hot.count:
            yield from scatter(batch, to, ranks)
            return
        self._reroute_hot_rows(sender, batch, to)
        if sender.in_order and (to_all_ranks := to == ranks).any():
            # One batch per rank keeps replicated rows in order among the others.
            for rank in range(ranks):
                yield batch.take(rows_where(to_all_ranks | (to == rank))).addressed((rank,))
            return
        for rank, rows in keys.scatter(batch, to, ranks + 2):
            if rank <= ranks:
                yield rows.addressed(range(ranks) if rank == ranks else (rank,))

    def _reroute_hot_rows(self, sender: Sender, batch: Batch, to: Rows) -> None:
        """Overwrites the destinations in `to` for the rows with hot keys.

        The value `ranks` means every rank, and `ranks + 1` means that the row is dropped.
        """
        side, merge = sender.side, sender.spec.merge
        key_ids = self._hot.index.find(sender.spec.equality_columns(side, batch))
        hot = rows_where(key_ids != NO_ROW)
        is_replicated = self._hot.replicated_side[key_ids[hot]] == side
        if not self._prepartitioned[side]:
            to[hot] = sender.spread(len(hot), sender.ranks)
        replicated = hot[is_replicated]
        if side == RIGHT and not merge.emits_pairs and merge.where is None:
            # A semi or anti join needs only one right row to know that the key exists.
            to[replicated] = sender.ranks + 1
            replicated = replicated[np.unique(key_ids[replicated], return_index=True)[1]]
        to[replicated] = sender.ranks
