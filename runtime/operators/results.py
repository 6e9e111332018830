"""Sinks that hand rows back to the script."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from mrgraph.data.batch import Batch
from mrgraph.lowering.rules import results as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.exchange import Exchange

# However small the budget, a result of this size is let through.
_ALWAYS_ALLOWED = 16 << 20


class _Result:
    def __init__(self, env: Environment) -> None:
        self._limit = max(env.budget.memory, _ALWAYS_ALLOWED)
        self._nbytes = 0
        self._by_source: dict[int, list[Batch]] = defaultdict(list)

    def add(self, source: int, batch: Batch) -> None:
        self._nbytes += batch.nbytes
        if self._nbytes > self._limit:
            raise MemoryError(
                f"the result is too large for a rank's memory of {self._limit:,} bytes: write it"
                " with to_parquet or to_text, take a part, or raise the memory setting"
            )
        self._by_source[source].append(batch)

    def batches(self) -> list[Batch]:
        return [batch for source in sorted(self._by_source) for batch in self._by_source[source]]


class Gather(Exchange):
    def __init__(self, op: physical.Gather, env: Environment) -> None:
        super().__init__(op, env)
        self._result = _Result(env)

    def receive(self, source: int, batch: Batch) -> Iterable[Batch]:
        self._result.add(source, batch)
        return ()

    def result(self) -> list[Batch]:
        return self._result.batches()


class CollectLocal(Operator[physical.CollectLocal]):
    def __init__(self, op: physical.CollectLocal, env: Environment) -> None:
        super().__init__(op, env)
        self._result = _Result(env)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._result.add(self.env.rank, batch)
        return ()

    def result(self) -> list[Batch]:
        return self._result.batches()


class Head(Operator[physical.Head]):
    _taken = 0

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        part = batch.slice(0, self.op.limit - self._taken)
        self._taken += part.rows
        yield part
        self.needs_no_input = self._taken == self.op.limit
