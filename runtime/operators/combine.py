"""The two sides of a combine."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from mrgraph.lowering.relays import relays_of_host
from mrgraph.lowering.rules import combine as physical
from mrgraph.runtime import keys, partitions, tables
from mrgraph.runtime.batch import BATCH_ROWS, Batch
from mrgraph.runtime.columns import Rows
from mrgraph.runtime.combining.container import Container
from mrgraph.runtime.memory import Claim, Spool
from mrgraph.runtime.operator import Environment, Operator
from mrgraph.runtime.operators.exchange import owners, scatter

# Above this many groups for each row, combining costs more than it saves.
_FEW_REPEATS = 0.8
# Rows then pass straight through, for this many times as long as the buffer took to fill.
_PASSING_FILLS = 16
# A full buffer keeps its keys for as long as they serve, while other rows pass. It is judged each
# time that this share of its number of keys has passed, and is emptied after so many judgements.
_JUDGED_SHARE = 1 / 8
_MOST_JUDGEMENTS = 512
# The bytes that a new group may be taken to need, before any has been seen.
_GROUP_BYTES = 64
# Keys whose hashes are equal never part, however often they are split.
_MAX_SPLITS = 24


def _bites(batch: Batch, room: int) -> Iterator[Batch]:
    """Pieces that could not overfill a container by much, even if every key were new."""
    return batch.pieces(
        max(room // 8, 1 << 10), max(16, min(BATCH_ROWS, room // (4 * _GROUP_BYTES)))
    )


class _Stay:
    """Tells whether a full buffer's keys still save more than filling it anew would."""

    def __init__(self, container: Container) -> None:
        self._sent_by_filling = container.groups / container.rows
        self._period = container.groups * _JUDGED_SHARE
        self._rows = self._passed = self._judgements = 0

    def pays(self, rows: int, passed: int) -> bool:
        self._rows += rows
        self._passed += passed
        if self._passed < self._period:
            return True
        sent = self._passed / self._rows
        self._rows = self._passed = 0
        self._judgements += 1
        return sent <= self._sent_by_filling and self._judgements < _MOST_JUDGEMENTS


