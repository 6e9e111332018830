"""Tests aggregates of expressions, of two columns and of order, against DuckDB and exact sums."""

import datetime as dt
import decimal
import math
import random
import time
from fractions import Fraction

import arrow_types
import numpy as np
import pyarrow as pa
import pytest
from arrow_types import NULL, as_stored, exact_values

import mrgraph as mr
from harness import on_ranks
from mrgraph import col

SETTINGS = [
    {},
    {"buffer": "8KB", "memory": "64KB"},
    {"combiner": "naive"},
    {"combiner": "off", "buffer": "1KB"},
]
COLUMNS = {
    "many": (pa.int32(), lambda r: r.randrange(400)),
    "skewed": (pa.string(), lambda r: "hot" if r.random() < 0.6 else f"cold {r.randrange(999)}"),
    "few": (pa.int8(), lambda r: r.randrange(3)),
    "i": (pa.int64(), lambda r: r.randrange(-(2**20), 2**20)),
    "u": (pa.uint8(), lambda r: r.randrange(4)),
    "f": (pa.float64(), lambda r: r.gauss(1e6, 1)),
    "g": (pa.float32(), lambda r: r.choice([math.nan, -math.inf, math.inf, 0.5, 2.0])),
    "s": (pa.string(), lambda r: "a long prefix" * r.randrange(2) + str(r.randrange(50))),
    "t": (pa.timestamp("us"), lambda r: dt.datetime(1969, 1, 1) + dt.timedelta(r.randrange(999))),
    "m": (pa.decimal128(12, 2), lambda r: decimal.Decimal(r.randrange(-500, 500)) / 4),
}


def by_pair(function, x, by):
    """Returns the SQL for `min_by` or `max_by` with mrgraph's way of breaking ties."""
    return f"({function}([{{'b': {by}, 'x': {x}}}]) filter ({x} notnull and {by} notnull))[1].x"


AGGREGATES = {
    "count(*)": mr.count(),
    "count(distinct u + few)": mr.nunique(col("u") + col("few")),
    "sum(i * u)": mr.sum(col("i") * col("u")),
    "avg(m * 2)": mr.mean(col("m") * 2),
    "max(s || 'x')": mr.max(col("s") + "x"),
    "count(i + u)": mr.count(col("i") + col("u")),
    "min(-i)": mr.Aggregate(-col("i"), lambda values: int(values.min()), min),
    "stddev_samp(f)": mr.std("f"),
    "stddev_pop(i - u)": mr.std(col("i") - col("u"), ddof=0),
    "corr(f, i)": mr.corr("f", "i"),
    "corr(u, few)": mr.corr("u", "few"),
    "covar_samp(m, f)": mr.cov("m", "f"),
    "covar_pop(i, i * 2)": mr.cov("i", col("i") * 2, ddof=0),
    **{f"median({c})": mr.median(c) for c in ("i", "u", "f", "t", "few")},
    **{f"quantile_cont(f, {q})": mr.quantile("f", q) for q in (0, 0.3, 0.99, 1)},
    "quantile_cont(m::double, 0.25)": mr.quantile("m", 0.25),
    "quantile_cont(i / 2, 0.75)": mr.quantile(col("i") / 2, 0.75),
    **{by_pair("min", x, by): mr.min_by(x, by) for x, by in ("sf", "iu", "ms", "fg")},
    **{by_pair("max", x, by): mr.max_by(x, by) for x, by in ("sm", "tu", "is", "fg")},
    by_pair("max", "(i + 1)", "(-u::int)"): mr.max_by(col("i") + 1, -col("u")),
}


def random_table(r, rows):
    return pa.table(
        {
            name: pa.array([None if r.random() < 0.15 else draw(r) for _ in range(rows)], kind)
            for name, (kind, draw) in COLUMNS.items()
        }
    )


