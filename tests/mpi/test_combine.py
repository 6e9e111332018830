"""Tests combining against plain Python and DuckDB, in every mode and with tiny buffers."""

import datetime as dt
import decimal
import functools
import math
import operator
import random
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.transport.connect import simulate_hosts

SETTINGS = [
    {},
    {"buffer": 1},
    {"buffer": "8KB", "memory": "64KB", "garbage": 0},
    {"combiner": "naive"},
    {"combiner": "off", "buffer": "1KB"},
]
COLUMNS = {
    "k": (pa.int32(), lambda r: r.randrange(150)),
    "w": (pa.string(), lambda r: r.choice(["", "a", "é", "a rather long key"])),
    "i": (pa.int64(), lambda r: r.randrange(-(2**40), 2**40)),
    "u": (pa.uint8(), lambda r: r.randrange(256)),
    "f": (pa.float64(), lambda r: r.gauss(1e6, 1)),
    "g": (pa.float32(), lambda r: r.choice([math.nan, -math.inf, 0.5, 2.0])),
    "s": (pa.large_string(), lambda r: "".join(r.choices("abé日", k=r.randrange(30)))),
    "d": (pa.date32(), lambda r: dt.date(1969, 12, 1) + dt.timedelta(r.randrange(99))),
    "m": (pa.decimal128(12, 2), lambda r: decimal.Decimal(r.randrange(-500, 500)) / 4),
    "b": (pa.bool_(), lambda r: r.random() < 0.5),
}
AGGREGATES = {
    "count(*)": mr.count(),
    **{f"count({c})": mr.count(c) for c in "is"},
    **{f"sum({c})": mr.sum(c) for c in "iufmb"},
    **{f"min({c})": mr.min(c) for c in "iufgsdmb"},
    **{f"max({c})": mr.max(c) for c in "iufgsdmb"},
    **{f"avg({c})": mr.mean(c) for c in "ifm"},
    **{f"var_samp({c})": mr.var(c) for c in "uf"},
    "var_pop(f)": mr.var("f", ddof=0),
    **{f"count(distinct {c})": mr.nunique(c) for c in "kgd"},
}


def random_table(r, rows):
    return pa.table(
        {
            name: pa.array([None if r.random() < 0.2 else draw(r) for _ in range(rows)], kind)
            for name, (kind, draw) in COLUMNS.items()
        }
    )


def assert_same_row(found, expected):
    for name, a, b in zip(found, found.values(), expected, strict=True):
        assert a == (pytest.approx(b, 1e-7, nan_ok=True) if isinstance(b, float) else b), name


def in_small_batches(records, size=97):
    """Returns a Bag of the records in many small batches, whose types may differ."""
    return mr.concat(
        [mr.from_sequence(records[at : at + size]) for at in range(0, len(records) + 1, size)]
    )


def fold_by_key(pairs, fn):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return {key: functools.reduce(fn, values) for key, values in groups.items()}


@on_ranks(1, 2, 3, 5)
def test_table_aggregates_agree_with_duckdb():
    import duckdb

    r = random.Random(mr.size())
    for settings, rows in zip(SETTINGS * 2, [900, 200, 600, 300, 300, 0, 1, 3], strict=False):
        data, by = random_table(r, rows), r.choice([["k"], ["w", "k"], ["w"]])
        query = functools.partial(duckdb.from_arrow(data).query, "t")
        with mr.Context(**settings):
            table = mr.from_table(data)
            grouped, whole = mr.compute(
                table.combine(by, **AGGREGATES), table.aggregate(**AGGREGATES)
            )
            assert grouped.schema == table.combine(by, **AGGREGATES).schema
        listed = ", ".join(AGGREGATES)
        assert_same_row(whole, query(f"select {listed} from t").fetchall()[0])
        expected = query(f"select {', '.join(by)}, {listed} from t group by all").fetchall()
        by_key = {row[: len(by)]: row for row in expected}
        assert grouped.num_rows == len(by_key)
        for row in grouped.to_pylist():
            assert_same_row(row, by_key[tuple(row[name] for name in by)])


