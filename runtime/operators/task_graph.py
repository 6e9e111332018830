"""Dealing out a task graph, and running one rank's turns of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from mrgraph.data.batch import Batch
from mrgraph.data.columns import object_size
from mrgraph.ir import task_graph as logical
from mrgraph.lowering.rules import task_graph as physical
from mrgraph.runtime.dask.numbering import Call, number_tasks
from mrgraph.runtime.dask.values import TaskValues
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.errors import with_origin
from mrgraph.settings import Settings

# A batch has task numbers, and those tasks or their values. Outputs are numbered as their keys are.
NUMBER, CALL, RESULT = "number", "call", "result"

# A rank hears of another's failure only between batches.
_SECONDS_BETWEEN_BATCHES = 0.02
# A larger value travels alone, so that its memory is freed with it.
_PARCEL_BYTES = 1 << 16


def inspect(node: logical.TaskGraph, settings: Settings) -> logical.Shape:
    node.source.calls, shape = number_tasks(node.source.graph, node.source.keys)
    return shape


def outputs_of(batches: Sequence[Batch]) -> list[Any]:
    """A run's result, in the order of the wanted keys."""
    found = {at: value for b in batches for at, value in zip(b[NUMBER], b[RESULT], strict=True)}
    return [found[at] for at in range(len(found))]


def _contiguous(value: Any) -> Any:
    """NumPy keeps only contiguous arrays out of a pickle."""
    return value.copy("K") if type(value) is np.ndarray and not value.flags.forc else value


def _parcels(values: Iterable[tuple[int, Any]], to: Sequence[int] = ()) -> Iterator[Batch]:
    small: dict[int, Any] = {}
    size = 0
    for number, value in values:
        if (own := object_size(value)) >= _PARCEL_BYTES:
            yield Batch({NUMBER: [number], RESULT: [value]}).addressed(to)
            continue
        small[number], size = value, size + own
        if size >= _PARCEL_BYTES:
            yield Batch({NUMBER: list(small), RESULT: list(small.values())}).addressed(to)
            small, size = {}, 0
    if small:
        yield Batch({NUMBER: list(small), RESULT: list(small.values())}).addressed(to)


class DistributeTasks(Operator[physical.DistributeTasks]):
    """Makes the state that this rank's turns share, and on rank 0 yields what fills it."""

    def __init__(self, op: physical.DistributeTasks, env: Environment) -> None:
        super().__init__(op, env)
        self._shape: logical.Shape = op.graph.metadata
        uses = Counter(task for task in self._shape.outputs if op.homes[task] == env.rank)
        for by_rank in op.turns:
            if turn := by_rank.get(env.rank):
                uses.update(source for task in turn.tasks for source in self._shape.inputs[task])
                uses.update(turn.sends.keys())
        env.shared[op] = {}, TaskValues(uses, env.budget)

    def finish(self) -> Iterator[Batch]:
        if self.env.rank != 0:
            return
        shape, calls = self._shape, self.op.graph.source.calls
        tasks: dict[int, list[int]] = defaultdict(list, {0: []})
        for by_rank in self.op.turns:
            for rank, turn in by_rank.items():
                tasks[rank] += turn.tasks
        for rank, own in tasks.items():
            needed = {source for task in own for source in shape.inputs[task]}
            own += needed.union(() if rank else shape.outputs) & shape.literals
            yield Batch({NUMBER: own, CALL: [calls[task] for task in own]}).addressed((rank,))


class RunTasks(Operator[physical.RunTasks]):
    def __init__(self, op: physical.RunTasks, env: Environment) -> None:
        super().__init__(op, env)
        self._shape: logical.Shape = op.deal.graph.metadata
        self._calls: dict[int, Call]
        self._values: TaskValues
        self._calls, self._values = env.shared[op.deal]
        self._finished = False

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if RESULT in batch.columns:
            for number, value in zip(batch[NUMBER], batch[RESULT], strict=True):
                self._values.put(number, value)
            return ()
        for number, call in zip(batch[NUMBER], batch[CALL], strict=True):
            if number in self._shape.literals:
                # On rank 0 the graph holds it too, so spilling would free nothing.
                self._values.put(number, call.task({}), may_spill=self.env.rank != 0)
            else:
                self._calls[number] = call
        return ()

    def finish(self) -> Iterator[Batch]:
        """Values leave after all tasks have run: a busy receiver would hold up their sender."""
        deal, use = self.op.deal, self._values.use
        turn = deal.turns[self.op.step].get(self.env.rank) or physical.RankStep()
        due = perf_counter() + _SECONDS_BETWEEN_BATCHES
        for number in turn.tasks:
            self._run(number)
            if perf_counter() > due:
                yield Batch({NUMBER: [], RESULT: []})
                due = perf_counter() + _SECONDS_BETWEEN_BATCHES
        self.counts["tasks"] = len(turn.tasks)
        leaving = defaultdict(list)
        for number, ranks in turn.sends.items():
            leaving[tuple(ranks)].append(number)
        for to, numbers in leaving.items():
            yield from _parcels(((n, _contiguous(use(n))) for n in numbers), to)
        if self.op.step + 1 == len(deal.turns):
            outputs = enumerate(self._shape.outputs)
            yield from _parcels((at, use(n)) for at, n in outputs if deal.homes[n] == self.env.rank)
        self._finished = True

    def _run(self, number: int) -> None:
        key, task, input_keys = self._calls.pop(number)
        values = map(self._values.use, self._shape.inputs[number])
        inputs = dict(zip(input_keys, values, strict=True))
        try:
            value = task(inputs)
        except BaseException as error:
            raise with_origin(self.op.origin._replace(verb=f"task {key!r}"), error) from None
        del inputs
        self._values.put(number, value)

    def close(self) -> None:
        if not self._finished:
            self._calls.clear()
            self._values.clear()
