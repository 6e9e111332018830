"""Takes a graph through facts, lowering and execution, on the ranks that this process is one of."""

import functools
import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from mrgraph.data import wire
from mrgraph.driver.fingerprint import fingerprint
from mrgraph.driver.handle import Broadcast
from mrgraph.driver.machine_file import load_machine
from mrgraph.driver.metadata import collect_metadata
from mrgraph.driver.record import Run
from mrgraph.errors import MrgraphError
from mrgraph.ir.identity import structure_digest
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.scan import Scan
from mrgraph.ir.sources import Inspected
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
from mrgraph.runtime.memory.limits import default_memory
from mrgraph.runtime.transport.base import Transport
from mrgraph.runtime.transport.connect import connect
from mrgraph.settings import Settings

T = TypeVar("T")


class Engine:
    def __init__(self, transport: Transport, settings: Settings) -> None:
        self.transport = transport
        self.settings = settings
        self.rank, self.size = transport.rank, transport.size
        # Told of each run that succeeds.
        self.observe: Callable[[Plan, Measures], None] | None = None
        self._history = History()
        self._progress = Progress(settings.progress if self.rank == 0 else False)
        self._running = False

    @staticmethod
    def connect(comm: Any, settings: Settings) -> "Engine":
        """Collective if `comm` is given. An engine on that communicator, or on all ranks."""
        return Engine(connect(comm, settings.timeout), settings)

    @property
    def last_run(self) -> Run | None:
        return Run(self._history, writes=self.rank == 0) if self._history.entries else None

    @property
    def last_entry(self) -> Entry:
        return self._history.entries[-1]

    @functools.cached_property
    def budget(self) -> Budget:
        """Ask for it only once a call has been opened: hosts are not known before."""
        return Budget(self._memory(), self.settings.spill_dir)

    @functools.cached_property
    def machine(self) -> Machine:
        return load_machine()

    def _memory(self) -> int:
        hosts = self.transport.hosts
        return self.settings.memory or default_memory(hosts.count(hosts[self.rank]))

    def run(self, sinks: Sequence[Node], operation: str) -> list[Any]:
        """Collective. Each sink's result."""
        self._refuse_if_running(operation)
        sinks = simplify(sinks)
        self._running = True
        try:
            with signals_as_exceptions(), deferred_signals:
                self.transport.open(operation, structure_digest(sinks))
                start = perf_counter()
                plan, env = self._prepare(sinks)
                executor = Executor(plan, self.transport, env, perf_counter() - start)
                with self._progress.tracking(operation, plan, executor.position):
                    outcome = executor.run()
        finally:
            self._running = False
        measures = Measures.of_ranks(outcome.measures)
        entry = Entry(operation, sinks[0].origin.place, outline_plan(plan), measures)
        self._history = self._history.with_entry(entry)
        if self.observe:
            self.observe(plan, measures)
        return outcome.results

    def outline(self, sinks: Sequence[Node], stage: str, ranks: int | None) -> Outline:
        """Not collective: this rank gathers the facts itself."""
        sinks = simplify(sinks)
        context = self._planning_context([node for node in _inspected(sinks) if node.affects_plan])
        if ranks is not None and ranks != self.size:
            context = replace(context, hosts=(0,) * ranks)
        if stage == "optimized":
            return outline_graph(optimize(sinks, context))
        return outline_plan(lower(sinks, context))

    def estimate_resources(self, sinks: Sequence[Node]) -> ResourceEstimate:
        """Not collective. The planner's estimate of a run."""
        sinks = simplify(sinks)
        context = self._planning_context(_inspected(sinks))
        return estimate_resources(lower(sinks, context), context.memory)

    def decide(self, operation: str, digest: int, choose: Callable[[], T]) -> T:
        """Collective. What `choose` returns or raises on rank 0."""
        self._refuse_if_running(operation)
        self.transport.open(operation, digest)
        return self._from_rank_0(choose)

    def broadcast(self, value: T, root: int) -> Broadcast[T]:
        """Collective. If the root's value cannot be sent or some rank cannot load it, all raise."""
        self._refuse_if_running("broadcast")
        with signals_as_exceptions():
            self.transport.open("broadcast", root)
            pieces = self.collectively(lambda: _shareable(value) if self.rank == root else [])
            shared = self.transport.share(pieces, root)
            assert shared is not None
            return Broadcast(self.collectively(lambda: wire.decode_value(shared)))

    def collectively(self, attempt: Callable[[], T]) -> T:
        """Collective, within an open call. All ranks raise the first error that any one has."""
        try:
            outcome, failure = attempt(), b""
        except Exception as error:
            failure = pickle_error(error)
        if first := next(filter(None, self.transport.allgather(failure)), None):
            raise unpickle_error(first)
        return outcome

    def receives(self, root: int) -> bool:
        """Whether a result for `root` reaches this process."""
        return root == self.rank

    def close(self) -> None:
        """Collective."""
        self.transport.close()

    def _prepare(self, sinks: Sequence[Node]) -> tuple[Plan, Environment]:
        """Collective, within an open call."""
        try:
            with deferred_signals.suspended():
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
        )
        return plan, env

    def _planning_context(self, nodes: Sequence[Node]) -> PlanningContext:
        inspected = {node: collect_metadata(node, self.settings) for node in nodes}
        return PlanningContext(
            self.transport.hosts, self.settings, self._memory(), self.machine, inspected
        )

    def _agree_on_context(self, sinks: Sequence[Node]) -> tuple[str, PlanningContext]:
        """Collective. Rank 0's view of files and settings holds for all, and so does its error."""
        nodes = _inspected(sinks)
        copied = _copied(sinks) if self.size > 1 else []
        fingerprints = list(map(fingerprint, copied))

        def gather() -> tuple[str, PlanningContext, list[Any], list[int]]:
            context = self._planning_context(nodes)
            found = list(context.metadata.values())
            return os.urandom(8).hex(), replace(context, metadata={}), found, fingerprints

        run_id, context, found, agreed = self._from_rank_0(gather)
        for node, mine, theirs in zip(copied, fingerprints, agreed, strict=True):
            if mine != theirs:
                raise ValueError(
                    f"{node.origin.verb} at {node.origin.place} has other data on rank {self.rank}"
                    " than on rank 0, or another order: sort what comes from a set or a folder,"
                    " and seed random numbers. For each rank's own data, use from_local or"
                    " from_local_table"
                )
        return run_id, replace(context, metadata=dict(zip(nodes, found, strict=True)))

    def _from_rank_0(self, make: Callable[[], T]) -> T:
        """Collective, within an open call."""
        message = b""
        if self.rank == 0:
            try:
                message = pickle.dumps(make())
            except Exception as error:
                message = pickle.dumps(error)
        agreed: T = pickle.loads(self.transport.broadcast(message))
        if isinstance(agreed, Exception):
            raise agreed
        return agreed

    def _refuse_if_running(self, operation: str) -> None:
        if self._running:
            raise MrgraphError(f"{operation} is collective, so a running function cannot call it")


def _shareable(value: Any) -> list[memoryview]:
    """NumPy would pickle a strided array as a private copy for each rank."""
    if type(value) is np.ndarray and not value.flags.forc:
        value = np.ascontiguousarray(value)
    return wire.encode_value(value)


def _inspected(sinks: Sequence[Node]) -> list[Inspected]:
    return [node for node in post_order(sinks) if isinstance(node, Inspected)]


def _copied(sinks: Sequence[Node]) -> list[Scan]:
    """The sources of which every rank must have the same copy."""
    return [
        node
        for node in post_order(sinks)
        if isinstance(node, Scan) and node.source.replicated_data()
    ]
