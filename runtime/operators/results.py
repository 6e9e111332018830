"""Runs the sinks that return rows to the user's script, and the operator that limits rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from mrgraph.data.batch import Batch
from mrgraph.lowering.rules import results as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.exchange import Exchange

# A result of up to this many bytes is allowed, however small the memory budget is.
_MIN_RESULT_LIMIT = 16 << 20


class _Result:
    """The batches of a result, in memory. Adding more than the budget raises MemoryError."""

    def __init__(self, env: Environment) -> None:
        self._limit = max(env.budget.memory, _MIN_RESULT_LIMIT)
        self._nbytes = 0
        self._by_source: dict[int, list[Batch]] = defaultdict(list)

    def add(self, source: int, batch: Batch) -> None:
        self._nbytes += batch.nbytes
        if self._nbytes > self._limit:
            raise MemoryError(
                f"the result is too large for a rank's memory of {self._limit:,} bytes: write it"
                " with to_parquet or to_text, take only a part of it, or raise the memory setting"
            )
        self._by_source[source].append(batch)

    def batches(self) -> list[Batch]:
        """Returns the batches in the order of their source ranks."""
        return [batch for source in sorted(self._by_source) for batch in self._by_source[source]]


class Gather(Exchange):
    """An exchange that keeps the batches that it receives as the result."""

    def __init__(self, op: physical.Gather, env: Environment) -> None:
        super().__init__(op, env)
        self._result = _Result(env)

    def receive(self, source: int, batch: Batch) -> Iterable[Batch]:
        self._result.add(source, batch)
        return ()

    def result(self) -> list[Batch]:
        return self._result.batches()


class CollectLocal(Operator[physical.CollectLocal]):
    """Keeps this rank's batches as the result."""

    def __init__(self, op: physical.CollectLocal, env: Environment) -> None:
        super().__init__(op, env)
        self._result = _Result(env)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._result.add(self.env.rank, batch)
        return ()

    def result(self) -> list[Batch]:
        return self._result.batches()


class Head(Operator[physical.Head]):
    """Passes on this rank's first `limit` rows, and then asks for no more input."""

    _rows_taken = 0

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        part = batch.slice(0, self.op.limit - self._rows_taken)
        self._rows_taken += part.rows
        yield part
        self.needs_no_input = self._rows_taken == self.op.limit
