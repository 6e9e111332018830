"""The operators that run a Dask graph. One distributes the tasks, and the other runs them.

`lowering.rules.task_graph` has already chosen the rank and the superstep of every task.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from mrgraph.data.batch import Batch
from mrgraph.data.sizes import object_size
from mrgraph.ir import task_graph as logical
from mrgraph.lowering.rules import task_graph as physical
from mrgraph.runtime.dask.hashing import portable_frame_hashes
from mrgraph.runtime.dask.numbering import Call, number_tasks
from mrgraph.runtime.dask.preparing import is_local_store
from mrgraph.runtime.dask.values import TaskValues
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operator_error import with_origin
from mrgraph.runtime.operators.base import Operator
from mrgraph.settings import Settings

# The column names. A batch has task numbers, and either those tasks' calls or their values. In the
# final output, the number is the key's position among the requested keys.
NUMBER, CALL, RESULT = "number", "call", "result"

# A rank learns of another rank's failure only between batches, so `RunTasks` yields an empty batch
# at this interval.
_SECONDS_BETWEEN_BATCHES = 0.02
# Small values are batched up to this size. A larger value gets its own batch, so that its memory
# can be freed independently of other values.
_TARGET_BATCH_BYTES = 1 << 16


def inspect(node: logical.TaskGraph, settings: Settings) -> logical.TaskGraphShape:
    """Numbers the graph's tasks, stores their calls in the node's source, and returns the shape."""
    node.source.calls, shape = number_tasks(node.source)
    return shape


def outputs_of(batches: Sequence[Batch]) -> list[Any]:
    """Returns the values in a run's result, in the order of the requested keys."""
    by_position = {
        position: value
        for b in batches
        for position, value in zip(b[NUMBER], b[RESULT], strict=True)
    }
    return [by_position[position] for position in range(len(by_position))]


def _contiguous(value: Any) -> Any:
    """Copies a strided array, because NumPy pickles only contiguous arrays out of band."""
    return value.copy("K") if type(value) is np.ndarray and not value.flags.forc else value


def _value_batches(values: Iterable[tuple[int, Any]], to: Sequence[int] = ()) -> Iterator[Batch]:
    """Packs (number, value) pairs into batches that are addressed to the ranks `to`."""
    pending: dict[int, Any] = {}
    pending_bytes = 0
    for number, value in values:
        if (value_bytes := object_size(value)) >= _TARGET_BATCH_BYTES:
            yield Batch({NUMBER: [number], RESULT: [value]}).addressed(to)
            continue
        pending[number], pending_bytes = value, pending_bytes + value_bytes
        if pending_bytes >= _TARGET_BATCH_BYTES:
            yield Batch({NUMBER: list(pending), RESULT: list(pending.values())}).addressed(to)
            pending, pending_bytes = {}, 0
    if pending:
        yield Batch({NUMBER: list(pending), RESULT: list(pending.values())}).addressed(to)


class DistributeTasks(Operator[physical.DistributeTasks]):
    """On rank 0, yields each rank's tasks and the literals that they need.

    On every rank, it also creates the calls and values that the `RunTasks` operators of all
    supersteps share.
    """

    def __init__(self, op: physical.DistributeTasks, env: Environment) -> None:
        super().__init__(op, env)
        self._shape: logical.TaskGraphShape = op.graph.metadata
        uses = Counter(task for task in self._shape.outputs if op.output_ranks[task] == env.rank)
        for by_rank in op.rank_steps:
            if rank_step := by_rank.get(env.rank):
                uses.update(
                    source for task in rank_step.tasks for source in self._shape.inputs[task]
                )
                uses.update(rank_step.sends.keys())
        env.shared[op] = {}, TaskValues(uses, env.budget)

    def finish(self) -> Iterator[Batch]:
        if self.env.rank != 0:
            return
        shape, calls = self._shape, self.op.graph.source.calls
        tasks: dict[int, list[int]] = defaultdict(list, {0: []})
        for by_rank in self.op.rank_steps:
            for rank, rank_step in by_rank.items():
                tasks[rank] += rank_step.tasks
        for rank, numbers in tasks.items():
            needed = {source for task in numbers for source in shape.inputs[task]}
            numbers += needed.union(() if rank else shape.outputs) & shape.literals
            yield Batch({NUMBER: numbers, CALL: [calls[task] for task in numbers]}).addressed(
                (rank,)
            )


class RunTasks(Operator[physical.RunTasks]):
    """Receives tasks or values, and runs this rank's tasks of one superstep."""

    def __init__(self, op: physical.RunTasks, env: Environment) -> None:
        super().__init__(op, env)
        self._shape: logical.TaskGraphShape = op.distribution.graph.metadata
        self._calls: dict[int, Call]
        self._values: TaskValues
        self._calls, self._values = env.shared[op.distribution]
        self._finished = False

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if RESULT in batch.columns:
            for number, value in zip(batch[NUMBER], batch[RESULT], strict=True):
                self._values.put(number, value)
            return ()
        for number, call in zip(batch[NUMBER], batch[CALL], strict=True):
            if number in self._shape.literals:
                # On rank 0 the graph also holds the literal, so spilling it would free nothing.
                self._values.put(number, call.task({}), may_spill=self.env.rank != 0)
            else:
                self._calls[number] = call
        return ()

    def finish(self) -> Iterator[Batch]:
        """Runs the tasks, then yields the values for other ranks, or finally the outputs.

        Values are sent only after all tasks have run, because a busy receiver would block the
        sender.
        """
        distribution, use = self.op.distribution, self._values.use
        rank_step = distribution.rank_steps[self.op.step].get(self.env.rank) or physical.RankStep()
        next_yield = perf_counter() + _SECONDS_BETWEEN_BATCHES
        with portable_frame_hashes():
            for number in rank_step.tasks:
                self._run(number)
                if perf_counter() > next_yield:
                    yield Batch({NUMBER: [], RESULT: []})
                    next_yield = perf_counter() + _SECONDS_BETWEEN_BATCHES
        self.counts["tasks"] = len(rank_step.tasks)
        by_destinations = defaultdict(list)
        for number, ranks in rank_step.sends.items():
            by_destinations[tuple(ranks)].append(number)
        for to, numbers in by_destinations.items():
            yield from _value_batches(((n, self._to_send(n)) for n in numbers), to)
        if self.op.step + 1 == len(distribution.rank_steps):
            outputs = enumerate(self._shape.outputs)
            yield from _value_batches(
                (position, use(n))
                for position, n in outputs
                if distribution.output_ranks[n] == self.env.rank
            )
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
        is_mutated = number in self._shape.mutated or is_local_store(value)
        self._values.put(number, value, may_spill=not is_mutated)

    def _to_send(self, number: int) -> Any:
        """Returns a task's value for another rank, or raises if a copy of it would lose data."""
        value = self._values.use(number)
        if is_local_store(value):
            name = self._shape.layer_names[self._shape.layers[number]]
            raise ValueError(
                f"the Dask task {name!r} gives a partd store to tasks on other ranks, which would"
                " not see each other's data. Pass the data itself from task to task, or give the"
                " store a folder that all hosts share"
            )
        return _contiguous(value)

    def close(self) -> None:
        # After a normal finish, later supersteps still need the shared state.
        if not self._finished:
            self._calls.clear()
            self._values.clear()
