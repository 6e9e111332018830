"""Tests as-of merges against Polars."""

import datetime as dt
import math
import random
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from uneven_tables import TINY, assert_same_rows, random_column, spread

import mrgraph as mr
from harness import on_ranks
from mrgraph import col

DIRECTIONS = ["backward", "forward", "nearest"]
DAY = dt.timedelta(1)
# A type, the value that an integer stands for, and a tolerance.
TIMES = [
    (pa.int64(), lambda n: n, 2),
    (pa.float64(), lambda n: n / 2, 1.0),
    (pa.date32(), lambda n: dt.date(1970, 1, 1) + n * DAY, 2 * DAY),
    (pa.timestamp("us", "UTC"), lambda n: dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + n * DAY, DAY),
]


def random_side(r, rows, type, value, span):
    return pa.table(
        {
            "t": random_column(r, rows, type, lambda: value(r.randint(-span, span))),
            "g": random_column(r, rows, pa.int64(), lambda: r.choice([0, 0, 0, r.randrange(30)])),
            "h": random_column(r, rows, pa.string(), lambda: r.choice(["", "a", "a long key"])),
            "s": random_column(r, rows, pa.string(), lambda: "é" * r.randrange(20)),
            "row": pa.array(range(rows), pa.int64()),
        }
    )


def by_polars(left, right, by, direction, tolerance):
    left, right = (pl.from_arrow(side).sort("t", maintain_order=True) for side in (left, right))
    joined = left.join_asof(
        right.drop_nulls("t"),
        on="t",
        by=by,
        strategy=direction,
        tolerance=tolerance,
        check_sortedness=False,
    )
    return joined.sort("row").to_arrow()


@on_ranks(1, 3, 5)
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_merges_equal_those_of_polars(direction):
    r = random.Random(f"{direction} {mr.size()}")
    for sizes in [(0, 5), (5, 0), (60, 3), (30, 900), (900, 40), (700, 700)]:
        type, value, tolerance = r.choice(TIMES)
        span, by = r.choice([0, 4, 300]), r.choice([None, "g", ["h", "g"]])
        tolerance = r.choice([None, tolerance])
        left, right = (random_side(r, rows, type, value, span) for rows in sizes)
        expected = by_polars(left, right, by, direction, tolerance)
        with mr.Context(**r.choice([TINY, {}])):
            sides = [spread(r, side, not len(side) or r.random() < 0.7) for side in (left, right)]
            merged = sides[0].merge_asof(
                sides[1], "t", by=by, direction=direction, tolerance=tolerance
            )
            kept = merged.compute()
            assert_same_rows(kept, expected)
            assert merged.schema in (None, kept.schema)
            filtered = merged.filter((col("row_right") > 1) & (col("row") > 2)).select(
                "row", "s_right"
            )
            expected = pl.from_arrow(expected).filter(pl.col("row_right") > 1, pl.col("row") > 2)
            assert_same_rows(filtered.sort("row").compute(), expected["row", "s_right"].to_arrow())


def matches(left, right, **options):
    """Returns the number of the right row that each left key matches."""
    other = mr.from_table({"t": right, "n": range(len(right))})
    return mr.from_table({"t": left}).merge_asof(other, "t", **options).compute()["n"].to_pylist()


@on_ranks(1, 3)
def test_nan_follows_the_numbers_and_is_near_none():
    nan, inf = math.nan, math.inf
    left, right = [nan, inf, 4.0, -0.0, -inf, None], [nan, 0.0, -nan, 3.0, None, -inf]
    assert matches(left, right) == [2, 3, 3, 1, 5, None]
    assert matches(left, right, direction="forward") == [0, 0, 0, 1, 5, None]
    assert matches(left, right, direction="nearest") == [2, 3, 3, 1, 5, None]
    assert matches(left, right, tolerance=1) == [None, None, 3, 1, None, None]


@on_ranks(3)
def test_keys_of_different_types_match_by_value():
    low, high = -(2**63), 2**63 - 1
    assert matches([-1, 0], [low, high], direction="nearest") == [0, 1]
    assert matches([high], [low], tolerance=2**64 - 2) == [None]
    assert matches([1, 2, 2**60], [1.5, 2.0]) == [None, 1, 1]
    assert matches(pa.array([1, 2], pa.uint8()), [Decimal("1.5")], tolerance=0.5) == [None, 0]
    assert matches(np.array([2**64 - 1, 1], np.uint64), np.array([2**63], np.uint64)) == [0, None]
    seconds, nanoseconds = np.array([1, 2], "M8[s]"), np.array([10**9 + 1], "M8[ns]")
    assert matches(
        seconds, nanoseconds, direction="forward", tolerance=np.timedelta64(1, "ns")
    ) == [0, None]
    assert matches([dt.time(1), dt.time(3)], [dt.time(2)]) == [None, 0]
    assert matches([None, None], [1]) == matches([1, 2], [None]) == [None, None]
    with pytest.raises(mr.TaskError, match="cast both sides"):
        matches([2**53 + 1], [1.0])
    left, right = (
        mr.from_table({"g": [1, 2], "a": [5, 5]}),
        mr.from_table({"g": [2.0], "b": [4], "a": [0]}),
    )
    merged = left.merge_asof(right, left_on="a", right_on="b", by="g", suffixes=("_left", ""))
    assert merged.compute().to_pydict() == {
        "g": [1, 2],
        "a_left": [5, 5],
        "b": [None, 4],
        "a": [None, 0],
    }


@on_ranks(3)
@pytest.mark.parametrize("step", [0, 1])
def test_one_huge_group_is_spread_over_the_ranks(step):
    rows = 60_000
    table = mr.from_table(
        {"g": np.zeros(rows, int), "t": np.arange(rows)[::-1] * step, "x": np.arange(rows)}
    )
    with mr.Context(memory="1MB"):
        total = table.merge_asof(table, "t", by="g").aggregate(x=mr.sum("x_right")).compute()
        assert total == {"x": rows * (rows - 1) // (1 + step)}
        ((_, rows_out),) = mr.last_run().rows_by_rank("AsofJoin")
        assert max(rows_out) < 0.4 * rows
