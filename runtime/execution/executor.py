"""Runs a plan on one rank: a loop over the supersteps, and then the verdict.

In a superstep, batches flow through the operators, and those for other ranks leave in *rounds*:
all-to-all exchanges that start when a send buffer is full or enough time has passed. Each physical
operator (`op`) of the plan has a `Task`, which holds the object that runs it (`operator`). An error
is wrapped with its *origin*, the line of the user's script that made the failing operator.

The *verdict* is a final all-gather in which each rank reports success or failure, along with its
measurements, so that either all ranks return or all ranks raise. Operators with effects outside the
run commit only after a successful verdict, and a second verdict covers the commits.
"""

import pickle
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from mrgraph.data.tables import check_same_columns
from mrgraph.errors import CollectiveError
from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.plan import Plan
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.dataflow import Dataflow
from mrgraph.runtime.execution.failure import Failure
from mrgraph.runtime.execution.function_measures import pack_functions
from mrgraph.runtime.execution.measures import (
    RankMeasure,
    SuperstepMeasure,
    pack_operators,
    pack_supersteps,
)
from mrgraph.runtime.execution.position import Position, finished_work
from mrgraph.runtime.execution.release import release_frames
from mrgraph.runtime.execution.task import Task
from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.memory.gc_threshold import raised_gc_threshold
from mrgraph.runtime.memory.usage import PeakMemory
from mrgraph.runtime.operator_error import OperatorError, with_origin
from mrgraph.runtime.operators.base import Committer
from mrgraph.runtime.transport.base import Channel, PeerFailed, Transport

_SECONDS_BETWEEN_SAMPLES = 0.05
_SPILL_TOPIC = "spill folder"
# A round's data is in memory three times: queued, packed and received. With a send buffer of at
# most the budget divided by this, the three copies take under a tenth of the budget.
_BUDGET_PER_SEND_BUFFER = 32


class Outcome(NamedTuple):
    """The results of a successful run on this rank, and the measurements of every rank."""

    # There is one result for each of the plan's sinks.
    results: list[Any]
    measures: list[RankMeasure]


