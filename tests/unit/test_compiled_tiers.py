"""Tests when functions are compiled, how code is reused, and what happens as types change."""

import functools
import gc
import itertools
import operator
import random
import weakref
from collections import Counter

import numpy as np
import pytest

import mrgraph as mr
from mrgraph.lowering.python import builder
from mrgraph.runtime.jit import executables, tiers

SCALE = 2


@pytest.fixture
def compilations(monkeypatch):
    """The list of the programs that have been compiled."""
    made, compiled = [], executables.compiled

    def recording(*arguments):
        made.append(compiled(*arguments))
        return made[-1]

    monkeypatch.setattr(executables, "compiled", recording)
    return made


@pytest.fixture
def hot_early(monkeypatch):
    """Makes "auto" compile after the first hundred rows, whatever time they take."""
    monkeypatch.setattr(tiers.Tier, "is_hot", lambda tier: tier._rows >= 100)
    monkeypatch.setattr(tiers.Tier, "seconds_per_row", 1.0)
    with mr.Context(compile="auto"):
        yield


@pytest.fixture
def always():
    with mr.Context(compile="always"):
        yield


def all_compiled():
    return all(entry.compiled for entry in mr.last_run().functions)


def test_only_work_that_would_take_long_is_hot(monkeypatch):
    record = tiers.Tier.record
    monkeypatch.setattr(tiers.Tier, "record", lambda tier, rows, _: record(tier, rows, rows * 1e-4))
    with mr.Context(compile="auto"):
        assert mr.from_sequence(range(100)).map(lambda x: x - 1).sum().compute() == 4850
        (entry,) = mr.last_run().functions
        assert (entry.compiled, entry.reason) == (False, "ran too briefly to repay compiling")
        assert mr.from_sequence(range(20_000)).map(lambda x: x - 2).sum().compute() == 199_950_000
        assert all_compiled()


def test_a_function_that_takes_long_to_compile_waits_for_more_work(monkeypatch, compilations):
    record = tiers.Tier.record
    monkeypatch.setattr(tiers.Tier, "record", lambda tier, rows, _: record(tier, rows, rows * 1e-4))
    monkeypatch.setattr(builder, "_SECONDS_PER_INSTRUCTION", 0.1)
    with mr.Context(compile="auto"):
        for count, is_compiled in (12_000, False), (3_000_000, True):
            total = mr.from_sequence(range(count)).map(lambda x: abs(max(x, 0))).sum().compute()
            assert total == count * (count - 1) // 2 and all_compiled() == is_compiled
    assert len(compilations) == 1


def test_k_means_compiles_once_for_all_its_rounds(always, compilations):
    rng = random.Random(1)
    points = [(rng.gauss(n % 3, 0.2), rng.gauss(0, 1)) for n in range(600)]
    centres, bag = points[:3], mr.from_sequence(points)

    def assign(point, centres):
        gaps = [sum((a - b) ** 2 for a, b in zip(point, c, strict=True)) for c in centres]
        return gaps.index(min(gaps)), (*point, 1)

    for _ in range(5):
        pairs = bag.map(lambda point, centres=centres: assign(point, centres))
        sums = dict(pairs.combine(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])).compute())
        sizes = Counter(assign(point, centres)[0] for point in points)
        assert {k: n for k, (_, _, n) in sums.items()} == sizes and all_compiled()
        centres = [(x / n, y / n) for x, y, n in sums.values()]
    assert len(compilations) == 2


def test_a_later_run_sees_new_values_types_and_helpers(always, monkeypatch):
    def run():
        return mr.from_sequence([1, 2]).map(lambda x: helper(x) * SCALE).compute()

    helper = functools.partial(operator.add, 1)
    assert run() == [4, 6]
    for scale, expected in [(3, [6, 9]), (0.5, [1.0, 1.5]), ("a", ["aa", "aaa"])]:
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert repr(run()) == repr(expected) and all_compiled()
    helper = abs
    assert run() == ["a", "aa"] and all_compiled()


def test_kept_code_keeps_no_captured_value_alive(always):
    table = np.arange(10.0)
    reference = weakref.ref(table)
    assert mr.from_sequence([3]).map(lambda n, t=table: float(t[n])).compute() == [3.0]
    assert all_compiled()
    del table
    gc.collect()
    assert reference() is None


