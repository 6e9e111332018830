"""Joins the rows on one rank within its memory budget.

The smaller side is the build side. If it does not fit in memory, an equi-join partitions both sides
by hash, recursively (a Grace hash join). Band joins, joins without keys, and partitions that one
key dominates use a block nested loop instead.

The inputs are spools: lists of batches that spill to disk. Joining a spool empties it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch, Coalescer, concat
from mrgraph.data.columns import rows_where
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.joining.indexes import band_key, index_for
from mrgraph.runtime.algorithms.joining.masks import Mask
from mrgraph.runtime.algorithms.joining.probing import BuildSide
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.sorting import sorted_batches
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# The index's cost per row: a hash table slot at the lowest load factor, and row and group numbers.
_BYTES_PER_ROW = 56
# This covers the build side and one copy of it, so the side stays under the 2 GiB of text that one
# Arrow array holds.
_MAX_BUILD_BYTES = 3 << 30
# A partition that keeps more than this fraction of its parent is dominated by one key, so
# partitioning it again would not help.
_MAX_PARTITION_SHARE = 0.9


class _KeyRange(NamedTuple):
    """The lowest and the highest encoded key that a set of rows can match."""

    low: bytes
    high: bytes

    def overlaps(self, other: "_KeyRange") -> bool:
        return self.low <= other.high and other.low <= self.high


_ALL_KEYS, _NO_KEYS = _KeyRange(b"", b"\xff"), _KeyRange(b"\xff\xff", b"")


class _ProbeBatch(NamedTuple):
    """One probe batch of a block nested loop, which is read again for each build block."""

    # All probe batches share a spool, because a slice frees no memory until its neighbors spill.
    spool: Spool
    position: int
    key_range: _KeyRange
    # One bit per row, set once the row has matched. Empty if the output does not depend on that.
    matched: np.ndarray[tuple[int], np.dtype[np.uint8]]


class LocalJoin:
    """Runs one rank's part of a join, and holds the memory reservation for its build side."""

    def __init__(self, spec: JoinSpec, budget: Budget) -> None:
        self.spec, self.budget = spec, budget
        self.batch_bytes = partitions.batch_bytes(budget)
        self._reservation = MemoryReservation(budget)

    def fits(self, spool: Spool) -> bool:
        """Returns whether the spool's rows and an index over them fit in memory."""
        return _build_bytes(spool.nbytes, spool.rows) <= self._available_bytes()

    def build(self, side: int, spool: Spool, table: keys.KeyIndex | None = None) -> BuildSide:
        """Loads and indexes the spool's rows. The spool must have rows, and they must fit."""
        needed = _build_bytes(spool.nbytes, spool.rows, 0 if table is None else table.nbytes)
        self._reservation.resize(needed - spool.resident)
        batch = concat(list(spool.drain()))
        self._reservation.resize(needed)
        index = partial(index_for, table=table)
        build_side = BuildSide(self.spec, side, batch, index, self.batch_bytes)
        self._reservation.resize(build_side.nbytes)
        return build_side

    def unmatched(self, side: int, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yields the output for rows that are known to have no match on this rank."""
        for batch in batches if self.spec.emits_by_match(side) else ():
            yield from self.spec.emit_by_match(side, batch, np.zeros(batch.rows, bool))

    def join(self, spools: Sequence[Spool]) -> Iterator[Batch]:
        """Joins the (left, right) spools, by whichever method the smaller side's size allows."""
        pending = [(spools, 1, float("inf"))]
        # Partitions share a hash table, because faulting in new memory takes as long as filling it.
        table = keys.KeyIndex()
        while pending:
            spools, salt, parent_bytes = pending.pop()
            needed = [_build_bytes(spool.nbytes, spool.rows) for spool in spools]
            side = LEFT if needed[LEFT] < needed[RIGHT] else RIGHT
            nbytes, rows = spools[side].nbytes, spools[side].rows
            if _build_bytes(nbytes, rows, table.nbytes) > self._available_bytes():
                table = keys.KeyIndex()
                self._reservation.release()
            if not (spools[LEFT].rows and spools[RIGHT].rows):
                for side in SIDES:
                    yield from self.unmatched(side, spools[side].drain())
                    spools[side].clear()
            elif self.fits(spools[side]):
                yield from self._join_in_memory(side, spools, table if salt > 1 else None)
                self._reservation.resize(table.nbytes)
            elif self.spec.band:
                yield from self._join_in_blocks(side, [self._sorted(s, spools[s]) for s in SIDES])
            elif (
                needed[side] > _MAX_PARTITION_SHARE * parent_bytes or not self.spec.merge.keys[side]
            ):
                batches = [spool.drain() for spool in spools]
                merge = self.spec.merge
                if merge.keys[RIGHT] and not merge.emits_pairs and merge.where is None:
                    # Repeats of a right key change nothing, and would take quadratic time.
                    side, batches[RIGHT] = RIGHT, map(self._first_of_each_key, batches[RIGHT])
                yield from self._join_in_blocks(side, batches)
            else:
                available = self._available_bytes()
                overhead = max(spool.batch_overhead for spool in spools)
                count = partitions.part_count(needed[side], available, self.budget, overhead)
                count = max(count, 4)
                parts = [self._split(s, spools[s], count, salt) for s in SIDES]
                pending += [(part, salt + 1, needed[side]) for part in zip(*parts, strict=True)]
        self._reservation.release()

    def _first_of_each_key(self, right: Batch) -> Batch:
        return right.take(keys.KeyIndex().insert(self.spec.equality_columns(RIGHT, right))[1])

    def _available_bytes(self) -> int:
        return max(
            min(self._reservation.allowance, _MAX_BUILD_BYTES),
            partitions.memory_limit(self._reservation),
        )

    def _join_in_memory(
        self, side: int, spools: Sequence[Spool], table: keys.KeyIndex | None
    ) -> Iterator[Batch]:
        build_side = self.build(side, spools[side], table)
        for batch in self._rebatch(spools[1 - side].drain()):
            yield from build_side.join(batch)
        yield from build_side.emit_by_match()

    def _rebatch(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Splits large batches and coalesces small ones, so that all are of a similar size."""
        coalescer = Coalescer(self.batch_bytes // 4)
        for batch in batches:
            for piece in batch.pieces(self.batch_bytes):
                yield from coalescer.add(piece)
        yield from coalescer.flush()

    def _split(self, side: int, spool: Spool, count: int, salt: int) -> list[Spool]:
        """Partitions a spool by key hash. Each level of recursion uses a different `salt`."""

        def part_of(batch: Batch) -> columns.Rows:
            return keys.buckets(self.spec.equality_columns(side, batch), count, salt)

        return partitions.split(spool, count, part_of, self.budget)

    def _sorted(self, side: int, spool: Spool) -> Iterator[Batch]:
        order = CanonicalOrder(
            [(name, False) for name in self.spec.merge.keys[side]], by_value=True
        )
        return sorted_batches(spool, order, self.budget)

    def _join_in_blocks(self, side: int, batches: Sequence[Iterable[Batch]]) -> Iterator[Batch]:
        """Runs a block nested loop join with `side` as the build side.

        Each block fits in memory, and is probed only by batches whose key ranges overlap it.
        """
        probes, probe_rows, build_rows = [], Spool(self.budget), Spool(self.budget)
        for batch in self._rebatch(batches[1 - side]):
            bits = np.zeros(-(-batch.rows // 8) * self.spec.emits_by_match(1 - side), np.uint8)
            key_range = self._key_range(1 - side, batch)
            probes.append(_ProbeBatch(probe_rows, probe_rows.batch_count, key_range, bits))
            probe_rows.add(batch)
        for batch in self._rebatch(batches[side]):
            build_rows.add(batch)
        block = Spool(self.budget)
        key_ranges: list[_KeyRange] = []
        for batch in build_rows.drain():
            if (
                key_ranges
                and _build_bytes(block.nbytes + batch.nbytes, block.rows + batch.rows)
                > self._available_bytes()
            ):
                yield from self._join_block(side, block, key_ranges, probes)
                key_ranges = []
            block.add(batch)
            key_ranges.append(self._key_range(side, batch))
        yield from self._join_block(side, block, key_ranges, probes)
        for probe in probes if self.spec.emits_by_match(1 - side) else ():
            batch = probe_rows[probe.position]
            yield from self.spec.emit_by_match(1 - side, batch, _matched_mask(probe, batch.rows))

    def _join_block(
        self, side: int, block: Spool, key_ranges: list[_KeyRange], probes: list[_ProbeBatch]
    ) -> Iterator[Batch]:
        """Joins one build block with the probe batches, and records which probe rows matched."""
        key_range = _KeyRange(min(r.low for r in key_ranges), max(r.high for r in key_ranges))
        build_side = self.build(side, block)
        for probe in probes:
            if probe.key_range.overlaps(key_range):
                batch = probe.spool[probe.position]
                matched = _matched_mask(probe, batch.rows) if len(probe.matched) else None
                yield from build_side.match(batch, matched)
                if matched is not None:
                    probe.matched[:] = np.packbits(matched)
        yield from build_side.emit_by_match()
        self._reservation.resize(0)

    def _key_range(self, side: int, batch: Batch) -> _KeyRange:
        """Returns the range of keys that the batch can match. For a band join it must be sorted."""
        if not (band := self.spec.band):
            null_keys = self.spec.null_key_mask(side, batch)
            return _NO_KEYS if null_keys is not None and null_keys.all() else _ALL_KEYS
        values, unmatchable = self.spec.band_values(side, batch)
        rows = (
            np.arange(batch.rows, dtype=np.uint32)
            if unmatchable is None
            else rows_where(~unmatchable)
        )
        if not len(rows):
            return _NO_KEYS
        ends = rows[[0, -1]]
        lows, highs = (
            columns.to_list(keys.encode(band_key(self.spec, side, batch.take(ends), limits)))
            for limits in band.match_range(values[ends])
        )
        return _KeyRange(lows[0], highs[1])


def _build_bytes(nbytes: int, rows: int, kept_bytes: int = 0) -> int:
    """Returns the peak bytes needed to load and index a build side.

    The input batches are freed after they are concatenated and before the index is built, so only
    the larger of the two costs counts. `kept_bytes` is a hash table that is there throughout.
    """
    return nbytes + max(nbytes + kept_bytes, _BYTES_PER_ROW * rows)


def _matched_mask(probe: _ProbeBatch, rows: int) -> Mask:
    return np.unpackbits(probe.matched, count=rows).view(bool)