class Executor:
    """Runs one plan once. Every rank has its own executor."""

    def __init__(
        self, plan: Plan, transport: Transport, env: Environment, seconds_planning: float = 0.0
    ) -> None:
        self._plan, self._transport, self._env = plan, transport, env
        self._start = perf_counter() - seconds_planning
        self._superstep_start = self._start
        self._spilled_before = env.budget.bytes_spilled
        self._measures: list[SuperstepMeasure] = []
        self._next_sample = perf_counter() + _SECONDS_BETWEEN_SAMPLES
        self._dataflow = Dataflow(plan, env, transport, self._between_batches)
        self._tasks = self._dataflow.tasks
        # The error that ended this rank's supersteps, even if it only tells of another's failure.
        self._stopped_by: OperatorError | None = None
        self._channel: Channel
        self._peak_memory: PeakMemory

    def run(self) -> Outcome:
        """Collective. Returns on every rank, or raises on every rank."""
        with self._env.budget.released_on_error():
            try:
                return self._run_and_commit()
            except BaseException as error:
                release_frames(self._stopped_by, error)
                raise
            finally:
                self._release_tasks()

    def _run_and_commit(self) -> Outcome:
        tasks = self._tasks
        try:
            try:
                local_error = self._try_supersteps()
            finally:
                for task in tasks.values():
                    task.operator.close()
            budget = self._env.budget
            if budget.warning and not budget.has_warned and not local_error and tasks:
                next(reversed(tasks.values())).operator.warn(_SPILL_TOPIC, budget.warning)
            measures = self._reach_verdict(local_error)
            if committers := [t for t in tasks.values() if isinstance(t.operator, Committer)]:
                self._reach_verdict(self._commit(committers))
            budget.has_warned |= any(name == _SPILL_TOPIC for m in measures for _, name in m.notes)
            return Outcome([tasks[sink].operator.result() for sink in self._plan.sinks], measures)
        except BaseException:
            # A roll-back also undoes a commit, and does nothing if there is nothing to undo.
            for task in tasks.values():
                if isinstance(task.operator, Committer):
                    task.operator.roll_back()
            raise

    def _release_tasks(self) -> None:
        """Frees the operators' data now, though an exception may still refer to this object."""
        self._dataflow.close()
        self._env.shared.clear()
        self._stopped_by = None
        del self._dataflow
        vars(self).pop("_channel", None)  # A failure may have come before the first channel.

    def position(self) -> Position:
        """Any thread may call this method."""
        step = min(len(self._measures), len(self._plan.supersteps) - 1)
        # The tasks may not have been built yet.
        tasks = (self._tasks.get(op) for op in self._plan.supersteps[step].ops)
        work = finished_work([task for task in tasks if task], self._env)
        spilled = (self._env.budget.bytes_spilled - self._spilled_before) * self._env.ranks
        return Position(step, perf_counter() - self._superstep_start, *work, spilled)

    def _try_supersteps(self) -> OperatorError | None:
        """Runs the supersteps. If this rank fails, tells the other ranks and returns the error.

        Returns None if another rank has failed, since the verdict then brings that rank's error.
        """
        try:
            # The caller defers signals, so that they cannot cut the verdict short. During the
            # supersteps they may interrupt this rank, which then fails like any other.
            with deferred_signals.suspended(), raised_gc_threshold():
                self._loop_over_supersteps()
        except BaseException as error:
            # An error that has no origin yet gets the first sink's. One from the channel may
            # already have one, if it passed through a user's iterator.
            local_error = self._stopped_by = with_origin(self._plan.sinks[0].origin, error)
            if isinstance(local_error.error, PeerFailed):
                return None
            if isinstance(local_error.error, CollectiveError):
                # The ranks are out of step, so a verdict could not be matched. Either all ranks
                # have seen this error, or the transport is now broken and ends the job at exit.
                raise local_error.error from None
            self._transport.fail()
            return local_error
        return None

    def _loop_over_supersteps(self) -> None:
        dataflow, digest = self._dataflow, self._plan.digest()
        previous_ops: Sequence[Any] = ()
        for superstep in self._plan.supersteps:
            self._superstep_start = start = perf_counter()
            self._spilled_before = self._env.budget.bytes_spilled
            self._peak_memory, self._env.running = PeakMemory(), superstep.ops
            buffer = min(
                self._env.buffer, max(self._env.budget.memory // _BUDGET_PER_SEND_BUFFER, 1)
            )
            # The channel's first round checks by the digest that all ranks have the same plan.
            self._channel = channel = self._transport.channel(buffer, digest, dataflow.deliver)
            # Each step below may join a round between batches, so the channel must exist first.
            if not previous_ops:
                dataflow.build()
            # The previous superstep's exchanges pass on the batches that they still hold.
            for op in previous_ops:
                dataflow.release(op)
            # Finishing a source reads it, and pushes its batches through the later operators. The
            # others then only yield what they held back.
            for op in superstep.ops:
                dataflow.finish(op, channel)
            # Rounds go on until no rank has anything left to send.
            channel.drain()
            # Broadcast rows went to one rank of each host, and are now put in shared memory.
            for op in superstep.ops:
                dataflow.share_within_hosts(op, self._transport)
            self._record_superstep(
                perf_counter() - start, self._env.budget.bytes_spilled - self._spilled_before
            )
            previous_ops = superstep.ops

    def _between_batches(self) -> None:
        """Joins a round if one is due, and samples the memory in use at intervals."""
        deferred_signals.check()
        self._channel.poll()
        if (now := perf_counter()) > self._next_sample:
            self._next_sample = now + _SECONDS_BETWEEN_SAMPLES
            self._peak_memory.sample()

    def _record_superstep(self, seconds: float, bytes_spilled: int) -> None:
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
                self._peak_memory.read(),
            )
        )

    def _commit(self, committers: Sequence[Task]) -> OperatorError | None:
        """Commits the operators in order. Stops at the first error, and returns it."""
        for task in committers:
            assert isinstance(task.operator, Committer)
            try:
                task.operator.commit()
            except BaseException as error:
                return with_origin(task.op.origin, error)
        return None

    def _reach_verdict(self, local_error: OperatorError | None) -> list[RankMeasure]:
        """Collective. Raises the error of the lowest failed rank, or returns all ranks' measures.

        A mismatch between the ranks' schemas counts as a failure too.
        """
        tasks = self._tasks.values()
        failure = local_error and Failure.of(self._env.rank, local_error.origin, local_error.error)
        schemas = {
            (task.number, map_step, origin): schema
            for task in tasks
            for (map_step, origin), schema in task.operator.schemas.items()
        }
        measure = RankMeasure(
            perf_counter() - self._start,
            pack_supersteps(self._measures),
            pack_operators(task.measure for task in tasks),
            {(t.number, name): n for t in tasks for name, n in t.operator.counts.items()},
            {(t.number, name): note for t in tasks for name, note in t.operator.notes.items()},
            pack_functions(self._env.functions.values(), self._env.rank),
        )
        reports = self._transport.allgather(pickle.dumps((failure, schemas, measure)))
        failures, all_schemas, measures = zip(*map(pickle.loads, reports), strict=True)
        if local_error and not isinstance(local_error.error, Exception | SystemExit):
            # An interrupt or a signal is raised unchanged on the rank that received it.
            raise local_error.error
        # A schema mismatch takes precedence, because it explains any failure downstream of it.
        if first_failure := _first_schema_mismatch(all_schemas) or next(
            filter(None, failures), None
        ):
            raise first_failure.as_error()
        return list(measures)


def abort_run(transport: Transport, origin: Origin, error: BaseException) -> NoReturn:
    """Joins the verdict and raises, on a rank that could not start its executor.

    This is collective in effect: each other rank joins the same verdict, either here or from an
    executor that it has already started.
    """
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


def _first_schema_mismatch(schemas: Sequence[dict[tuple[int, int, Origin], Any]]) -> Failure | None:
    """Returns a failure for the first rank whose columns differ from a lower rank's, if any.

    `schemas` has a dict for each rank, keyed by operator number, position of the function within
    a fused map, and origin.
    """
    first_seen: dict[tuple[int, int], Any] = {}
    for rank, rank_schemas in enumerate(schemas):
        for (task, map_step, origin), schema in rank_schemas.items():
            try:
                check_same_columns(first_seen.setdefault((task, map_step), schema), schema)
            except TypeError as error:
                return Failure.of(rank, origin, error.with_traceback(None))
    return None
