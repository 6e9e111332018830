"""The operators of a runtime filter. `lowering.rules.key_filter` shows how they are connected."""

from collections.abc import Iterable, Iterator

from mrgraph.data.batch import Batch
from mrgraph.lowering.rules import key_filter as physical
from mrgraph.runtime.algorithms.filtering import FilterOutput
from mrgraph.runtime.algorithms.joining.key_sets import Keys, KeySet
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import MemoryReservation
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class CollectKeys(Operator[physical.CollectKeys]):
    takes_encoded = True

    def __init__(self, op: physical.CollectKeys, env: Environment) -> None:
        super().__init__(op, env)
        self._reservation = MemoryReservation(env.budget)
        self._parts: list[Keys] = []
        self._count = 0

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows and self._count <= self.op.max_keys:
            self._parts.append(Keys.of([batch[name] for name in self.op.keys]))
            self._count += len(self._parts[-1].values)
            self._reservation.resize(16 * self._count)
        return ()

    def finish(self) -> Iterator[Batch]:
        keys = Keys.concat(self._parts) if self._count <= self.op.max_keys else None
        self._parts = []
        yield Batch.of_records([keys])

    def close(self) -> None:
        self._parts = []
        self._reservation.release()


class BuildKeySet(StatisticsReader[physical.BuildKeySet]):
    """Yields a `KeySet`, or None if some rank had too many keys."""

    def finish(self) -> Iterator[Batch]:
        parts = self.statistics.pop(0)
        is_complete = all(part is not None for part in parts)
        key_set = KeySet(Keys.concat(parts), self.op.memory) if is_complete else None
        del parts
        yield Batch.of_records([key_set])


class KeyFilter(Operator[physical.KeyFilter]):
    takes_encoded = True

    def __init__(self, op: physical.KeyFilter, env: Environment) -> None:
        super().__init__(op, env)
        self._reservation = MemoryReservation(env.budget)
        self._key_set: KeySet | None = None
        self._output = FilterOutput(env.batch_bytes)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port:
            (self._key_set,) = batch.records()
            self._reservation.resize(self._key_set.max_nbytes if self._key_set else 0)
            return ()
        if not self._key_set:
            return [batch]
        return self._output.add(batch, self._key_set.matching_rows(self.op.keys, batch))

    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0:
            self.notes["filter"] = self._key_set.describe() if self._key_set else "too many keys"
        return self._output.flush()

    def close(self) -> None:
        self._key_set = None
        self._reservation.release()
