"""The ways to bring rows that may match to one rank."""

from collections.abc import Iterator, Sequence

import numpy as np

from mrgraph.data import keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.lowering.cost.grid import Grid
from mrgraph.runtime.algorithms.joining.spec import JoinSpec
from mrgraph.runtime.algorithms.sorting import QuasiRandom
from mrgraph.runtime.environment import Environment


class Routing:
    """Chosen once from a survey of both sides. Every rank then has an equal copy of its own."""

    # Equal keys end up on the rank that the merge's partitioning names.
    keeps_partitioning = False

    def describe(self) -> str:
        """For the run record."""
        raise NotImplementedError

    def shuffles(self, side: int) -> bool:
        """Whether this side's rows are dealt out among the ranks."""
        return True

    def moves(self, side: int) -> bool:
        """Whether any of this side's rows leave their rank."""
        return True

    def copied_keys(self, side: int) -> keys.KeyIndex | None:
        """See `Terms.copied`."""
        return None

    def route(self, sender: "Sender", batch: Batch) -> Iterator[Batch]:
        """The rows as addressed batches."""
        raise NotImplementedError


class Sender:
    """One side of a merge, on one rank."""

    def __init__(self, spec: JoinSpec, side: int, env: Environment, in_order: bool) -> None:
        self.spec, self.side, self.rank, self.ranks = spec, side, env.rank, env.ranks
        # Each rank must get its rows in the order in which they come.
        self.in_order = in_order
        self.lots = QuasiRandom(2 * env.rank + side)

    def deal(self, rows: int, hands: int) -> Rows:
        """A number below `hands` for each row, evenly."""
        return (self.lots.draw(rows) * hands).astype(np.uint32)


class Broadcast(Routing):
    def __init__(self, side: int, reason: str) -> None:
        self._side, self._reason = side, reason

    def describe(self) -> str:
        return f"broadcast the {('left', 'right')[self._side]} side: {self._reason}"

    def shuffles(self, side: int) -> bool:
        return False

    def moves(self, side: int) -> bool:
        return side == self._side

    def route(self, sender: Sender, batch: Batch) -> Iterator[Batch]:
        yield batch.addressed(range(sender.ranks) if self.moves(sender.side) else (sender.rank,))


class OnGrid(Routing):
    """A left row goes along one row of the grid, and a right row down one column."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._lines: Sequence[list[list[int]]] = [
            [grid.ranks_at({axis: line}) for line in range(length)]
            for axis, length in enumerate(grid.shape)
        ]

    def describe(self) -> str:
        return f"grid {self._grid}"

    def route(self, sender: Sender, batch: Batch) -> Iterator[Batch]:
        lines = self._lines[sender.side]
        for line, rows in keys.scatter(batch, sender.deal(batch.rows, len(lines)), len(lines)):
            yield rows.addressed(lines[line])
