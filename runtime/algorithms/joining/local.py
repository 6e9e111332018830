"""Joining one rank's rows within its memory budget. Every function empties its spools."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch, Coalescer, concat
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.joining.indexes import band_key, index_for
from mrgraph.runtime.algorithms.joining.masks import Mask, rows_where
from mrgraph.runtime.algorithms.joining.probing import BuiltSide
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.sorting import sorted_batches
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# A slot in the key index at its emptiest, and row and group numbers.
_BYTES_PER_ROW = 56
# Under the 2 GiB of text that one Arrow array holds, with a copy of it.
_MAX_ROOM = 3 << 30
# A split that leaves this share of the rows together has met one key, which never parts.
_UNSPLIT = 0.9


class _Span(NamedTuple):
    """The encodings of the lowest and the highest key that some rows can match."""

    low: bytes
    high: bytes

    def meets(self, other: "_Span") -> bool:
        return self.low <= other.high and other.low <= self.high


_EVERYTHING, _NOTHING = _Span(b"", b"\xff"), _Span(b"\xff\xff", b"")


class _Probe(NamedTuple):
    """A batch that meets the built side block by block."""

    spool: Spool
    span: _Span
    # One bit a row.
    matched: np.ndarray[tuple[int], np.dtype[np.uint8]]


class LocalJoin:
    def __init__(self, spec: JoinSpec, budget: Budget) -> None:
        self.spec, self.budget = spec, budget
        self.batch_bytes = partitions.batch_bytes(budget)
        self._reservation = MemoryReservation(budget)

    def fits(self, spool: Spool) -> bool:
        return _needed(spool.nbytes, spool.rows) <= self._room()

    def build(self, side: int, spool: Spool) -> BuiltSide:
        """The spool has rows, and they fit."""
        needed = _needed(spool.nbytes, spool.rows)
        self._reservation.resize(needed - spool.resident)
        batch = concat(list(spool.drain()))
        self._reservation.resize(needed)
        built = BuiltSide(self.spec, side, batch, index_for, self.batch_bytes)
        self._reservation.resize(built.nbytes)
        return built

    def unmatched(self, side: int, batches: Iterable[Batch]) -> Iterator[Batch]:
        """What rows give that are known to have no match here."""
        for batch in batches if self.spec.emits_by_match(side) else ():
            yield from self.spec.emit_unmatched(side, batch, np.zeros(batch.rows, bool))

    def join(self, spools: Sequence[Spool]) -> Iterator[Batch]:
        """Indexes the smaller side. If that is too large, both are first split by their keys."""
        waiting = [(spools, 1, float("inf"))]
        while waiting:
            spools, salt, parent = waiting.pop()
            needs = [_needed(spool.nbytes, spool.rows) for spool in spools]
            side = LEFT if needs[LEFT] < needs[RIGHT] else RIGHT
            if not (spools[LEFT].rows and spools[RIGHT].rows):
                for side in SIDES:
                    yield from self.unmatched(side, spools[side].drain())
                    spools[side].clear()
            elif self.fits(spools[side]):
                yield from self._in_memory(side, spools)
            elif self.spec.band:
                yield from self._in_blocks(side, [self._sorted(s, spools[s]) for s in SIDES])
            elif needs[side] > _UNSPLIT * parent or not self.spec.merge.keys[side]:
                yield from self._in_blocks(side, [spool.drain() for spool in spools])
            else:
                count = max(partitions.part_count(needs[side], self._room(), self.budget), 4)
                parts = [self._split(s, spools[s], count, salt) for s in SIDES]
                waiting += [(part, salt + 1, needs[side]) for part in zip(*parts, strict=True)]

    def _room(self) -> int:
        return max(min(self._reservation.allowance, _MAX_ROOM), partitions.room(self._reservation))

    def _in_memory(self, side: int, spools: Sequence[Spool]) -> Iterator[Batch]:
        built = self.build(side, spools[side])
        for batch in self._even(spools[1 - side].drain()):
            yield from built.join(batch)
        yield from built.emit_unmatched()
        self._reservation.resize(0)

    def _even(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        coalescer = Coalescer(self.batch_bytes // 4)
        for batch in batches:
            for piece in batch.pieces(self.batch_bytes):
                yield from coalescer.add(piece)
        yield from coalescer.flush()

    def _split(self, side: int, spool: Spool, count: int, salt: int) -> list[Spool]:
        def part_of(batch: Batch) -> columns.Rows:
            return keys.buckets(self.spec.equal_keys(side, batch), count, salt)

        return partitions.split(spool, count, part_of, self.budget)

    def _sorted(self, side: int, spool: Spool) -> Iterator[Batch]:
        order = CanonicalOrder([(name, False) for name in self.spec.merge.keys[side]])
        return sorted_batches(spool, order, self.budget)

    def _in_blocks(self, side: int, batches: Sequence[Iterable[Batch]]) -> Iterator[Batch]:
        """Each block of `side` that fits meets the other side's batches that may match it."""
        probes, whole = [], Spool(self.budget)
        for batch in self._even(batches[1 - side]):
            bits = np.zeros(-(-batch.rows // 8) * self.spec.emits_by_match(1 - side), np.uint8)
            probes.append(_Probe(Spool(self.budget), self._span(1 - side, batch), bits))
            probes[-1].spool.add(batch)
        for batch in self._even(batches[side]):
            whole.add(batch)
        block = Spool(self.budget)
        spans: list[_Span] = []
        for batch in whole.drain():
            if (
                spans
                and _needed(block.nbytes + batch.nbytes, block.rows + batch.rows) > self._room()
            ):
                yield from self._join_block(side, block, spans, probes)
                spans = []
            block.add(batch)
            spans.append(self._span(side, batch))
        yield from self._join_block(side, block, spans, probes)
        for probe in probes if self.spec.emits_by_match(1 - side) else ():
            (batch,) = probe.spool.drain()
            yield from self.spec.emit_unmatched(1 - side, batch, _unpacked(probe, batch.rows))

    def _join_block(
        self, side: int, block: Spool, spans: list[_Span], probes: list[_Probe]
    ) -> Iterator[Batch]:
        span = _Span(min(span.low for span in spans), max(span.high for span in spans))
        built = self.build(side, block)
        for probe in probes:
            for batch in probe.spool if probe.span.meets(span) else ():
                matched = _unpacked(probe, batch.rows) if len(probe.matched) else None
                yield from built.match(batch, matched)
                if matched is not None:
                    probe.matched[:] = np.packbits(matched)
        yield from built.emit_unmatched()
        self._reservation.resize(0)

    def _span(self, side: int, batch: Batch) -> _Span:
        """For a band join, the batch is in order."""
        if not (band := self.spec.band):
            keyless = self.spec.keyless(side, batch)
            return _NOTHING if keyless is not None and keyless.all() else _EVERYTHING
        values, absent = self.spec.band_values(side, batch)
        rows = np.arange(batch.rows, dtype=np.uint32) if absent is None else rows_where(~absent)
        if not len(rows):
            return _NOTHING
        ends = rows[[0, -1]]
        lows, highs = (
            columns.to_list(keys.encode(band_key(self.spec, side, batch.take(ends), reached)))
            for reached in band.reach(values[ends])
        )
        return _Span(lows[0], highs[1])


def _needed(nbytes: int, rows: int) -> int:
    """The pieces that were joined into one batch are freed before it is indexed."""
    return nbytes + max(nbytes, _BYTES_PER_ROW * rows)


def _unpacked(probe: _Probe, rows: int) -> Mask:
    return np.unpackbits(probe.matched, count=rows).view(bool)
