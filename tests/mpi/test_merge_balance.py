"""Tests that merges balance their rows across ranks and use bounded memory."""

import numpy as np
import pytest

import mrgraph as mr
from harness import on_ranks, run_script


def imbalance(rows_by_rank):
    return max(rows_by_rank) / np.mean(rows_by_rank)


@pytest.mark.parametrize("strategy", ["auto", "sort", "hash"])
@on_ranks(8)
def test_half_of_all_rows_on_one_key(strategy):
    keys = np.random.default_rng(0).permutation(np.arange(-40_000, 20_000).clip(0))
    left, right = mr.from_table({"k": keys}), mr.from_table({"k": np.arange(20_000)})
    for a, b in (left, right), (right, left):
        assert a.merge(b, "k", strategy=strategy).count().compute() == len(keys)
        ((rows_in, rows_out),) = mr.last_run().rows_by_rank("Join")
        assert imbalance(rows_in) <= 1.5 and imbalance(rows_out) <= 1.5


@on_ranks(8)
def test_a_skewed_band_join_balances_its_output():
    left, right = np.random.default_rng(0).lognormal(0, 1.5, (2, 30_000))
    right.sort()
    pairs = np.searchsorted(right, left + 0.002, "right") - np.searchsorted(right, left - 0.002)
    joined = mr.from_table({"x": left}).merge(mr.from_table({"x": right}), "x", within=0.002)
    assert joined.count().compute() == pairs.sum()
    ((rows_in, rows_out),) = mr.last_run().rows_by_rank("Join")
    assert imbalance(rows_out) <= 1.3 and sum(rows_in) < 1.1 * 60_000


@on_ranks(3)
def test_auto_broadcasts_a_side_that_is_small_at_runtime():
    large = mr.from_table({"k": np.arange(100_000)})
    small = large.map_batches(lambda batch: {"k": batch["k"][batch["k"] < 9]}, schema={"k": int})
    joined = large.merge(small, "k").count()
    assert "broadcast one if it proves small" in joined.explain()
    assert joined.compute() == 9
    assert mr.last_run().shuffles == 0 and mr.last_run().bytes_sent < 400_000


# The limits are multiples of the left side's bytes. A rank's joined rows would take 15 times those.
# The automatic join streams the left side. The hash join sends and holds a rank's half of it, and
# the sort-merge join also needs 28 bytes for each of those rows while it sorts them.
@pytest.mark.parametrize(("strategy", "limit"), [("auto", 0.75), ("hash", 1.5), ("sort", 2.25)])
def test_a_million_rows_on_one_key_are_joined_in_bounded_batches(strategy, limit):
    # Each strategy needs a job of its own. Memory that malloc kept from an earlier join would count
    # as idle, and hide the growth.
    script = f"""
        import numpy as np
        import mrgraph as mr

        def peak(rows):
            left = mr.from_table(dict(k=keys[:rows], v=keys[:rows]))
            right = mr.from_table(dict(k=keys[:30], w=keys[:30]))
            joined = left.merge(right, "k", strategy={strategy!r})
            found = joined.aggregate(v=mr.sum("v"), w=mr.sum("w")).compute()
            assert found == dict(v=30 * rows, w=30 * rows)
            return mr.last_run().peak_memory

        keys = np.ones(1_000_000, np.int64)
        idle = peak(10_000)
        growth = peak(len(keys)) - idle
        if mr.rank() == 0:
            print(growth / (2 * keys.nbytes))
    """
    assert float(run_script(script, 2).stdout) < limit
