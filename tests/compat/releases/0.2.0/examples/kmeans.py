"""Clusters the rows of a two-dimensional .npy file with k-means (Lloyd's algorithm).

    mpiexec -n 4 python examples/kmeans.py points.npy 8

The second argument is k. The first k rows are the initial centres, and the final ones are printed.
"""

import sys

import numpy as np

import mrgraph as mr

points = mr.read_npy(sys.argv[1], columns=["point"]).persist()
centres = np.array(points.take(int(sys.argv[2]))["point"].to_pylist())


def assign_clusters(batch):
    """Labels each point in a batch with the index of its nearest centre."""
    # These squared distances leave out the point's own norm, which is the same for every centre.
    distances = (centres**2).sum(axis=1) - 2 * batch["point"] @ centres.T
    return {"point": batch["point"], "cluster": distances.argmin(axis=1)}


# `assign_clusters` reads `centres` when the graph runs, so every iteration can reuse one graph.
means = points.map_batches(assign_clusters).combine("cluster", centre=mr.mean("point"))
for _ in range(100):
    new_means, old_centres = means.compute().to_pydict(), centres
    centres = old_centres.copy()
    centres[new_means["cluster"]] = new_means["centre"]
    if np.allclose(centres, old_centres, rtol=0, atol=1e-9):
        break

if mr.rank() == 0:
    np.savetxt(sys.stdout, centres)
