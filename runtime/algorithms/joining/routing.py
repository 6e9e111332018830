"""Routings, which send the rows of a join to ranks so that any two rows that may match meet.

This module has the base class, and the broadcast and grid routings. Hash routing is in `hot_keys`,
and range routing is in `ranges`.
"""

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
    """A rule for addressing rows, chosen once from the runtime statistics of both sides.

    Every rank has its own, identical copy.
    """

    # Whether every row ends up on the rank that the merge's partitioning assigns to its key.
    keeps_partitioning = False

    def describe(self) -> str:
        """Returns a description for the run record."""
        raise NotImplementedError

    def shuffles(self, side: int) -> bool:
        """Returns whether this side is repartitioned, and so counts as a shuffle."""
        return True

    def moves(self, side: int) -> bool:
        """Returns whether any of this side's rows may leave their rank."""
        return True

    def replicated_keys(self, side: int) -> keys.KeyIndex | None:
        """Returns the hot keys whose rows on this side are replicated to all ranks, if any."""
        return None

    def route(self, sender: "Sender", batch: Batch) -> Iterator[Batch]:
        """Yields the rows in batches that are addressed to their destination ranks."""
        raise NotImplementedError


class Sender:
    """The state that one rank needs to route one side of a merge."""

    def __init__(self, spec: JoinSpec, side: int, env: Environment, in_order: bool) -> None:
        self.spec, self.side, self.rank, self.ranks = spec, side, env.rank, env.ranks
        # Whether each destination must receive its rows in their input order.
        self.in_order = in_order
        self.random = QuasiRandom(2 * env.rank + side)

    def spread(self, rows: int, choices: int) -> Rows:
        """Returns a number below `choices` for each row, distributed evenly."""
        return (self.random.draw(rows) * choices).astype(np.uint32)


class BroadcastRouting(Routing):
    """Replicates one side to every rank, and leaves the other side where it is."""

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


class GridRouting(Routing):
    """Routes a join without keys over a two-dimensional grid of ranks (the 1-Bucket join).

    A left row is replicated along one grid row, and a right row along one grid column, so each pair
    meets on exactly one rank.
    """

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
        for line, rows in keys.scatter(batch, sender.spread(batch.rows, len(lines)), len(lines)):
            yield rows.addressed(lines[line])
