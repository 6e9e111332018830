"""Tests how a cycle of merges over tables of very different sizes is planned."""

import numpy as np

import mrgraph as mr


def test_a_cycle_of_tables_of_very_different_sizes_is_merged_pairwise():
    large = mr.from_table({"a": np.arange(2_000_000), "b": np.arange(2_000_000)})
    bc, ac = mr.from_table({"b": [1], "c": [2]}), mr.from_table({"a": [1], "c": [2]})
    assert "cycle" not in large.merge(bc, on="b").merge(ac, on=["a", "c"]).explain(ranks=64)
