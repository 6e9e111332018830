"""What an operator is, and what it may know of the run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from mrgraph.data.batch import Batch
from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.environment import Environment

OpT = TypeVar("OpT", bound=Op)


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
        self.needs_no_input = False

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