@on_ranks(1, 2, 3)
def test_bag_folds_agree_with_python_and_keep_types():
    r = random.Random(7)

    def text():
        return "".join(r.choices("abé", k=r.randrange(40)))

    def longest(a, b):
        return max(a, b, key=lambda value: (len(value), value))

    cases = [
        (operator.add, lambda: r.randrange(-(2**63), 2**63)),
        (operator.add, lambda: r.randrange(9) / 4),
        (operator.add, lambda: r.randrange(9) if r.random() < 0.99 else 0.5),
        (min, lambda: r.randrange(99)),
        (max, lambda: r.random()),
        (min, text),
        (max, lambda: text().encode()),
        (longest, text),
        (lambda a, b: "".join(sorted(set(a) ^ set(b))), lambda: r.choice("abcdefghijklmnop")),
        (lambda a, b: int(a) + int(b), lambda: str(r.randrange(99))),
        (operator.or_, lambda: frozenset([r.randrange(9)])),
    ]
    for fn, draw in cases:
        pairs = [(int(r.paretovariate(0.4)), draw()) for _ in range(600)]
        expected = {key: (type(value), value) for key, value in fold_by_key(pairs, fn).items()}
        for settings in SETTINGS:
            with mr.Context(**settings):
                found = in_small_batches(pairs).combine(fn).compute()
            assert len(found) == len(expected)
            assert {key: (type(value), value) for key, value in found} == expected


@on_ranks(1, 2, 3, 5)
def test_keys_are_equal_as_in_a_dict():
    def spread(*records):
        return mr.from_local(records[mr.rank() :: mr.size()])

    assert spread(1, 1.0, True, np.int64(1)).frequencies().compute() == [(1, 4)]
    assert spread(0.0, -0.0).distinct().count().compute() == 1
    assert spread(2**53 + 1, float(2**53)).distinct().count().compute() == 2
    assert [n for _, n in spread(math.nan, float("nan"), 5.0, 5.0).frequencies().compute()] == [
        2,
        2,
    ]
    keys = ["a", None, ("a", None)]
    assert dict(mr.from_local(keys).frequencies().compute()) == dict.fromkeys(keys, mr.size())
    with pytest.raises(mr.TaskError, match="list"):
        spread([1], [1]).frequencies().compute()


@on_ranks(1, 2, 3)
def test_integer_sums_never_wrap():
    assert mr.from_sequence([("k", 2**62)] * 3).combine(operator.add).compute() == [
        ("k", 3 * 2**62)
    ]
    assert mr.from_sequence([2**62] * 5).sum().compute() == 5 * 2**62
    table = mr.from_table({"k": [0] * 3, "v": [2**62] * 3})
    for total in table.combine("k", v=mr.sum("v")), table.aggregate(v=mr.sum("v")):
        with pytest.raises(mr.TaskError, match="column 'v' overflows"):
            total.compute()
    there_and_back = mr.from_table({"k": [0] * 13, "v": [2**62] * 6 + [-(2**62)] * 6 + [5]})
    assert there_and_back.combine("k", v=mr.sum("v")).compute()["v"].to_pylist() == [5]
    unsigned = mr.from_table({"v": np.array([2**63, 5], np.uint64)})
    assert unsigned.aggregate(v=mr.sum("v")).compute() == {"v": 2**63 + 5}


@on_ranks(1, 2, 3)
def test_each_key_folds_from_its_own_initial():
    def append(values, value):
        values.append(value)
        return values

    initial = []
    for settings in SETTINGS:
        with mr.Context(**settings):
            lists = mr.from_sequence(range(500)).foldby(
                lambda n: n % 7, append, initial, operator.add
            )
            found = {key: sorted(values) for key, values in lists.compute()}
        assert found == {key: list(range(key, 500, 7)) for key in range(7)}
    assert initial == []


@on_ranks(1, 3)
def test_vectors_combine_element_by_element():
    rng = np.random.default_rng(1)
    keys, vectors = rng.integers(0, 4, 300), rng.integers(-9, 9, (300, 3))
    verbs = {"sum": mr.sum, "min": mr.min, "max": mr.max, "mean": mr.mean}
    table = mr.from_table({"k": keys, "v": vectors})
    found = table.combine("k", var=mr.var("v", 0), **{n: verb("v") for n, verb in verbs.items()})
    rows = found.compute().to_pylist()
    assert len(rows) == 4
    for row in rows:
        for name in "var", *verbs:
            assert row[name] == pytest.approx(getattr(vectors[keys == row["k"]], name)(axis=0))


