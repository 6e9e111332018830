"""What the planner promises, by counting shuffles, sorts, scans and calls."""

import operator
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrgraph as mr
from harness import on_ranks
from mrgraph.logical.node import called
from mrgraph.lowering.facts import Facts
from mrgraph.lowering.lower import lower
from mrgraph.lowering.verify import PlanError, verify
from mrgraph.settings import Settings

PAIRS = [(n % 10, n) for n in range(100)]


@pytest.fixture
def wide(tmp_path):
    """Ten row groups, in the order of `a`."""
    path, numbers = tmp_path / "wide.parquet", np.arange(1000)
    table = pa.table({"a": numbers, "b": numbers % 7, "c": numbers * 2, "d": numbers * 3})
    pq.write_table(table, path, row_group_size=100)
    return path


def counted(*names):
    return tuple(mr.last_run().counts[name] for name in names)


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
def test_persisted_data_stays_put_in_a_loop():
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


def test_a_shared_scan_reads_what_any_of_its_filters_may_keep(wide):
    table, a = mr.read_parquet(wide), mr.col("a")
    assert mr.compute(table.filter(a < 50).count(), table.filter(a >= 990).count()) == (50, 10)
    assert counted("scans", "row_groups_read") == (1, 2)
    assert mr.compute(table.filter(a < 50).count(), table.count()) == (50, 1000)


def test_a_filter_that_can_raise_sees_no_row_that_a_merge_drops():
    left, right = mr.from_table({"k": [0, 2, 4]}), mr.from_table({"k": [2, 4]})
    assert left.merge(right, on="k").filter(8 // mr.col("k") > 2).compute()["k"].to_pylist() == [2]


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


def test_maps_fuse_and_known_functions_become_kernels():
    words = mr.from_sequence(["a b", "c"]).flat_map(str.split).map(str.upper).filter(str.isalpha)
    (fused,) = (line for line in words.explain("optimized").splitlines() if "upper" in line)
    assert "split words (kernel)" in words.explain("optimized")
    assert "kernel" not in words.explain("logical")
    assert "#" not in fused.partition("upper")[2].partition("<-")[0]
    assert words.compute() == ["A", "B", "C"]


def test_a_shared_subgraph_runs_once():
    calls = []

    def note(n):
        calls.append(n)
        return n

    numbers = mr.from_sequence(range(5))
    assert mr.compute(numbers.map(note).sum(), numbers.map(note).max()) == (10, 4)
    assert calls == [0, 1, 2, 3, 4]


@on_ranks(1, 2)
def test_closures_of_one_function_stay_apart():
    def times(factor):
        return lambda n: n * factor

    numbers = mr.from_sequence([1, 2])
    assert mr.compute(numbers.map(times(2)), numbers.map(times(3))) == ([2, 4], [3, 6])


def long_bag(nodes):
    bag = mr.from_sequence(PAIRS)
    for _ in range(nodes // 5):
        bag = mr.concat([bag.map_values(abs), bag.filter(bool)]).combine(max)
    return bag


def long_table(nodes):
    table = mr.from_table({"a": [1, 2], "b": [3, 4]}).map_batches(dict).select("a", "b")
    for n in range(nodes // 2):
        table = table.assign(b=mr.col("b") + 1).filter(mr.col("a") != -n)
    return table


def calls_to_plan(collection):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        collection.explain(ranks=4)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("build", [long_bag, long_table])
def test_planning_5000_nodes_takes_linear_work(build):
    build(10).explain()
    assert calls_to_plan(build(5000)) < 5.5 * calls_to_plan(build(1000))


def test_a_graph_of_5000_nodes_runs():
    assert long_table(5000).compute().to_pydict() == {"a": [1, 2], "b": [2503, 2504]}
    bag = mr.from_sequence([0])
    for _ in range(2500):
        bag = bag.map(lambda n: n + 1).map_partitions(iter)
    assert bag.compute() == [2500]


def test_the_verifier_refuses_a_plan_out_of_order():
    sink = mr.from_sequence(PAIRS).repartition("key").map(str)._sink(called("compute"), None)
    plan = lower([sink], Facts((0, 0), Settings(), 1 << 30))
    with pytest.raises(PlanError, match="finishes before its input"):
        verify(replace(plan, supersteps=plan.supersteps[::-1]))
    ops = tuple(plan.ops())
    with pytest.raises(PlanError, match="still receiving"):
        verify(replace(plan, supersteps=(plan.supersteps[0]._replace(ops=ops),)))


def test_a_replaced_column_keeps_its_place_when_the_old_one_is_pruned():
    table = mr.from_table({"a": [1, 2], "b": [10, 20]}).assign(a=mr.col("b") + 1)
    assert table.to_bag().compute() == [(11, 10), (21, 20)]
    assert table.compute().column_names == ["a", "b"]


@on_ranks(1, 3)
def test_samples_without_a_seed_are_independent():
    numbers = mr.from_sequence(range(1000))
    one, other = mr.compute(numbers.sample(0.5), numbers.sample(0.5))
    assert len(set(one) & set(other)) < 400


@on_ranks(3)
def test_a_partitioner_meets_only_the_keys_that_it_was_given():
    placed = mr.from_table({"k": range(5000)}).repartition("k", partitioner=lambda k, n: k % n)
    floats = mr.from_table({"k": [None, *map(float, range(5000))]})
    assert placed.persist().merge(floats, on="k", strategy="hash").count().compute() == 5000
