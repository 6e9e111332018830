"""A queue that runs jobs in order of a dynamic priority, and lets them share scans.

Rank 0 picks the waiting job with the highest priority. Other jobs that read one of the same sources
join its run, as long as their estimated memory fits.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Generic, TypeVar

from mrgraph.api.arguments import check_callable
from mrgraph.api.lazy import Lazy
from mrgraph.driver.current import current_engine
from mrgraph.driver.priority import PriorityInputs, priorities
from mrgraph.errors import CollectiveError
from mrgraph.ir.identity import sharing_key
from mrgraph.ir.node import Node, caller_origin, post_order
from mrgraph.ir.sources import FromLocal
from mrgraph.lowering.resources import ResourceEstimate
from mrgraph.settings import parse_size

T = TypeVar("T")


class Job(Generic[T]):
    """A job that was submitted to a `JobQueue`.

    `priority` is the priority that the job had when it was picked to run, and None until then.
    """

    def __init__(self, location: str) -> None:
        self.priority: float | None = None
        self._location = location
        self._value: T
        self._error: Exception | None = None
        self._done = False

    def __repr__(self) -> str:
        state = "failed" if self._error else "done" if self._done else "waiting"
        return f"<{state} job from {self._location}>"

    def result(self) -> T:
        """Returns or raises what `compute()` would have. It is not collective.

        It raises RuntimeError if the job has not run yet.
        """
        if not self._done:
            raise RuntimeError(f"the job submitted at {self._location} is waiting: run() its queue")
        if self._error:
            raise self._error
        return self._value


@dataclass(eq=False)
class _QueuedJob:
    """A waiting job, with the arguments that it was submitted with."""

    job: Job[Any]
    item: Lazy[Any]
    sink: Node
    fee: float
    submitted_at: float
    # This is in seconds after `submitted_at`.
    deadline: float
    size: float | None
    memory: int | None

    @cached_property
    def resources(self) -> ResourceEstimate:
        """The planner's estimate, overridden by any size or memory that the user gave."""
        try:
            size, memory, memory_limit = current_engine().estimate_resources([self.sink])
        except Exception:
            # A job that cannot be planned runs alone, and then raises its error on all ranks.
            return ResourceEstimate(self.size or math.inf, math.inf, 0)
        return ResourceEstimate(self.size or max(size, 1), self.memory or memory, memory_limit)

    @cached_property
    def shareable_sources(self) -> set[Any]:
        """The sharing keys of the sources that this job can read together with other jobs.

        A job that reads an iterator shares nothing, because a shared run is repeated if it fails,
        and an iterator can be read only once.
        """
        sources = [node for node in post_order([self.sink]) if not node.inputs]
        if any(isinstance(s, FromLocal) and isinstance(s.local.records, Iterator) for s in sources):
            return set()
        return set(map(sharing_key, sources))

    def priority_inputs(self, now: float) -> PriorityInputs:
        waited = max(now - self.submitted_at, 0)
        return PriorityInputs(self.fee, self.resources.size, waited, self.deadline - waited)


