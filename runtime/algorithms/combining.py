"""Groups in memory: an index of their keys, the keys themselves, and each aggregate's states."""

from collections import deque
from collections.abc import Collection, Iterator
from itertools import count, takewhile

import numpy as np

from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Column
from mrgraph.data.keys import KeyIndex, split_found
from mrgraph.functions.accumulators.base import Grouped
from mrgraph.ir.combine import Aggregates

_KEY_CHUNK_BYTES = 1 << 19


def _state_name(aggregate: str, part: int) -> str:
    """No column of a user's has such a name, so a batch shows whether it holds states."""
    return f"\0{part} {aggregate}"


class AggregationTable:
    def __init__(self, keys: tuple[str, ...] | None, aggregates: Aggregates, garbage: int) -> None:
        """`keys` is None for all columns."""
        self._keys, self._aggregates, self._garbage = keys, aggregates, garbage
        self._index = KeyIndex()
        # No rows, but the types of the keys.
        self._no_keys: Batch | None = None
        self._reset()

    def _reset(self) -> None:
        self.groups = self.rows = self._key_bytes = 0
        self._chunks: deque[Batch] = deque()
        self._new_keys = Coalescer(_KEY_CHUNK_BYTES)
        self._accumulators = {n: a.accumulator(self._garbage) for n, a in self._aggregates}

    def key_names(self, batch: Batch) -> Collection[str]:
        return batch.columns if self._keys is None else self._keys

    def nbytes_with(self, more: int) -> int:
        """The peak memory if that many groups came, like those that are here."""
        held = self._held()
        return (
            self._index.nbytes_with(more)
            + held
            + held * min(more, self.groups) // (self.groups or 1)
        )

    def _held(self) -> int:
        return self._key_bytes + sum(a.nbytes for a in self._accumulators.values())

    def add(self, batch: Batch, fed: Collection[str]) -> None:
        """Takes states, or input rows for the aggregates named in `fed`."""
        self._accumulate(self._group(batch), batch, fed)

    def add_known(self, batch: Batch) -> Batch:
        """Takes the input rows whose keys are here, and returns the others."""
        groups, found, absent = split_found(
            self._index.find([batch[n] for n in self.key_names(batch)])
        )
        read = {a.column for _, a in self._aggregates if a.column is not None}
        rows = Grouped(groups, self.groups, self.groups)
        self._accumulate(rows, batch.select(read).take(found), self._accumulators)
        return batch.take(absent)

    def _accumulate(self, rows: Grouped, batch: Batch, fed: Collection[str]) -> None:
        self.rows += batch.rows
        stated = [name for name in self._accumulators if _state_name(name, 0) in batch.columns]
        for name in stated:
            parts = takewhile(batch.columns.__contains__, (_state_name(name, n) for n in count()))
            self._accumulators[name].merge(rows, [batch[part] for part in parts])
        for name, aggregate in () if stated else self._aggregates:
            if name in fed:
                values = None if aggregate.column is None else batch[aggregate.column]
                self._accumulators[name].add(rows, values)

    def _group(self, batch: Batch) -> Grouped:
        keys, before = batch.select(self.key_names(batch)), self.groups
        if keys.columns and batch.rows:
            groups, firsts = self._index.insert(list(keys.columns.values()))
        else:
            groups = np.zeros(batch.rows, np.uint32)
            firsts = groups[: 1 - before] if before < 2 else groups
        if self._no_keys is None:
            self._no_keys = keys.take(firsts[:0])
        if len(firsts):
            new = keys.take(firsts)
            self.groups += new.rows
            self._key_bytes += new.nbytes
            self._chunks += self._new_keys.add(new)
        return Grouped(groups, before, self.groups)

    def drain(self, max_bytes: int, *, final: bool = False, again: bool = True) -> Iterator[Batch]:
        """Empties it: keys with values if `final`, else states. With no groups, just the types.

        If it will be filled `again`, it keeps the memory of its index.
        """
        step = max(1, min(BATCH_ROWS, self.groups * max_bytes // max(self._held(), 1)))
        chunks, accumulators = self._chunks, self._accumulators
        chunks += self._new_keys.flush()
        if not chunks and self._no_keys:
            chunks.append(self._no_keys)
        self._reset()
        if again:
            self._index.clear()
        else:
            self._index = KeyIndex()
        start = 0
        while chunks:
            for keys in chunks.popleft().pieces(max_bytes, step):
                made: dict[str, Column] = dict(keys.columns)
                stop = start + keys.rows
                for name, accumulator in accumulators.items():
                    if final:
                        made[name] = accumulator.results(start, stop)
                    else:
                        states = enumerate(accumulator.states(start, stop))
                        made |= {_state_name(name, part): state for part, state in states}
                yield Batch(made, keys.rows)
                start = stop
