"""Tests expression functions, `explode`, `drop` and pandas batches in whole jobs."""

import math
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_types import SIMPLE_TYPES, WRAPPERS, draw
from evaluating import scalar_texts

import mrgraph as mr
from harness import on_ranks
from mrgraph import col


def events(rows):
    rng = random.Random(rows)

    def column(make, type):
        return pa.array([None if rng.random() < 0.15 else make() for _ in range(rows)], type)

    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            "x": column(lambda: rng.uniform(0, 99), pa.float64()),
            "tags": column(
                lambda: " ".join(rng.choices(["É1", "b22"], k=rng.randrange(4))), "string"
            ),
            "seen": column(
                lambda: f"19{rng.randint(60, 79)}-03-0{rng.randint(1, 9)} 23:30", "string"
            ),
            "v": column(
                lambda: rng.choices([1, 2, None], k=rng.randrange(4)), pa.list_(pa.int64())
            ),
        }
    )


def untyped(table):
    """Returns the same rows, with columns that are known only at run time."""
    return table.map_batches(lambda batch: batch, format="arrow")


def rows_of(table):
    return sorted(map(repr, table.to_pylist()))


@on_ranks(1, 3)
@pytest.mark.parametrize("rows", [2, 3000])
def test_a_job_matches_polars(rows):
    import polars as pl

    def outputs(col):
        seen = col("seen").str.to_datetime("%F %R").dt.convert_time_zone("Asia/Tokyo")
        return {
            "root": np.sqrt(col("x")).clip(2.0, 8.0).round(1),
            "words": col("tags").str.to_lowercase().str.replace(r"(\d+)", "#$1").str.split(" "),
            "weekday": seen.dt.truncate("1mo").dt.weekday(),
            "total": col("v").list.sum(),
        }

    data = events(rows)
    frame = pl.from_arrow(data).with_columns(**outputs(pl.col)).drop("seen", "x")
    with mr.Context(memory="8MB", buffer="64KB"):
        for table, empty_as_null, keep_nulls in [
            (mr.from_table(data), False, True),
            (untyped(mr.from_table(data)), True, False),
        ]:
            options = {"empty_as_null": empty_as_null, "keep_nulls": keep_nulls}
            table = table.assign(**outputs(col)).drop("seen", ["x"]).repartition("v")
            table = table.explode("v", **options).explode("words")
            expected = frame.explode("v", **options).explode("words")
            assert rows_of(table.compute()) == rows_of(expected.to_arrow())
            # The partitioning by the lists does not hold for their elements.
            counts = table.combine("v", len=mr.count()).compute()
            assert rows_of(counts) == rows_of(expected.group_by("v").len().to_arrow())


@on_ranks(3)
def test_explode_and_drop_at_their_edges():
    table = mr.from_table({"k": [1, 2], "a": [[1, 2], []], "b": [["x", "y"], []], "c": [[1], [2]]})
    for source in (table, untyped(table)):
        pairs = source.explode(["a", "b"]).drop("c", "missing", strict=False)
        assert pairs.compute().to_pydict() == {"k": [1, 1], "a": [1, 2], "b": ["x", "y"]}
        assert pairs.count().compute() == 2
        nothing = source.filter(col("k") > 1).explode("a").select("a").compute()
        assert nothing == pa.table({"a": pa.nulls(0, pa.int64())})
        with pytest.raises(mr.TaskError, match=r"lists of 2 and 1|lists of 0 and 1"):
            source.explode("a", "c").compute()
    for mistake, error in [
        (lambda t: t.drop("missing"), KeyError),
        (lambda t: t.drop("k", "a", "b", "c"), ValueError),
        (lambda t: t.explode("missing"), KeyError),
        (lambda t: t.explode("k"), TypeError),
        (lambda t: t.filter(col("k") + 1), TypeError),
        (lambda t: t.select(y=(col("k") * 2).str.len_chars()), TypeError),
    ]:
        with pytest.raises(error):
            mistake(table)
        with pytest.raises(mr.TaskError, match=__file__) as raised:
            mistake(untyped(table)).compute()
        assert isinstance(raised.value.__cause__, error)
        assert error is not TypeError or "column 'k' is int64" in raised.value.reason


