"""Runs a job on another engine, written as a user of that engine would write it.

    python peer_jobs.py JOB PEER INPUT OUT_DIR

Each job uses two cores. It prints its answer or writes it to the new folder OUT_DIR.
"""

import math
import sys
from pathlib import Path

from timing import time_without_startup

CORES, DEPTH, DENSITY = 2, 15, 0.0001

JOIN = """
    select o_custkey, count(*) as items, max(l_partkey) as last_part
    from '{0}/lineitem.parquet' join '{0}/orders.parquet' on l_orderkey = o_orderkey
    group by o_custkey
"""
Q2 = """
    select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
    from '{0}/part.parquet'
    join '{0}/partsupp.parquet' on ps_partkey = p_partkey
    join '{0}/supplier.parquet' on s_suppkey = ps_suppkey
    join '{0}/nation.parquet' on n_nationkey = s_nationkey
    join '{0}/region.parquet' on r_regionkey = n_regionkey
    where r_name = 'EUROPE' and p_size = 15 and p_type like '%BRASS'
    qualify ps_supplycost = min(ps_supplycost) over (partition by p_partkey)
    order by s_acctbal desc, n_name, s_name, p_partkey limit 100
"""


def connect_duckdb():
    import duckdb

    db = duckdb.connect(config={"threads": CORES})
    db.sql("set enable_progress_bar = false")
    return db


def print_deepest_level(has_dense_cell):
    """Finds the deepest octree level that has a dense cell, by binary search."""
    low, high = 0, DEPTH + 1
    while low + 1 < high:
        level = (low + high) // 2
        low, high = (level, high) if has_dense_cell(level) else (low, level)
    print(low)


def wordcount_duckdb(source, out):
    options = "columns={'line': 'varchar'}, delim='\x01', header=false, quote='', auto_detect=false"
    words = f"select unnest(string_split(line, ' ')) as word from read_csv('{source}', {options})"
    counts = f"select word, count(*) from ({words}) group by word"
    connect_duckdb().sql(f"copy ({counts}) to '{out}/counts.csv' (header false, delimiter '\t')")


def wordcount_polars(source, out):
    import polars as pl

    options = {"has_header": False, "separator": "\x01", "quote_char": None}
    lines = pl.scan_csv(source, new_columns=["word"], **options)
    counts = lines.select(pl.col("word").str.split(" ").explode()).group_by("word").len()
    counts.sink_csv(out / "counts.csv", separator="\t", include_header=False)


def lambdas_dask(source, out):
    import dask.bag
    from word_lambdas import add, increment, key, split

    words = dask.bag.read_text(str(source), blocksize="32MB").map(split).flatten()
    print(words.foldby(key, increment, 0, add).count().compute(num_workers=CORES))


def lambdas_spark(source, out):
    from pyspark import SparkConf, SparkContext
    from word_lambdas import add, increment, key, split

    settings = dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "127.0.0.1")
    settings |= dict.fromkeys(["spark.ui.enabled", "spark.ui.showConsoleProgress"], "false")
    context = SparkContext(f"local[{CORES}]", conf=SparkConf().setAll(list(settings.items())))
    words = context.textFile(str(source)).flatMap(split)
    print(words.keyBy(key).aggregateByKey(0, increment, add).count())


def octree_duckdb(source, out):
    db = connect_duckdb()
    if source.suffix == ".npy":
        import numpy as np

        db.register("points", dict(zip("xyz", np.load(source, mmap_mode="r").T, strict=True)))
    else:
        columns = "columns={'x': 'double', 'y': 'double', 'z': 'double'}"
        options = f"delim=' ', {columns}, header=false, auto_detect=false"
        db.sql(f"create view points as from read_csv('{source}', {options})")
    cell = ", ".join(f"(ceil(({axis} + 4) * 4096) - 1)::int as {axis}" for axis in "xyz")
    db.sql(f"create table cells as select {cell} from points")
    min_points = math.ceil(db.sql("select count(*) from cells").fetchall()[0][0] * DENSITY)

    def has_dense_cell(level):
        shift = DEPTH - level
        key = f"((x >> {shift})::bigint << 30) | ((y >> {shift}) << 15) | (z >> {shift})"
        query = f"select 1 from cells group by {key} having count(*) >= {min_points}"
        return db.sql(query).fetchall()

    print_deepest_level(has_dense_cell)


def octree_polars(source, out):
    import polars as pl

    points = pl.scan_csv(source, has_header=False, separator=" ", new_columns=list("xyz"))
    cells = points.select((((pl.all() + 4) * 4096).ceil() - 1).cast(pl.Int64))
    cells = cells.collect(engine="streaming")
    min_points = math.ceil(len(cells) * DENSITY)

    def has_dense_cell(level):
        x, y, z = (pl.col(axis) // 2 ** (DEPTH - level) for axis in "xyz")
        counts = cells.lazy().group_by(x * 2**30 + y * 2**15 + z).len()
        return counts.filter(pl.col("len") >= min_points).collect(engine="streaming").height

    print_deepest_level(has_dense_cell)


def join_duckdb(source, out):
    connect_duckdb().sql(f"copy ({JOIN.format(source)}) to '{out}/join.parquet'")


def q2_duckdb(source, out):
    """The warm-up and the timed run each get a new connection, so they share no cache."""
    connections = [connect_duckdb(), connect_duckdb()]
    time_without_startup(
        lambda: connections.pop().sql(f"copy ({Q2.format(source)}) to '{out}/q2.parquet'")
    )


def trivial_imports(source, out):
    """Only imports the libraries that mrgraph needs, and prints the expected answer."""
    import numpy  # noqa: F401
    import pyarrow  # noqa: F401
    from mpi4py import MPI

    if MPI.COMM_WORLD.rank == 0:
        print(45)


def loop_dask(source, out):
    import dask.bag
    from distributed import Client, LocalCluster, wait

    workers = {"n_workers": CORES, "threads_per_worker": 1}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **workers) as cluster:  # noqa: SIM117
        with Client(cluster):
            numbers = dask.bag.from_sequence(range(1000), npartitions=CORES).persist()
            wait(numbers)
            counts = time_without_startup(
                lambda: numbers.map(lambda n: n % 7).frequencies().compute(), repeats=100
            )
    print(sorted(counts))


if __name__ == "__main__":
    job, peer, source, out = sys.argv[1:]
    Path(out).mkdir(exist_ok=True)
    globals()[f"{job}_{peer}"](Path(source), Path(out))
