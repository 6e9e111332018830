"""The base classes of all operators."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from mrgraph.data.batch import Batch
from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.algorithms.inferred_types import InferredTypes
from mrgraph.runtime.environment import Environment

OpT = TypeVar("OpT", bound=Op)


class Operator(Generic[OpT]):
    """Runs a physical operator on one rank. It takes batches and never communicates.

    An operator yields its output. Each batch goes all the way downstream before the next one is
    requested, so an operator holds only one output batch at a time. `push` may yield only for a
    streaming port.
    """

    # Whether its input may have tuple columns. Any other operator gets them as lists of tuples.
    takes_tuple_columns = False
    # Whether its input may have encoded columns. Any other operator gets their plain values.
    takes_encoded = False
    # Whether it gets the markers among its input's batches.
    takes_markers = False

    def __init__(self, op: OpT, env: Environment) -> None:
        self.op = op
        self.env = env
        # These go into the run record. Counts are summed over the ranks, and notes describe choices
        # that were made at run time.
        self.counts: Counter[str] = Counter()
        self.notes: dict[str, str | tuple[Origin, str]] = {}
        # The columns that users' functions returned, keyed by the step that called the function and
        # its origin. The run fails if they differ between ranks.
        self.schemas: dict[tuple[int, Origin], Any] = {}
        # One entry for each step that infers its column types, in order. When the input has ended,
        # each in turn learns what the other ranks know, and gets a call of `release_inferred`.
        self.inferred_types: list[InferredTypes] = []
        # An operator sets this when it wants no more input. Its sources then stop early if they
        # can.
        self.needs_no_input = False
        # Whether all its consumers take tuple columns. This is set after construction.
        self.feeds_tuple_columns = False

    def warn(self, topic: str, message: str) -> None:
        """Asks for a warning when the run has succeeded.

        An operator gives one warning for each topic: the first that its lowest rank asked for.
        """
        self.notes.setdefault(topic, (self.op.origin, message))

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        """Takes one batch of the input numbered `port`, and yields any output that is ready."""
        raise NotImplementedError

    def pull(self, batches: Iterator[Batch]) -> Iterable[Batch]:
        """Takes all input as an iterator, and yields all output. Used if `op.pulls` is true."""
        raise NotImplementedError

    def release_inferred(self, index: int) -> Iterable[Batch]:
        """Yields the output that has waited for the types of `inferred_types[index]`."""
        return self.inferred_types[index].release()

    def finish(self) -> Iterable[Batch]:
        """Yields the remaining output once all input has arrived. A source yields its data here."""
        return ()

    def progress(self) -> float | None:
        """Returns the fraction of its output that is done, if known. Any thread may call this."""

    def finished_work(self) -> tuple[float, int] | None:
        """Returns the fraction of its rows that all ranks are done with, and their number.

        It is None if that is unknown. Any thread may call this.
        """

    def result(self) -> Any:
        """Returns a sink's result to the user's script, after the run has succeeded."""

    def close(self) -> None:
        """Frees everything but the result, after `finish` or a failure. It may be called twice."""


class Committer(Operator[OpT]):
    """An operator with effects outside the run, which must happen only if the run succeeds."""

    def commit(self) -> None:
        """Applies the effects. It is called once every rank has run the whole plan successfully."""

    def roll_back(self) -> None:
        """Undoes the effects after the run or a commit has failed.

        Every rank has closed its operators by then.
        """
