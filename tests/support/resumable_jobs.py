"""Jobs over each kind of source, whose functions log the records that they are called on.

As a script, it runs one attempt at a job: resumable_jobs.py KIND FOLDER [RANKS_TO_START]
"""

import gzip
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import mrgraph as mr
from mrgraph import col

KINDS = [
    *("sequence", "text", "gzip", "json", "csv", "parquet", "npy", "inferred", "try_map"),
    *("hdf5", "arrays", "from_map", "from_map_inferred"),
]
COUNT = 600


def log(*numbers):
    """Logs one call, and takes some time. The variables may make it fail or send a signal."""
    with open(Path(os.environ["CALL_LOG"], str(os.getpid())), "a") as file:
        file.write(f"{json.dumps(numbers)}\n")
    if int(os.environ.get("STOP_AT", -1)) in numbers:
        if name := os.environ.get("STOP_WITH"):
            os.kill(os.getpid(), signal.Signals[name])
            time.sleep(60)
        raise RuntimeError("stopped")
    slowness = sum(20 if number % 97 == 0 else 1 for number in numbers)
    time.sleep(float(os.environ.get("CALL_SECONDS", 0)) * slowness)


def logged_calls(folder):
    """Returns the calls of each process, each as a list of records. A torn line is left out."""
    texts = (file.read_text() for file in Path(folder).iterdir())
    return [[json.loads(line) for line in text.split("\n")[:-1]] for text in texts]


def copies(number):
    log(number := int(number))
    return [(number, {"copy": copy}) for copy in range(number % 3)]


def squares(batch):
    log(*batch["n"].tolist())
    return {"n": batch["n"], "square": batch["n"] ** 2}


def half(number):
    log(number)
    return number, None if number < COUNT // 2 else number / 2 if number % 2 else number // 2


def inverse(number):
    log(number)
    return 1 / (number % 50)


def halves(number):
    """Yields no batch, one or two."""
    _, value = half(number)
    for _ in range(number % 3):
        yield {"n": [number], "half": [value]}


def open_hdf5(path, mode):
    import h5py

    return h5py.File(path, mode)


def write_inputs(kind, folder):
    Path(folder, "in").mkdir()
    if kind == "arrays":
        with open_hdf5(Path(folder, "all.h5"), "w") as hdf5:
            hdf5.create_dataset("n", data=np.arange(COUNT), chunks=(70,), compression="gzip")
    for index, numbers in enumerate(np.split(np.arange(COUNT), [1, 40, 40 + COUNT // 2])):
        file, lines = Path(folder, "in", str(index)), "".join(f"{n}\n" for n in numbers)
        if kind in ("text", "json"):
            file.write_text(lines)
        elif kind == "gzip":
            file.with_suffix(".gz").write_bytes(gzip.compress(lines.encode()))
        elif kind == "csv":
            rows = "".join(f'{n},"two\nlines {"x" * 500}"\n' for n in numbers)
            file.write_text(f"n,note\n{rows}")
        elif kind == "parquet":
            numbers = np.append(numbers, np.full(70, -1))
            pq.write_table(pa.table({"n": numbers, "unused": numbers}), file, row_group_size=50)
        elif kind == "npy":
            np.save(file, numbers)
        elif kind == "hdf5":
            with open_hdf5(file, "w") as hdf5:
                hdf5.create_dataset("n", data=numbers, chunks=(50,), maxshape=(None,))


def checkpointed(kind, folder, **options):
    """Collective. Runs or resumes the job, and returns its rows."""
    inputs, path, numbers = Path(folder, "in"), Path(folder, "out"), mr.from_sequence(range(COUNT))

    def rows(collection):
        result = collection.checkpoint(path, resume=True, **options).compute()
        return (
            result if isinstance(result, list) else [tuple(r.values()) for r in result.to_pylist()]
        )

    if kind == "sequence":
        return rows(numbers.flat_map(copies))
    if kind in ("text", "gzip", "json"):
        return rows((mr.read_json if kind == "json" else mr.read_text)(inputs).flat_map(copies))
    if kind == "csv":
        table = mr.read_csv(inputs, include_position=True)
        return rows(table.to_bag().map(lambda row: row.n).flat_map(copies))
    if kind == "parquet":
        table = mr.read_parquet(inputs).filter(col("n") >= 0).select("n")
        return rows(table.map_batches(squares, schema={"n": int, "square": int}))
    if kind == "npy":
        return rows(mr.read_npy(inputs, columns=["n"]).map_batches(squares).filter(col("n") >= 0))
    if kind == "hdf5":
        return rows(
            mr.read_hdf5(inputs, "n").map_batches(squares, schema={"n": int, "square": int})
        )
    if kind == "arrays":
        with open_hdf5(Path(folder, "all.h5"), "r") as hdf5:
            table = mr.from_arrays({"n": hdf5["n"]})
            return rows(table.to_bag().map(lambda row: row.n).flat_map(copies))
    if kind.startswith("from_map"):
        schema = {"n": int, "half": float} if kind == "from_map" else None
        return rows(mr.from_map(halves, range(COUNT), schema=schema))
    if kind == "inferred":
        return rows(numbers.map(half).to_table("n", "half").to_bag().map(tuple))
    results, failures = numbers.try_map(inverse)
    return [rows(results), [failure.record for failure in failures.compute()]]


def expected(kind):
    numbers = range(COUNT)
    if kind in ("parquet", "npy", "hdf5"):
        return [(n, n**2) for n in numbers]
    if kind.startswith("from_map"):
        return [(n, None if n < COUNT // 2 else n / 2) for n in numbers for _ in range(n % 3)]
    if kind == "inferred":
        return [(n, None if n < COUNT // 2 else n / 2) for n in numbers]
    if kind == "try_map":
        return [[1 / (n % 50) for n in numbers if n % 50], list(numbers[::50])]
    return [(n, {"copy": copy}) for n in numbers for copy in range(n % 3)]


def assert_no_finished_work_is_redone(attempts, max_lost_calls=200):
    """Checks the logs of all attempts. A process may lose only the calls of its last slice."""
    later = set()
    for processes in reversed(list(map(logged_calls, attempts))):
        records = [number for calls in processes for call in calls for number in call]
        assert len(records) == len(set(records)), "an attempt did some work twice"
        for calls in processes:
            is_lost = [not later.isdisjoint(call) for call in calls]
            assert is_lost == sorted(is_lost) and sum(is_lost) <= max_lost_calls, (calls, is_lost)
        later.update(records)
    assert later == set(range(COUNT))


if __name__ == "__main__":
    kind, folder, *ranks = sys.argv[1:]
    with mr.Context(ranks=int(ranks[0]) if ranks else None):
        assert checkpointed(kind, folder) == expected(kind)
