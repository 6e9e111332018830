"""Finds the dense regions of a particle snapshot that a simulation wrote as several HDF5 files.

    mpiexec -n 4 python examples/snapshot.py 'snapdir_099/*.hdf5' 0.5 20

The files are laid out as Gadget and AREPO write them, with `PartType0/Coordinates` and
`PartType0/Masses`. The second argument is the side of a grid cell. A cell is dense if its density
is at least the third argument times the mean in the particles' bounding box. Dense cells that touch
make one region. Each region's mass, particle count and centre are printed, heaviest first.
"""

import itertools
import sys

import networkx
import numpy as np

import mrgraph as mr
from mrgraph import col

paths, side, overdensity = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
particles = mr.read_hdf5(paths, {"position": "PartType0/Coordinates", "mass": "PartType0/Masses"})
particles = particles.select(
    mass=col("mass").cast(float),
    **{axis: col("position")[index].cast(float) for index, axis in enumerate("xyz")},
)

# Each cell gets its mass and its moments. The files are read only once.
indices = {"i": col("x"), "j": col("y"), "k": col("z")}
cells = (
    particles.assign(**{name: np.floor(axis / side).cast(int) for name, axis in indices.items()})
    .combine(
        ["i", "j", "k"],
        particles=mr.count(),
        mass=mr.sum("mass"),
        **{axis: mr.sum(col("mass") * col(axis)) for axis in "xyz"},
    )
    .persist()
)
box = cells.aggregate(
    mass=mr.sum("mass"),
    **{f"min_{index}": mr.min(index) for index in "ijk"},
    **{f"max_{index}": mr.max(index) for index in "ijk"},
).compute()
box_cells = np.prod([box[f"max_{index}"] - box[f"min_{index}"] + 1.0 for index in "ijk"])
dense = cells.filter(col("mass") >= overdensity * box["mass"] / box_cells).compute(root=0)

# Few cells are dense, so one rank can join them into regions.
if mr.rank() == 0:
    by_index = {(cell["i"], cell["j"], cell["k"]): cell for cell in dense.to_pylist()}
    graph = networkx.Graph(
        ((i, j, k), neighbour)
        for i, j, k in by_index
        for neighbour in itertools.product(*(range(n - 1, n + 2) for n in (i, j, k)))
        if neighbour in by_index
    )
    regions = [
        [sum(by_index[index][name] for index in region) for name in ("mass", "particles", *"xyz")]
        for region in networkx.connected_components(graph)
    ]
    for mass, count, *moments in sorted(regions, reverse=True):
        print(f"{mass:.6g} {count}", *(f"{moment / mass:.4f}" for moment in moments))
