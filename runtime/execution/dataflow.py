"""Moves batches between the operators of one rank, and between its exchanges and the channel.

Operators never communicate. An exchange operator only addresses its batches, and the dataflow
encodes and sends them. The executor decides which operators finish in which superstep.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from time import perf_counter
from typing import cast

from mrgraph.data import wire
from mrgraph.data.batch import Batch
from mrgraph.lowering.physical.exchange import Buffer
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.schedule import streaming_ports
from mrgraph.lowering.rules.results import Head
from mrgraph.lowering.rules.scan import Scan
from mrgraph.runtime import operators
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.balancer import Balancer
from mrgraph.runtime.execution.host_sharing import shared_batches
from mrgraph.runtime.execution.position import fraction_read
from mrgraph.runtime.execution.registry import OPERATORS
from mrgraph.runtime.execution.task import Task
from mrgraph.runtime.execution.type_requests import TypeRequests
from mrgraph.runtime.operator_error import with_origin
from mrgraph.runtime.operators.exchange import Exchange
from mrgraph.runtime.transport.base import Channel, Transport

# This keeps a shared batch well under the 2 GiB of text that one Arrow array can hold.
_MAX_SHARED_BYTES = 1 << 29
_MIN_BYTES_TO_RELEASE = 1 << 24
# A full combiner's table takes most of the send buffer, and lets few rows through to the queue.
_QUEUE_SHARE_BESIDE_COMBINER = 1 / 4


class Dataflow:
    """The tasks of one plan on this rank, connected as the plan says."""

    def __init__(
        self,
        plan: Plan,
        env: Environment,
        transport: Transport,
        between_batches: Callable[[], None],
    ) -> None:
        """Stores `between_batches`, a callback that runs between any two batches."""
        self.tasks: dict[Op, Task] = {}
        self._tasks_by_number: list[Task] = []
        self._type_requests = TypeRequests(env)
        self._plan, self._env, self._on_batch = plan, env, between_batches
        self._transport = transport
        self._balancer = Balancer(self.tasks, self._tasks_by_number, env)

    def build(self) -> None:
        """Creates the tasks in the plan's order and connects them."""
        for number, op in enumerate(self._plan.ops()):
            try:
                operator = OPERATORS[type(op).__name__]()(op, self._env)
                task = self.tasks[op] = Task(number, op, operator)
            except Exception as error:
                raise with_origin(op.origin, error) from None
            self._tasks_by_number.append(task)
            for port, source in enumerate(self._plan.inputs[op]):
                task.sources.append(self.tasks[source])
                self.tasks[source].consumers.append((task, port))
        for task in self._tasks_by_number:
            consumers = (consumer.operator for consumer, _ in task.consumers)
            task.operator.feeds_tuple_columns = all(c.takes_tuple_columns for c in consumers)
        for op, balancing in self._plan.balancing.items():
            self._balancer.connect(self.tasks[op], balancing)
        self._env.fraction_read = self._fraction_read

    def _between_batches(self) -> None:
        if stealing := self._balancer.stealing:
            stealing.poll()
        self._on_batch()

    def _fraction_read(self, op: Op) -> float | None:
        """Estimates how much of the source of an operator's pipeline has been read.

        It is unknown if the source's size is a guess, or if a limit may end the pipeline early.
        """
        source = self.tasks[op]
        following = [source]
        for task in following:
            if isinstance(task.op, Head):
                return None
            following += [c for c, port in task.consumers if port in streaming_ports(c.op)]
        while ports := streaming_ports(source.op):
            source = source.sources[next(iter(ports))]
        if isinstance(source.op, Buffer) or not source.sources or isinstance(source.op, Scan):
            return fraction_read(source, self._env.ranks)
        return source.operator.progress()

    def close(self) -> None:
        """Breaks the cycles of references, which would keep data until a garbage collection."""
        self._balancer.close()
        for task in self._tasks_by_number:
            task.consumers.clear()
            del task.operator
        self._env.fraction_read = lambda op: None
        del self._type_requests  # Its channel delivers to this object.

    def finish(self, op: Op, channel: Channel) -> None:
        """Runs an operator to its end, and pushes each batch of its output all the way downstream.

        This is collective in effect, because it may join the channel's rounds. A pulled operator is
        skipped, since it runs when its consumer asks for batches.
        """
        if op in self._plan.pulled:
            return
        task, self._type_requests.channel = self.tasks[op], channel
        if (balancing := self._plan.balancing.get(op)) and balancing.steals:
            self._balancer.scan_with_stealing(task, self._flow, channel, self._transport.mailbox)
        self._flow(task, self._remaining_output(task), channel)
        self._end_inferring([task])
        if not isinstance(task.operator, Exchange):
            task.operator.close()
        self._balancer.await_lent_rows(op, self._flow, channel)

    def _flow(self, task: Task, output: Iterator[Batch], channel: Channel) -> None:
        """Pushes each batch of a task's output all the way downstream."""
        stack = [(task, output)]
        while stack:
            producer, batches = stack[-1]
            is_wanted = isinstance(producer.operator, Exchange) or not (
                producer.operator.needs_no_input
                and producer.consumers
                and producer.consumers[0][0].operator.needs_no_input
            )
            producer.rows_in_flight = 0
            # This is asked first, because the next batch of an endless generator may never come.
            batch = next(batches, None) if is_wanted else None
            if batch is None:
                stack.pop()
            elif isinstance(producer.operator, Exchange) or (
                batch.destinations and self._balancer.restorers.get(producer.op) is producer
            ):
                self._send(producer, batch, channel)
            else:
                producer.count_output(batch)
                stack += [(c, c.push(port, batch)) for c, port in reversed(producer.consumers)]
            del batch  # A large batch must be gone before the next one is made.
            self._between_batches()

    def _end_inferring(self, finished: Iterable[Task]) -> None:
        """Lets other ranks learn the types of tasks and their pulled sources that stopped early."""
        stack = list(finished)
        while stack:
            task = stack.pop()
            for index, types in enumerate(task.operator.inferred_types):
                self._type_requests.end((task.number, index), types)
            stack += [source for source in task.sources if source.op in self._plan.pulled]

    def deliver(self, source: int, tag: int, payload: memoryview) -> None:
        """Decodes a frame from rank `source`, and passes it to the exchange numbered `tag`."""
        task = self._tasks_by_number[tag]
        if task.operator.inferred_types:
            self._type_requests.deliver(source, tag, payload)
            return
        (batch,) = task.call(lambda: [wire.decode(payload)])
        self._receive(task, source, batch)

    def share_within_hosts(self, op: Op, transport: Transport) -> None:
        """Collective. Passes on what a shared exchange has sent to the ranks of each host.

        All ranks of a host get the batches, and keep one copy between them. Any other operator is
        skipped.
        """
        task = self.tasks[op]
        if not isinstance(task.operator, Exchange) or not task.operator.shares_within_host:
            return
        max_bytes = min(self._env.budget.memory // 4, _MAX_SHARED_BYTES)
        received = task.operator.drain_received()
        for batch in task.call(shared_batches, received, max_bytes, transport):
            self._push_to_consumers(task, batch)
        # The heap would otherwise keep the private copies of rows that are now shared.
        if task.measure.bytes_out >= _MIN_BYTES_TO_RELEASE:
            self._env.budget.release_free_memory()

    def release(self, op: Op) -> None:
        """Passes on the batches that an exchange still holds after its superstep has ended."""
        task = self.tasks[op]
        if isinstance(task.operator, Exchange):
            for batch in task.call(task.operator.release):
                self._push_to_consumers(task, batch)
                self._between_batches()

    def _send(self, task: Task, batch: Batch, channel: Channel) -> None:
        """Sends a batch to the ranks that it is addressed to. This rank gets it unencoded."""
        rank = self._env.rank
        remote_ranks = [to for to in batch.destinations if to != rank]
        if remote_ranks:
            try:
                pieces = wire.encode(batch)
            except Exception as error:
                raise with_origin(task.op.origin, error) from None
            share = _QUEUE_SHARE_BESIDE_COMBINER if self._env.full_combiners else 1
            channel.send(remote_ranks, task.number, pieces, share)
        if len(remote_ranks) < len(batch.destinations):
            self._receive(task, rank, batch)

    def _receive(self, task: Task, source: int, batch: Batch) -> None:
        receiver = cast("Exchange | operators.restore_order.RestoreOrder", task.operator)
        for received in task.call(receiver.receive, source, batch):
            self._push_to_consumers(task, received)

    def _push_to_consumers(self, task: Task, batch: Batch) -> None:
        """Pushes an exchange's output to its consumers, whose ports never stream."""
        task.count_output(batch)
        for consumer, port in task.consumers:
            for _ in consumer.push(port, batch):
                raise AssertionError(
                    f"{consumer.op.label()} yielded on a port that does not stream"
                )

    def _remaining_output(self, task: Task) -> Iterator[Batch]:
        """Feeds a task from its pulled inputs, if any, then finishes it. Yields all its output."""
        for port in streaming_ports(task.op):
            source = task.sources[port]
            if task.op.pulls:
                # A user's function may stop early and keep its iterator, and so all its data.
                with closing(self._pull_from(source, task)) as batches:
                    yield from task.call(task.operator.pull, batches)
            elif source.op in self._plan.pulled:
                for batch in self._pull_from(source, None):
                    yield from task.push(port, batch)
        # Another rank may be waiting for the types of a source that this one did not read in full.
        self._end_inferring(source for source in task.sources if source.op in self._plan.pulled)
        for index, types in enumerate(task.operator.inferred_types):
            self._type_requests.complete((task.number, index), types)
            yield from task.call(task.operator.release_inferred, index)
        yield from task.call(task.operator.finish)

    def _pull_from(self, source: Task, puller: Task | None) -> Generator[Batch, None, None]:
        """Yields the output of a pulled task, and then closes its operator.

        The time spent upstream is subtracted from the puller's time, which would otherwise include
        it.
        """
        start = perf_counter()
        for batch in self._remaining_output(source):
            source.count_output(batch)
            if puller:
                puller.measure.rows_in += batch.rows
                puller.measure.bytes_in += batch.sampled_nbytes
                self._between_batches()
                puller.measure.seconds -= perf_counter() - start
            yield batch
            del batch
            start = perf_counter()
        source.operator.close()