def test_records_of_a_new_type_get_new_code(always):
    records = [*range(3000), *[0.5] * 40_000, *[None] * 40_000]
    doubled = mr.from_sequence(records).map(lambda x: x and x * 2).compute()
    assert repr(doubled) == repr([x and x * 2 for x in records])
    assert all_compiled() and mr.last_run().functions[0].fallbacks < 40_000


def test_the_tier_changes_in_the_middle_of_a_batch(hot_early):
    lines = [" ".join(map(str, range(n, n + 3 + (n > 900)))) for n in range(1000)]
    points = mr.from_sequence(lines).map(lambda line: tuple(map(float, line.split())))
    pairs = points.map(lambda point: (int(point[0]) % 7, (*point[:3], len(point))))
    sums = pairs.combine(lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True))).compute()
    assert all_compiled()
    with mr.Context(compile="off"):
        expected = pairs.combine(lambda a, b: tuple(map(sum, zip(a, b, strict=True)))).compute()
    assert repr(sums) == repr(expected)


def test_a_chain_whose_records_mostly_fall_back_goes_back_to_the_interpreter(hot_early):
    records = range(2**40, 2**40 + 200_000)
    assert mr.from_sequence(records).map(lambda x: x * x % 7).compute() == [
        x * x % 7 for x in records
    ]
    (entry,) = mr.last_run().functions
    assert not entry.compiled and "most of its records" in entry.reason
    assert 0 < entry.fallbacks < 10_000


@pytest.mark.parametrize("memory", ["64KB", None])
def test_a_record_that_falls_back_after_much_output_loses_and_repeats_none(memory):
    def powers(n):
        for i in range(n):
            yield f"{i}", i * 2**46

    counts = [3, 140_000, 2, 131_073]
    with mr.Context(compile="always", memory=memory):
        digits = mr.from_sequence(counts).flat_map(powers).map(lambda p: len(p[0]) + p[1] % 9)
        assert digits.compute() == [len(t) + v % 9 for n in counts for t, v in powers(n)]
        assert mr.last_run().functions[0].fallbacks == 2


def test_an_endless_generator_serves_take(always):
    def count_from(n):
        while True:
            yield n
            n += 1

    assert mr.from_sequence([5]).flat_map(count_from).take(3) == [5, 6, 7]
    assert all_compiled()


def test_a_long_loop_reuses_its_memory_and_a_growing_list_falls_back():
    def digits(n):
        return sum(len(str(i).split("1")) for i in range(n))

    with mr.Context(compile="always", memory="1MB"):
        assert mr.from_sequence([200_000]).map(digits).compute() == [digits(200_000)]
        assert mr.last_run().functions[0].fallbacks == 0
        lengths = mr.from_sequence([5, 200_000]).map(lambda n: len([i for i in range(n) if i]))
        assert lengths.compute() == [4, 199_999]
        assert mr.last_run().functions[0].fallbacks == 1


def test_captured_values_past_the_budget_are_left_to_the_interpreter():
    table = {str(n): n for n in range(200_000)}
    with mr.Context(compile="always", memory="4MB"):
        assert mr.from_sequence(["7"]).map(lambda key: table[key]).compute() == [7]
        assert "memory budget" in mr.last_run().functions[0].reason


def test_states_with_text_are_moved_as_their_text_is_replaced(always):
    pairs = [(n % 50, (n, f"{n:é>{n % 300}}")) for n in range(30_000)]
    best = mr.from_sequence(pairs).combine(lambda a, b: a if a[0] > b[0] else b).compute()
    assert dict(best) == dict(pairs)
    assert all_compiled() and not mr.last_run().functions[0].fallbacks


@pytest.mark.parametrize("odd", [2**62, 0.5, 2**70, True])
def test_a_fold_goes_on_past_values_that_its_states_cannot_hold(hot_early, odd):
    values = itertools.chain([1] * 9000, [odd] * 30, [2] * 9000)
    pairs = [(n % 5, (value, 1)) for n, value in enumerate(values)]
    sums = mr.from_sequence(pairs).combine(lambda a, b: (a[0] + b[0], a[1] + b[1])).compute()
    assert repr(sorted(sums)) == repr([(key, (5400 + 6 * odd, 3606)) for key in range(5)])
