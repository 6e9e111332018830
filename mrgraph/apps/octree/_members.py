"""Lists the points that lie in the dense cells, for `mrgraph octree --members`."""

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph.apps.octree._search import Clusters, Search


def members(points: mr.Table, search: Search, clusters: Clusters) -> mr.Table:
    """Returns the `key`, `file`, `position` and `energy` of each point in a dense cell.

    The rows are in the order of `clusters.cells`, and then sorted by file and position.
    """
    cells = {
        "cell": np.array(search.cell_keys, np.int64),
        "order": np.arange(len(clusters.cells)),
        "key": pa.array([cell.key for cell in clusters.cells], pa.string()),
    }
    key = search.grid.key(clusters.level + search.grid.extra_levels)
    with_cells = points.select("file", "position", "energy", cell=key)
    in_dense_cells = with_cells.merge(mr.from_table(cells), on="cell")
    return in_dense_cells.sort(["order", "file", "position"]).select(
        "key", "file", "position", "energy"
    )
