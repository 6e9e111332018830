"""Tests band joins, `where=` joins and cyclic chains of merges against DuckDB."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from joins import check_all_kinds, rows_of, unmeasured

import mrgraph as mr
from harness import on_ranks
from mrgraph import col

# Each case has a type, a value factory, a distance, and the SQL for `|l.x - r.x| <= distance`.
BANDS = [
    (pa.int64(), int, 2, "abs(l.x - r.x) <= 2"),
    (pa.int16(), int, 0, "l.x = r.x"),
    (pa.float64(), lambda n: n / 10, 0.3, "abs(l.x - r.x) <= 0.3::double"),
    (pa.decimal128(9, 2), lambda n: Decimal(n) / 10, 0.3, "abs(l.x - r.x) <= 0.3"),
    (pa.date32(), lambda n: date(2000, 1, 1) + timedelta(n), 3, "abs(l.x - r.x) <= 3"),
    (
        pa.timestamp("us"),
        lambda n: datetime(2000, 1, 1) + timedelta(minutes=n),
        timedelta(seconds=150),
        "abs(epoch(l.x - r.x)) <= 150",
    ),
]


def random_table(rng, rows, type=None, make=int, spread=20):
    def values_with_nulls(draw):
        return [None if rng.random() < 0.1 else draw() for _ in range(rows)]

    return pa.table(
        {
            "k": pa.array(values_with_nulls(lambda: rng.randrange(3)), pa.int64()),
            "x": pa.array(
                values_with_nulls(lambda: make(int(rng.gauss(0, spread)))), type or pa.int64()
            ),
            "n": pa.array(range(rows), pa.int64()),
        }
    )


@on_ranks(1, 2, 3, 5)
def test_band_joins():
    rng = random.Random(mr.size())
    for type, make, within, condition in BANDS:
        sizes = rng.choice([(50, 40), (50, 40), (0, 5), (3, 60)])
        left, right = (random_table(rng, rows, type, make) for rows in sizes)
        options = {"within": within, "buckets": rng.choice([None, 1, 7])}
        options["strategy"] = rng.choice(["auto", "auto", "broadcast"])
        if rng.random() < 0.5:
            check_all_kinds(left, right, condition, unmeasured, on="x", **options)
        else:
            condition += " and l.k = r.k"
            check_all_kinds(left, right, condition, shared=["k"], on=["k", "x"], **options)


@on_ranks(1, 2, 3, 5)
def test_where_joins():
    rng, where = random.Random(mr.size()), col("x") + col("n") < col("x_right")
    for sizes in (40, 30), (0, 4), (4, 0):
        left, right = (random_table(rng, rows) for rows in sizes)
        check_all_kinds(left, right, "l.x + l.n < r.x", unmeasured, where=where)
        strategy, both = rng.choice(["sort", "hash", "broadcast"]), "l.k = r.k and l.x + l.n < r.x"
        check_all_kinds(left, right, both, shared=["k"], on="k", where=where, strategy=strategy)


@on_ranks(1, 3)
def test_band_and_where_joins_that_spill():
    rng = random.Random(1)
    left, right = (random_table(rng, rows, spread=150) for rows in (250, 200))
    with mr.Context(memory="24KB", buffer="4KB"):
        check_all_kinds(left, right, "abs(l.x - r.x) <= 1", on="x", within=1)
        assert mr.last_run().bytes_spilled
        check_all_kinds(left, right, "l.x = r.n", where=col("x") == col("n_right"))


@pytest.mark.parametrize("length", [3, 4])
@on_ranks(2, 5, 8)
def test_a_cycle_of_merges_is_shuffled_once(length):
    rng, names = random.Random(length), "abcd"[:length]
    ends = [*range(12), None]
    tables = {
        f"t{n}": pa.table({name: rng.choices(ends, k=90) for name in (names[n - 1], names[n])})
        for n in range(length)
    }
    cycle, *others = map(mr.from_table, tables.values())
    for table in others:
        cycle = cycle.merge(table, on=[name for name in table.columns if name in cycle.columns])
    db = duckdb.connect()
    for name, table in tables.items():
        db.register(name, table)
    expected = db.sql(f"select {', '.join(cycle.columns)} from {' natural join '.join(tables)}")
    assert f"cycle of {length} tables on grid" in cycle.explain()
    assert rows_of(cycle.compute()) == rows_of(pa.table(expected))
    assert mr.last_run().supersteps == 2
