"""Results stay right, and work stays in proportion, for hot keys, wide tables and large graphs."""

import cProfile
import functools
import gc
import operator
import pstats
import tempfile
import time
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import mrgraph as mr
from harness import on_ranks
from mrgraph.driver.current import current_engine
from mrgraph.runtime.io.sources import parquet_footer


def calls(job, *arguments):
    profile = cProfile.Profile()
    profile.runcall(job, *arguments)
    return pstats.Stats(profile).total_calls


def concat_at_once(count):
    bags = [mr.from_sequence([n] * (n % 3)) for n in range(count)]
    assert mr.concat(bags).compute() == [n for n in range(count) for _ in range(n % 3)]


def concat_in_pairs(count):
    tables = [mr.from_sequence([n]).to_table(["n"]) for n in range(count)]
    joined = functools.reduce(lambda earlier, table: mr.concat([table, earlier]), tables)
    assert joined.compute()["n"].to_pylist() == list(range(count))[::-1]
    assert mr.last_run().supersteps < 8


@on_ranks(1)
def test_the_work_of_concat_is_linear_in_its_inputs():
    for job in (concat_at_once, concat_in_pairs):
        job(3)
        assert calls(job, 80) < 4.4 * calls(job, 20)


@on_ranks(3)
def test_nested_and_shared_concats_keep_their_order():
    concat_at_once(11)
    concat_in_pairs(7)
    a, b = mr.from_sequence(range(7)), mr.from_sequence("xy")
    shared = mr.concat([a, b])
    whole = mr.concat([mr.concat([b, mr.concat([shared, a])]), shared])
    numbers = list(range(7))
    assert mr.compute(whole, shared) == (
        [*"xy", *numbers, *"xy", *numbers, *numbers, *"xy"],
        [*numbers, *"xy"],
    )


