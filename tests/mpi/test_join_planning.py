"""Tests the rewrites of large merges against DuckDB, and that each of them saves work."""

import random
from collections import Counter
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from joins import rows_of
from large_plans import as_if_large, stored
from random_runs import random_settings

import mrgraph as mr
from harness import on_ranks
from mrgraph import col
from mrgraph.runtime.operators import sampling

# Each makes a key of one type from a number. The numeric types of one family match each other.
NUMBERS = [(pa.int64(), int), (pa.int32(), int), (pa.int8(), int), (pa.float64(), float)]
FAMILIES = [
    NUMBERS[:1],
    NUMBERS,
    [*NUMBERS[:2], (pa.decimal128(9, 1), Decimal)],
    [(pa.int64(), lambda number: (number - 9) * 10**15)],
    [(pa.string(), "key {}".format)],
]
MARKS = ("runtime filter on", "combine ahead of the merge")


class Query:
    """A random query over tables with the keys a and b, a category c and a value v."""

    def __init__(self, rng, folder):
        self.rng, self.folder, self.count = rng, folder, 0
        self.database = duckdb.connect(config={"threads": 1})
        self.families = {key: rng.choice(FAMILIES) for key in "ab"}

    def source(self):
        rng, n = self.rng, self.count
        self.count += 1
        rows, data = rng.choice([0, 4, 12, 12, 150, 150]), {}
        for key, family in self.families.items():
            type, make = rng.choice(family)
            numbers = rng.choices(range(rng.choice([6, 30])), k=rows)
            numbers.sort(key=int if key == "a" else lambda _: 0)
            nulls = rng.choice([0, 0.1])
            data[f"{key}{n}"] = pa.array(
                [None if rng.random() < nulls else make(number) for number in numbers], type
            )
        data[f"c{n}"] = pa.array(rng.choices(["x", "y", "z", None], k=rows), pa.string())
        data[f"v{n}"] = pa.array(rng.choices([None, *range(-3, 9)], k=rows), pa.int64())
        table = pa.table(data)
        self.database.register(f"t{n}", table)
        if rng.random() < 0.3:
            return mr.from_table(table), f"from t{n}"
        path = self.folder / f"{n}.parquet"
        return stored(table, path, row_group_size=40, store_decimal_as_integer=True), f"from t{n}"

    def pick(self, table, letters):
        return self.rng.choice([name for name in table.columns if name[0] in letters])

    def test(self, table):
        name = self.pick(table, "cv")
        value = self.rng.choice("xyz") if name[0] == "c" else self.rng.randrange(8)
        if self.rng.random() < 0.5:
            return col(name) == value, f"{name} = {value!r}"
        return col(name) > value, f"{name} > {value!r}"

    def filtered(self, table, sql):
        (a, p), (b, q), (c, r), (d, s) = (self.test(table) for _ in range(4))
        key = self.pick(table, "a")
        choices = [(a, p), ((a & b) | (c & d), f"({p} and {q}) or ({r} and {s})")]
        if pa.types.is_integer(table.schema.field(key).type):
            choices.append(
                (((col(key) < 3) & a) | (col(key) == 5), f"{key} < 3 and {p} or {key} = 5")
            )
        condition, text = self.rng.choice(choices)
        return table.filter(condition), f"from ({sql}) where {text}"

    def side(self):
        table, sql = self.source()
        a, b, c, v = table.columns
        match self.rng.randrange(8):
            case 0 | 1 | 2:
                return self.filtered(table, sql)
            case 3:
                totals = table.combine([a, b], **{c: mr.min(c), v: mr.sum(v)})
                listed = f"{a}, {b}, min({c}) as {c}, sum({v})::bigint as {v}"
                return totals, f"select {listed} from ({sql}) group by all"
            case 4:
                part, part_sql = self.filtered(table, sql)
                return mr.concat([table, part]), f"({sql}) union all ({part_sql})"
        return table, sql

    def merged(self, left, left_sql):
        right, right_sql = self.side()
        how = self.rng.choice(["inner"] * 9 + ["left", "right", "semi", "anti"])
        letters = self.rng.choice(["a", "a", "b", "ab"])
        pairs = [(self.pick(left, key), self.pick(right, key)) for key in letters]
        left_on, right_on = map(list, zip(*pairs, strict=True))
        condition = " and ".join(f"{a} = {b}" for a, b in pairs)
        table = left.merge(right, how=how, left_on=left_on, right_on=right_on)
        return table, f"from ({left_sql}) {how} join ({right_sql}) on {condition}"

    def build(self):
        table, sql = self.side()
        for _ in range(self.rng.randint(1, 4)):
            joined = self.merged(table, sql)
            if self.database.sql(joined[1]).count("*").fetchall()[0][0] < 4000:
                table, sql = self.filtered(*joined) if self.rng.random() < 0.3 else joined
        if self.rng.random() < 0.3:
            return table, sql
        key, v = self.pick(table, "c"), self.pick(table, "v")
        totals = table.combine(
            key, n=mr.count(), m=mr.count(v), s=mr.sum(v), lo=mr.min(v), mean=mr.mean(v)
        )
        listed = f"{key}, count(*), count({v}), sum({v})::bigint, min({v}), sum({v}) / count({v})"
        return totals, f"select {listed} from ({sql}) group by all"


