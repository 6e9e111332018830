"""Compares random compiled functions with plain Python. `make fuzz` does so at length."""

import functools

import numpy as np
import pytest
from captured_values import Span
from differential import Mismatch, describe
from random_functions import Tally, random_case

# These jobs have about 150 functions in all.
SEEDS = range(90)


@functools.cache
def outcome_of(seed):
    case = random_case(seed)
    try:
        return case.run()
    except Mismatch as mismatch:
        mismatch.add_note(f"\n{case.source}\n\nShrink it: tests/support/fuzz_compiler.py {seed} 1")
        raise


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_job_gives_the_results_of_plain_python(seed):
    outcome_of(seed)


def test_most_functions_compile_and_most_records_do_not_fall_back():
    tally = Tally()
    for seed in SEEDS:
        tally.add(outcome_of(seed))
    assert tally.compiled_share > 0.8, f"not compiled: {tally}"
    assert tally.fallback_share < 0.25, str(tally)


def test_the_comparison_tells_apart_values_that_are_equal():
    row = [1]
    for first, second in [
        ([1], [True]),
        (0.0, -0.0),
        (1.0, np.float64(1.0)),
        ((1, 2), Span(1, 2)),
        ({1: 0, 2: 0}, {2: 0, 1: 0}),
        ({0} | {8}, {8} | {0}),
        ((row, row), (row, [1])),
    ]:
        assert first == second
        assert describe(first) != describe(second)
    assert describe(float("nan")) == describe(-float("nan"))