def assert_same_row(found, expected, tolerance=1e-6):
    for name, a, b in zip(found, found.values(), expected, strict=True):
        close = pytest.approx(b, tolerance, tolerance, nan_ok=True) if isinstance(b, float) else b
        assert a == close, name


def without_schema(table):
    return table.map_batches(lambda batch: batch[:], format="arrow")


def on_last_rank(data):
    return mr.from_local_table(data if mr.rank() == mr.size() - 1 else data.slice(0, 0))


@on_ranks(1, 3)
def test_aggregates_agree_with_duckdb():
    import duckdb

    r, listed = random.Random(mr.size()), ", ".join(AGGREGATES)
    cases = [(800, ["skewed"]), (70, ["many"]), (300, ["few", "u"]), (100, ["few"])]
    for number, (rows, by) in enumerate([*cases, (0, ["few"]), (2, ["skewed"])]):
        data = random_table(r, rows)
        with mr.Context(**SETTINGS[number] if number < len(SETTINGS) else {}):
            table = on_last_rank(data) if number == 2 else mr.from_table(data)
            table = without_schema(table) if number == 3 else table
            grouped, whole = mr.compute(
                table.combine(by, **AGGREGATES), table.aggregate(**AGGREGATES)
            )
        query = duckdb.from_arrow(data).query
        assert_same_row(whole, query("d", f"select {listed} from d").fetchall()[0])
        expected = query("d", f"select {', '.join(by)}, {listed} from d group by all").fetchall()
        rows_by_key = {row[: len(by)]: row for row in expected}
        assert grouped.num_rows == len(rows_by_key)
        for row in grouped.to_pylist():
            assert_same_row(row, rows_by_key[tuple(row[name] for name in by)])


def exact_quantile(values, q):
    values = sorted((v for v in values if v is not None), key=lambda v: (v != v, v))
    if not values:
        return None
    position = (len(values) - 1) * q
    low, high = values[math.floor(position)], values[math.ceil(position)]
    if not (math.isfinite(low) and math.isfinite(high)):
        return low + high
    return float(Fraction(low) + (Fraction(high) - Fraction(low)) * Fraction(position % 1))


@on_ranks(1, 3)
def test_quantiles_of_extreme_values_are_exact():
    r, qs = random.Random(mr.size()), (0, 0.1, 0.25, 0.5, 0.625, 0.9, 1)
    cases = [
        (pa.int64(), [-(2**63), -(2**62) - 1, 2**62 + 3, 2**63 - 1]),
        (pa.uint64(), [0, 2**63, 2**64 - 2, 2**64 - 1]),
        (pa.float64(), [-math.inf, -1.7e308, -0.0, 0.0, 1.7e308, math.inf, math.nan]),
        (pa.decimal128(18, 3), [decimal.Decimal(n) / 1000 for n in (1 - 10**18, 1, 10**18 - 3)]),
        (pa.decimal128(38, 2), [decimal.Decimal(n) for n in (0, "1.25", 10**30)]),
        (pa.bool_(), [False, True]),
        (pa.int32(), [7] * 50 + list(range(15))),
    ]
    for number, (type, choices) in enumerate(cases):
        keys = [0] * 200 + [1] * 100 + [r.randrange(2, 99) for _ in range(200)]
        r.shuffle(keys)
        values = [None if key == 1 else r.choice([None, *choices]) for key in keys]
        aggregates = {f"q{q}": mr.quantile("x", q) for q in qs}
        with mr.Context(**SETTINGS[number % 2]):
            table = mr.from_table({"k": keys, "x": pa.array(values, type)})
            grouped, whole = mr.compute(
                table.combine("k", **aggregates), table.aggregate(**aggregates)
            )
        assert sorted(grouped["k"].to_pylist()) == sorted(set(keys))
        for row in [*grouped.to_pylist(), whole]:
            own = [v for k, v in zip(keys, values, strict=True) if row.get("k", k) == k]
            expected = [exact_quantile(own, q) for q in qs]
            assert_same_row({name: row[name] for name in aggregates}, expected, 1e-14)


