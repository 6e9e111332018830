"""Runs a job in Bodo's compiler, written as a user of Bodo would write it.

    BODO_SPAWN_MODE=0 mpiexec -n 2 python bodo_jobs.py JOB INPUT OUT_DIR

Bodo's other interface, `bodo.pandas`, is slower on the join. It leaves the other jobs to plain
pandas in one process, since it has no `explode` and its `read_csv` takes no separator.
"""

import math
import sys
from pathlib import Path

import bodo
import numpy as np
import pandas as pd

DEPTH, DENSITY = 15, 0.0001


@bodo.jit(cache=True)
def count_words(source, target):
    lines = pd.read_csv(source, sep="\t", header=None, names=["line"], dtype={"line": str})
    words = pd.DataFrame({"word": lines["line"].str.split(" ").explode().values})
    counts = words.groupby("word", as_index=False).size()
    counts.to_csv(target, sep="\t", header=False, index=False)


@bodo.jit(cache=True)
def deepest_level(source):
    types = {"x": np.float64, "y": np.float64, "z": np.float64}
    points = pd.read_csv(source, sep=" ", header=None, names=["x", "y", "z"], dtype=types)
    x = np.ceil((points["x"].values + 4) * 4096).astype(np.int64) - 1
    y = np.ceil((points["y"].values + 4) * 4096).astype(np.int64) - 1
    z = np.ceil((points["z"].values + 4) * 4096).astype(np.int64) - 1
    min_points = math.ceil(len(x) * DENSITY)
    low, high = 0, DEPTH + 1
    while low + 1 < high:
        level = (low + high) // 2
        shift = DEPTH - level
        cells = pd.DataFrame({"key": ((x >> shift) << 30) | ((y >> shift) << 15) | (z >> shift)})
        if cells.groupby("key").size().max() >= min_points:
            low = level
        else:
            high = level
    return low


@bodo.jit(cache=True)
def total_by_customer(items_file, orders_file, target):
    items = pd.read_parquet(items_file, columns=["l_orderkey", "l_partkey"])
    orders = pd.read_parquet(orders_file, columns=["o_orderkey", "o_custkey"])
    joined = items.merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    totals = joined.groupby("o_custkey", as_index=False).agg(
        items=pd.NamedAgg("l_partkey", "count"), last_part=pd.NamedAgg("l_partkey", "max")
    )
    totals.to_parquet(target, index=False)


def join(source, out):
    total_by_customer(f"{source}/lineitem.parquet", f"{source}/orders.parquet", out)


def wordcount(source, out):
    count_words(source, f"{out}/counts.csv")


def octree(source, out):
    level = deepest_level(source)
    if bodo.get_rank() == 0:
        print(level)


if __name__ == "__main__":
    job, source, out = sys.argv[1:]
    Path(out).mkdir(exist_ok=True)
    globals()[job](source, out)
