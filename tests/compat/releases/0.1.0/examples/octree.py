"""The densest region of a cloud of points.

mpiexec -n 4 python examples/octree.py points.xyz 0.01
"""

import sys

import mrgraph as mr
from mrgraph.apps.octree import cluster

path, density = sys.argv[1], float(sys.argv[2])
points = mr.read_numbers(path, columns=["x", "y", "z"]).persist()
found = cluster(points, density=density)

# Every rank has the result, so it can steer the next job: here, the centre of the fullest cell.
fullest = found.cells[0]
for axis, low, high in zip("xyz", fullest.low, fullest.high, strict=True):
    points = points.filter((low <= mr.col(axis)) & (mr.col(axis) <= high))
centre = points.aggregate(x=mr.mean("x"), y=mr.mean("y"), z=mr.mean("z")).compute()

if mr.rank() == 0:
    print(f"level {found.level}: {len(found.cells)} dense cells")
    print(f"cell {fullest.key} holds {fullest.count} points")
    print("centre: {x:.4f} {y:.4f} {z:.4f}".format(**centre))
