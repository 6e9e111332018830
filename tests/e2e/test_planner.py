"""Tests that graphs of thousands of nodes run, and that planning work is linear in their size."""

import sys

import pytest
from planning import PAIRS

import mrgraph as mr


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

    def count_call(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count_call)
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
