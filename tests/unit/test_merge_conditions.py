"""How a cycle of merges over unlike tables is planned."""

import numpy as np

import mrgraph as mr


def test_a_cycle_of_unlike_tables_is_merged_pair_by_pair():
    large = mr.from_table({"a": np.arange(2_000_000), "b": np.arange(2_000_000)})
    bc, ac = mr.from_table({"b": [1], "c": [2]}), mr.from_table({"a": [1], "c": [2]})
    assert "cycle" not in large.merge(bc, on="b").merge(ac, on=["a", "c"]).explain(ranks=64)
