"""Which points lie in the dense cells."""

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph.apps.octree._cube import Cube
from mrgraph.apps.octree._search import Clusters


def members(points: mr.Table, cube: Cube, found: Clusters) -> mr.Table:
    """`key`, `file`, `position` and `energy`, in the order of the cells and then of the files."""
    cells = {
        "cell": np.array([int(cell.key or "0", 8) for cell in found.cells], np.int64),
        "order": np.arange(len(found.cells)),
        "key": pa.array([cell.key for cell in found.cells], pa.string()),
    }
    placed = points.select("file", "position", "energy", cell=cube.key(found.level))
    inside = placed.merge(mr.from_table(cells), on="cell")
    return inside.sort(["order", "file", "position"]).select("key", "file", "position", "energy")