@on_ranks(3)
def test_filters_and_pruning_pass_explode(tmp_path):
    data, path = events(400), tmp_path / f"{mr.rank()}.parquet"
    pq.write_table(data, path, row_group_size=50)
    table = mr.read_parquet(mr.broadcast(path).value).explode("v").drop("x")
    table = table.filter(col("id").is_between(60, 70) & (col("v") > 1) & (np.sqrt(col("id")) > 8))
    plan = table.select("v").explain()
    before, after = plan.split("explode v")
    assert "id >= 60" in before and "sqrt(id)" in before and "v > 1" in after and "tags" not in plan
    expected = [x for row in data["v"].to_pylist()[65:71] for x in row or () if x == 2]
    assert table.select("v").compute()["v"].to_pylist() == expected


@on_ranks(3)
def test_pandas_hands_back_every_type():
    rng = np.random.default_rng(0)
    types = [*SIMPLE_TYPES, *(wrap(pa.float32()) for wrap in WRAPPERS), pa.list_(SIMPLE_TYPES[-1])]
    for nulls in (0, 0.3):
        columns = {f"c{n}": draw(rng, type, 9, nulls) for n, type in enumerate(types)}
        table = mr.from_table({"k": np.arange(9) // 2, "row": np.arange(9), **columns})
        expected = table.filter(col("row") != 4).compute()
        for result in (
            table.map_batches(lambda frame: frame[frame.row != 4], format="pandas"),
            table.reduce("k", lambda frame: frame[frame.row != 4].copy(), format="pandas").sort(
                "row"
            ),
        ):
            result = result.compute()
            assert result.schema == expected.schema
            for name in expected.column_names:
                assert scalar_texts(result[name]) == scalar_texts(expected[name]), name


@on_ranks(1, 3)
def test_what_a_pandas_function_may_return():
    import pandas as pd

    data = {"k": ["a", "a", "b", None], "n": [2**60 + 1, None, 3, 4], "x": [1.5, math.nan, None, 4]}
    table = mr.from_table(data)

    def edit(frame):
        frame.loc[frame.n.eq(3).fillna(False), "n"] = 30
        frame["y"] = frame.x * -2
        frame["upper"] = frame.k.str.upper()
        return frame[["n", "y", "upper"]]

    edited = table.map_batches(edit, format="pandas")
    assert "map_batches edit" in edited.explain()
    assert repr(edited.compute().to_pydict()) == repr(
        {
            "n": [2**60 + 1, None, 30, 4],
            "y": [-3.0, math.nan, None, -8.0],
            "upper": ["A", "A", "B", None],
        }
    )
    known = table.filter(~col("k").is_null())
    for summarize in (
        lambda frame: {"k": frame.k[0], "x": frame.x.max()},
        lambda frame: pd.Series({"k": frame.k[0], "x": frame.x.max()}),
        lambda frame: frame.groupby("k").x.max(),
        lambda frame: frame.groupby("k")[["x"]].max(),
    ):
        for schema in (None, {"k": str, "x": "float32"}):
            result = known.reduce("k", summarize, format="pandas", schema=schema).sort("k")
            assert result.compute().to_pydict() == {"k": ["a", "b"], "x": [1.5, None]}
    sizes = known.reduce(
        "k", lambda f: f.groupby("k").size().rename("n"), format="pandas", batched=True
    )
    assert sizes.sort("k").compute().to_pydict() == {"k": ["a", "b"], "n": [2, 1]}
    firsts = known.assign(v=mr.lit([1, 2])).reduce("k", lambda f: f.iloc[0], format="pandas")
    assert firsts.compute()["v"].to_pylist() == [[1, 2]] * 2
    some = known.reduce("k", lambda f: f[["k"]] if len(f) == 1 else f[["k"]][:0], format="pandas")
    assert some.compute().to_pydict() == {"k": ["b"]}
