"""Connects work stealing to a rank's tasks: runs borrowed work, and awaits what was lent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, cast

from mrgraph.data.batch import Batch
from mrgraph.data.markers import Borrowed, Repaid
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Balancing
from mrgraph.runtime import execution, operators
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.task import Task
from mrgraph.runtime.operator_error import with_origin
from mrgraph.runtime.transport.base import Channel, Mailbox

# This pushes each batch of a task's output all the way downstream.
Flow = Callable[[Task, Iterator[Batch], Channel], None]


class Balancer:
    """The balancing of one plan on this rank."""

    def __init__(self, tasks: Mapping[Op, Task], numbered: list[Task], env: Environment) -> None:
        """`numbered` has the tasks by their numbers. The restorers are appended to it."""
        self._tasks, self._numbered, self._env = tasks, numbered, env
        # The task that restores the order of an operator's output, if work may be lent there.
        self.restorers: dict[Op, Task] = {}
        self.stealing: execution.work_stealing.WorkStealing | None = None

    def connect(self, scan: Task, balancing: Balancing) -> None:
        """Gives a scan's maps its backlog, and puts a restorer wherever the order must be kept."""
        assert isinstance(scan.operator, operators.scan.Scan)
        scan.operator.balancing = balancing
        backlog = scan.operator.backlog
        backlog.first_steps = balancing.first_steps
        # Rows that a filter holds back would look finished, and could be taken for borrowed ones.
        if balancing.has_later_functions or balancing.slices_for == "batches":
            for op in balancing.maps:
                mapper = cast("operators.map.Map", self._tasks[op].operator)
                mapper.stop_holding_rows(unless_from_large_batch=not balancing.has_later_functions)
        self._env.backlogs.update(dict.fromkeys(balancing.maps, backlog))
        for op, consumers in balancing.ordered.items():
            operator = operators.restore_order.RestoreOrder(
                op, self._env, consumers, scan.operator.warn
            )
            source, task = self._tasks[op], Task(len(self._numbered), op, operator)
            task.consumers = [pair for pair in source.consumers if pair[0].op in consumers]
            source.consumers = [pair for pair in source.consumers if pair not in task.consumers]
            source.consumers.append((task, 0))
            self.restorers[op] = task
            self._numbered.append(task)

    def scan_with_stealing(
        self, task: Task, flow: Flow, channel: Channel, mailbox: Mailbox
    ) -> None:
        """Collective. Reads this rank's own ranges, and then what it can take over from others."""
        scan = cast("operators.scan.Scan", task.operator)
        numbers = {op: self._tasks[op].number for op in (task.op, *scan.balancing.maps)}
        restorers: list[Any] = [self.restorers[op].operator for op in scan.balancing.ordered]
        try:
            scan.start()
        except Exception as error:
            raise with_origin(task.op.origin, error) from None
        self.stealing = stealing = execution.work_stealing.WorkStealing(
            scan, numbers, restorers, mailbox, channel
        )
        try:
            flow(task, task.call(scan.read_queue), channel)
            for loan in stealing.borrow():
                entry = task
                work: Iterable[Batch]
                first, last = Borrowed(loan.id, loan.owner), Repaid()
                if loan.step:
                    entry = self._numbered[loan.step[0]]
                    mapper = cast("operators.map.Map", entry.operator)
                    batches = first, loan.work.rows, last
                    work = chain.from_iterable(mapper.run(loan.step[1], b) for b in batches if b)
                else:
                    work = chain([first], scan.read_borrowed(loan.work), [last])
                flow(entry, entry.call(iter, work), channel)
        finally:
            self.stealing = None
            stealing.close()

    def await_lent_rows(self, op: Op, flow: Flow, channel: Channel) -> None:
        """Joins rounds until all of an operator's output for lent rows has come and gone on."""
        if not (task := self.restorers.get(op)):
            return
        restorer = cast("operators.restore_order.RestoreOrder", task.operator)
        while True:
            flow(task, task.call(restorer.release), channel)
            if restorer.is_complete:
                return
            if not restorer.has_next:
                channel.flush()

    def close(self) -> None:
        for task in self.restorers.values():
            task.operator.close()
        self._env.backlogs.clear()
