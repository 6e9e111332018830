"""The planner's rewrites and its verifier, in one process."""

import pytest
from planning import PAIRS, counted, wide as wide

import mrgraph as mr
from mrgraph.driver.metadata import collect_metadata
from mrgraph.ir.node import caller_origin, post_order
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.lower import lower
from mrgraph.lowering.physical.verify import PlanError, verify
from mrgraph.settings import Settings


def test_a_shared_scan_reads_what_any_of_its_filters_may_keep(wide):
    table, a = mr.read_parquet(wide), mr.col("a")
    assert mr.compute(table.filter(a < 50).count(), table.filter(a >= 990).count()) == (50, 10)
    assert counted("scans", "row_groups_read") == (1, 2)
    assert mr.compute(table.filter(a < 50).count(), table.count()) == (50, 1000)


def test_a_filter_that_can_raise_sees_no_row_that_a_merge_drops():
    left, right = mr.from_table({"k": [0, 2, 4]}), mr.from_table({"k": [2, 4]})
    assert left.merge(right, on="k").filter(8 // mr.col("k") > 2).compute()["k"].to_pylist() == [2]


def test_maps_fuse_and_known_functions_become_kernels():
    words = mr.from_sequence(["a b", "c"]).flat_map(str.split).map(str.upper).filter(str.isalpha)
    (fused,) = (line for line in words.explain("optimized").splitlines() if "upper" in line)
    assert "split words (kernel)" in words.explain("optimized")
    assert "kernel" not in words.explain("logical")
    assert "#" not in fused.partition("upper")[2].partition("<-")[0]
    assert words.compute() == ["A", "B", "C"]


def test_a_shared_subgraph_runs_once():
    calls = []

    def record_call(n):
        calls.append(n)
        return n

    numbers = mr.from_sequence(range(5))
    assert mr.compute(numbers.map(record_call).sum(), numbers.map(record_call).max()) == (10, 4)
    assert calls == [0, 1, 2, 3, 4]


def test_the_verifier_refuses_a_plan_out_of_order():
    sink = mr.from_sequence(PAIRS).repartition("key").map(str)._sink(caller_origin("compute"), None)
    scan = post_order([sink])[0]
    metadata = {scan: collect_metadata(scan, Settings())}
    plan = lower([sink], PlanningContext((0, 0), Settings(), 1 << 30, metadata=metadata))
    with pytest.raises(PlanError, match="finishes before its input"):
        verify(plan._replace(supersteps=plan.supersteps[::-1]))
    ops = tuple(plan.ops())
    with pytest.raises(PlanError, match="still receiving"):
        verify(plan._replace(supersteps=(plan.supersteps[0]._replace(ops=ops),)))


def test_a_replaced_column_keeps_its_place_when_the_old_one_is_pruned():
    table = mr.from_table({"a": [1, 2], "b": [10, 20]}).assign(a=mr.col("b") + 1)
    assert table.to_bag().compute() == [(11, 10), (21, 20)]
    assert table.compute().column_names == ["a", "b"]
