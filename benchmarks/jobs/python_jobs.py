"""Runs one job of ordinary Python functions on one engine. python_inputs.py writes FOLDER.

    python python_jobs.py loop JOB FOLDER
    python python_jobs.py dask JOB FOLDER
    mpiexec -n 2 python python_jobs.py mrgraph JOB FOLDER

Each prints the number of keys and a checksum of the result, which must agree. mrgraph also tells on
standard error which functions it compiled.
"""

import importlib
import math
import sys
import zlib
from collections import namedtuple
from functools import partial
from itertools import chain, starmap
from operator import itemgetter
from pathlib import Path

from job_steps import Foldby, Job

MODULES = ("everyday_jobs", "overhead_jobs", "science_jobs")
DASK_WORKERS = 2
# More partitions would balance better, but each one adds a dictionary to send and to merge.
DASK_PARTITIONS = 4

LOOP_VERBS = {
    "map": map,
    "starmap": starmap,
    "filter": filter,
    "flat_map": lambda fn, records: chain.from_iterable(map(fn, records)),
    "map_values": lambda fn, pairs: ((key, fn(value)) for key, value in pairs),
}
DASK_VERBS = {
    "map": lambda fn, bag: bag.map(fn),
    "starmap": lambda fn, bag: bag.starmap(fn),
    "filter": lambda fn, bag: bag.filter(fn),
    "flat_map": lambda fn, bag: bag.map(fn).flatten(),
    "map_values": lambda fn, bag: bag.map(lambda pair: (pair[0], fn(pair[1]))),
}
MRGRAPH_VERBS = {verb: lambda fn, bag, verb=verb: getattr(bag, verb)(fn) for verb in LOOP_VERBS}


def apply_steps(verbs, steps, records):
    for verb, fn in steps:
        records = verbs[verb](fn, records)
    return records


def parquet_rows(path, part=0, parts=1):
    """Returns an iterator over a share of the file's rows, as named tuples."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    make_row = namedtuple("Row", file.schema_arrow.names)._make
    tables = map(file.read_row_group, range(part, file.num_row_groups, parts))
    return chain.from_iterable(
        map(make_row, zip(*table.to_pydict().values(), strict=True)) for table in tables
    )


def by_loop(job, path):
    if path.suffix == ".parquet":
        return loop_over(job, parquet_rows(path))
    with open(path, encoding="utf-8") as file:
        return loop_over(job, (line[:-1] for line in file))


def loop_over(job, records):
    records, totals = apply_steps(LOOP_VERBS, job.steps, records), {}
    if isinstance(job.reduction, Foldby):
        key_of, binop, initial, _ = job.reduction
        for record in records:
            key = key_of(record)
            totals[key] = binop(totals.get(key, initial), record)
    else:
        combine = job.reduction
        for key, value in records:
            totals[key] = combine(totals[key], value) if key in totals else value
    return list(apply_steps(LOOP_VERBS, job.last_steps, totals.items()))


def by_dask(job, path):
    import dask.bag

    if path.suffix == ".parquet":
        parts = dask.bag.from_sequence(range(DASK_PARTITIONS), npartitions=DASK_PARTITIONS)
        bag = parts.map(partial(parquet_rows, path, parts=DASK_PARTITIONS)).flatten()
    else:
        blocksize = path.stat().st_size // DASK_PARTITIONS + 1
        bag = dask.bag.read_text(str(path), blocksize, encoding="utf-8").map(itemgetter(slice(-1)))
    fold = job.reduction
    if not isinstance(fold, Foldby):
        combine = job.reduction

        def add_pair(total, pair):
            return pair[1] if total is None else combine(total, pair[1])

        fold = Foldby(itemgetter(0), add_pair, None, combine)
    bag = apply_steps(DASK_VERBS, job.steps, bag).foldby(*fold)
    bag = apply_steps(DASK_VERBS, job.last_steps, bag)
    # By default a worker takes six tasks at once, which would leave the other worker idle.
    return bag.compute(scheduler="processes", num_workers=DASK_WORKERS, chunksize=1)


def by_mrgraph(job, path):
    import mrgraph as mr

    bag = mr.read_parquet(path).to_bag() if path.suffix == ".parquet" else mr.read_text(path)
    bag = apply_steps(MRGRAPH_VERBS, job.steps, bag)
    fold = job.reduction
    bag = bag.foldby(*fold) if isinstance(fold, Foldby) else bag.combine(fold)
    pairs = apply_steps(MRGRAPH_VERBS, job.last_steps, bag).compute(root=0)
    if mr.rank() == 0:
        for fn in mr.last_run().functions:
            status = f"compiled, {fn.fallbacks:,} records redone" if fn.compiled else fn.reason
            print(f"{fn.name}, line {fn.line}: {status}", file=sys.stderr)
    return pairs


def find_job(name):
    """Imports no more modules than it must, since a job's time includes its imports."""
    for module in map(importlib.import_module, MODULES):
        if name in module.JOBS:
            return Job(*module.JOBS[name])
    sys.exit(f"There is no job called {name}.")


def rounded(value):
    """Engines add floats in different orders. A decimal divided by pi never ties in rounding."""
    if isinstance(value, tuple):
        return tuple(map(rounded, value))
    return f"{value / math.pi:.5g}" if isinstance(value, float) else value


def main():
    engines = {"loop": by_loop, "dask": by_dask, "mrgraph": by_mrgraph}
    if len(sys.argv) != 4 or sys.argv[1] not in engines:
        sys.exit(__doc__)
    engine, name, folder = sys.argv[1:]
    job, path = find_job(name), Path(folder, f"{name}.parquet")
    pairs = engines[engine](job, path if path.exists() else path.with_suffix(".txt"))
    if pairs is not None:
        print(len(pairs), sum(zlib.crc32(repr((k, rounded(v))).encode()) for k, v in pairs))


if __name__ == "__main__":
    main()
