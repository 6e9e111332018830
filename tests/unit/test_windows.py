"""Tests the plans and the errors of windows and as-of merges, and the exact sum of floats."""

import datetime as dt
import math
import random
import re

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from mrgraph import col
from mrgraph._kernels import running_sums

TABLE = mr.from_table({"g": [1, 1], "t": [2, 1], "x": [0.5, 1.5], "s": ["a", "b"]})
X = col("x")


def over_g(expr):
    return expr.over("g", order_by="t")


def plan(collection):
    return collection.explain(ranks=3)


def test_windows_with_the_same_keys_share_one_sort():
    for table in [
        TABLE.assign(a=over_g(X.shift(1)), m=mr.sum("x").over("g"), b=over_g(col("a").cum_sum())),
        TABLE.assign(a=over_g(X.shift(1)))
        .select("g", "t", b=X + 1, a=col("a"))
        .assign(c=over_g((col("a") * col("b")).cum_sum())),
        TABLE.select(a=(X - X.shift(1)).rolling_mean(2).over(col("g") % 2, order_by="t")),
    ]:
        assert plan(table).count(" sort by ") == 1
    two_orders = TABLE.assign(a=over_g(X.shift(1)), b=X.shift(1).over("s"), c=over_g(X.cum_sum()))
    assert plan(two_orders).count(" sort by ") == 2


def test_rows_that_are_in_order_are_not_sorted():
    assert " sort by " not in plan(TABLE.assign(a=X.cum_sum(), b=mr.mean("x").over("g")))
    assert plan(TABLE.sort(["g", "t"]).assign(a=over_g(X.cum_sum()))).count(" sort by ") == 1


def test_the_order_is_restored_only_if_a_result_can_reveal_it():
    for table in (
        TABLE.assign(a=over_g(X.shift(1))),
        TABLE.merge_asof(TABLE.select("t", a=X), "t"),
    ):
        assert "in row order" in plan(table)
        assert "in row order" in plan(table.select(b=col("a").cum_sum()).aggregate(b=mr.sum("b")))
        assert "in row order" not in plan(table.combine("s", a=mr.sum("a")))


def test_only_filters_on_the_keys_pass_a_window_and_unused_work_is_pruned():
    table = TABLE.assign(a=over_g(X.shift(1)), b=over_g(col("s").shift(1)))
    text = plan(table.filter((col("g") > 0) & (col("t") > 0)).select("a"))
    assert text.index("filter g > 0") < text.index("window by g") < text.index("filter t > 0")
    assert not re.search(r" s\b", text)
    assert "window" not in plan(table.assign(m=mr.sum("x").over("g")).select("x"))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: TABLE.assign(a=col("s").cum_sum()), TypeError, r"s\.cum_sum\(\).*string"),
        (lambda: TABLE.assign(a=col("s").rolling_mean(2)), TypeError, r"s\.rolling_mean"),
        (lambda: TABLE.assign(a=mr.mean("s").over("g")), TypeError, r"mean\(s\)"),
        (lambda: TABLE.select(a=X.shift(1).over("nope")), KeyError, "no column 'nope'"),
        (lambda: TABLE.filter(mr.sum("x").over(order_by="no") > 0), KeyError, "no column 'no'"),
        (lambda: TABLE.merge(TABLE, "g", where=X.shift(1) > 0), TypeError, "only in select"),
        (lambda: TABLE.combine("g", a=mr.sum("x").over("t")), TypeError, "takes an aggregate"),
        (lambda: X.shift(1.5), TypeError, "whole number"),
        (lambda: X.rolling_mean(0), ValueError, "1 or more"),
        (lambda: X.over(3), TypeError, "column names"),
        (lambda: X.over("g", descending=True), TypeError, "needs order_by"),
        (lambda: X.over(order_by="t", descending=[True, False]), ValueError, "2 flags"),
        (lambda: TABLE.reduce("g", len, order_by="nope"), KeyError, "no column 'nope'"),
        (lambda: TABLE.merge_asof(TABLE), TypeError, "either on="),
        (lambda: TABLE.merge_asof(TABLE, ["g", "t"]), ValueError, "one column"),
        (lambda: TABLE.merge_asof(TABLE, "s"), TypeError, "'s' is string"),
        (lambda: TABLE.merge_asof(TABLE, "t", direction="up"), ValueError, "direction"),
        (lambda: TABLE.merge_asof(TABLE, "t", tolerance=-1), ValueError, "tolerance"),
        (lambda: TABLE.merge_asof(TABLE, "t", tolerance=dt.timedelta(1)), TypeError, "a number"),
        (lambda: TABLE.merge_asof(TABLE, "t", suffixes=("", "")), ValueError, "twice"),
    ],
)
def test_a_mistake_is_refused_when_the_graph_is_built(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_categories_of_unknown_order_can_be_groups():
    schema = {"g": pa.dictionary(pa.int8(), pa.string(), ordered=True)}
    table = TABLE.map_batches(lambda batch: {"g": ["b", "a", "b"]}, schema=schema)
    assert table.select(n=mr.row_number().over("g")).compute()["n"].to_pylist() == [1, 1, 2]
    with pytest.raises(TypeError, match="order is unknown"):
        table.select(n=mr.row_number().over(order_by="g"))


@pytest.mark.parametrize("spread", [0, 30, 1000])
def test_a_rolling_sum_of_floats_is_correctly_rounded(spread):
    r, rows, length = random.Random(spread), 3000, 4
    mantissas = [r.choice([1, -1, 0, 2**53 - 1, r.randrange(-(2**53), 2**53)]) for _ in range(rows)]
    x = np.array([math.ldexp(m, r.randint(-spread, spread) - 53) for m in mantissas])
    state, means = np.zeros(running_sums.FLOAT_STATE_SIZE, np.int64), []
    for part in np.split(np.arange(rows), [1, 2, 700, 701]):
        means += running_sums.rolling_means(state, x[part], x[part - length], part, length).tolist()
    assert means == [math.fsum(x[max(n - length + 1, 0) : n + 1]) / length for n in range(rows)]
