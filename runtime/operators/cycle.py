"""The routing of a hypercube (Shares) join, which runs a cyclic chain of merges in one shuffle.

The ranks are the cells of a grid. See `lowering.rewrites.grid_cycles`.
"""

from collections.abc import Iterator

import numpy as np

from mrgraph.data import keys
from mrgraph.data.batch import Batch
from mrgraph.lowering.cost.grid import Grid
from mrgraph.lowering.rules import cycle as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator


class ToCells(Operator[physical.ToCells]):
    """Hashes each row to coordinates on some axes, and replicates it along the other axes."""

    def __init__(self, op: physical.ToCells, env: Environment) -> None:
        super().__init__(op, env)
        grid, axes = Grid(op.table.shape), [axis for axis, _ in op.table.axis_keys]
        # The ranks for each combination of coordinates, in row-major order.
        self._cells = [
            grid.ranks_at(dict(zip(axes, coordinates, strict=True)))
            for coordinates in np.ndindex(*(grid.shape[axis] for axis in axes))
        ]

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        table = self.op.table
        batch = batch.select(table.names)
        if not batch.rows:
            yield batch
            return
        combination = np.zeros(batch.rows, np.uint32)
        for axis, names in table.axis_keys:
            combination *= table.shape[axis]
            # Negative salts keep these hashes independent of the local join's, which uses positive
            # salts to partition its rows.
            combination += keys.buckets([batch[n] for n in names], table.shape[axis], -1 - axis)
        for number, rows in keys.scatter(batch, combination, len(self._cells)):
            yield rows.addressed(self._cells[number])
