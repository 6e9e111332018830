"""Tests sorting and top-k against `sorted` and DuckDB."""

import dataclasses
import datetime as dt
import decimal
import functools
import math
import random

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks

TINY = {"memory": "64KB", "buffer": "4KB"}


@functools.total_ordering
@dataclasses.dataclass
class Backwards:
    """A value with a reversed `<`, which the key encoding does not support."""

    value: int

    def __lt__(self, other):
        return self.value > other.value


RECORDS = [
    lambda r: r.randrange(-50, 50),
    lambda r: r.choice([r.randrange(9), r.random() * 9, 2**70 + r.randrange(3), True]),
    lambda r: "".join(r.choices("ab\0é日", k=r.randrange(12))),
    lambda r: (r.choice("abc"), r.randrange(5)),
    lambda r: [r.randrange(3) for _ in range(r.randrange(4))],
    lambda r: Backwards(r.randrange(30)),
    lambda r: dt.date(2000, 1, 1) + dt.timedelta(r.randrange(99)),
]
COLUMNS = {
    "i": (pa.int64(), lambda r: r.choice([-(2**63), 2**63 - 1, r.randrange(-3, 3)])),
    "f": (pa.float64(), lambda r: r.choice([math.inf, -math.inf, math.nan, 0.5, r.random()])),
    "s": (pa.string(), lambda r: "long prefix " * r.randrange(2) + r.choice(["", "a", "é", "ab"])),
    "d": (pa.date32(), lambda r: dt.date(1969, 12, 30) + dt.timedelta(r.randrange(5))),
    "m": (pa.decimal128(12, 2), lambda r: decimal.Decimal(r.randrange(-5, 5)) / 4),
    "b": (pa.bool_(), lambda r: r.random() < 0.5),
}


def random_table(r, rows):
    columns = {
        name: pa.array([None if r.random() < 0.1 else draw(r) for _ in range(rows)], kind)
        for name, (kind, draw) in COLUMNS.items()
    }
    return pa.table(columns | {"row": pa.array(range(rows), pa.int64())})


@on_ranks(1, 2, 3, 5)
def test_bags_sort_as_sorted_does():
    r = random.Random(mr.size())
    for draw in RECORDS:
        records = [draw(r) for _ in range(r.choice([0, 1, 3, 400, 900]))]
        descending, k = r.random() < 0.5, r.choice([0, 1, 7, 300, 5000])
        numbered = list(enumerate(records))
        with mr.Context(**r.choice([TINY, {}])):
            bag, pairs = mr.from_sequence(records), mr.from_sequence(numbered)
            plain, keyed, top, top_keyed = mr.compute(
                bag.sort(descending=descending),
                pairs.sort(lambda pair: pair[1], descending),
                bag.topk(k),
                pairs.topk(k, lambda pair: pair[1]),
            )
        assert repr(plain) == repr(sorted(records, reverse=descending))
        assert keyed == sorted(numbered, key=lambda pair: pair[1], reverse=descending)
        assert top == sorted(records, reverse=True)[:k]
        assert top_keyed == sorted(numbered, key=lambda pair: pair[1], reverse=True)[:k]


@on_ranks(1, 2, 3, 5)
def test_tables_sort_as_duckdb_does():
    import duckdb

    r = random.Random(mr.size())
    for rows in (0, 1, 4, 300, 1500):
        data = random_table(r, rows)
        by = r.sample(list(COLUMNS), r.randint(1, 3))
        flags, k = [r.random() < 0.5 for _ in by], r.choice([0, 1, 10, 700])
        order = [f"{n} {'desc' * flag} nulls last" for n, flag in zip(by, flags, strict=True)]
        query = f"select row from data order by {', '.join(order)}, row"
        expected = [row for (row,) in duckdb.sql(query).fetchall()]
        with mr.Context(**r.choice([TINY, {}])):
            table = mr.from_table(data)
            whole, top = mr.compute(table.sort(by, flags), table.topk(k, by, flags))
        assert whole.schema == top.schema == data.schema
        assert whole["row"].to_pylist() == expected
        assert top["row"].to_pylist() == expected[:k]


@on_ranks(2, 5)
def test_ranks_get_equal_shares_however_keys_repeat():
    rows = 40_000
    spread = np.random.default_rng(1).integers(1000, size=rows)
    half_one_key = np.where(np.arange(rows) % 2, 500, spread)
    for keys in (np.zeros(rows), half_one_key, spread % 3, np.arange(rows), -np.arange(rows)):
        table = mr.from_table({"k": keys, "row": np.arange(rows)})
        assert len(table.sort("k").local()) == pytest.approx(rows / mr.size(), rel=0.1)
    on_few_ranks = table.filter(mr.col("row") < rows // 4).sort("k")
    assert len(on_few_ranks.local()) == pytest.approx(rows / 4 / mr.size(), rel=0.1)


@on_ranks(1, 3)
def test_sorted_rows_are_not_sorted_again():
    def sorts_and_shuffles(collection):
        collection.compute()
        return mr.last_run().counts["sorts"], mr.last_run().shuffles

    once = (1, int(mr.size() > 1))
    table = mr.from_table({"a": np.arange(90) % 7, "b": -np.arange(90)}).sort(["a", "b"])
    assert sorts_and_shuffles(table.filter(mr.col("b") < 0).sort("a")) == once
    kept = table.persist()
    assert sorts_and_shuffles(kept.rename(a="c").sort("c")) == (0, 0)
    assert sorts_and_shuffles(kept.sort("a", descending=True)) == once
    assert sorts_and_shuffles(kept.assign(a=-mr.col("a")).sort("a")) == once
    assert kept.topk(3, "a", descending=False).compute()["b"].to_pylist() == [-84, -77, -70]
    bag = mr.from_sequence([3, -1, 2]).sort().persist()
    assert sorts_and_shuffles(bag.sort()) == (0, 0)
    assert bag.map(abs).map(lambda n: -n).sort().compute() == [-3, -2, -1]


@on_ranks(1, 3)
def test_topk_prunes_a_long_stream():
    values = np.random.default_rng(2).integers(10**6, size=60_000)
    with mr.Context(memory="256KB"):
        for data in (values, np.sort(values)):
            top = mr.from_table({"v": data}).topk(20, "v").compute()
            assert top["v"].to_pylist() == sorted(values, reverse=True)[:20]
            assert mr.last_run().bytes_spilled == 0
        top = mr.from_sequence(values.tolist()).topk(5, lambda value: (-value, "x")).compute()
        assert top == sorted(values)[:5]


@on_ranks(1, 3)
def test_records_that_cannot_be_compared_raise():
    for records in ([1, "a", 2], [None, 1, 2], [{}, {1: 2}]):
        for lazy in (mr.from_sequence(records).sort(), mr.from_sequence(records).topk(2)):
            with pytest.raises(mr.TaskError, match="not supported between"):
                lazy.compute()


@on_ranks(1, 3)
def test_nan_sorts_after_numbers():
    result = mr.from_sequence([2, math.nan, 1.5, math.nan, -1, math.inf]).sort().compute()
    assert repr(result) == "[-1, 1.5, 2, inf, nan, nan]"
