"""Tests windows against Polars, and their sums against exact arithmetic.

Set MRGRAPH_WINDOW_SEED to try other tables and windows.
"""

import datetime as dt
import itertools
import math
import os
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from large_plans import as_if_large
from uneven_tables import TINY, assert_same_rows, random_column, spread

import mrgraph as mr
from harness import on_ranks
from mrgraph import col

SEED = os.environ.get("MRGRAPH_WINDOW_SEED", "0")


def random_table(r, rows):
    groups = r.choice([1, 3, rows // 2 + 1])
    draws = {
        "g": (pa.int64(), lambda: r.randrange(groups) * (r.random() < 0.7)),
        "h": (pa.string(), lambda: r.choice(["", "a", "a long key"])),
        "f": (pa.float64(), lambda: r.choice([math.nan, 0.0, -0.0, math.inf, 1.5])),
        "t": (pa.int32(), lambda: r.randrange(rows // 3 + 1)),
        "i": (pa.int64(), lambda: r.randrange(-99, 99)),
        "x": (pa.float64(), lambda: r.randrange(-99, 99) / 4),
        "s": (pa.string(), lambda: "é" * r.randrange(20)),
    }
    columns = {name: random_column(r, rows, *draw) for name, draw in draws.items()}
    return pa.table(columns | {"row": pa.array(range(rows), pa.int64())})


def random_windows(r, rows):
    """Returns functions that make the same expression in mrgraph and in Polars."""
    n, m = (r.choice([1, 2, 5, rows // 2 + 1, rows + 3]) for _ in range(2))

    def number(lib):
        return mr.row_number() if lib is mr else pl.int_range(1, pl.len() + 1)

    def mean(lib, name):
        return mr.mean(name) if lib is mr else pl.mean(name)

    return [
        number,
        lambda lib: lib.col("s").shift(n),
        lambda lib: lib.col("s").shift(-m),
        lambda lib: lib.col("i").shift(0),
        lambda lib: lib.col("i").cum_sum(),
        lambda lib: lib.col("x").cum_sum(),
        lambda lib: lib.col("i").rolling_mean(min(n, 5)),
        lambda lib: lib.col("x").fill_null(1.0).rolling_mean(m),
        lambda lib: lib.col("x") - lib.col("x").shift(1),
        lambda lib: (lib.col("i") - lib.col("i").shift(-1)).cum_sum().shift(n),
        lambda lib: lib.col("x") - mean(lib, "x"),
        lambda lib: (lib.col("x") * lib.max("i")).cum_sum(),
        lambda lib: lib.max("s"),
        lambda lib: lib.max("i") - lib.min("i"),
    ]


def expected_column(data, window, by, order, descending):
    frame = pl.from_arrow(data)
    if order:
        frame = frame.sort(order, descending=descending, nulls_last=True, maintain_order=True)
    value = window(pl).over(by) if by else window(pl)
    return frame.with_columns(value=value).sort("row")["value"].to_arrow()


@on_ranks(1, 3, 5)
@pytest.mark.parametrize(
    ("rows", "settings", "is_typed"),
    [(0, {}, True), (3, {}, False), (120, TINY, False), (900, {}, True)],
)
def test_windows_equal_those_of_polars(rows, settings, is_typed):
    r = random.Random(f"{SEED} {rows} {mr.size()}")
    data, expressions, expected = random_table(r, rows), {}, {}
    for _ in range(2):
        by, order = r.sample("ghf", r.randrange(3)), r.sample("tfs", r.randrange(3))
        descending = [r.random() < 0.4 for _ in order]
        for window in r.sample(random_windows(r, rows), 5):
            name = f"w{len(expected)}"
            expressions[name] = window(mr).over(by, order_by=order, descending=descending)
            expected[name] = expected_column(data, window, by, order, descending)
    expected = pa.table(dict(zip(data.column_names, data.columns, strict=True)) | expected)
    with mr.Context(**settings):
        table = spread(r, data, is_typed).assign(**expressions)
        kept = table.compute()
        assert_same_rows(kept, expected)
        assert table.schema in (None, kept.schema)
        assert_same_rows(table.sort("row").compute(), expected)


@on_ranks(3)
def test_windows_in_select_filter_and_dependent_assignments():
    r = random.Random(0)
    data = random_table(r, 200)
    frame, latest = pl.from_arrow(data), {"order_by": "row", "descending": True}
    for is_typed in (True, False):
        table = spread(r, data, is_typed)
        results = mr.compute(
            table.filter((mr.row_number().over("g", **latest) <= 2) & (col("i") > 0)),
            table.assign(n=col("i").cum_sum().over("g")).filter((col("x") > 0) & (col("g") < 2)),
            table.assign(n=mr.count().over("g")).filter((col("x") > 0) & (col("g") < 2)),
            table.select(n=mr.row_number(), total=mr.sum("i")),
            table.assign(a=(step := col("i").shift(1).over("h")), i=col("a") + 1, b=step),
            table.select(a=col("i").cum_sum().over("h").over("g", **latest)),
            table.select(a=col("i").cum_sum().over(col("row") % 3, order_by=-col("row"))),
            table.sort("row", descending=True).select(a=col("i").cum_sum()),
            table.repartition("g")
            .select("row", a=col("i").shift(1).over("g", **latest))
            .sort("row"),
        )
        i, keep = pl.col("i"), (pl.col("x") > 0) & (pl.col("g") < 2)
        expected = [
            frame.filter((pl.int_range(pl.len()).over("g", **latest) < 2) & (i > 0)),
            frame.with_columns(n=i.cum_sum().over("g")).filter(keep),
            frame.with_columns(n=pl.len().over("g")).filter(keep),
            frame.select(n=pl.col("row") + 1, total=i.sum()),
            frame.with_columns(a=i.shift(1).over("h"))
            .with_columns(i=pl.col("a") + 1)
            .with_columns(b=i.shift(1).over("h")),
            frame.select(a=i.cum_sum().over("g", "h", **latest)),
            frame.select(a=i.cum_sum().over(pl.col("row") % 3, **latest)),
            frame.reverse().select(a=i.cum_sum()),
            frame.select("row", a=i.shift(1).over("g", **latest)),
        ]
        for result, other in zip(results, expected, strict=True):
            assert_same_rows(result, other.to_arrow())


@on_ranks(3)
def test_the_order_that_a_window_reads_is_kept_through_other_steps():
    parts = [mr.from_table({"k": [1, 0] * 9, "x": range(n, n + 18)}) for n in (0, 18)]
    numbered = mr.concat(parts).sort("k").assign(n=mr.row_number()).sort("x").compute()
    assert numbered["n"].to_pylist() == [x // 2 + 1 + 18 * (1 - x % 2) for x in range(36)]


@on_ranks(1, 3)
@pytest.mark.parametrize("settings", [TINY, {}])
def test_aggregates_of_many_groups_and_of_users(settings):
    r = random.Random(1)
    keys = [r.choice([None, 0, r.randrange(9999), r.randrange(9999)]) for _ in range(3000)]
    data = pa.table({"g": keys, "x": range(3000)})
    widest = mr.Aggregate("x", lambda values: int(values.max()), max)
    with mr.Context(**settings):
        result = (
            spread(r, data)
            .assign(n=mr.nunique("x").over("g"), top=widest.over("g"), all=widest.over())
            .compute()
        )
        answers = mr.last_run().rows_by_rank("AnswerRequests")
        assert any(any(rows_out) for _, rows_out in answers) == bool(settings)
    x = pl.col("x")
    expected = pl.from_arrow(data).with_columns(
        n=x.n_unique().over("g"), top=x.max().over("g"), all=x.max()
    )
    assert_same_rows(result, expected.to_arrow())


def exact_mean(values, divisor):
    if not all(map(math.isfinite, values)):
        return sum(value for value in values if not math.isfinite(value))
    total = sum(map(Fraction, values))
    try:
        return float(total) / divisor
    except OverflowError:
        is_finite = abs(total / divisor) < 2**1024
        return (
            float(total / 64) / divisor * 64 if is_finite else math.inf * (1 if total > 0 else -1)
        )


@on_ranks(1, 3, 5)
def test_float_sums_are_exact_on_any_number_of_ranks():
    r = random.Random(2)
    extremes = [1e300, -1e300, 1.7e308, -1.7e308, 5e-324, 2.0**-1000, 0.0, 2.0**63, -(2.0**14)]
    x = [r.choice(extremes) if r.random() < 0.2 else r.uniform(-1, 1) for _ in range(300)]
    x[200], x[250], x[252], x[280] = math.inf, -math.inf, math.inf, math.nan
    with mr.Context(**TINY):
        table = spread(r, pa.table({"x": x}))
        means = {str(n): col("x").rolling_mean(n) for n in (1, 3, 40)}
        result = table.select(sum=col("x").cum_sum(), **means).compute().to_pydict()
    assert str(result.pop("sum")) == str([exact_mean(x[: n + 1], 1) for n in range(300)])
    for name, values in result.items():
        n = int(name)
        expected = [exact_mean(x[stop - n : stop], n) for stop in range(n, 301)]
        assert str(values) == str([None] * (n - 1) + expected)


@on_ranks(1, 3)
def test_cumulative_sums_keep_exact_types_and_raise_on_overflow():
    big = 10**38 - 1
    cases = [
        (pa.int64(), [-(2**63), 0, 2**63 - 1, 2**63 - 1, 1, 0], 1),
        (pa.uint64(), [2**63, 1, 2**63 - 2], 1),
        (pa.decimal128(38, 0), [Decimal(n) for n in (-big, 0, big, big, 0, 0)], Decimal(1)),
        (pa.decimal32(3, 2), [Decimal("9.99"), Decimal("-0.01")] * 3, None),
        (pa.duration("s"), [dt.timedelta(n) for n in (1, -5, 2)], None),
        (pa.int8(), [127] * 5, None),
        (pa.bool_(), [True, False, True, True], None),
        (pa.float16(), [np.float16(0.5)] * 4, None),
    ]
    for type, values, too_much in cases:
        table = mr.from_table({"x": pa.array([None, *values], type)}).select(x=col("x").cum_sum())
        result = table.compute()
        plain = [int(x) for x in values] if too_much else values
        assert result["x"].to_pylist() == [None, *itertools.accumulate(plain)]
        assert result.schema == table.schema
        if too_much:
            table = mr.from_table({"x": pa.array([*values, too_much], type)})
            with pytest.raises(mr.TaskError, match=r"x\.cum_sum\(\) overflows"):
                table.select(x=col("x").cum_sum()).compute()


@on_ranks(3)
def test_one_huge_group_is_spread_over_the_ranks():
    rows = 60_000
    table = mr.from_table({"g": np.zeros(rows, int), "t": np.arange(rows)[::-1] // 7})
    windows = {"a": col("t").shift(-rows // 2), "b": col("t").rolling_mean(rows), "c": mr.min("t")}
    with mr.Context(memory="1MB"):
        result = table.assign(**{n: w.over("g", order_by="t") for n, w in windows.items()})
        counts = result.aggregate(**{name: mr.count(name) for name in windows}).compute()
        assert counts == {"a": rows // 2, "b": 1, "c": rows}
        for kind in ("Window", "WindowAggregate"):
            ((_, rows_out),) = mr.last_run().rows_by_rank(kind)
            assert max(rows_out) < 0.4 * rows


@on_ranks(3)
@pytest.mark.parametrize("batched", [False, True])
def test_reduce_gets_each_group_in_order(batched):
    r = random.Random(3)
    data = random_table(r, 900)
    expected = pl.from_arrow(data).sort(
        "t", "f", descending=[True, False], nulls_last=True, maintain_order=True
    )
    for settings in (TINY, {}):
        with mr.Context(**settings):
            result = (
                spread(r, data)
                .reduce(
                    "h",
                    lambda rows: rows,
                    format="arrow",
                    batched=batched,
                    order_by=["t", "f"],
                    descending=[True, False],
                )
                .compute()
            )
        groups = [pl.DataFrame(rows).sort("h", maintain_order=True) for rows in (result, expected)]
        assert groups[0]["row"].to_list() == groups[1]["row"].to_list()
        assert len(list(itertools.groupby(result["h"].to_pylist()))) == len(set(expected["h"]))


@on_ranks(3)
def test_an_aggregate_has_the_operators_and_methods_of_an_expression():
    table = mr.from_table({"g": ["a", "a", "b"], "y": [1.0, 2.5, 5.0]})
    exprs = {
        "single": mr.count() == 1,
        "varies": mr.min("y") != mr.max("y"),
        "scaled": col("y") * np.square(mr.count()),
        "rounded": mr.mean("y").round(1),
    }
    assert table.select(**{n: e.over("g") for n, e in exprs.items()}).compute().to_pydict() == {
        "single": [False, False, True],
        "varies": [True, True, False],
        "scaled": [4.0, 10.0, 5.0],
        "rounded": [1.8, 1.8, 5.0],
    }
    aggregates = [None, mr.count(), mr.sum("y")]
    assert aggregates.index(aggregates[2]) == 2 and mr.count() not in aggregates


@on_ranks(1, 3)
def test_a_window_that_nothing_reads_needs_none_of_its_keys():
    table = mr.from_table({"k": [1, 1, 2], "g": [0, 1, 0], "time": [3, 2, 1], "x": [1, 2, 4]})
    shifted = table.assign(previous=col("x").shift(1).over("g", order_by="time"))
    totals = shifted.merge(mr.from_table({"k": [1], "z": [5]}), on="k").combine("z", x=mr.sum("x"))
    with as_if_large():
        assert totals.compute().to_pylist() == [{"z": 5, "x": 3}]


@on_ranks(1, 3)
def test_a_filter_that_tells_the_zeros_apart_sees_whole_groups():
    table, is_negative = mr.from_table({"x": [0.0, -0.0, 0.0]}), 1 / col("x") < 0
    for window, wanted in (mr.count(), 3), (mr.row_number(), 2):
        assert table.assign(n=window.over("x")).filter(is_negative).compute()["n"].to_pylist() == [
            wanted
        ]
    counts = table.combine("x", n=mr.count())
    either = mr.concat(
        [counts.filter(is_negative).persist(), counts.filter(~is_negative).persist()]
    )
    assert either.compute()["n"].to_pylist() == [3]


@on_ranks(1, 3)
def test_the_top_rows_of_a_group_break_ties_by_the_order_that_the_user_sees():
    table = mr.from_table({"id": range(8), "g": [0] * 8, "time": range(8, 0, -1), "v": [1] * 8})
    for rows in (
        table.assign(n=mr.row_number().over("g", order_by="time")),
        table.merge_asof(mr.from_table({"time": [0], "z": [1]}), on="time"),
        mr.concat([table, table.assign(id=col("id") + 8)]),
    ):
        assert rows.topk(5, "v", per="g").compute()["id"].to_pylist() == [0, 1, 2, 3, 4]
