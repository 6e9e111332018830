"""Runs a suite of queries on one engine, and prints each one's time and answer as a line of JSON.

    [mpiexec -n 2] python table_queries.py INPUT tpch|group-bys mrgraph|duckdb [QUERY...]

One query runs first without being timed, so start-up is left out. A TPC-H query returns its rows to
Python. A group-by keeps its result in memory, and its answer is the totals of its numeric columns.
"""

import json
import sys
import time
from decimal import Decimal

import group_bys
import tpch_sql


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def tpch_on_mrgraph(source):
    import tpch_queries

    def rows(name):
        result = getattr(tpch_queries, name)()
        result = result if isinstance(result, dict) else result.compute()
        records = [result] if isinstance(result, dict) else result.to_pylist()
        return [list(record.values()) for record in records]

    return lambda name: timed(lambda: rows(name))


def tpch_on_duckdb(source):
    database = connect_duckdb({name: f"{source}/{name}.parquet" for name in tpch_sql.TABLES})
    return lambda name: timed(lambda: database.sql(tpch_sql.SQL[name]).fetchall())


def group_bys_on_mrgraph(source):
    import mrgraph as mr

    queries = group_bys.queries(mr.read_parquet(source))

    def run(name):
        seconds, result = timed(lambda: queries[name]().persist())
        numeric = [field.name for field in result.schema if field.type != "string"]
        totals = result.aggregate(rows=mr.count(), **{name: mr.sum(name) for name in numeric})
        return seconds, list(totals.compute().values())

    return run


def group_bys_on_duckdb(source):
    database = connect_duckdb({"t": source})

    def run(name):
        seconds, _ = timed(lambda: database.sql(f"create table result as {group_bys.SQL[name]}"))
        result = database.table("result")
        numeric = [n for n, t in zip(result.columns, result.types, strict=True) if t != "VARCHAR"]
        sums = ", ".join(f"""sum(nullif("{name}"::double, 'nan'))""" for name in numeric)
        totals = result.aggregate(f"count(*), {sums}").fetchall()[0]
        database.sql("drop table result")
        return seconds, totals

    return run


def connect_duckdb(paths):
    import duckdb

    database = duckdb.connect(config={"threads": 2})
    database.sql("set enable_progress_bar = false")
    for name, path in paths.items():
        database.sql(f"create view {name} as from '{path}'")
    return database


def as_json(value):
    return float(value) if isinstance(value, Decimal) else str(value)


def main(source, suite, engine, *names):
    run = globals()[f"{suite.replace('-', '_')}_on_{engine}"](source)
    known = list(tpch_sql.SQL if suite == "tpch" else group_bys.SQL)
    run("q6" if suite == "tpch" else known[0])
    for name in names or known:
        seconds, answer = run(name)
        if engine == "duckdb" or sys.modules["mrgraph"].rank() == 0:
            line = json.dumps(
                {"query": name, "seconds": seconds, "answer": answer}, default=as_json
            )
            print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