class Combiner(Operator[physical.Combiner]):
    """The send buffer: repeated keys are combined in place."""

    def __init__(self, op: physical.Combiner, env: Environment) -> None:
        super().__init__(op, env)
        self._container: Container | None = None
        self._claim = Claim(env.budget)
        self._names = [name for name, _ in op.aggregates]
        read = [a.column for _, a in op.aggregates if a.column is not None]
        self._read = None if op.keys is None else list(dict.fromkeys([*op.keys, *read]))
        self._rows_to_pass = 0
        self._stay: _Stay | None = None

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        op = self.op
        batch = batch if self._read is None else batch.select(self._read)
        if self._container is None:
            self._container = Container(op.keys, op.aggregates, self.env.settings.garbage)
            if op.tabular and op.keys != ():
                yield batch.slice(0, 0)  # An exchange tells all ranks the types of its first batch.
        if self._rows_to_pass > 0 or self._is_useless():
            self._rows_to_pass -= batch.rows
            yield from self._addressed(batch, combined=False)
        elif op.mode == "naive":
            self._container.add(batch, self._names)
        elif batch.rows:
            yield from self._combine(self._container, batch)

    def _is_useless(self) -> bool:
        """Rows that stay on this rank are best combined just once, by the receiving side."""
        op, placed = self.op, self.op.layout.partitioning
        stay = self.env.ranks == 1 or bool(placed and placed.unless.isdisjoint(self.env.scattered))
        return op.mode == "off" or (stay and op.keys != ())

    def _combine(self, container: Container, batch: Batch) -> Iterator[Batch]:
        room = min(self.env.buffer, self._claim.allowance // 2)
        for piece in _bites(batch, room):
            if self._stay:
                others = container.add_known(piece)
                yield from self._addressed(others, combined=False)
                # States may grow, and other operators may want the memory.
                fits = container.nbytes_with(0) <= room
                if not (fits and self._stay.pays(piece.rows, others.rows)):
                    self._stay = None
                    yield from self._flush(container, again=True)
                continue
            before = container.groups
            container.add(piece, self._names)
            self._claim.resize(container.nbytes_with(0))
            coming = min(piece.rows, 2 * (container.groups - before))
            if container.nbytes_with(coming) <= room:
                continue
            if container.groups > _FEW_REPEATS * container.rows:
                self._rows_to_pass = _PASSING_FILLS * container.rows
            elif self.op.keys != ():
                self._stay = _Stay(container)
                continue
            yield from self._flush(container, again=True)

    def finish(self) -> Iterator[Batch]:
        if self._container and self._container.groups:
            yield from self._flush(self._container, again=False)

    def _flush(self, container: Container, again: bool) -> Iterator[Batch]:
        for states in container.drain(self.env.batch_bytes, again=again):
            yield from self._addressed(states, combined=True)

    def _addressed(self, batch: Batch, combined: bool) -> Iterable[Batch]:
        """States for another host go by way of a rank on this one. Rows go straight to owners."""
        placement, hosts = self.op.owners, self.op.hosts
        if placement is None:
            return [batch]
        ranks = owners(batch, placement, len(hosts))
        if combined:
            ranks = np.array(relays_of_host(hosts, self.env.rank), np.uint32)[ranks]
        return scatter(batch, ranks, len(hosts))

    def close(self) -> None:
        self._container = None
        self._claim.resize(0)


class Combine(Operator[physical.Combine]):
    """Combines what arrives at once. Past its memory, it splits states among spools by key."""

    def __init__(self, op: physical.Combine, env: Environment) -> None:
        super().__init__(op, env)
        self._claim = Claim(env.budget)
        self._fed = [
            [name for (name, _), at in zip(op.aggregates, op.ports, strict=True) if at == port]
            for port in range(len(op.inputs))
        ]
        self._start()

    def _start(self, salt: int = 1, split: int | None = None) -> None:
        self._container = Container(self.op.keys, self.op.aggregates, self.env.settings.garbage)
        self._salt, self._split = salt, split or partitions.most_ways(self.env.budget) // 2
        self._splitter: partitions.Splitter | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._add(batch, self._fed[port])
        return ()

    def _add(self, batch: Batch, fed: Collection[str]) -> None:
        container, room = self._container, max(self._claim.allowance, partitions.room(self._claim))
        for piece in _bites(batch, room):
            needed = container.nbytes_with(piece.rows)
            if needed > room and container.groups > 1 and self._salt <= _MAX_SPLITS:
                self._spill(again=True)
            else:
                self._claim.resize(needed)
            container.add(piece, fed)

    def _spill(self, again: bool) -> None:
        budget, container, count, salt = self.env.budget, self._container, self._split, self._salt

        def part_of(states: Batch) -> Rows:
            return keys.buckets([states[name] for name in container.key_names(states)], count, salt)

        self._splitter = self._splitter or partitions.Splitter(count, part_of, budget)
        for states in container.drain(partitions.batch_bytes(budget), again=again):
            self._splitter.add(states)

    def finish(self) -> Iterator[Batch]:
        waiting: list[tuple[Spool, int]] = []
        while True:
            if self._splitter:
                self._spill(again=False)
                waiting += [(part, self._salt + 1) for part in self._splitter.finish() if part.rows]
            else:
                yield from self._results()
            if not waiting:
                return
            part, salt = waiting.pop()
            needed, room = 2 * part.nbytes + _GROUP_BYTES * part.rows, partitions.room(self._claim)
            self._start(salt, max(4, partitions.part_count(needed, room, self.env.budget)))
            for states in partitions.coalesced(part, self.env.batch_bytes):
                self._add(states, ())

    def _results(self) -> Iterator[Batch]:
        op = self.op
        for batch in self._container.drain(self.env.batch_bytes, final=op.final, again=False):
            if op.tabular and op.final and op.keys != () and batch.schema is None:
                batch = tables.from_user(batch.columns)  # A user's aggregate gives objects.
            yield batch

    def close(self) -> None:
        self._start()
        self._claim.resize(0)
