"""Runs one of the jobs that mrgraph has no built-in command for.

    mpiexec -n 2 python mrgraph_jobs.py JOB INPUT OUT_DIR

A job prints its answer or writes it to the folder OUT_DIR.
"""

import sys

import mrgraph as mr


def lambdas(source, out):
    from word_lambdas import add, increment, key, split

    words = mr.read_text(source).flat_map(split)
    return words.foldby(key, increment, 0, add).count().compute()


def lambda_pairs(source, out):
    words = mr.read_text(source).flat_map(lambda line: line.split())
    return words.map(lambda word: (word, 1)).combine(lambda a, b: a + b).count().compute()


def word_kernels(source, out):
    return mr.read_text(source).flat_map(str.split).frequencies().count().compute()


def join(source, out):
    items, orders = (mr.read_parquet(f"{source}/{name}.parquet") for name in ("lineitem", "orders"))
    joined = items.merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    totals = joined.combine("o_custkey", items=mr.count(), last_part=mr.max("l_partkey"))
    totals.to_parquet(out, overwrite=True)


def q2(source, out):
    import runpy
    from pathlib import Path

    from timing import time_without_startup

    query = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tpch_q2.py"))["query"]
    time_without_startup(lambda: query(source).to_parquet(out, overwrite=True))


def trivial(source, out):
    return mr.from_sequence(range(10)).sum().compute()


def loop(source, out):
    from timing import time_without_startup

    numbers = mr.from_sequence(range(1000)).persist()
    counts = time_without_startup(
        lambda: numbers.map(lambda n: n % 7).frequencies().compute(), repeats=100
    )
    return sorted(counts)


if __name__ == "__main__":
    answer = globals()[sys.argv[1]](*sys.argv[2:])
    if answer is not None and mr.rank() == 0:
        print(answer)
