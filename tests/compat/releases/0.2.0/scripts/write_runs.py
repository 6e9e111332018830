"""Saves run records in the working folder, each beside what its `Run` said before it was saved.

mpiexec -n 3 python write_runs.py
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
from mpi4py import MPI

import mrgraph as mr

# These properties are lists of entries with named fields.
FIELDS = {
    "functions": ["name", "file", "line", "compiled", "reason", "fallbacks"],
    "skipped": ["path", "reason"],
}
PROPERTIES = [
    n for n, value in vars(mr.Run).items() if isinstance(value, property) and n not in FIELDS
]


def save(name):
    run = mr.last_run()
    if mr.rank() == 0:
        Path(name).mkdir()
        run.save(f"{name}/run.json")
        plans = json.loads(Path(name, "run.json").read_text())["plans"]
        kinds = sorted({operator["kind"] for operator in plans[-1]["operators"]})
        said = {
            "properties": {name: getattr(run, name) for name in PROPERTIES},
            "entries": {
                name: [
                    {field: getattr(entry, field) for field in fields}
                    for entry in getattr(run, name)
                ]
                for name, fields in FIELDS.items()
            },
            "rows_by_rank": {kind: run.rows_by_rank(kind) for kind in kinds},
        }
        Path(name, "expected.json").write_text(json.dumps(said) + "\n")
        # A skipped file is named by its absolute path, which must not be one of this machine.
        for file in Path(name).iterdir():
            file.write_text(file.read_text().replace(str(Path.cwd()), "/results"))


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

with mr.Context(compile="always"):
    texts = mr.from_sequence([*map(str, range(50)), str(10**30)])
    texts.filter(lambda text: re.match(r"\d", text)).map(lambda text: int(text) % 7).sum().compute()
    assert [function.compiled for function in mr.last_run().functions] == [False, True]
    save("compiled")

with mr.Context():
    if mr.rank() == 0:
        Path("logs").mkdir()
        Path("logs/cut.jsonl").write_text('{"id": 1}\n{"id": 2')
        Path("logs/whole.jsonl").write_text('{"id": 3}\n')
    MPI.COMM_WORLD.Barrier()
    mr.read_json("logs", on_error="skip").count().compute()
    assert mr.last_run().skipped
    save("skipped-file")
    if mr.rank() == 0:
        shutil.rmtree("logs")

if mr.rank() == 0:
    with mr.Context(comm=MPI.COMM_SELF):
        mr.from_sequence(["a b a"]).flat_map(str.split).frequencies().compute()
        save("one-rank")
