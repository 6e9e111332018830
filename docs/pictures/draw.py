"""Draws the three plans that the manual shows, as SVG files in this folder.

    tpchgen-cli parquet -s 5 --output-dir TPCH_FOLDER
    python docs/pictures/draw.py TPCH_FOLDER

The jobs are only planned, and never run. The sizes of their inputs determine the plans.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import mrgraph as mr

HERE = Path(__file__).resolve().parent


def score(mol, site):
    """Stands in for a reducer. The picture shows only its name."""
    yield from ()


def price(site, lab):
    """Stands in for a second reducer."""
    yield from ()


# One pass of the octree job.
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "poses.pdbqt")
    generate = runpy.run_path(str(HERE.parents[1] / "benchmarks" / "generate.py"))
    generate["poses"](path, 50_000, generate["np"].random.default_rng(0))
    cells = mr.read_poses(path).select(cell=mr.octree_key("x", "y", "z", bounds=(-10, 10), depth=8))
    dense = cells.combine("cell", poses=mr.count()).filter(mr.col("poses") >= 500)
    dense.visualize(HERE / "octree.svg", ranks=4)

# TPC-H Query 2.
query = runpy.run_path(str(HERE.parents[1] / "examples" / "tpch_q2.py"))["query"]
query(sys.argv[1]).visualize(HERE / "tpch-q2.svg", ranks=4)

# A shuffle space in which two reducers share an input.
sizes = {"mol": 9000, "site": 4000, "lab": 20}
inputs = {name: mr.from_sequence(enumerate(range(size))) for name, size in sizes.items()}
space = mr.ShuffleSpace(**inputs)
reducers = space.reduce(score, "mol", "site"), space.reduce(price, "site", "lab")
mr.visualize(*reducers, file=HERE / "shuffle-space.svg", ranks=6)
