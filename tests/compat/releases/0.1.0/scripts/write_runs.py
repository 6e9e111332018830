"""Saves run records in the working folder, each beside what its `Run` said before it was saved.

mpiexec -n 3 python write_runs.py
"""

import json
import shutil
from pathlib import Path

import numpy as np
from mpi4py import MPI

import mrgraph as mr

PROPERTIES = [name for name, value in vars(mr.Run).items() if isinstance(value, property)]


def save(name):
    run = mr.last_run()
    if mr.rank() == 0:
        Path(name).mkdir()
        run.save(f"{name}/run.json")
        plans = json.loads(Path(name, "run.json").read_text())["plans"]
        kinds = sorted({operator["kind"] for operator in plans[-1]["operators"]})
        said = {
            "properties": {name: getattr(run, name) for name in PROPERTIES},
            "rows_by_rank": {kind: run.rows_by_rank(kind) for kind in kinds},
        }
        Path(name, "expected.json").write_text(json.dumps(said) + "\n")


def numbers(count):
    return mr.from_table({"k": np.arange(count) % 50, "n": np.arange(count) * 7919 % count})


with mr.Context():
    # The planner cannot know how many rows a function gives, so the join chooses as it runs.
    unknown = numbers(3000).map_batches(lambda batch: batch)
    unknown.merge(numbers(50).map_batches(lambda batch: batch), on="k").count().compute()
    save("join")

with mr.Context(memory="256KB"):
    numbers(60_000).sort("n").compute()
    assert mr.last_run().bytes_spilled
    save("sort-that-spills")

with mr.Context():
    pairs = {name: mr.from_sequence([(n % 4, n) for n in range(12)]) for name in ("a", "b", "c")}
    space = mr.ShuffleSpace(**pairs)
    mr.compute(*(space.reduce(lambda x, y: [x[0] * y[0]], "b", other) for other in "ac"))
    save("shuffle-space")

with mr.Context():
    numbers(1000).combine("k", total=mr.sum("n")).to_parquet("written")
    save("write")
    if mr.rank() == 0:
        shutil.rmtree("written")

with mr.Context():
    # So many runs of one plan are summed into one section.
    kept = mr.from_sequence(range(300)).persist()
    for _ in range(30):
        kept.count().compute()
    kept.map(lambda n: n % 7).frequencies().compute()
    save("several-runs")

if mr.rank() == 0:
    with mr.Context(comm=MPI.COMM_SELF):
        mr.from_sequence(["a b a"]).flat_map(str.split).frequencies().compute()
        save("one-rank")
