"""How a merge names its columns, and the mistakes that it refuses."""

import random
from collections import Counter
from datetime import timedelta

import pyarrow as pa
import pytest
from joins import KINDS, rows_of

import mrgraph as mr


def test_columns_are_named_by_keys_and_suffixes():
    left = mr.from_table({"k": [1, 2], "v": [10, 20]})
    right = mr.from_table({"k": [2.0, 2.5], "v": ["x", "y"]})
    assert left.merge(right, "k").columns == ["k", "v", "v_right"]
    assert left.merge(right, "k", "semi").columns == ["k", "v"]
    both = left.merge(right, left_on="k", right_on="k", how="outer", suffixes=("_l", "_r"))
    assert both.columns == ["k_l", "v_l", "k_r", "v_r"]
    assert rows_of(both.compute()) == Counter(
        [(1, 10, None, None), (2, 20, 2.0, "x"), (None, None, 2.5, "y")]
    )
    types = [left.merge(right, "k", how).schema.field("k").type for how in KINDS[1:4]]
    assert types == [pa.int64(), pa.float64(), pa.float64()]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, TypeError, "needs on="),
        ({"on": "z"}, KeyError, "left side.*no column 'z'"),
        ({"on": "k", "left_on": "k"}, TypeError, "not both"),
        ({"left_on": "k"}, TypeError, "together"),
        ({"left_on": ["k", "s"], "right_on": "k"}, ValueError, "2 columns"),
        ({"left_on": "k", "right_on": "s"}, TypeError, r"'k' \(int64\) and 's' \(string\) cannot"),
        ({"on": "k", "how": "cross"}, ValueError, "how must be"),
        ({"on": "k", "strategy": "fast"}, ValueError, "strategy must be"),
        ({"on": "k", "suffixes": ("", "")}, ValueError, r"\['s'\] twice"),
        ({"on": "k", "suffixes": "_x"}, TypeError, "two strings"),
        ({"on": "k", "within": -1}, ValueError, "not negative"),
        ({"on": "k", "within": timedelta(1)}, TypeError, "must be a number"),
        ({"on": "s", "within": 1}, TypeError, "needs numbers, dates or times"),
        ({"on": "k", "buckets": 4}, TypeError, "buckets= requires within="),
        ({"where": mr.col("z") > 0}, KeyError, "no column 'z'"),
        ({"where": mr.col("k") > mr.col("s_right")}, TypeError, "cannot compute"),
        ({"where": lambda row: True}, TypeError, "takes an expression"),
    ],
)
def test_mistakes_raise_when_the_graph_is_built(options, error, words):
    table = mr.from_table({"k": [1], "s": ["a"]})
    with pytest.raises(error, match=words):
        table.merge(table, **options)


@pytest.mark.parametrize("run_length", [1, 7, 500, 3000])
def test_ids_are_found_in_whatever_order_their_sorted_runs_come(run_length):
    rng = random.Random(run_length)
    ids = sorted(rng.sample(range(-1000, 8000), 3000))
    runs = [ids[start : start + run_length] for start in range(0, len(ids), run_length)]
    ids = [n for run in rng.sample(runs, len(runs)) for n in run]
    rows, wanted = {n: row for row, n in enumerate(ids)}, range(-1100, 8100)
    right = mr.from_table({"k": ids, "row": range(len(ids))})
    merged = mr.from_table({"k": wanted}).merge(right, "k", "left")
    assert rows_of(merged.compute()) == Counter((n, rows.get(n)) for n in wanted)
