import numpy as np

import mrgraph as mr
from mrgraph.apps.octree import cluster

rng = np.random.default_rng(0)
cloud = np.concatenate([rng.uniform(-1, 1, (900, 3)), rng.normal(0.3, 0.001, (100, 3))])
points = mr.from_table(dict(zip("xyz", cloud.T)))
result = cluster(points, density=0.1, bounds=(-1, 1))
assert result.cells[0].count == 100 and result.cells[0].low[0] < 0.3 < result.cells[0].high[0]
