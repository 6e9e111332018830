"""Tests merges on equal keys against DuckDB and plain Python."""

import random
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from joins import KINDS, STRATEGIES, check_all_kinds, undeclared, unmeasured

import mrgraph as mr
from harness import on_ranks

KEY_TYPES = [
    (pa.int64(), pa.int32(), int),
    (pa.int64(), pa.float64(), int),
    (pa.float64(), pa.float32(), lambda n: float("nan") if n == 3 else n / 4),
    (pa.string(), pa.large_string(), lambda n: "é" * (n % 11) + str(n)),
    (pa.date32(), pa.date32(), lambda n: date(2000, 1, 1) + timedelta(n)),
    (pa.decimal128(9, 2), pa.decimal128(12, 3), lambda n: Decimal(n) / 4),
]


def random_table(rng, rows, types, name, hot=0.0, distinct=30):
    def key(make):
        number = 1 if rng.random() < hot else rng.randrange(-5, distinct)
        return None if rng.random() < 0.1 else make(number)

    keys = {
        f"k{place}": pa.array([key(make) for _ in range(rows)], type)
        for place, (type, make) in enumerate(types)
    }
    values = [rng.choice([None, f"{name}{row}"]) for row in range(rows)]
    return pa.table(
        keys | {name: pa.array(values, pa.string()), "n": pa.array(range(rows), "int64")}
    )


def check_random(rng, sizes, types, strategy, source, hot=(0, 0), distinct=30):
    left, right = (
        random_table(rng, sizes[s], [(t[s], t[2]) for t in types], "ab"[s], hot[s], distinct)
        for s in (0, 1)
    )
    on = [f"k{place}" for place in range(len(types))]
    condition = " and ".join(f"l.{name} = r.{name}" for name in on)
    check_all_kinds(left, right, condition, source, on, on=on, strategy=strategy)


@on_ranks(1, 2, 3, 5)
def test_every_kind_and_strategy_agrees_with_duckdb():
    rng = random.Random(mr.size())
    for strategy in STRATEGIES:
        for sizes in [(60, 40), (0, 9), (9, 0), (2, 70)]:
            types = rng.sample(KEY_TYPES, rng.choice([1, 1, 2]))
            source = rng.choice([mr.from_table, unmeasured])
            check_random(rng, sizes, types, strategy, source, distinct=30 // len(types) ** 3)


@on_ranks(1, 3)
def test_skewed_merges_that_spill_agree_with_duckdb():
    rng = random.Random(7)
    with mr.Context(memory="96KB", buffer="4KB"):
        for strategy, hot in zip(STRATEGIES, [(0.6, 0), (0, 0.6), (0.5, 0), (0, 0.5)], strict=True):
            check_random(rng, (900, 800), KEY_TYPES[:1], strategy, unmeasured, hot, distinct=900)
            assert mr.last_run().bytes_spilled


@on_ranks(3)
def test_columns_that_are_unknown_until_the_run():
    rng = random.Random(3)
    for strategy in STRATEGIES:
        check_random(rng, (2, 20), KEY_TYPES[:1], strategy, undeclared, distinct=0)


def merged_pairs(left, right, how):
    if how in ("semi", "anti"):
        return [(k, v) for k, v in left if (k in dict(right)) == (how == "semi")]
    pairs = [(k, (v, w)) for k, v in left for other, w in right if k == other]
    if how in ("left", "outer"):
        pairs += [(k, (v, None)) for k, v in left if k not in dict(right)]
    if how in ("right", "outer"):
        pairs += [(k, (None, w)) for k, w in right if k not in dict(left)]
    return pairs


@on_ranks(1, 2, 5)
def test_bag_merges_compare_keys_as_a_dict_does():
    rng = random.Random(5)
    keys = [None, 1, 1.0, True, 2, 2**70, "a", b"a", ("a", None), frozenset([1]), *range(3, 20)]
    for strategy in STRATEGIES:
        for sizes in [(40, 25), (0, 3)]:
            left, right = (
                [(rng.choice(keys), rng.choice([n, str(n), (n,)])) for n in range(size)]
                for size in sizes
            )
            bags = mr.from_sequence(left), mr.from_sequence(right)
            results = mr.compute(*(bags[0].merge(bags[1], h, strategy=strategy) for h in KINDS))
            for how, result in zip(KINDS, results, strict=True):
                assert Counter(result) == Counter(merged_pairs(left, right, how)), (how, strategy)


@on_ranks(1, 2, 3, 5)
def test_integers_join_floats_and_nulls_join_nothing():
    whole = mr.from_table({"k": list(range(20))})
    real = mr.from_table({"k": [float(n) for n in range(20)]})
    nulls = mr.from_table({"k": [None, None, 8]})
    large, near = mr.from_table({"k": [2**53, 2**53 + 1]}), mr.from_table({"k": [2.0**53]})
    for strategy in STRATEGIES:
        pairs = [(whole, real), (nulls, nulls), (large, near)]
        results = mr.compute(*(a.merge(b, "k", strategy=strategy) for a, b in pairs))
        assert [len(result) for result in results] == [20, 1, 1]


@pytest.mark.parametrize("low", [0, -(2**63), 2**63 - 3000])
@on_ranks(1, 3)
def test_hash_join_on_dense_unique_integer_keys(low):
    rng = random.Random(0)
    ids = rng.sample(range(low, low + 3000), 300)
    probes = [*rng.choices(range(low, low + 3000), k=900), None, 5, -(2**63), 2**63 - 1]
    left = pa.table({"k": pa.array(probes, pa.int64())})
    for order in ids, sorted(ids):
        right = pa.table({"k": pa.array(order, pa.int64()), "n": range(300)})
        check_all_kinds(left, right, "l.k = r.k", shared=["k"], on="k", strategy="hash")


@on_ranks(3)
def test_a_large_broadcast_side_arrives_whole():
    ids = np.arange(300_000)
    left, right = mr.from_table({"k": ids.repeat(2)}), mr.from_table({"k": ids, "v": ids * 0.5})
    joined = left.merge(right, "k", strategy="broadcast").filter(mr.col("k") == mr.col("v") * 2)
    assert joined.count().compute() == 2 * len(ids)


@on_ranks(2)
def test_keys_of_unknown_types_are_checked_in_the_run():
    left, right = undeclared(pa.table({"k": [1]})), undeclared(pa.table({"k": ["1"]}))
    for strategy in STRATEGIES:
        with pytest.raises(mr.TaskError, match="cannot be compared"):
            left.merge(right, "k", strategy=strategy).compute()
