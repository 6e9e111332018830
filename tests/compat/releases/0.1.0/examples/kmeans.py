"""Lloyd's k-means on the rows of a two-dimensional .npy file, from its first k rows.

mpiexec -n 4 python examples/kmeans.py points.npy 8
"""

import sys

import numpy as np

import mrgraph as mr

points = mr.read_npy(sys.argv[1], columns=["point"]).persist()
centres = np.array(points.take(int(sys.argv[2]))["point"].to_pylist())


def label(batch):
    distances = (centres**2).sum(axis=1) - 2 * batch["point"] @ centres.T
    return {"point": batch["point"], "cluster": distances.argmin(axis=1)}


# A closure reads its variables when the graph runs, so one graph serves every round.
means = points.map_batches(label).combine("cluster", centre=mr.mean("point"))
for _ in range(100):
    found, before = means.compute().to_pydict(), centres
    centres = before.copy()
    centres[found["cluster"]] = found["centre"]
    if np.allclose(centres, before, rtol=0, atol=1e-9):
        break

if mr.rank() == 0:
    np.savetxt(sys.stdout, centres)
