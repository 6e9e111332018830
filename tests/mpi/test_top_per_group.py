"""Tests `topk(per=)` against DuckDB, with ties, nulls and little memory."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks

COLUMNS = {
    "many": lambda r: r.randrange(300),
    "skewed": lambda r: "hot" if r.random() < 0.7 else f"cold {r.randrange(200)}",
    "few": lambda r: r.randrange(3),
    "i": lambda r: r.choice([-(2**63), 2**63 - 1, 0, 1, r.randrange(99)]),
    "f": lambda r: r.choice([math.nan, math.inf, -0.0, 0.0, r.random()]),
    "s": lambda r: "a long prefix" * r.randrange(2) + str(r.randrange(50)),
}


@on_ranks(1, 3)
def test_the_first_rows_of_each_group_agree_with_duckdb():
    import duckdb

    r = random.Random(mr.size())
    for number in range(12):
        rows = [1200, 1200, 700, 2, 0][number % 5]
        drawn = {
            name: [None if r.random() < 0.1 else draw(r) for _ in range(1200)]
            for name, draw in COLUMNS.items()
        }
        data = pa.table({"id": range(1200), **drawn}).slice(0, rows)
        per = r.choice([["many"], ["skewed"], ["few"], ["few", "skewed"]])
        by, k = r.sample("ifs", r.choice([1, 1, 2])), r.choice([0, 1, 1, 2, 2, 5, 400, 10**20])
        flags = [r.random() < 0.5 for _ in by]
        with mr.Context(**r.choice([{}, {"memory": "64KB", "buffer": "8KB"}, {"buffer": "32KB"}])):
            table = mr.from_table(data)
            if number % 4 == 3:
                table = table.map_batches(lambda batch: batch, format="arrow")
            found = table.topk(k, by, flags, per=per).select("id").compute()["id"].to_pylist()
        order = ", ".join(f"{c} {'desc' * f} nulls last" for c, f in zip(by, flags, strict=True))
        window = f"row_number() over (partition by {', '.join(per)} order by {order}, id)"
        query = f"select id, {window} as n from d qualify n <= {k}"
        places = dict(duckdb.from_arrow(data).query("d", query).fetchall())
        assert sorted(found) == sorted(places), (number, k, by, per)
        # Each group's rows are together and in order.
        numbers = [0, *(places[id] for id in found)]
        assert all(numbers[at] in (1, numbers[at - 1] + 1) for at in range(1, len(numbers)))


@on_ranks(3)
def test_rows_are_pruned_ahead_of_the_only_shuffle():
    rng = np.random.default_rng(0)
    table = mr.from_table({"k": rng.integers(50, size=30_000), "x": rng.random(30_000)})
    totals = table.topk(2, "x", per="k").combine("k", n=mr.count()).compute()
    assert totals["n"].to_pylist() == [2] * 50
    ((_, sent),) = mr.last_run().rows_by_rank("PruneGroups")
    assert sent == [100] * 3 and mr.last_run().shuffles == 1
    assert table.repartition("k").topk(2, "x", per="k").count().compute() == 100
    assert mr.last_run().shuffles == 1
    with pytest.raises(KeyError, match="absent"):
        table.topk(1, "x", per="absent")
