"""Tests reduce, groupby, cogroup and Table.reduce against dicts and DuckDB."""

import math
import random
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks

TINY = {"memory": "64KB", "buffer": "4KB"}
KEYS = [
    lambda r: r.randrange(200),
    lambda r: 7 if r.random() < 0.8 else r.randrange(50),
    lambda r: "key " * r.randrange(4) + str(r.randrange(20)),
    lambda r: r.choice([1, 1.0, True, np.int64(1), None, "1", b"1", (1, None), 2**53 + 1, 2.0**53]),
]


def by_key(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def last_rank(key, ranks):
    return ranks - 1


@on_ranks(1, 2, 3, 5)
def test_bags_group_as_a_dict_does():
    r = random.Random(mr.size())
    for draw in KEYS:
        sides = [[(draw(r), n) for n in range(size)] for size in r.sample([0, 2, 90, 1500], 3)]
        expected = list(map(by_key, sides))
        with mr.Context(**r.choice([TINY, TINY, {}])):
            a, b, c = map(mr.from_sequence, sides)
            reduced, grouped, together = mr.compute(
                a.reduce(lambda key, values: (key, sorted(values))),
                b.groupby(lambda pair: pair[0]),
                a.cogroup(b, c, a),
            )
        assert len(reduced) == len(expected[0]) and len(grouped) == len(expected[1])
        assert dict(reduced) == {key: (key, values) for key, values in expected[0].items()}
        assert {key: sorted(n for _, n in pairs) for key, pairs in grouped} == expected[1]
        keys = set().union(*expected)
        assert len(together) == len(keys)
        assert {key: tuple(map(sorted, lists)) for key, lists in together} == {
            key: tuple(side[key] for side in [*expected, expected[0]]) for key in keys
        }


@on_ranks(1, 2)
def test_all_nans_are_one_key_and_values_keep_their_types():
    pairs = [(math.nan, 1), (5.0, 1.0), (float("nan"), True), (5, "1")]
    groups = mr.from_sequence(pairs).reduce(lambda _, values: sorted(map(repr, values))).compute()
    assert sorted(values for _, values in groups) == [["'1'", "1.0"], ["1", "True"]]


@on_ranks(3)
def test_partitioned_pairs_are_not_shuffled_again():
    def total(key, values):
        return sum(values)

    pairs = mr.from_sequence([(n % 5, n) for n in range(20)])
    placed = pairs.reduce(total, partitioner=last_rank).persist()
    assert len(placed.local()) == (5 if mr.rank() == 2 else 0)
    again = placed.map_values(abs).reduce(total)
    assert dict(again.compute()) == {key: 30 + 4 * key for key in range(5)}
    assert mr.last_run().shuffles == 0
    assert all(len(a) == 4 and len(b) == 1 for _, (a, b) in pairs.cogroup(placed).compute())
    assert mr.last_run().shuffles == 1
    pairs.reduce(total).reduce(total).cogroup(pairs).compute()
    assert mr.last_run().shuffles == 1

    table = mr.from_table({"a": np.arange(12) % 2, "b": np.arange(12) % 3})
    sizes = table.repartition("a").reduce(["b", "a"], lambda group: {"n": len(group["a"])})
    assert sizes.compute()["n"].to_pylist() == [2] * 6
    assert mr.last_run().shuffles == 1
    assert len(table.reduce("b", dict, partitioner=last_rank).local()) == 12 * (mr.rank() == 2)


@on_ranks(1, 2, 3, 5)
def test_tables_group_as_duckdb_does():
    import duckdb

    def summary(group):
        first = {name: group[name].slice(0, 1) for name in ("i", "s")}
        return pa.record_batch(first | {"n": [len(group)], "v": [sum(group["v"].to_pylist())]})

    def plain_summary(group):
        return {"s": group["s"][0], "n": len(group["v"]), "v": group["v"].sum()}

    r = random.Random(mr.size())
    for rows in (1, 5, 2000):
        data = pa.table(
            {
                "i": pa.array(r.choices([None, *range(20)], k=rows), pa.int32()),
                "s": pa.array(r.choices([None, "", "a", "long text é"], k=rows), pa.string()),
                "v": range(rows),
            }
        )
        with mr.Context(**TINY):
            table = mr.from_table(data)
            results = mr.compute(
                table.reduce(["i", "s"], summary, format="arrow"),
                table.select("s", "v").reduce("s", plain_summary),
            )
        for result, by in zip(results, ["i, s", "s"], strict=True):
            expected = duckdb.sql(f"select {by}, count(*), sum(v) from data group by all")
            got = [tuple(row.values()) for row in result.to_pylist()]
            assert sorted(got, key=repr) == sorted(expected.fetchall(), key=repr)


@on_ranks(1, 3)
def test_a_reducer_may_return_any_form_of_batch():
    reused = np.zeros(1, np.int64)

    def into_reused(k, v):
        reused[0] = k
        return {"k": reused, "v": v[:1] * 0 + v.sum()}

    forms = [
        lambda k, v: {"k": k, "v": v.sum()},
        lambda k, v: {"v": [float(v.sum())], "k": [int(k)]},
        lambda k, v: {"k": np.full(len(v), k), "v": v},
        lambda k, v: {"k": (k,), "v": np.array(v.sum())},
        lambda k, v: pa.table({"k": [k], "v": [v.sum()]}),
        lambda k, v: pa.record_batch({"k": [k], "v": [v.sum()]}),
        into_reused,
    ]

    def any_form(group):
        k = group["k"][0]
        return forms[k // 5 % len(forms)](k, group["v"]) if k % 5 else {"k": [], "v": []}

    table = mr.from_table({"k": np.arange(300) % 100, "v": np.arange(300)}).sort("k")
    for schema in (None, {"k": pa.int64(), "v": pa.float64()}):
        result = table.reduce("k", any_form, schema=schema).compute().select(["k", "v"])
        assert result.schema.types == [pa.int64(), pa.float64()]
        groups = by_key(zip(*result.to_pydict().values(), strict=True))
        assert {k: sum(v) for k, v in groups.items()} == {
            k: 3 * k + 300 for k in range(100) if k % 5
        }


@on_ranks(1, 2)
def test_reduce_with_vectors_booleans_and_empty_tables():
    def centre(group):
        assert not group["x"].flags.writeable
        return {"x": [group["x"].mean(0)], "plain": group["flag"].dtype == bool}

    data = {"k": [0, 0, 1], "x": np.arange(6.0).reshape(3, 2), "flag": [True, False, None]}
    table = mr.from_table(data)
    result = table.reduce("k", centre).sort("plain").compute()
    assert result.to_pydict() == {"x": [[4, 5], [1, 2]], "plain": [False, True]}
    nothing = table.filter(mr.col("k") > 5)
    assert nothing.reduce("k", centre, schema={"n": int}).compute().schema.names == ["n"]
    assert len(nothing.reduce("k", centre).compute()) == 0


@on_ranks(1, 3)
def test_faults_raise_on_every_rank():
    pairs, table = mr.from_sequence([(1, 2), (3, 0)]), mr.from_table({"k": [1, 1, 2]})
    for lazy, message in [
        (pairs.reduce(lambda key, values: 1 / values[0]), "ZeroDivisionError"),
        (pairs.reduce(lambda key, values: next(iter([]))), "StopIteration"),
        (pairs.groupby(list), "a key cannot be of type list"),
        (pairs.cogroup(pairs, partitioner=lambda key, ranks: ranks), "a partitioner must"),
        (table.reduce("k", lambda group: None), "expected a dict of arrays"),
        (table.reduce("k", lambda group: {"a": group["k"], "b": [1]}), "must have the same length"),
        (table.reduce("k", lambda group: {f"c{group['k'][0]}": 1}), "has the columns"),
        (table.reduce("k", lambda group: {"a": 2.5}, schema={"a": int}), "column 'a'"),
    ]:
        with pytest.raises(mr.TaskError, match=message):
            lazy.compute()
