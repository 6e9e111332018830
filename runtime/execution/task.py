"""A *task*, which is one operator of the plan as it runs on this rank."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any, TypeVar

from mrgraph.data.batch import Batch
from mrgraph.data.markers import Marker
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.execution.measures import OperatorMeasure
from mrgraph.runtime.operator_error import with_origin
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.exchange import Exchange

T = TypeVar("T")


class Task:
    """One operator on this rank, with its sources, its consumers and its measurements."""

    def __init__(self, number: int, op: Op, operator: Operator[Any]) -> None:
        self.number, self.op, self.operator = number, op, operator
        self.sources: list[Task] = []
        # Each consumer is paired with the port at which it takes this task's output.
        self.consumers: list[tuple[Task, int]] = []
        self.measure = OperatorMeasure()
        # The rows of the batch of its output that is on its way downstream.
        self.rows_in_flight = 0

    def call(self, method: Callable[..., Iterable[T]], *arguments: Any) -> Iterator[T]:
        """Yields what a method of the operator yields, times it, and tags errors with their origin.

        The time that the caller spends on each yielded batch is not counted.
        """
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
        """Passes a batch to the operator, unless it needs no more input, and yields its output."""
        self.measure.rows_in += batch.rows
        self.measure.bytes_in += batch.sampled_nbytes
        if not self.operator.needs_no_input:
            yield from self.call(self._push_converted, port, batch)
        if self.operator.needs_no_input:
            self._stop_sources()

    def _push_converted(self, port: int, batch: Batch) -> Iterable[Batch]:
        """Converts the kinds of column that the operator does not take, and then pushes."""
        if isinstance(batch, Marker):
            return self.operator.push(port, batch) if self.operator.takes_markers else ()
        if not self.operator.takes_tuple_columns:
            batch = batch.without_tuple_columns()
        if not self.operator.takes_encoded:
            batch = batch.plain()
        return self.operator.push(port, batch)

    def count_output(self, batch: Batch) -> None:
        self.rows_in_flight = batch.rows
        self.measure.rows_out += batch.rows
        self.measure.bytes_out += batch.sampled_nbytes

    def _stop_sources(self) -> None:
        """Stops each upstream operator whose consumers all need no more input.

        An exchange is never stopped, because other ranks depend on what it sends.
        """
        stack = list(self.sources)
        while stack:
            task = stack.pop()
            if task.operator.needs_no_input or isinstance(task.operator, Exchange):
                continue
            if all(consumer.operator.needs_no_input for consumer, _ in task.consumers):
                task.operator.needs_no_input = True
                stack.extend(task.sources)
