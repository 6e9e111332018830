"""Draws the pictures of the manual: draw.py TPCH_FOLDER"""

import runpy
import sys
import tempfile
from pathlib import Path

import mrgraph as mr

HERE = Path(__file__).resolve().parent


def score(mol, site):
    yield from ()


def price(site, lab):
    yield from ()


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "poses.pdbqt")
    generate = runpy.run_path(str(HERE.parents[1] / "benchmarks" / "generate.py"))
    generate["poses"](path, 50_000, generate["np"].random.default_rng(0))
    cells = mr.read_poses(path).select(cell=mr.octree_key("x", "y", "z", bounds=(-10, 10), depth=8))
    dense = cells.combine("cell", poses=mr.count()).filter(mr.col("poses") >= 500)
    dense.visualize(HERE / "octree.svg", ranks=4)

query = runpy.run_path(str(HERE.parents[1] / "examples" / "tpch_q2.py"))["query"]
query(sys.argv[1]).visualize(HERE / "tpch-q2.svg", ranks=4)

sizes = {"mol": 9000, "site": 4000, "lab": 20}
space = mr.ShuffleSpace(**{n: mr.from_sequence(enumerate(range(sizes[n]))) for n in sizes})
reducers = space.reduce(score, "mol", "site"), space.reduce(price, "site", "lab")
mr.visualize(*reducers, file=HERE / "shuffle-space.svg", ranks=6)
