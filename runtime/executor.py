"""Runs a plan on one rank: a loop over supersteps, then a verdict that all ranks share."""

import pickle
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from mrgraph.errors import CollectiveError
from mrgraph.logical.node import Origin
from mrgraph.lowering.plan import Plan
from mrgraph.runtime.collector import collecting_seldom
from mrgraph.runtime.dataflow import Dataflow, Task, share_done
from mrgraph.runtime.failure import Blamed, Failure, blame
from mrgraph.runtime.measures import (
    PeakMemory,
    RankMeasure,
    SuperstepMeasure,
    pack_operators,
    pack_supersteps,
)
from mrgraph.runtime.operator import Committer, Environment
from mrgraph.runtime.tables import check_same_columns
from mrgraph.runtime.transport.base import Channel, PeerFailed, Transport
from mrgraph.runtime.transport.signals import shield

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
                blamed = self._run_supersteps()
            finally:
                for task in tasks.values():
                    task.operator.close()
            measures = self._agree(blamed)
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

    def _run_supersteps(self) -> Blamed | None:
        try:
            with shield.lifted(), collecting_seldom():
                self._step_through()
        except BaseException as error:
            # What the channel raises can pass through a user's iterator, and be blamed on it.
            blamed = blame(self._plan.sinks[0].origin, error)
            if isinstance(blamed.error, PeerFailed):
                return None
            if isinstance(blamed.error, CollectiveError):
                raise blamed.error from None
            self._transport.fail()
            return blamed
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

    def _commit(self, committers: Sequence[Task]) -> Blamed | None:
        for task in committers:
            assert isinstance(task.operator, Committer)
            try:
                task.operator.commit()
            except BaseException as error:
                return blame(task.op.origin, error)
        return None

    def _agree(self, blamed: Blamed | None) -> list[RankMeasure]:
        """Collective. Raises the lowest failed rank's error, or returns all ranks' measures."""
        tasks = self._tasks.values()
        failure = blamed and Failure.of(self._env.rank, blamed.origin, blamed.error)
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
        if blamed and not isinstance(blamed.error, Exception | SystemExit):
            raise blamed.error  # An interrupt or a signal keeps its meaning where it struck.
        # Columns that differ between ranks explain any failure downstream of them.
        if first := _first_disagreement(all_schemas) or next(filter(None, failures), None):
            raise first.as_error()
        return list(measures)


def call_off(transport: Transport, origin: Origin, error: BaseException) -> NoReturn:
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