class JobQueue:
    """A queue that runs the submitted jobs in order of priority, highest first.

    A job's priority is `weights[0] * z(fee / size) + weights[1] * z(urgency)`. Its urgency is
    `seconds waited / (1 + seconds left)`, and `z` is the standard score among the waiting jobs.
    `clock` returns the time in seconds, and only rank 0's clock affects the order.
    """

    def __init__(
        self, weights: Sequence[float] = (0.5, 0.5), *, clock: Callable[[], float] = time.monotonic
    ) -> None:
        check_callable("JobQueue", clock)
        checked = [_check_number("a weight", weight, minimum=0) for weight in weights]
        if len(checked) != 2 or not math.isclose(sum(checked), 1):
            raise ValueError(f"weights must be two numbers that sum to 1, not {weights!r}")
        self._weights, self._clock = (checked[0], checked[1]), clock
        self._waiting: list[_QueuedJob] = []

    def submit(
        self,
        item: Lazy[T],
        *,
        fee: float = 0,
        deadline: float | None = None,
        size: float | str | None = None,
        memory: int | str | None = None,
    ) -> Job[T]:
        """Queues a collection or a lazy value, and returns a `Job` that will hold its result.

        Every rank must submit the same jobs in the same order. A higher `fee` raises the priority,
        and `deadline` is in seconds from this call. `size` is the bytes of the job's input, and
        `memory` is the bytes that it needs per rank. The planner estimates these two if they are
        omitted.
        """
        if not isinstance(item, Lazy):
            raise TypeError(f"submit takes a collection or a lazy value, not {type(item).__name__}")
        origin = caller_origin("submit")
        entry = _QueuedJob(
            Job(origin.place),
            item,
            item._sink(origin, None),
            fee=_check_number("fee", fee, minimum=0),
            submitted_at=self._clock(),
            deadline=math.inf if deadline is None else _check_number("deadline", deadline),
            size=_parse_job_size(size),
            memory=_parse_bytes("memory", memory),
        )
        self._waiting.append(entry)
        return entry.job

    def run(self) -> list[Job[Any]]:
        """Collective. Runs all waiting jobs, and returns them in the order they were picked.

        A job that fails keeps its error for `result()` to raise, and the other jobs still run.
        """
        order = []
        while self._waiting:
            picked = current_engine().decide("JobQueue.run", len(self._waiting), self._pick)
            entries = [self._waiting[index] for index in picked]
            for entry, priority in zip(entries, picked.values(), strict=True):
                entry.job.priority = priority
            try:
                _run_together(entries)
            finally:
                self._waiting = [entry for entry in self._waiting if not entry.job._done]
            order += [entry.job for entry in entries]
        return order

    def _pick(self) -> dict[int, float]:
        """Picks the job with the highest priority, and then the jobs that can share its run.

        The result maps each picked job's index in the waiting list to its priority.
        """
        waiting, now = self._waiting, self._clock()
        scores = priorities([entry.priority_inputs(now) for entry in waiting], self._weights)
        best, *others = sorted(range(len(waiting)), key=lambda index: -scores[index])
        picked = {best: scores[best]}
        available_bytes = waiting[best].resources.memory_limit - waiting[best].resources.memory
        for index in others:
            entry = waiting[index]
            if (
                entry.resources.memory <= available_bytes
                and entry.shareable_sources & waiting[best].shareable_sources
            ):
                picked[index] = scores[index]
                available_bytes -= entry.resources.memory
        return picked


def _run_together(entries: Sequence[_QueuedJob]) -> None:
    """Collective. Runs jobs as one graph, and stores each job's result or error.

    If the run fails, each half of the jobs is run again, until the failing jobs are isolated. A run
    fails on all ranks or on none, so all ranks take the same steps.
    """
    failure = None
    try:
        results = current_engine().run([entry.sink for entry in entries], "JobQueue.run")
    except CollectiveError:
        raise
    except Exception as error:
        failure = error
    if failure is None:
        for entry, result in zip(entries, results, strict=True):
            try:
                entry.job._value = entry.item._value(result)
            except Exception as error:
                entry.job._error = error
            entry.job._done = True
    elif len(entries) == 1:
        entries[0].job._error, entries[0].job._done = failure, True
    else:
        failure = None  # The traceback would keep the failed run's data in memory.
        _run_together(entries[: len(entries) // 2])
        _run_together(entries[len(entries) // 2 :])


def _check_number(name: str, value: Any, minimum: float = -math.inf) -> float:
    """Returns `value` as a float, and raises unless it is finite and at least `minimum`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r:.80}")
    if not math.isfinite(value) or float(value) < minimum:
        requirement = "finite" if minimum == -math.inf else f"finite and at least {minimum}"
        raise ValueError(f"{name} must be {requirement}, not {value!r}")
    return float(value)


def _parse_bytes(name: str, size: float | str | None) -> int | None:
    try:
        return None if size is None else parse_size(size)
    except ValueError as error:
        raise ValueError(f"{name}={size!r}: {error}") from None


def _parse_job_size(size: float | str | None) -> float | None:
    """Parses a job's size, which is a positive number or text such as `"256MB"`.

    Only the ratios between sizes matter, so a user who gives every job's size may use any unit.
    """
    if size is None or isinstance(size, str):
        return _parse_bytes("size", size)
    if _check_number("size", size) <= 0:
        raise ValueError(f"size must be positive, not {size!r}")
    return float(size)
