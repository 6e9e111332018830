"""What an operator is, and what it may know of the run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Generic, TypeVar

from mrgraph.logical.node import Origin
from mrgraph.lowering.physical import Op
from mrgraph.runtime.batch import Batch
from mrgraph.runtime.memory import Budget
from mrgraph.settings import Settings

OpT = TypeVar("OpT", bound=Op)


@dataclass
class Environment:
    """One rank's view of one run."""

    rank: int
    ranks: int
    settings: Settings
    budget: Budget
    # The send buffer's bytes: the same on all ranks.
    buffer: int = 1 << 24
    # The same on all ranks, and unlike any other run's.
    run_id: str = ""
    # Each rank's host.
    hosts: tuple[int, ...] = (0,)
    # Operators that chose at run time not to keep their partitioning.
    scattered: set[Op] = field(default_factory=set)
    # Operators are made in the plan's order, so numbers that they draw then are alike on all ranks.
    serials: Iterator[int] = field(default_factory=count)
    # State that an operator leaves for those of later supersteps.
    shared: dict[Op, Any] = field(default_factory=dict)

    @property
    def batch_bytes(self) -> int:
        """About how large a batch in flight should be."""
        return max(1, min(1 << 20, self.budget.memory // 64))

    def share(self, total: int) -> range:
        """This rank's stretch of `total` things in a row."""
        return range(total * self.rank // self.ranks, total * (self.rank + 1) // self.ranks)


class Operator(Generic[OpT]):
    """Runs a physical operator on one rank. It takes batches and never communicates.

    Output is yielded, and each batch goes all the way downstream before the next is asked for, so
    an operator holds one at a time. Only a streaming port's `push` may yield.
    """

    def __init__(self, op: OpT, env: Environment) -> None:
        self.op = op
        self.env = env
        # For the run record: counts that add up over ranks, and choices made at run time.
        self.counts: Counter[str] = Counter()
        self.notes: dict[str, str] = {}
        # Columns that users' functions gave, by the step that called them. Ranks must agree.
        self.schemas: dict[tuple[int, Origin], Any] = {}
        # Set it to say that no more input is wanted; sources then stop early if they can.
        self.satisfied = False

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        raise NotImplementedError

    def pull(self, batches: Iterator[Batch]) -> Iterable[Batch]:
        """Stands for both `push` and `finish`, if the physical operator pulls."""
        raise NotImplementedError

    def finish(self) -> Iterable[Batch]:
        """All input has arrived. A source yields its data here."""
        return ()

    def result(self) -> Any:
        """What a sink hands back to the script, after the run has succeeded."""

    def close(self) -> None:
        """Frees all but its result, after `finish` or a failure. It may be called twice."""


class Committer(Operator[OpT]):
    """An operator with effects outside the run, which must happen on success only."""

    def commit(self) -> None:
        """Every rank has finished the whole plan without failure."""

    def roll_back(self) -> None:
        """The run or a commit failed, and every rank has closed its operators."""
