"""Tests the selection kernels, and the accumulator of top rows, against sorting."""

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from mrgraph._kernels import selection
from mrgraph.functions.accumulators import top_rows
from mrgraph.functions.accumulators.base import RowGroups

LAST = 2**64 - 1
PATTERNS = {
    "random": lambda rng, n: rng.integers(LAST, size=n, dtype=np.uint64),
    "rising": lambda rng, n: np.arange(n),
    "falling": lambda rng, n: np.arange(n)[::-1],
    "peaked": lambda rng, n: np.minimum(np.arange(n), np.arange(n)[::-1]),
    "extreme": lambda rng, n: rng.choice(np.array([0, 1, LAST - 1, LAST], np.uint64), n),
    "equal": lambda rng, n: np.full(n, LAST, np.uint64),
}


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_select_gives_the_words_that_a_sort_would(pattern):
    rng = np.random.default_rng(0)
    groups = [pattern(rng, n).astype(np.uint64) for n in (*range(40), 1000, 20_000)]
    bounds = np.cumsum([0, *map(len, groups)])
    for width in (1, 2, 7):
        positions = np.array([rng.integers(-1, len(group) + 1, width) for group in groups])
        found = selection.select(np.concatenate(groups), bounds, positions.reshape(-1))
        padded = (np.append(np.sort(group), np.uint64(LAST)) for group in groups)
        expected = [group[wanted] for group, wanted in zip(padded, positions, strict=True)]
        assert np.array_equal(found, np.concatenate(expected))


def test_buckets_lie_between_and_at_the_splitters():
    splitters, bounds = np.array([2, 5, 9, 4], np.uint64), np.array([0, 3, 3, 4])
    expected = [[0, 0, 1, 2, 2, 3, 4, 4, 4, 5, 6], [7] * 11, [8] * 4 + [9] + [10] * 6, [11] * 11]
    groups = np.array([0, 1, 2, 99], np.uint32).repeat(11)
    words = np.tile(np.arange(11, dtype=np.uint64), 4)
    found = selection.find_buckets(splitters, bounds, groups, words)
    assert found.reshape(4, 11).tolist() == expected


def test_min_by_holds_more_text_than_one_array_can(monkeypatch):
    monkeypatch.setattr(top_rows, "_MAX_SMALL_TEXT_BYTES", 100)
    accumulator, groups = mr.min_by("x", "by").accumulator(0), np.arange(3, dtype=np.uint32)
    for by in range(20, 0, -1):
        values = pa.array([f"{by} of {group}" for group in groups])
        accumulator.add(RowGroups(groups, 0, 3), [values, pa.array([by, -by, by % 7])])
    assert accumulator.results(0, 4).equals(pa.array(["1 of 0", "20 of 1", "14 of 2", None]))
