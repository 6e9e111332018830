"""The engine, which collects a graph's metadata, lowers the graph to a plan, and runs the plan.

Each rank has its own `Engine`. A collective operation begins with `transport.open`, which checks
that all ranks are making the same call. Methods that need an *open operation* run only after that.
"""

import functools
import os
import pickle
from collections.abc import Callable, Hashable, Iterable, Sequence
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from mrgraph import driver
from mrgraph.data import wire
from mrgraph.driver.handle import Broadcast
from mrgraph.driver.hash_calls import hash_warnings
from mrgraph.driver.machine_file import load_machine
from mrgraph.driver.metadata import collect_metadata, collect_samples
from mrgraph.driver.record import Run
from mrgraph.driver.replicas import with_equal_constants, with_equal_sources
from mrgraph.driver.warn import warn
from mrgraph.errors import MrgraphError
from mrgraph.ir.constants import constants_by_node, nodes_with_own_rows
from mrgraph.ir.identity import structure_digest
from mrgraph.ir.map import Map, PickOutcomes
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.persist import Persist, PersistedHandle
from mrgraph.ir.sources import NodeWithMetadata
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.lower import lower
from mrgraph.lowering.physical.outline import Outline, outline_graph, outline_plan
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.resources import ResourceEstimate, estimate_resources
from mrgraph.lowering.rewrites import optimize, simplify
from mrgraph.report.progress import Progress
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.executor import Executor, abort_run
from mrgraph.runtime.execution.failure import pickle_error, unpickle_error
from mrgraph.runtime.execution.history import Entry, History
from mrgraph.runtime.execution.measures import Measures
from mrgraph.runtime.launch.signals import deferred_signals, signals_as_exceptions
from mrgraph.runtime.memory.budget import Budget
from mrgraph.runtime.memory.gc_threshold import raised_gc_threshold
from mrgraph.runtime.memory.limits import default_memory
from mrgraph.runtime.transport.base import Transport
from mrgraph.runtime.transport.connect import connect
from mrgraph.runtime.transport.local import LocalTransport
from mrgraph.settings import Settings

T = TypeVar("T")


