"""Columns that a Parquet scan leaves encoded must give the results of plain ones, in every verb."""

import datetime
import operator
import random
import re
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from joins import rows_of
from large_plans import as_if_large, stored

import mrgraph as mr
from harness import on_ranks
from mrgraph import col

ROWS = 1500


def random_table(rng):
    """The texts of one row group differ from the next one's, and only some groups have nulls."""

    def drawn(choices, type):
        cycle = [choices[n // 400 :] + [None] * (n // 400 % 2) for n in range(ROWS)]
        return pa.array(list(map(rng.choice, cycle)), type)

    cents = [Decimal(n).scaleb(-2) for n in (0, 5, 7, -7, 250, 10**14, -(10**14), 10**17)]
    days = [datetime.date(2020, 1, n) for n in range(1, 9)]
    return pa.table(
        {
            "id": np.arange(ROWS),
            "text": drawn(["7", "", "x" * 300, "é", "12", "a", "ab"], pa.string_view()),
            "code": drawn([b"\0", b"p", b"q", b"", b"r", b"s"], pa.binary()),
            "price": drawn(cents, pa.decimal128(18, 2)),
            "rate": drawn([Decimal(n).scaleb(-3) for n in range(-2, 6)], pa.decimal128(5, 3)),
            "day": drawn(days, pa.date32()),
            "small": drawn(list(range(-4, 4)), pa.int16()),
        }
    )


def queries(t):
    text, price, rate = col("text"), col("price"), col("rate")
    names = mr.from_table({"text": ["a", "ab", "é"], "rate": [Decimal("0.002")] * 3})
    return [
        t,
        t.filter((text == "a") | text.is_null()),
        t.filter(text.isin(["12", "7"]) & (text.cast(int) > 7)),
        t.filter((price > 0.05) & (rate <= 0.0035) & (col("day") != datetime.date(2020, 1, 7))),
        t.filter((price < rate) | ~(price >= col("small"))),
        t.select(a=text + "!", b=text.fill_null("?"), c=text.str.len_chars(), d=text + text),
        t.select(a=text.str.slice(0, 1).str.to_uppercase(), b=mr.where(text > "a", text, "low")),
        t.select(a=price * (1 - rate), b=price * price + rate, c=price / 3, d=price * col("small")),
        t.select(a=price.cast(float), b=(price * rate).cast(pa.decimal128(30, 5)), c=-rate),
        t.combine("text", n=mr.count("price"), s=mr.sum("price"), lo=mr.min("rate")),
        t.combine(
            ["code", "small"], m=mr.max("text"), s=mr.sum(price * rate), u=mr.nunique("text")
        ),
        t.assign(first=text.str.slice(0, 1)).combine("first", n=mr.count(), m=mr.median("rate")),
        t.combine(["rate", "day"], n=mr.count(), best=mr.max_by("text", "id")),
        t.select("text", "code").distinct(),
        t.merge(names, on="text"),
        t.merge(names, on="rate", how="left"),
        t.topk(3, ["price", "id"], per="text"),
        t.assign(before=text.shift(1).over("code", order_by="id")),
        t.map_batches(lambda batch: batch, format="arrow").sort(["text", "id"]),
        t.rename({"text": "name"}).drop("code"),
        t.select("id", parts=text.str.split("b")).explode("parts"),
        t.select("text", "id").reduce("text", lambda group: {"last": group["id"].max()}),
        t.merge(t.select("id", other=text, cost=price), on="id", strategy="broadcast"),
        t.sort("id").merge_asof(t.select("id", "code", other=text), on="id", by="code"),
    ]


@on_ranks(1, 3)
@pytest.mark.parametrize(
    "options", [{"store_decimal_as_integer": True}, {"data_page_version": "2.0"}]
)
def test_verbs_give_the_same_rows_as_on_plain_columns(tmp_path, options):
    data = random_table(random.Random(mr.size()))
    wanted = mr.compute(*queries(mr.from_table(data)))
    with as_if_large():
        table = stored(data, tmp_path / "t.parquet", row_group_size=400, **options)
        for number, query in enumerate(queries(table)):
            found = query.compute()
            assert found.schema == wanted[number].schema, number
            assert rows_of(found) == rows_of(wanted[number]), number
        mean = table.filter(col("price") < 3).aggregate(mean=mr.mean("price")).compute()["mean"]
    prices = [float(price) for price in data["price"].drop_null().to_pylist() if price < 3]
    assert mean == pytest.approx(np.mean(prices))


def bags(t):
    rows = t.to_bag()
    return [
        rows.map(lambda row: (row.id, row.text, row.code, row.small)),
        rows.filter(lambda row: row.text == "a").map(lambda row: (row.id, row.price, row.day)),
        rows.flat_map(lambda row: (row.text or "")[:3]).frequencies(),
        rows.foldby(lambda row: row.code, lambda n, row: n + len(row.text or ""), 0, operator.add),
        rows.map(lambda row: (row.text, row.rate or 0)).combine(operator.add),
        rows.map(lambda row: re.sub("a", "b", row.text or "")).map(lambda text: text[:2]),
        t.filter(col("id") % 3 == 0).select("text", "rate").to_bag().map(lambda row: row),
    ]


@on_ranks(1, 3)
@pytest.mark.parametrize("compile", ["always", "off"])
def test_functions_get_the_same_records_as_from_plain_columns(tmp_path, compile):
    data = random_table(random.Random(mr.size()))
    with mr.Context(compile="off"):
        wanted = mr.compute(*bags(mr.from_table(data)))
    with as_if_large(), mr.Context(compile=compile):
        options = {"row_group_size": 400, "store_decimal_as_integer": True}
        for number, bag in enumerate(bags(stored(data, tmp_path / "t.parquet", **options))):
            assert Counter(bag.compute()) == Counter(wanted[number]), number


@on_ranks(2, 3, (2, 1, 2))
@pytest.mark.parametrize("memory", ["1GB", "4MB"])
def test_a_broadcast_side_is_whole_whatever_each_rank_holds(memory):
    rows = 90_000
    ids = np.arange(rows)
    # Only the last rank's numbers need 64 bits, and only the first rank has a null.
    columns = {
        "wide": pa.array(ids << (16 * (ids > rows - 9))),
        "float": pa.array(ids / 2),
        "sparse": pa.array(ids, mask=ids == 5),
        "text": pa.array(ids.astype(str)),
    }
    probes = mr.from_table({"id": np.r_[0:rows:7, rows - 1, 5, -1]})
    with mr.Context(memory=memory):
        for name, column in columns.items():
            side = mr.from_table({"id": ids, name: column})
            joined = probes.merge(side, on="id", how="left", strategy="broadcast").compute()
            keys = joined["id"].to_numpy()
            assert len(keys) == len(range(0, rows, 7)) + 3
            assert joined[name].combine_chunks() == column.take(pa.array(keys, mask=keys < 0))