@on_ranks(1, 3)
def test_quantiles_of_groups_that_exceed_the_memory():
    rng = np.random.default_rng(0)
    keys = np.concatenate([np.zeros(30_000), rng.integers(1, 4, 9_000), rng.integers(4, 900, 3000)])
    keys, values = rng.permutation(keys).astype(int), rng.normal(size=len(keys))
    expected = {key: np.quantile(values[keys == key], 0.3) for key in set(keys.tolist())}
    with mr.Context(memory="128KB"):
        table = mr.from_table({"k": keys, "x": values})
        # Rows that are on their owners already are not narrowed, so their selection spills.
        for rows, partitioner in [
            (table, None),
            (table, lambda key, ranks: key % ranks),
            (table.repartition("k"), None),
        ]:
            found = rows.combine("k", q=mr.quantile("x", 0.3), partitioner=partitioner).compute()
            assert found.num_rows == len(expected)
            assert dict(zip(*found.to_pydict().values(), strict=True)) == pytest.approx(expected)
            assert mr.last_run().bytes_spilled


@on_ranks(3)
def test_the_rows_of_large_groups_are_not_gathered():
    rng, rows = np.random.default_rng(1), 300_000
    data = {
        "k": rng.choice(3, rows, p=[0.9, 0.07, 0.03]),
        "random": rng.random(rows),
        "rising": np.arange(rows),
        "tied": rng.choice(3, rows, p=[0.05, 0.9, 0.05]),
        "missing": pa.array(rng.random(rows), mask=rng.random(rows) < 0.99),
    }
    table = mr.from_table(data)
    for name in list(data)[1:]:
        for job in (table.aggregate(m=mr.median(name)), table.combine("k", m=mr.median(name))):
            job.compute()
            ((received, _),) = mr.last_run().rows_by_rank("SelectQuantiles")
            assert sum(received) < rows / 20


@on_ranks(1, 3)
def test_comoments_are_stable_far_from_zero():
    rng = np.random.default_rng(2)
    x, noise = rng.integers(-50, 50, (2, 3000)).astype(float)
    y = x + noise
    table = mr.from_table({"k": np.arange(3000) % 2, "x": x + 1e10, "y": y - 1e10})
    aggregates = {"cov": mr.cov("x", "y"), "corr": mr.corr("x", "y")}
    aggregates["flat"] = mr.corr("x", mr.lit(0.1))
    for found, rows in [
        (table.aggregate(**aggregates).compute(), slice(None)),
        (table.combine("k", **aggregates).sort("k").compute().to_pylist()[0], slice(None, None, 2)),
    ]:
        assert found["cov"] == pytest.approx(np.cov(x[rows], y[rows])[0, 1], 1e-6)
        assert found["corr"] == pytest.approx(np.corrcoef(x[rows], y[rows])[0, 1], 1e-6)
        assert math.isnan(found["flat"])


@on_ranks(3)
def test_an_expression_may_hold_a_time_that_differs_between_ranks():
    time.sleep(mr.rank() / 100)
    is_past = col("t") < dt.datetime.now()
    table = mr.from_table({"t": [dt.datetime(2000, 1, 1), dt.datetime(3000, 1, 1)]})
    found = table.aggregate(n=mr.sum(is_past), own=mr.Aggregate(is_past, np.sum, np.add)).compute()
    assert found == {"n": 1, "own": 1}


def by_key(table, **aggregates):
    combined = table.combine("k", **aggregates)
    found = combined.sort("k").compute()
    assert found.schema == combined.schema
    return found


