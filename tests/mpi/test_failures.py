"""Tests errors within a run: every rank raises the same one, and the context stays usable."""

import itertools
import random
import sys
from pathlib import Path
from unittest import mock

import pytest

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sinks.text import TextSink
from mrgraph.runtime.io.sources.text import TextSource
from mrgraph.runtime.transport.connect import simulate_hosts

LINES, KEYS = 900, 150


def assert_same_on_all_ranks(value):
    assert mr.from_local([value]).compute() == [value] * mr.size()


@on_ranks(1, 2, 3)
def test_an_error_names_the_rank_the_verb_and_the_line():
    numbers = mr.from_local([1 - (mr.rank() == mr.size() // 2)])
    line = sys._getframe().f_lineno + 1
    inverses = numbers.map(lambda x: (x, 1 / x))
    with pytest.raises(mr.TaskError) as raised:
        inverses.combine(max).compute()
    error = raised.value
    assert (error.rank, error.node, error.line) == (mr.size() // 2, "map", f"{__file__}:{line}")
    assert isinstance(error.__cause__, ZeroDivisionError) and "1 / x" in error.traceback
    assert_same_on_all_ranks(str(error))


class Fault:
    """Counts the calls at each place in a job, and raises at one chosen call on one rank."""

    def __init__(self, place=None, call=None, rank=None):
        self.place, self.call, self.rank = place, call, rank
        self.calls = dict.fromkeys(["reader", "map", "combiner", "reducer", "writer"], 0)

    def at(self, place, value):
        self.calls[place] += 1
        if (place, self.calls[place], mr.rank()) == (self.place, self.call, self.rank):
            raise (SystemExit if self.call % 2 else OSError)(f"fault in the {place}")
        return value


def job(folder, fault):
    read, write = TextSource.read, TextSink.write
    pairs = mr.read_text(folder / "in.txt").map(lambda t: fault.at("map", (int(t) % KEYS, 1)))
    counts = pairs.combine(lambda a, b: fault.at("combiner", a + b))
    halves = counts.map(lambda pair: (pair[0] // 2, pair[1]))
    sums = halves.reduce(lambda _, values: fault.at("reducer", sum(values)))
    with (
        mock.patch.object(TextSource, "read", lambda *a: (fault.at("reader", b) for b in read(*a))),
        mock.patch.object(TextSink, "write", lambda *a: fault.at("writer", write(*a))),
    ):
        sums.to_text(folder / "out", overwrite=True)


def check_faults(folder, seed):
    """Injects a fault early, midway and late at each place, and checks that the output survives."""
    rng, expected = random.Random(seed), {str((k, 2 * LINES // KEYS)) for k in range(KEYS // 2)}
    if mr.rank() == 0:
        (folder / "in.txt").write_text("".join(f"{n}\n" for n in range(LINES)))
    assert_same_on_all_ranks(seed)
    job(folder, counted := Fault())
    calls, failures = mr.from_local([counted.calls]).compute(), 0
    for place, fraction in itertools.product(counted.calls, [0, 0.5, 1]):
        rank = rng.choice([rank for rank, counts in enumerate(calls) if counts[place]])
        try:
            job(folder, Fault(place, max(1, int(fraction * calls[rank][place])), rank))
            outcome = None  # Batches differ between runs, so the last call may not come.
        except mr.TaskError as error:
            assert error.rank == rank and f"fault in the {place}" in error.reason
            outcome, failures = str(error), failures + 1
        assert_same_on_all_ranks(outcome)
        assert sorted(path.name for path in folder.iterdir()) == ["in.txt", "out"]
        assert set(mr.read_text(folder / "out").compute()) == expected
    assert failures >= 12


@pytest.mark.parametrize("combiner", ["pipeline", "naive", "off"])
@on_ranks(2, 3)
def test_faults_in_the_first_middle_and_last_round(tmp_path: Path, combiner):
    with mr.Context(buffer=512, block=256, combiner=combiner, timeout=60):
        check_faults(tmp_path, seed=len(combiner))


@on_ranks(5)
def test_faults_on_several_hosts(tmp_path):
    with simulate_hosts([0, 1, 0, 1, 1]), mr.Context(buffer=2048, block=256, timeout=60):
        check_faults(tmp_path, seed=0)


@on_ranks(2, 3)
def test_ranks_that_build_different_graphs_raise():
    numbers = mr.from_sequence(range(9))
    with pytest.raises(mr.CollectiveError, match="different graphs"):
        (numbers.distinct() if mr.rank() else numbers).compute()
    with pytest.raises(mr.CollectiveError, match="same collective calls"):
        numbers.persist() if mr.rank() else numbers.compute()
    assert numbers.sum().compute() == 36


@on_ranks(2)
def test_a_function_cannot_make_a_collective_call():
    numbers = mr.from_sequence([1])
    with pytest.raises(mr.TaskError, match="collective"):
        numbers.map(lambda _: numbers.compute()).compute()


@on_ranks(1, 3, 8)
def test_empty_ranks_and_empty_results():
    numbers = mr.from_sequence([4, 9])
    assert numbers.filter(lambda n: n > 5).max().compute() == 9
    with pytest.raises(ValueError, match="max of an empty Bag"):
        numbers.filter(lambda n: n > 10).max().compute()


@on_ranks(2, 3)
def test_a_value_larger_than_the_buffer_and_than_a_message_arrives_whole():
    value = random.Random(0).randbytes(300_000)
    with (
        mr.Context(buffer=1024),
        mock.patch("mrgraph.runtime.transport.network.MAX_MESSAGE_BYTES", 999),
    ):
        groups = mr.from_local([("key", value)]).reduce(lambda _, values: values).compute()
    assert groups == [("key", [value] * mr.size())]