class Engine:
    """Plans and runs graphs as one rank of a transport, and keeps the history of the runs."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        self.transport = transport
        self.settings = settings
        self.rank, self.size = transport.rank, transport.size
        # An optional callback, which is called after each successful run.
        self.observe: Callable[[Plan, Measures], None] | None = None
        # Whether each rank builds its own graph. Ranks that are sent one graph need not compare it.
        self.compares_graphs = self.size > 1
        self._history = History()
        self._progress = Progress(settings.progress if self.rank == 0 else False)
        self._running = False

    @staticmethod
    def connect(comm: Any, settings: Settings) -> "Engine":
        """Collective if `comm` is given. Returns an engine on `comm`, or on `MPI_COMM_WORLD`."""
        return Engine(connect(comm, settings.timeout), settings)

    @staticmethod
    def local(settings: Settings) -> "Engine":
        """Returns an engine of this process alone, which never starts MPI."""
        return Engine(LocalTransport(), settings)

    @property
    def last_run(self) -> Run | None:
        return Run(self._history, writes=self.rank == 0) if self._history.entries else None

    @property
    def last_entry(self) -> Entry:
        return self._history.entries[-1]

    @functools.cached_property
    def budget(self) -> Budget:
        """This rank's memory budget.

        It must not be read before the first operation is opened, because the hosts are not yet
        known.
        """
        return Budget(self._memory_limit(), self.settings.spill_dir)

    @functools.cached_property
    def machine(self) -> Machine:
        return load_machine()

    @functools.cached_property
    def _hash_seeds_differ(self) -> bool:
        """Collective the first time. Whether `hash` of text differs between the ranks."""
        return len(set(self.transport.allgather(b"%d" % hash("text")))) > 1

    def _memory_limit(self) -> int:
        """Returns the configured limit in bytes, or else this rank's share of its host's memory."""
        hosts = self.transport.hosts
        return self.settings.memory or default_memory(hosts.count(hosts[self.rank]))

    def run(self, sinks: Sequence[Node], operation: str) -> list[Any]:
        """Collective. Runs the graph, and returns the result of each sink."""
        self._check_not_running(operation)
        if not _has_sides(sinks):
            return self._run(sinks, operation)
        sides = self._agree_on_sides(sinks, operation)
        results = self._run(sides.sinks, operation)
        sides.keep()
        return results[: len(sinks)]

    def _run(self, sinks: Sequence[Node], operation: str) -> list[Any]:
        written, simplified = sinks, simplify(sinks)
        self._running = True
        try:
            with signals_as_exceptions(), deferred_signals:
                sinks = self._open_run(operation, sinks, simplified)
                checks_hashes = self.compares_graphs and self._hash_seeds_differ
                start = perf_counter()
                plan, env = self._prepare(sinks)
                executor = Executor(plan, self.transport, env, perf_counter() - start)
                with self._progress.tracking(operation, plan, executor.position):
                    outcome = executor.run()
        finally:
            self._running = False
        measures = Measures.of_ranks(outcome.measures)
        outline = outline_plan(plan, written, env.functions)
        entry = Entry(operation, sinks[0].origin.place, outline, measures)
        self._history = self._history.with_entry(entry)
        if self.observe:
            self.observe(plan, measures)
        warn([*measures.warnings, *hash_warnings(sinks if checks_hashes else ())], self.rank)
        return outcome.results

    def outline(
        self,
        sinks: Sequence[Node],
        stage: str,
        ranks: int | None,
        functions: Iterable[Hashable] = (),
    ) -> Outline:
        """Returns the outline of the optimized graph or of the physical plan, for display.

        This is not collective, so the calling rank collects the metadata itself. If `ranks` differs
        from the engine's size, the plan is for that many ranks on one host. `functions` is as in
        `outline_plan`.
        """
        written = self._with_own_sides(sinks)
        sinks = simplify(written)
        context = self._planning_context(
            sinks, [node for node in _nodes_with_metadata(sinks) if node.affects_plan]
        )
        if ranks is not None and ranks != self.size:
            context = context._replace(hosts=(0,) * ranks)
        if stage == "optimized":
            return outline_graph(optimize(sinks, context))
        return outline_plan(lower(sinks, context), written, functions)

    def estimate_resources(self, sinks: Sequence[Node]) -> ResourceEstimate:
        """Returns the planner's estimate of what a run would need. This is not collective."""
        sinks = simplify(self._with_own_sides(sinks))
        context = self._planning_context(sinks, _nodes_with_metadata(sinks))
        return estimate_resources(lower(sinks, context), context.memory)

    def decide(self, operation: str, digest: int, action: Callable[[], T]) -> T:
        """Collective. Calls `action` on rank 0. All ranks get its result or raise its error."""
        self._check_not_running(operation)
        self.transport.open(operation, digest)
        return self._call_on_rank_0(action)

    def broadcast(self, value: T, root: int) -> Broadcast[T]:
        """Collective. Returns a handle to the root's value on every rank.

        All ranks raise if the value cannot be serialized, or if any rank cannot load it.
        """
        self._check_not_running("broadcast")
        with signals_as_exceptions():
            self.transport.open("broadcast", root)
            pieces = self.collectively(
                lambda: _encode_for_sharing(value) if self.rank == root else []
            )
            shared = self.transport.share(pieces, root)
            assert shared is not None
            return Broadcast(self.collectively(lambda: wire.decode_value(shared)))

    def collectively(self, action: Callable[[], T]) -> T:
        """Collective. Calls `action` on every rank, and returns this rank's result.

        If any rank fails, all ranks raise the error of the lowest such rank. This needs an open
        operation.
        """
        try:
            result, failure = action(), b""
        except Exception as error:
            failure = pickle_error(error)
        if first_failure := next(filter(None, self.transport.allgather(failure)), None):
            raise unpickle_error(first_failure)
        return result

    def receives(self, root: int) -> bool:
        """Returns whether this process receives a result that is gathered to `root`."""
        return root == self.rank

    def close(self) -> None:
        """Collective. Closes the transport."""
        self.transport.close()

    def _can_read(self, handle: PersistedHandle) -> bool:
        """Returns whether a handle has the rows of this rank, in a context of this size."""
        return isinstance(handle.part, tuple) and handle.part[:2] == (self.rank, self.size)

    def _agree_on_sides(self, sinks: Sequence[Node], operation: str) -> "driver.sides.SidesPlan":
        """Collective. Plans which sides of each `try_map` a run reads, and which it keeps.

        Ranks may differ in what they have dropped, and in the contexts that they have been in.
        """
        picks, status = driver.sides.picks_in(sinks), driver.sides.Status
        own = pickle.dumps([status.of(pick, self._can_read) for pick in picks])
        with signals_as_exceptions(), deferred_signals:
            self.transport.open(operation, structure_digest(sinks, "sides"))
            by_pick = zip(*map(pickle.loads, self.transport.allgather(own)), strict=True)
        return driver.sides.SidesPlan(sinks, picks, list(map(status.common, by_pick)))

    def _with_own_sides(self, sinks: Sequence[Node]) -> Sequence[Node]:
        """Returns the graph that `run` would run, if all ranks had this one's `try_map` sides."""
        if not _has_sides(sinks):
            return sinks
        picks = driver.sides.picks_in(sinks)
        statuses = [driver.sides.Status.of(pick, self._can_read) for pick in picks]
        return driver.sides.SidesPlan(sinks, picks, statuses).sinks

    def _open_run(
        self, operation: str, sinks: Sequence[Node], simplified: Sequence[Node]
    ) -> Sequence[Node]:
        """Collective. Opens a run, and returns a simplified graph that is the same on all ranks."""
        for sink in sinks:
            if isinstance(sink, Persist):
                sink.handle.has_own_rows = sink.inputs[0] in nodes_with_own_rows([sink])
        constants = constants_by_node(sinks) if self.compares_graphs else {}
        self.transport.open(operation, structure_digest(simplified, bool(constants)))
        if constants and (chosen := with_equal_constants(self, sinks, constants)) is not sinks:
            simplified = simplify(chosen)
        return with_equal_sources(self, simplified) if self.compares_graphs else simplified

    def _prepare(self, sinks: Sequence[Node]) -> tuple[Plan, Environment]:
        """Collective. Returns the plan and this rank's environment. Needs an open operation."""
        try:
            with deferred_signals.suspended(), raised_gc_threshold():
                run_id, context = self._agree_on_context(sinks)
                plan = lower(sinks, context)
        except BaseException as error:
            abort_run(self.transport, sinks[0].origin, error)
        env = Environment(
            self.rank,
            self.size,
            context.settings,
            self.budget,
            context.buffer,
            run_id,
            context.hosts,
            plan.required_partitioners(),
        )
        return plan, env

    def _planning_context(self, sinks: Sequence[Node], nodes: Sequence[Node]) -> PlanningContext:
        """Returns this rank's planning context, after collecting the metadata of `nodes`."""
        metadata = {node: collect_metadata(node, self.settings) for node in nodes}
        hosts, samples = self.transport.hosts, collect_samples(sinks, metadata)
        return PlanningContext(
            hosts, self.settings, self._memory_limit(), self.machine, metadata, samples
        )

    def _agree_on_context(self, sinks: Sequence[Node]) -> tuple[str, PlanningContext]:
        """Collective. Returns a new run id and rank 0's planning context.

        All ranks use rank 0's view of the files and settings, or raise its error.
        """
        nodes = post_order(sinks)

        def collect() -> tuple[str, PlanningContext]:
            context = self._planning_context(sinks, _nodes_with_metadata(sinks))
            # Nodes compare by identity, so each is sent as its position in the graph.
            numbers = {node: number for number, node in enumerate(nodes)}
            return os.urandom(8).hex(), _with_keys(context, numbers)

        run_id, context = self._call_on_rank_0(collect)
        return run_id, _with_keys(context, nodes)

    def _call_on_rank_0(self, action: Callable[[], T]) -> T:
        """Collective. Does the work of `decide` in an operation that is already open."""
        message = b""
        if self.rank == 0:
            try:
                message = pickle.dumps(action())
            except Exception as error:
                message = pickle.dumps(error)
        result: T = pickle.loads(self.transport.broadcast(message))
        if isinstance(result, Exception):
            raise result
        return result

    def _check_not_running(self, operation: str) -> None:
        if self._running:
            raise MrgraphError(f"{operation} is collective, so it cannot be called during a run")


def _encode_for_sharing(value: Any) -> list[memoryview]:
    """Serializes a value for a broadcast.

    A strided array is made contiguous first. Otherwise NumPy would pickle it in-band, and each rank
    would get a private copy.
    """
    if type(value) is np.ndarray and not value.flags.forc:
        value = np.ascontiguousarray(value)
    return wire.encode_value(value)


def _has_sides(sinks: Sequence[Node]) -> bool:
    steps = (step for node in post_order(sinks) if isinstance(node, Map) for step in node.steps)
    return any(isinstance(step, PickOutcomes) and step.side for step in steps)


def _nodes_with_metadata(sinks: Sequence[Node]) -> list[NodeWithMetadata]:
    return [node for node in post_order(sinks) if isinstance(node, NodeWithMetadata)]


def _with_keys(context: PlanningContext, new_keys: Any) -> PlanningContext:
    """Returns the context with `new_keys[key]` in place of each key of its mappings."""
    return context._replace(
        metadata={new_keys[key]: value for key, value in context.metadata.items()},
        samples={new_keys[key]: value for key, value in context.samples.items()},
    )