@on_ranks(1, 2)
def test_any_type_is_aggregated_or_refused_by_name():
    rng = np.random.default_rng(0)
    nested = [arrow_types.wrapped(rng, wrapper, 1) for wrapper in arrow_types.WRAPPERS]
    for number, type in enumerate([*arrow_types.SIMPLE_TYPES, *nested]):
        if (number % 4 == 0) != (mr.size() > 1):
            continue
        column, ids = arrow_types.draw(rng, type, 12, 0.3), np.arange(12)
        data, values = pa.table({"id": ids, "k": ids % 2, "subject": column}), exact_values(column)
        present = [[n for n in ids[k::2] if values[n] != NULL] for k in range(2)]
        table = mr.from_table(data)

        found = by_key(table, last=mr.max_by("subject", "id"), tie=mr.min_by("subject", "k"))
        assert found["last"].type == as_stored(type)
        assert exact_values(found["last"]) == [values[n[-1]] if n else NULL for n in present], type
        other_order = by_key(table.sort("id", descending=True), tie=mr.min_by("subject", "k"))
        assert exact_values(found["tie"]) == exact_values(other_order["tie"]), type
        assert table.describe().compute().schema == table.describe().schema, type

        for aggregate in (mr.median("subject"), mr.corr("id", "subject"), mr.std("subject")):
            try:
                table.combine("k", x=aggregate)
            except TypeError as error:
                assert "subject" in str(error)
            else:
                by_key(table, x=aggregate)
        if any(test(type) for test in (pa.types.is_union, pa.types.is_map, pa.types.is_interval)):
            with pytest.raises(TypeError, match="subject"):
                table.combine("k", x=mr.min_by("id", "subject"))
            continue
        firsts = [min(rows, key=values.__getitem__, default=None) for rows in present]
        assert by_key(table, x=mr.min_by("id", "subject"))["x"].to_pylist() == firsts, type
        top = table.topk(2, "subject", descending=False, per="k").sort("id").compute()
        expected = [n for k in range(2) for n in sorted(ids[k::2], key=values.__getitem__)[:2]]
        assert top["id"].to_pylist() == sorted(expected), type


@on_ranks(3)
def test_a_wrong_type_is_refused_as_early_as_it_is_known():
    table = mr.from_table({"k": [1, 2], "name": ["a", "b"]})
    for aggregate in (
        mr.median("name"),
        mr.std("name"),
        mr.cov("k", "name"),
        mr.sum(col("name") + "x"),
        mr.mean(col("name") * col("k")),
    ):
        with pytest.raises(TypeError, match="name"):
            table.combine("k", x=aggregate)
        with pytest.raises(mr.TaskError, match="string"):
            without_schema(table).aggregate(x=aggregate).compute()
    with pytest.raises(KeyError, match="absent"):
        table.aggregate(x=mr.max_by("k", col("absent") + 1))
    for q, error in [(1.5, ValueError), (math.nan, ValueError), ("half", TypeError)]:
        with pytest.raises(error, match="from 0 to 1"):
            mr.quantile("k", q)


@on_ranks(1, 3)
def test_describe_agrees_with_polars():
    import polars as pl

    for rows in (300, 1, 0):
        data = random_table(random.Random(rows), rows).drop_columns("g")
        data = data.append_column("b", pa.array([n % 3 == 0 for n in range(rows)], pa.bool_()))
        expected = pl.from_arrow(data).describe((0.1, 0.5), interpolation="linear").to_arrow()
        table = mr.from_table(data)
        for source in (table, without_schema(on_last_rank(data))) if rows else (table,):
            found = source.describe([0.5, 0.1]).compute()
            assert found.column_names == expected.column_names
            for a, b in zip(found.to_pylist(), expected.to_pylist(), strict=True):
                # Polars cuts a time that lies between two microseconds, and mrgraph rounds it.
                a["t"], b["t"] = (text and text[:16] for text in (a["t"], b["t"]))
                assert_same_row(a, b.values())
    counts = table.describe(None).filter(col("statistic") == "count").select("i")
    assert counts.compute().to_pylist() == [{"i": 0}]
    with pytest.raises(ValueError, match="statistic"):
        table.rename(i="statistic").describe()
