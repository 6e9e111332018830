"""Finds the densest region of a point cloud, and prints the mean position of its points.

    mpiexec -n 4 python examples/octree.py points.xyz 0.01

The second argument is the fraction of all points that a cell must hold to count as dense.
"""

import sys

import mrgraph as mr
from mrgraph.apps.octree import cluster

path, density = sys.argv[1], float(sys.argv[2])
points = mr.read_numbers(path, columns=["x", "y", "z"]).persist()
clusters = cluster(points, density=density)

# Every rank has the result, so the script can use it to build the next job. This one averages the
# points in the cell that has the most.
densest = clusters.cells[0]
for axis, low, high in zip("xyz", densest.low, densest.high, strict=True):
    points = points.filter((low <= mr.col(axis)) & (mr.col(axis) <= high))
centre = points.aggregate(x=mr.mean("x"), y=mr.mean("y"), z=mr.mean("z")).compute()

if mr.rank() == 0:
    print(f"level {clusters.level}: {len(clusters.cells)} dense cells")
    print(f"cell {densest.key} holds {densest.count} points")
    print("centre: {x:.4f} {y:.4f} {z:.4f}".format(**centre))