@on_ranks(1, 2, 3)
def test_random_merges_agree_with_duckdb(tmp_path):
    seen = Counter()
    for seed in range(100 * mr.size(), 100 * mr.size() + min(40, 60 // mr.size())):
        rng = random.Random(seed)
        with as_if_large(), mr.Context(**random_settings(rng)):
            query = Query(rng, tmp_path / str(seed))
            table, sql = query.build()
            assert rows_of(table.compute()) == rows_of(pa.table(query.database.sql(sql))), seed
            plan = table.explain()
        seen.update(mark for mark in MARKS if mark in plan)
    assert all(seen[mark] >= 3 for mark in MARKS), seen


def star(folder):
    """Returns 200,000 sales in order, their 50,000 orders and 1,000 shops."""
    rng = np.random.default_rng(0)
    sales = {"order": np.arange(200_000) // 4, "price": rng.integers(1, 100, 200_000)}
    orders = {"order": np.arange(50_000), "shop": rng.integers(0, 1000, 50_000)}
    shops = {"shop": np.arange(1000), "city": [f"city {n % 50}" for n in range(1000)]}
    tables = [pa.table(columns) for columns in (sales, orders, shops)]
    read = [stored(t, folder / f"{n}.parquet", row_group_size=10_000) for n, t in enumerate(tables)]
    return read, tables[0].join(tables[1], "order").join(tables[2], "shop")


def rows_in(kind):
    return sum(sum(rows) for rows, _ in mr.last_run().rows_by_rank(kind))


@on_ranks(1, 3)
def test_a_filter_on_a_small_table_reaches_the_scan_of_a_large_one(tmp_path):
    (sales, orders, shops), whole = star(tmp_path)
    query = sales.merge(orders, on="order").merge(shops, on="shop").filter(col("city") == "city 7")
    assert "runtime filter on order" in query.explain()
    wanted = whole.filter(pa.compute.field("city") == "city 7")
    assert rows_of(query.compute()) == rows_of(wanted.select(query.columns))
    # The sales meet no join, and the orders only that with the twenty shops, before most are gone.
    assert rows_in("Join") < 50_000 + 4 * wanted.num_rows


@on_ranks(1, 3)
def test_the_keys_of_a_merge_skip_row_groups(tmp_path):
    (sales, _, _), _ = star(tmp_path)
    for orders, groups in ([3, 49_999], 2), (range(10_000, 12_000), 1), ([], 0):
        wanted = mr.from_table({"order": pa.array(orders, pa.int32())})
        assert sales.merge(wanted, on="order").count().compute() == 4 * len(orders)
        assert mr.last_run().counts["row_groups_read"] == groups


@on_ranks(1, 2)
def test_other_columns_are_not_read_where_no_row_passes(tmp_path):
    ids = np.random.default_rng(0).permutation(400_000)
    data = pa.table({"id": ids, "row": np.arange(len(ids))})
    table = stored(data, tmp_path / "ids.parquet", row_group_size=10_000)
    found = table.filter(col("id") == 200_000).compute()
    assert found["row"].to_pylist() == np.flatnonzero(ids == 200_000).tolist()
    assert mr.last_run().counts["row_groups_read"] <= 4


@on_ranks(1, 3)
def test_runs_of_a_key_are_combined_before_they_are_merged(tmp_path):
    (sales, orders, _), whole = star(tmp_path)
    totals = sales.merge(orders, on="order").combine("shop", total=mr.sum("price"))
    wanted = whole.group_by("shop").aggregate([("price", "sum")])
    assert rows_of(totals.compute()) == rows_of(wanted.select(["shop", "price_sum"]))
    assert rows_in("Join") < 51_000 + 50_000 * mr.size()


@on_ranks(1, 2)
def test_a_partial_sum_that_overflows_is_no_error_if_the_total_fits():
    values = [2**62, 2**62, 2**62, -(2**62), -(2**62), 5] + [2**62] * 6
    facts = mr.from_table({"key": [0] * 3 + [1] * 3 + [2] * 6, "value": values})
    names = mr.from_table({"key": [0, 1], "name": ["kept", "kept"]})
    totals = facts.merge(names, on="key").combine("name", total=mr.sum("value"))
    with as_if_large():
        assert "combine ahead of the merge" in totals.explain()
        assert totals.compute().to_pylist() == [{"name": "kept", "total": 2**62 + 5}]


@on_ranks(3)
def test_a_runtime_filter_never_shows_part_of_a_group():
    # A Bloom filter lets some absent keys through. Every whole group sums to 3, and no part does.
    keys = np.tile(np.arange(20_000) * 10**12, 2)
    rows = mr.from_table({"key": keys, "value": np.repeat([1, 2], 20_000)})
    sums = rows.combine("key", total=mr.sum("value")).assign(one=1 // (col("total") // 3))
    query = sums.merge(mr.from_table({"key": keys[:20_000:10]}), on="key")
    with as_if_large():
        assert "runtime filter" in query.explain()
        assert query.aggregate(n=mr.sum("one")).compute() == {"n": 2000}


@on_ranks(3)
def test_too_many_keys_turn_a_runtime_filter_off():
    # The planner expects this filter to keep few rows, but it keeps all.
    small = mr.from_table({"key": np.arange(9000)}).filter(
        (col("key") * 0 == 0) & (col("key") >= 0)
    )
    query = mr.from_table({"key": np.arange(200_000)}).merge(small, on="key")
    with mr.Context(memory="256KB"):
        assert "runtime filter" in query.explain()
        assert query.count().compute() == 9000
        ((tested, passed),) = mr.last_run().rows_by_rank("KeyFilter")
        assert sum(passed) == 200_000 <= sum(tested)


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
def test_a_filter_on_a_key_reaches_both_sides(how):
    left, right = (mr.from_table({name: range(10)}) for name in "ab")
    query = left.merge(right, left_on="a", right_on="b", how=how).filter(col("a") < 3)
    assert "filter b < 3" in query.explain("optimized")
    assert query.count().compute() == (0 if how == "anti" else 3)


def test_each_side_gets_what_an_or_implies():
    left, right = (mr.from_table({"k": range(10), name: range(10)}) for name in "ab")
    either = ((col("a") == 1) & (col("b") < 5)) | ((col("a") == 7) & (col("b") > 8))
    query = left.merge(right, on="k").filter(either)
    plan = query.explain("optimized")
    assert "filter (a == 1) | (a == 7)" in plan and "filter (b < 5) | (b > 8)" in plan
    assert query.compute()["k"].to_pylist() == [1]


def test_arithmetic_moves_below_a_merge_only_if_it_cannot_raise():
    left = mr.from_table({"k": [1, 2], "x": [1.5, 1e308], "n": [1, 2**62]})
    left = left.assign(u=mr.lit(2**63) * (col("k") - 1).cast("uint64")).persist()
    joined = left.merge(mr.from_table({"k": [1]}), on="k")
    for condition, rows in (
        (col("x") * 9 < 20, 1),
        (col("n") * 9 > 0, 2),
        (col("u") & col("n") == 0, 2),
    ):
        assert joined.filter(condition).count().compute() == 1
        assert rows_in("Join") == rows + 1


def test_merges_are_not_reordered_into_keys_that_cannot_be_compared():
    numbers, nulls = mr.from_table({"k": np.arange(1000)}), mr.from_table({"j": pa.nulls(2000)})
    joined = numbers.merge(nulls, left_on="k", right_on="j")
    with as_if_large():
        assert not joined.merge(mr.from_table({"l": ["x"]}), left_on="j", right_on="l").compute()


def test_a_sample_of_long_rows_is_short(tmp_path, monkeypatch):
    sizes, read_sample = [], sampling._read_sample

    def watched(*arguments):
        sizes.append((sample := read_sample(*arguments)).nbytes)
        return sample

    monkeypatch.setattr(sampling, "_read_sample", watched)
    texts = stored(pa.table({"t": [c * 20_000 for c in "abc"] * 300}), tmp_path / "t.parquet")
    with as_if_large():
        assert texts.merge(mr.from_table({"t": ["a" * 20_000]}), on="t").count().compute() == 300
    assert 0 < max(sizes) < 2 << 20
