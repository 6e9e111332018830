"""Tests that declared schemas match the results on one or more ranks, some of them empty."""

from collections import Counter

import pytest
from random_schemas import check_random_graph
from typed_columns import COLUMNS

import mrgraph as mr
from harness import on_ranks
from mrgraph.ir.aggregates import AGGREGATES


@on_ranks(1, 2, 3)
def test_random_graphs_have_the_schemas_that_they_state():
    seeds = range(60) if mr.size() == 1 else range(100 * mr.size(), 100 * mr.size() + 15)
    verbs = sum(map(check_random_graph, seeds), Counter())
    assert len(verbs) >= 10 and verbs.total() >= 3 * len(seeds), verbs


@on_ranks(2)
@pytest.mark.parametrize("name", AGGREGATES)
def test_an_aggregate_follows_its_typing_rule_and_its_null_rule(name):
    function, supported = getattr(mr, name), 0
    aggregate = function("v", "v") if name in ("cov", "corr", "min_by", "max_by") else function("v")
    for column, values in COLUMNS.items():
        table = mr.from_table({"k": [0, 0, 1], "v": values})
        # After a function with no schema, only the accumulators decide the result's type.
        untyped = table.map_batches(lambda batch: batch, format="arrow").combine("k", a=aggregate)
        try:
            stated = table.combine("k", a=aggregate).schema
        except TypeError:
            with pytest.raises(mr.TaskError, match="cannot compute"):
                untyped.compute()
            continue
        supported += 1
        result = untyped.compute().sort_by("k")
        assert result.schema == stated, column
        assert result["a"][1].as_py() == AGGREGATES[name].empty_result, column
    # These two take only numbers and booleans, and no vectors.
    assert supported >= (16 if name in ("cov", "corr") else 20)