@on_ranks(1, 3)
def test_hot_keys_have_all_their_values():
    records = [
        (n if n % 10 == 0 else "ab"[n % 7 == 0], [n, str(n), (n,)][n // 1000]) for n in range(3000)
    ]
    expected = defaultdict(Counter)
    for key, value in records:
        expected[key][value] += 1
    with mr.Context(memory="64KB"):
        pairs, few = mr.from_sequence(records), mr.from_sequence([("a", 1), ("a", 2), (10, 3)])
        assert dict(pairs.reduce(lambda key, values: Counter(values)).compute()) == expected
        groups = dict(few.cogroup(pairs).compute())
        assert {key: Counter(values) for key, (_, values) in groups.items()} == expected
        assert (sorted(groups["a"][0]), groups["b"][0]) == ([1, 2], [])
        text_keys = [bag.map(lambda pair: (str(pair[0]), pair[1])) for bag in (pairs, few)]
        for sides in (text_keys, text_keys[::-1]):
            merged = mr.merge(*sides, lambda a, b: [frozenset([(a[1],), (b[1],)])]).compute()
            assert Counter(merged) == Counter(
                frozenset([(a,), (b,)])
                for key, a in records
                for b in {"a": (1, 2), 10: (3,)}.get(key, ())
            )


@on_ranks(1, 3)
def test_a_hot_group_of_a_table_arrives_unchanged():
    rows = range(2000)
    table = pa.table(
        {
            "k": [None if n % 10 else n // 500 for n in rows],
            "n": rows,
            "text": [None if n % 7 == 0 else "é" * (n % 5) for n in rows],
            "flag": [n % 3 == 0 for n in rows],
            "lists": [None if n % 11 == 0 else [n, None][: n % 3] for n in rows],
            "vector": pa.array([[n, 0.5] for n in rows], pa.list_(pa.float32(), 2)),
            "fields": [None if n % 13 == 0 else {"a": n, "b": [str(n)]} for n in rows],
            "nothing": pa.nulls(2000),
        }
    )

    def unchanged(group):
        group.validate(full=True)
        assert group.num_rows == (50 if group["k"][0].is_valid else 1800)
        return group

    with mr.Context(memory="64KB"):
        result = mr.from_table(table).reduce("k", unchanged, format="arrow").compute()
    assert result.sort_by("n").to_pylist() == table.to_pylist()


@on_ranks(3)
def test_a_wide_table_keeps_its_rows_through_spills():
    data = np.random.default_rng(0).permutation(60 * 900).reshape(60, 900)
    with mr.Context(memory="256KB"):
        table = mr.from_table({f"c{n}": column for n, column in enumerate(data)})
        for result in (table, table.distinct(), table.merge(table, on="c0")):
            ordered = result.sort("c0").compute()
            assert np.array_equal(ordered.columns[:60], data[:, data[0].argsort()])


@on_ranks(1)
def test_the_work_on_a_wide_table_is_linear_in_its_columns():
    def job(count):
        columns = {f"c{n}": np.arange(100) for n in range(count)}
        with mr.Context(memory="16MB"):
            table = mr.from_table(columns).sort("c0", descending=True).repartition()
            table = table.assign(**{name: mr.col(name) + 1 for name in columns})
            assert table.compute()[count - 1].to_pylist() == list(range(100, 0, -1))

    job(2)
    assert calls(job, 1600) < 4.4 * calls(job, 400)


@on_ranks(1, 3)
def test_folds_whose_states_turn_large_lose_no_value():
    def add(state, n):
        return [*state, (n, bytes(200_000 if n > 2900 else 0))]

    with mr.Context(memory="4MB"):
        folded = mr.from_sequence(range(3000)).foldby(lambda n: n % 700, add, [], operator.add)
        numbers = folded.map_values(lambda state: sorted(n for n, _ in state)).compute()
    assert dict(numbers) == {key: list(range(key, 3000, 700)) for key in range(700)}


@on_ranks(3)
def test_many_assignments_are_evaluated_in_order():
    expected = {f"c{n}": np.arange(9) * n for n in range(20)}
    table, expressions = mr.from_table(dict(expected)), {}
    for n in range(30):
        name, source = f"c{n * 7 % 30}", list(expected)[n * n % len(expected)]
        expressions[name], expected[name] = mr.col(source) + n, expected[source] + n
    assigned = table.assign(**expressions)
    assert assigned.compute().equals(pa.table(expected))
    some = assigned.filter(mr.col("c7") > 9).select("c23", "c1").compute()
    assert some.equals(pa.table(expected).filter(expected["c7"] > 9).select(["c23", "c1"]))


@on_ranks(1)
def test_sorted_keys_that_are_larger_than_a_batch_are_spilled_only_a_few_times():
    keys = [f"{n:03}" + "x" * 20_000 for n in range(200)]
    with mr.Context(memory="512KB"):
        assert mr.from_sequence(keys).sort().compute() == keys
        assert current_engine().budget.bytes_spilled < 8 * 200 * 20_000


@on_ranks(1, 3)
def test_a_semi_or_anti_merge_reads_a_key_that_is_hot_on_both_sides_only_a_few_times():
    def job(count):
        left = [(None if n % 20 else n, bytes(200) + b"%d" % n) for n in range(count)]
        right = [(None if n % 30 else n, bytes(200)) for n in range(count)]
        matching = {key for key, _ in right}
        for how in ("semi", "anti"):
            with mr.Context(memory="256KB"):
                merged = mr.from_sequence(left).merge(mr.from_sequence(right), how).compute()
            kept = [pair for pair in left if (pair[0] in matching) == (how == "semi")]
            assert Counter(merged) == Counter(kept)

    job(60)
    if mr.size() == 1:
        assert calls(job, 4000) < 5 * calls(job, 1000)
    else:
        job(1500)


@on_ranks(1)
def test_no_word_of_a_long_line_is_cut():
    lines = [
        "a b",
        "".join(f"é{n}" + " \t\u2003\x1f"[n % 4] for n in range(150_000)),
        "x" * 600_000,
        "",
    ]
    for chosen in (lines, *([line] for line in lines)):
        assert mr.from_sequence(chosen).flat_map(str.split).compute() == " ".join(chosen).split()


@on_ranks(1, 3)
def test_a_reduce_may_return_large_and_small_groups_in_one_reused_array():
    keys, scratch = np.minimum(np.arange(6000), 9), np.empty(6000)

    def doubled(group):
        return {"k": group["k"], "x": np.multiply(group["x"], 2, scratch[: len(group["x"])])}

    table = mr.from_table({"k": keys, "x": np.arange(6000.0)})
    for result in (
        table.reduce("k", doubled),
        table.reduce("k", doubled).reduce("k", lambda g: g, format="arrow"),
    ):
        assert (
            result.compute().sort_by("x").equals(pa.table({"k": keys, "x": np.arange(6000.0) * 2}))
        )


@on_ranks(1, 3)
def test_a_fold_that_fills_its_table_within_a_batch_adds_each_record_once():
    def add(state, n):
        is_large = n % 6000 > 5700
        if is_large:
            time.sleep(0.0002)  # The table is measured only when some time has passed.
        return [*(state or ()), (n, bytes(is_large * 30_000))]

    # `initial` is no identity here, so the job fails if a state without records is combined.
    for key in (lambda n: n, lambda n: n % 300, lambda n: n % 50 if n % 5 else n):
        expected = defaultdict(list)
        for n in range(18_000):
            expected[key(n)].append(n)
        with mr.Context(memory="8MB"):
            folded = mr.from_sequence(range(18_000)).foldby(key, add, None, operator.add)
            numbers = folded.map_values(lambda state: sorted(n for n, _ in state)).compute()
        assert sorted(numbers) == sorted(expected.items())


@on_ranks(1)
def test_many_tiny_parquet_files_keep_their_order_and_leave_no_footers_to_collect():
    with tempfile.TemporaryDirectory() as folder:
        for n in range(200):
            pq.write_table(pa.table({"n": [n], "text": [str(n)]}), f"{folder}/{n:03}.parquet")
        gc.collect()
        gc.disable()
        try:
            table = mr.read_parquet(folder).filter(mr.col("n") > 0).compute()
            assert len(parquet_footer._kept) <= 16
            parquet_footer._kept.clear()
            footers = sum(type(value) is pq.FileMetaData for value in gc.get_objects())
        finally:
            gc.enable()
    assert table.to_pylist() == [{"n": n, "text": str(n)} for n in range(1, 200)]
    assert footers < 5
