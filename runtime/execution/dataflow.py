"""Moves batches between one rank's operators, and between them and the channel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, TypeVar

from mrgraph.data import wire
from mrgraph.data.batch import Batch
from mrgraph.lowering.cost.size import UNKNOWN_SIZE
from mrgraph.lowering.physical.exchange import Buffer
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.schedule import streaming_ports
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.measures import OperatorMeasure
from mrgraph.runtime.execution.registry import OPERATORS
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.errors import with_origin
from mrgraph.runtime.operators.exchange import Exchange
from mrgraph.runtime.transport.base import Channel, Transport

T = TypeVar("T")


class Task:
    """An operator at work: its place in the plan, and its measure."""

    def __init__(self, number: int, op: Op, env: Environment) -> None:
        self.number = number
        self.op = op
        try:
            self.operator: Operator[Any] = OPERATORS[type(op)]()(op, env)
        except Exception as error:
            raise with_origin(op.origin, error) from None
        self.sources: list[Task] = []
        self.consumers: list[tuple[Task, int]] = []
        self.measure = OperatorMeasure()

    def call(self, method: Callable[..., Iterable[T]], *arguments: Any) -> Iterator[T]:
        """What a method of the operator yields, timed, with its errors blamed on this task."""
        measure = self.measure
        try:
            start = perf_counter()
            for batch in method(*arguments):
                measure.seconds += perf_counter() - start
                yield batch
                del batch
                start = perf_counter()
            measure.seconds += perf_counter() - start
        except GeneratorExit:
            raise
        except BaseException as error:
            raise with_origin(self.op.origin, error) from None

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        self.measure.rows_in += batch.rows
        self.measure.bytes_in += batch.nbytes
        if not self.operator.needs_no_input:
            yield from self.call(self.operator.push, port, batch)
        if self.operator.needs_no_input:
            self._stop_sources()

    def count_output(self, batch: Batch) -> None:
        self.measure.rows_out += batch.rows
        self.measure.bytes_out += batch.nbytes

    def _stop_sources(self) -> None:
        """Other ranks depend on an exchange, so satisfaction stops there."""
        stack = list(self.sources)
        while stack:
            task = stack.pop()
            if task.operator.needs_no_input or isinstance(task.operator, Exchange):
                continue
            if all(consumer.operator.needs_no_input for consumer, _ in task.consumers):
                task.operator.needs_no_input = True
                stack.extend(task.sources)


def share_done(tasks: Sequence[Task], ranks: int) -> float | None:
    """How far a superstep's pipelines have come, by what their heads yield. None if unknown."""
    done = expected = 0.0
    for task in tasks:
        if streaming_ports(task.op) or not task.consumers:
            continue
        if isinstance(task.op, Buffer):
            rows = float(task.measure.rows_in)
        elif task.op.size == UNKNOWN_SIZE:
            return None
        else:
            rows = task.op.size.rows / ranks
        done, expected = done + min(task.measure.rows_out, rows), expected + rows
    return done / expected if expected else None


class Dataflow:
    def __init__(self, plan: Plan, env: Environment, tick: Callable[[], None]) -> None:
        """`tick` is called between any two batches."""
        self.tasks: dict[Op, Task] = {}
        self._numbered: list[Task] = []
        self._plan, self._env, self._tick = plan, env, tick

    def build(self) -> None:
        for number, op in enumerate(self._plan.ops()):
            task = self.tasks[op] = Task(number, op, self._env)
            self._numbered.append(task)
            for port, source in enumerate(self._plan.inputs[op]):
                task.sources.append(self.tasks[source])
                self.tasks[source].consumers.append((task, port))

    def finish(self, op: Op, channel: Channel) -> None:
        """Collective in effect. Runs an operator to its end, and its output all the way down."""
        if op in self._plan.pulled:
            return
        task = self.tasks[op]
        stack = [(task, self._remaining_output(task))]
        while stack:
            producer, batches = stack[-1]
            batch = next(batches, None)
            if batch is None:
                stack.pop()
            elif isinstance(producer.operator, Exchange):
                self._send(producer, batch, channel)
            elif (
                producer.operator.needs_no_input
                and producer.consumers[0][0].operator.needs_no_input
            ):
                stack.pop()
            else:
                producer.count_output(batch)
                stack += [(c, c.push(port, batch)) for c, port in reversed(producer.consumers)]
            self._tick()
        if not isinstance(task.operator, Exchange):
            task.operator.close()

    def deliver(self, source: int, tag: int, payload: memoryview) -> None:
        task = self._numbered[tag]
        (batch,) = task.call(lambda: [wire.decode(payload)])
        self._receive(task, source, batch)

    def share(self, op: Op, transport: Transport) -> None:
        """Collective. Gives all ranks what a shared exchange has brought to their host's first."""
        task = self.tasks[op]
        if not isinstance(task.operator, Exchange) or not task.operator.hosts_share:
            return
        encoded = task.call(task.operator.to_share)
        while (shared := transport.share(next(encoded, ()), None)) is not None:
            if shared:
                self._hand_on(task, wire.decode(shared))

    def release(self, op: Op) -> None:
        """Passes on what an exchange still holds, once its superstep is over."""
        task = self.tasks[op]
        if isinstance(task.operator, Exchange):
            for batch in task.call(task.operator.release):
                self._hand_on(task, batch)
                self._tick()

    def _send(self, task: Task, batch: Batch, channel: Channel) -> None:
        rank = self._env.rank
        others = [to for to in batch.to if to != rank]
        if others:
            try:
                pieces = wire.encode(batch)
            except Exception as error:
                raise with_origin(task.op.origin, error) from None
            channel.send(others, task.number, pieces)
        if len(others) < len(batch.to):
            self._receive(task, rank, batch)

    def _receive(self, task: Task, source: int, batch: Batch) -> None:
        assert isinstance(task.operator, Exchange)
        for received in task.call(task.operator.receive, source, batch):
            self._hand_on(task, received)

    def _hand_on(self, task: Task, batch: Batch) -> None:
        task.count_output(batch)
        for consumer, port in task.consumers:
            for _ in consumer.push(port, batch):
                raise AssertionError(
                    f"{consumer.op.label()} yielded on a port that does not stream"
                )

    def _remaining_output(self, task: Task) -> Iterator[Batch]:
        for port in streaming_ports(task.op):
            source = task.sources[port]
            if task.op.pulls:
                yield from task.call(task.operator.pull, self._pulled(source, task))
            elif source.op in self._plan.pulled:
                for batch in self._pulled(source, None):
                    yield from task.push(port, batch)
        yield from task.call(task.operator.finish)

    def _pulled(self, source: Task, puller: Task | None) -> Iterator[Batch]:
        """Time spent upstream is taken off the puller's own."""
        start = perf_counter()
        for batch in self._remaining_output(source):
            source.count_output(batch)
            if puller:
                puller.measure.rows_in += batch.rows
                puller.measure.bytes_in += batch.nbytes
                self._tick()
                puller.measure.seconds -= perf_counter() - start
            yield batch
            start = perf_counter()
        source.operator.close()
