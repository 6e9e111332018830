"""Tests the planner's guarantees by counting shuffles, sorts, scans and calls."""

import operator

import numpy as np
from planning import PAIRS, counted, wide as wide

import mrgraph as mr
from harness import on_ranks


@on_ranks(2, 3)
def test_combine_then_merge_shuffles_each_side_once():
    sums, tops = mr.from_sequence(PAIRS).combine(operator.add), mr.from_sequence(PAIRS).combine(max)
    result = sums.merge(tops, strategy="sort").combine(min).compute()
    assert sorted(result) == [(k, (10 * k + 450, 90 + k)) for k in range(10)]
    assert mr.last_run().shuffles == 2


@on_ranks(3)
def test_filter_and_map_values_keep_a_partitioning_but_map_does_not():
    placed = mr.from_sequence(PAIRS).repartition("key").persist()
    placed.filter(lambda pair: pair[1] > 5).map_values(abs).combine(max).compute()
    assert mr.last_run().shuffles == 0
    assert placed.map(lambda pair: (0, pair[1])).combine(max).compute() == [(0, 99)]
    assert mr.last_run().shuffles == 1


@on_ranks(3)
def test_persisted_data_is_not_shuffled_in_a_loop():
    fixed, state = mr.persist(*(mr.from_sequence(PAIRS).combine(fn) for fn in (min, max)))
    for _ in range(3):
        state = state.merge(fixed, strategy="hash").map_values(sum).persist()
        assert mr.last_run().shuffles == 0
    assert sorted(state.compute()) == [(k, 90 + 4 * k) for k in range(10)]


@on_ranks(1, 3)
def test_sorted_input_is_not_sorted_again():
    ordered = mr.from_table({"a": np.arange(50)[::-1], "b": np.arange(50)}).sort("a")
    assert ordered.filter(mr.col("b") % 2 == 0).sort("a").compute()["a"][0].as_py() == 1
    assert counted("sorts", "shuffles") == (1, mr.size() > 1)
    assert ordered.persist().sort("a").compute()["a"].to_pylist() == list(range(50))
    assert counted("sorts", "shuffles") == (0, 0)


@on_ranks(2)
def test_independent_branches_share_supersteps():
    branches = [mr.from_sequence(PAIRS).combine(fn) for fn in (min, max, operator.add)]
    branches[0].compute()
    alone = mr.last_run().supersteps
    mr.compute(*branches)
    assert (mr.last_run().supersteps, mr.last_run().shuffles) == (alone, 3)


@on_ranks(1, 3)
def test_jobs_over_one_input_scan_it_once(wide):
    total = mr.read_parquet(wide).aggregate(total=mr.sum("c"))
    sizes = mr.read_parquet(wide).combine("b", n=mr.count()).count()
    assert mr.compute(total, sizes) == ({"total": 999_000}, 7)
    assert counted("scans", "columns_read") == (1, 2)


@on_ranks(1, 3)
def test_filters_and_columns_reach_the_reader_through_other_verbs(wide):
    names = mr.from_table({"b": np.arange(7), "name": list("abcdefg")})
    joined = mr.read_parquet(wide).rename(a="id").assign(e=mr.col("d") + 1).merge(names, on="b")
    result = joined.sort("id").filter(mr.col("id") >= 998).select("id", "name").compute()
    assert result.to_pydict() == {"id": [998, 999], "name": ["e", "f"]}
    assert counted("row_groups_read", "columns_read") == (1, 2)


@on_ranks(1, 3)
def test_join_order_follows_sizes():
    n = np.arange(5000)
    sales, items = (
        mr.from_table({"item": n % 2000, "v": n}),
        mr.from_table({"item": n, "v": n % 50}),
    )
    makers = mr.from_table({"maker": np.arange(50), "v": np.arange(50) * 2})
    joined = sales.merge(items.rename(v="maker"), on="item").merge(makers, on="maker")
    chosen = joined.filter(mr.col("v_right") == 6)
    plan = chosen.explain("optimized")
    assert plan.index("merge on maker") < plan.index("merge on item")
    expected = [(v % 2000, v, 3, 6) for v in range(3, 5000, 50)]
    assert chosen.sort("v").to_bag().compute() == expected


@on_ranks(1, 2)
def test_closures_of_one_function_are_not_deduplicated():
    def times(factor):
        return lambda n: n * factor

    numbers = mr.from_sequence([1, 2])
    assert mr.compute(numbers.map(times(2)), numbers.map(times(3))) == ([2, 4], [3, 6])


@on_ranks(1, 3)
def test_samples_without_a_seed_are_independent():
    numbers = mr.from_sequence(range(1000))
    one, other = mr.compute(numbers.sample(0.5), numbers.sample(0.5))
    assert len(set(one) & set(other)) < 400


@on_ranks(3)
def test_a_partitioner_is_not_applied_to_the_other_side_of_a_merge():
    placed = mr.from_table({"k": range(5000)}).repartition("k", partitioner=lambda k, n: k % n)
    floats = mr.from_table({"k": [None, *map(float, range(5000))]})
    assert placed.persist().merge(floats, on="k", strategy="hash").count().compute() == 5000
