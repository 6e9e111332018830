"""Runs a plan on one rank: a loop over supersteps, then a verdict that all ranks share."""

import pickle
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from mrgraph.data.tables import check_same_columns
from mrgraph.errors import CollectiveError
from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.plan import Plan
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.dataflow import Dataflow, Task, share_done
from mrgraph.runtime.execution.failure import Failure
from mrgraph.runtime.execution.measures import (
    RankMeasure,
    SuperstepMeasure,
    pack_operators,
    pack_supersteps,
)
from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.memory.gc_threshold import raised_gc_threshold
from mrgraph.runtime.memory.usage import PeakMemory
from mrgraph.runtime.operators.base import Committer
from mrgraph.runtime.operators.errors import OperatorError, with_origin
from mrgraph.runtime.transport.base import Channel, PeerFailed, Transport

_SECONDS_BETWEEN_SAMPLES = 0.05


class Outcome(NamedTuple):
    # One for each of the plan's sinks.
    results: list[Any]
    measures: list[RankMeasure]


class Executor:
    def __init__(
        self, plan: Plan, transport: Transport, env: Environment, seconds_planning: float = 0.0
    ) -> None:
        self._plan, self._transport, self._env = plan, transport, env
        self._start = perf_counter() - seconds_planning
        self._measures: list[SuperstepMeasure] = []
        self._next_sample = perf_counter() + _SECONDS_BETWEEN_SAMPLES
        self._flow = Dataflow(plan, env, self._tick)
        self._tasks = self._flow.tasks
        self._channel: Channel
        self._memory: PeakMemory

    def run(self) -> Outcome:
        """Collective. Returns on every rank, or raises on every rank."""
        tasks = self._tasks
        try:
            try:
                failed = self._run_supersteps()
            finally:
                for task in tasks.values():
                    task.operator.close()
            measures = self._agree(failed)
            if committers := [t for t in tasks.values() if isinstance(t.operator, Committer)]:
                self._agree(self._commit(committers))
            return Outcome([tasks[sink].operator.result() for sink in self._plan.sinks], measures)
        except BaseException:
            for task in tasks.values():
                if isinstance(task.operator, Committer):
                    task.operator.roll_back()
            raise
        finally:
            # Tasks refer to each other, and their data must not wait for the cycle collector.
            for task in tasks.values():
                task.consumers.clear()
            del self._flow
            vars(self).pop("_channel", None)

    def position(self) -> tuple[int, float | None]:
        """This rank's superstep, and about what share of it is done. For any thread."""
        step = min(len(self._measures), len(self._plan.supersteps) - 1)
        tasks = (self._tasks.get(op) for op in self._plan.supersteps[step].ops)
        return step, share_done([task for task in tasks if task], self._env.ranks)

    def _run_supersteps(self) -> OperatorError | None:
        try:
            with deferred_signals.suspended(), raised_gc_threshold():
                self._step_through()
        except BaseException as error:
            # What the channel raises can pass through a user's iterator, and be blamed on it.
            failed = with_origin(self._plan.sinks[0].origin, error)
            if isinstance(failed.error, PeerFailed):
                return None
            if isinstance(failed.error, CollectiveError):
                raise failed.error from None
            self._transport.fail()
            return failed
        return None

    def _step_through(self) -> None:
        flow, digest = self._flow, self._plan.digest()
        previous: Sequence[Any] = ()
        for superstep in self._plan.supersteps:
            start, spilled = perf_counter(), self._env.budget.bytes_spilled
            self._memory = PeakMemory()
            # A round is held three times over: waiting, packed and received.
            buffer = min(self._env.buffer, max(self._env.budget.memory // 32, 1))
            self._channel = channel = self._transport.channel(buffer, digest, flow.deliver)
            if not previous:
                flow.build()
            for op in previous:
                flow.release(op)
            for op in superstep.ops:
                flow.finish(op, channel)
            channel.drain()
            for op in superstep.ops:
                flow.share(op, self._transport)
            self._measure(perf_counter() - start, self._env.budget.bytes_spilled - spilled)
            previous = superstep.ops

    def _tick(self) -> None:
        self._channel.poll()
        if (now := perf_counter()) > self._next_sample:
            self._next_sample = now + _SECONDS_BETWEEN_SAMPLES
            self._memory.sample()

    def _measure(self, seconds: float, bytes_spilled: int) -> None:
        channel = self._channel
        self._measures.append(
            SuperstepMeasure(
                seconds - channel.seconds_exchanging - channel.seconds_waiting,
                channel.seconds_exchanging,
                channel.seconds_waiting,
                channel.bytes_sent,
                channel.bytes_received,
                channel.rounds,
                channel.messages_between_hosts,
                bytes_spilled,
                self._memory.read(),
            )
        )

    def _commit(self, committers: Sequence[Task]) -> OperatorError | None:
        for task in committers:
            assert isinstance(task.operator, Committer)
            try:
                task.operator.commit()
            except BaseException as error:
                return with_origin(task.op.origin, error)
        return None

    def _agree(self, failed: OperatorError | None) -> list[RankMeasure]:
        """Collective. Raises the lowest failed rank's error, or returns all ranks' measures."""
        tasks = self._tasks.values()
        failure = failed and Failure.of(self._env.rank, failed.origin, failed.error)
        schemas = {(t.number, *key): s for t in tasks for key, s in t.operator.schemas.items()}
        measure = RankMeasure(
            perf_counter() - self._start,
            pack_supersteps(self._measures),
            pack_operators(task.measure for task in tasks),
            {(t.number, name): n for t in tasks for name, n in t.operator.counts.items()},
            {(t.number, name): note for t in tasks for name, note in t.operator.notes.items()},
        )
        reports = self._transport.allgather(pickle.dumps((failure, schemas, measure)))
        failures, all_schemas, measures = zip(*map(pickle.loads, reports), strict=True)
        if failed and not isinstance(failed.error, Exception | SystemExit):
            raise failed.error  # An interrupt or a signal keeps its meaning where it struck.
        # Columns that differ between ranks explain any failure downstream of them.
        if first := _first_disagreement(all_schemas) or next(filter(None, failures), None):
            raise first.as_error()
        return list(measures)


def abort_run(transport: Transport, origin: Origin, error: BaseException) -> NoReturn:
    """Collective in effect. Raises for a rank that cannot start its executor; others may have."""
    if isinstance(error, CollectiveError):
        raise error
    failure = None
    if not isinstance(error, PeerFailed):
        failure = Failure.of(transport.rank, origin, error)
        transport.fail()
    reports = map(pickle.loads, transport.allgather(pickle.dumps((failure, {}, None))))
    if failure:
        raise error
    raise next(failure for failure, _, _ in reports if failure).as_error()


def _first_disagreement(schemas: Sequence[dict[tuple[int, int, Origin], Any]]) -> Failure | None:
    first: dict[tuple[int, int], Any] = {}
    for rank, given in enumerate(schemas):
        for (task, step, origin), schema in given.items():
            try:
                check_same_columns(first.setdefault((task, step), schema), schema)
            except TypeError as error:
                return Failure.of(rank, origin, error.with_traceback(None))
    return None