@on_ranks(1, 2, 3)
def test_a_user_defined_aggregate():
    spread = mr.Aggregate(
        "v",
        lambda values: (values.min(), values.max()),
        lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
        lambda ends: ends[1] - ends[0],
    )
    data = {"k": [n % 5 for n in range(100)] + [9], "v": [*range(100), None]}
    for settings in SETTINGS:
        with mr.Context(**settings):
            table = mr.from_table(data)
            found = table.combine("k", spread=spread, n=mr.count("v")).sort("k").compute()
            assert table.aggregate(spread=spread).compute() == {"spread": 99}
        assert found.to_pydict() == {
            "k": [0, 1, 2, 3, 4, 9],
            "spread": [95] * 5 + [None],
            "n": [20] * 5 + [0],
        }


@on_ranks(1, 3)
def test_distinct_rows_of_known_and_unknown_columns():
    table = mr.from_table({"a": [1, 1, 2, None, None] * 9, "b": list("xxxyy") * 9})
    for rows in table, table.map_batches(lambda batch: batch, format="arrow"):
        found = rows.distinct().sort("a").compute().to_pydict()
        assert found == {"a": [1, 2, None], "b": list("xxy")}


@on_ranks(3)
def test_a_partitioner_places_the_keys():
    counts = mr.from_sequence(range(60)).frequencies(partitioner=lambda key, ranks: key // 20)
    assert sorted(counts.local()) == [(mr.rank() * 20 + n, 1) for n in range(20)]


@on_ranks(1, 3)
def test_a_combine_function_may_change_the_value_type_midway():
    pairs = [(n * n % 37, 2**60 + n) for n in range(3000)]
    for fn in lambda a, b: a + b, lambda a, b: Fraction(max(a, b)) if a % 7 else max(a, b):
        expected = {}
        for key, value in pairs:
            expected[key] = fn(expected[key], value) if key in expected else value
        assert dict(mr.from_sequence(pairs).combine(fn).compute()) == expected


@on_ranks(2)
def test_a_combiner_sends_less_and_passes_unique_keys_through():
    def sent(keys, **settings):
        with mr.Context(**settings):
            table = mr.from_local_table({"k": keys})
            found = table.combine("k", n=mr.count()).aggregate(n=mr.sum("n")).compute()
            assert found == {"n": 2 * len(keys)}
            return mr.last_run().bytes_sent

    repeated, unique = np.arange(200_000) % 100, np.arange(200_000)
    assert 100 * sent(repeated) < sent(repeated, combiner="off")
    assert sent(unique, buffer="1MB") < 0.7 * sent(unique, combiner="naive")


@on_ranks(3)
def test_a_full_combiner_keeps_frequent_keys_and_evicts_stale_ones():
    rng = np.random.default_rng(0)
    skewed = (100_000 ** rng.random(400_000)).astype(np.int64)
    drifting = np.arange(400_000) // 10
    for keys, most_sent in (skewed, 0.45), (drifting, 0.25):
        with mr.Context(buffer="256KB"):
            counts = mr.from_local_table({"k": keys}).combine("k", n=mr.count()).sort("k").compute()
            ((taken, given),) = mr.last_run().rows_by_rank("Combiner")
        assert counts["n"].to_pylist() == (3 * np.unique_counts(keys).counts).tolist()
        assert sum(given) < most_sent * sum(taken)


@on_ranks(5)
def test_ranks_of_a_host_combine_before_they_send():
    words = [f"word {n % 300}" for n in range(6000)]
    with simulate_hosts([0, 0, 1, 1, 1]):
        for settings in SETTINGS[:3]:
            with mr.Context(**settings):
                counts = mr.from_sequence(words).frequencies()
                assert sorted(counts.compute()) == sorted(Counter(words).items())
                assert "combine within the host" in counts.explain()
        with mr.Context():
            mr.from_sequence(words).frequencies().local()
            assert sum(mr.last_run().rows_by_rank("Exchange")[-1][0]) <= 2 * 300


@on_ranks(1, 3)
def test_many_keys_spill():
    keys = np.arange(60_000) % 30_000
    with mr.Context(memory="128KB"):
        sums = mr.from_table({"k": keys, "v": keys}).combine("k", v=mr.sum("v"), s=mr.nunique("v"))
        found = sums.compute().sort_by("k")
        assert mr.last_run().bytes_spilled
    assert found.to_pydict() == {
        "k": list(range(30_000)),
        "v": list(range(0, 60_000, 2)),
        "s": [1] * 30_000,
    }
