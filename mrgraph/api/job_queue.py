"""Jobs that run in order of a dynamic priority, and share their scans."""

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
    """A submitted job. `priority` is what it had when it was picked, and None until then."""

    def __init__(self, place: str) -> None:
        self.priority: float | None = None
        self._place = place
        self._value: T
        self._error: Exception | None = None
        self._done = False

    def __repr__(self) -> str:
        state = "failed" if self._error else "done" if self._done else "waiting"
        return f"<{state} job from {self._place}>"

    def result(self) -> T:
        """What `compute()` would have returned or raised. Not collective."""
        if not self._done:
            raise RuntimeError(f"the job submitted at {self._place} is waiting: run() its queue")
        if self._error:
            raise self._error
        return self._value


@dataclass(eq=False)
class _Entry:
    job: Job[Any]
    item: Lazy[Any]
    sink: Node
    fee: float
    submitted: float
    deadline: float
    size: float | None
    memory: int | None

    @cached_property
    def resources(self) -> ResourceEstimate:
        """The planner's estimate, but for what the user gave."""
        try:
            size, memory, room = current_engine().estimate_resources([self.sink])
        except Exception:
            # A job that cannot be planned runs alone, and raises then on all ranks.
            return ResourceEstimate(self.size or math.inf, math.inf, 0)
        return ResourceEstimate(self.size or max(size, 1), self.memory or memory, room)

    @cached_property
    def inputs(self) -> set[Any]:
        """Those that it can share. A failed run is repeated, which an iterator does not allow."""
        sources = [node for node in post_order([self.sink]) if not node.inputs]
        if any(isinstance(s, FromLocal) and isinstance(s.local.records, Iterator) for s in sources):
            return set()
        return set(map(sharing_key, sources))

    def bid(self, now: float) -> PriorityInputs:
        waited = max(now - self.submitted, 0)
        return PriorityInputs(self.fee, self.resources.size, waited, self.deadline - waited)


class JobQueue:
    """Picks jobs by `weights[0] * z(fee / size) + weights[1] * z(urgency)`, highest first.

    Urgency is the seconds waited over one plus the seconds left, and `z` is the standard score
    among the waiting jobs. `clock` gives seconds; only rank 0's counts.
    """

    def __init__(
        self, weights: Sequence[float] = (0.5, 0.5), *, clock: Callable[[], float] = time.monotonic
    ) -> None:
        check_callable("JobQueue", clock)
        checked = [_number("a weight", weight, least=0) for weight in weights]
        if len(checked) != 2 or not math.isclose(sum(checked), 1):
            raise ValueError(f"weights must be two numbers that sum to 1, not {weights!r}")
        self._weights, self._clock = (checked[0], checked[1]), clock
        self._waiting: list[_Entry] = []

    def submit(
        self,
        item: Lazy[T],
        *,
        fee: float = 0,
        deadline: float | None = None,
        size: float | str | None = None,
        memory: int | str | None = None,
    ) -> Job[T]:
        """Queues a collection or a lazy value. Every rank must submit the same jobs in one order.

        `deadline` is in seconds from now. `size` is the bytes of its input and `memory` the bytes
        that it needs on a rank; the planner estimates those not given.
        """
        if not isinstance(item, Lazy):
            raise TypeError(f"submit takes a collection or a lazy value, not {type(item).__name__}")
        origin = caller_origin("submit")
        entry = _Entry(
            Job(origin.place),
            item,
            item._sink(origin, None),
            fee=_number("fee", fee, least=0),
            submitted=self._clock(),
            deadline=math.inf if deadline is None else _number("deadline", deadline),
            size=_size(size),
            memory=_bytes("memory", memory),
        )
        self._waiting.append(entry)
        return entry.job

    def run(self) -> list[Job[Any]]:
        """Collective. Runs all waiting jobs, and returns them in the order picked.

        A job that fails keeps its error for `result()`, and the others go on.
        """
        order = []
        while self._waiting:
            picked = current_engine().decide("JobQueue.run", len(self._waiting), self._pick)
            entries = [self._waiting[number] for number in picked]
            for entry, priority in zip(entries, picked.values(), strict=True):
                entry.job.priority = priority
            try:
                _run_together(entries)
            finally:
                self._waiting = [entry for entry in self._waiting if not entry.job._done]
            order += [entry.job for entry in entries]
        return order

    def _pick(self) -> dict[int, float]:
        """The best job, then those admitted to its run: their places and priorities."""
        waiting, now = self._waiting, self._clock()
        scores = priorities([entry.bid(now) for entry in waiting], self._weights)
        best, *others = sorted(range(len(waiting)), key=lambda number: -scores[number])
        picked = {best: scores[best]}
        free = waiting[best].resources.room - waiting[best].resources.memory
        for number in others:
            entry = waiting[number]
            if entry.resources.memory <= free and entry.inputs & waiting[best].inputs:
                picked[number] = scores[number]
                free -= entry.resources.memory
        return picked


def _run_together(entries: Sequence[_Entry]) -> None:
    """Collective. A run fails on all ranks alike, so all go on to halve it, down to the culprit."""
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
        failure = None  # Its traceback holds the run's data.
        _run_together(entries[: len(entries) // 2])
        _run_together(entries[len(entries) // 2 :])


def _number(name: str, value: Any, least: float = -math.inf) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r:.80}")
    if not math.isfinite(value) or float(value) < least:
        wanted = "finite" if least == -math.inf else f"finite and at least {least}"
        raise ValueError(f"{name} must be {wanted}, not {value!r}")
    return float(value)


def _bytes(name: str, size: float | str | None) -> int | None:
    try:
        return None if size is None else parse_size(size)
    except ValueError as error:
        raise ValueError(f"{name}={size!r}: {error}") from None


def _size(size: float | str | None) -> float | None:
    """Only ratios of sizes matter, so a queue that gives them all may use any unit."""
    if size is None or isinstance(size, str):
        return _bytes("size", size)
    if _number("size", size) <= 0:
        raise ValueError(f"size must be positive, not {size!r}")
    return float(size)
