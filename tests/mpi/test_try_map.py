"""Tests `try_map`: its two sides, and that its function runs once for both."""

import gc
import json
import threading
import weakref
from collections import Counter

import pytest

import mrgraph as mr
from harness import on_ranks, run_script

N = 300
FAILING = list(range(0, N, 7))
RESULTS = [2 * n for n in range(N) if n % 7]


class Doubler:
    """Fails on every seventh number, and counts its calls."""

    calls = 0

    def __call__(self, n):
        self.calls += 1
        if n % 7 == 0:
            raise ValueError(f"bad {n}")
        return 2 * n

    def all_calls(self):
        return sum(mr.from_local([self.calls]).compute())


def sides():
    fn = Doubler()
    return fn, *mr.from_sequence(range(N)).try_map(fn)


def records(failures):
    return [failure.record for failure in failures]


@on_ranks(1, 3)
def test_both_sides_in_one_run():
    fn, results, failures = sides()
    with mr.Context(buffer=512):
        good, bad = mr.compute(results, failures)
        assert [f.compiled for f in mr.last_run().functions] == [False]
    assert (good, records(bad), fn.all_calls()) == (RESULTS, FAILING, N)
    assert bad[1][:3] == (7, "ValueError", "bad 7") and bad[1].traceback.count("File") == 1
    assert "raise ValueError" in bad[1].traceback and bad[1].traceback.endswith("Error: bad 7")
    fn, results, failures = sides()
    good, bad = mr.persist(results, failures)
    assert (good.compute(), records(bad.compute()), fn.all_calls()) == (RESULTS, FAILING, N)


@on_ranks(1, 3)
def test_a_run_keeps_the_other_side(tmp_path):
    fn, results, failures = sides()
    derived = failures.map(lambda failure: failure.record)
    del failures
    results.to_text(tmp_path / "out")
    assert "try_map" not in derived.explain()
    assert (derived.compute(), derived.take(2), fn.all_calls()) == (FAILING, [0, 7], N)
    fn, results, failures = sides()
    with mr.Context(memory="1MB"):
        assert failures.count().compute() == len(FAILING)
    good, bad = mr.compute(results, failures)
    assert (good, records(bad), fn.all_calls()) == (RESULTS, FAILING, N)


@on_ranks(3)
def test_the_failures_are_those_of_the_latest_pass():
    def flaky(n):
        return n // ((n + state) % 2)

    results, failures = mr.from_sequence(range(20)).try_map(flaky)
    for state in range(3):
        good = results.compute()
        assert sorted(good + records(failures.compute())) == list(range(20))
        assert good[0] == 1 - state % 2


@on_ranks(1, 2)
def test_take_and_failed_runs_keep_nothing():
    fn = Doubler()
    results, failures = mr.from_sequence(range(10**8)).try_map(fn)
    assert results.take(2) == [2, 4] and records(failures.take(2)) == [0, 7]
    assert fn.all_calls() < 10**6
    fn, results, failures = sides()
    with pytest.raises(mr.TaskError):
        results.map(lambda n: 1 / (n - RESULTS[-1])).compute()
    assert "try_map" in failures.explain()
    fn, results, failures = sides()
    assert results.sort(descending=True).take(1) == RESULTS[-1:]
    assert (records(failures.compute()), fn.all_calls()) == (FAILING, N)


@on_ranks(3)
def test_dropped_sides_are_not_kept_and_ranks_may_differ():
    class Result:
        pass

    alive = weakref.WeakSet()

    def make(_):
        alive.add(result := Result())
        return result

    results, failures = mr.from_local(range(5)).try_map(make)
    assert failures.compute() == [] and len(alive) == 5
    del results
    gc.collect()
    assert not alive
    results, failures = mr.from_local(range(5)).try_map(make)
    if mr.rank() == 1:
        del results
    assert failures.compute() == [] and not alive


@on_ranks(3)
def test_a_context_with_other_ranks_calls_the_function_again():
    from mpi4py import MPI

    _, results, failures = sides()
    with mr.Context(comm=MPI.COMM_WORLD.Split(mr.rank() // 2)):
        assert records(failures.compute()) == FAILING
    with mr.Context(comm=MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank == 0)):
        assert results.compute() == RESULTS
    assert (records(failures.compute()), results.compute()) == (FAILING, RESULTS)


@on_ranks(2)
def test_a_second_try_map_on_the_failures():
    fn, results, failures = sides()
    same, none = failures.try_map(lambda failure: failure)
    assert none.compute() == [] and records(same.compute()) == FAILING
    assert (results.compute(), fn.all_calls()) == (RESULTS, N)


@on_ranks(2)
def test_failures_can_be_stored(tmp_path):
    _, _, failures = sides()
    expected = failures.compute()
    assert failures.checkpoint(tmp_path / "stored").compute() == expected
    failures.to_json(tmp_path / "json")
    lines = mr.read_text(tmp_path / "json").map(json.loads).compute()
    assert lines == [failure._asdict() for failure in expected]
    assert failures.to_table(*mr.FailedRecord._fields).compute().to_pylist() == lines
    assert failures.to_table("error", "record").compute()["record"].to_pylist() == FAILING
    _, failures = mr.from_sequence([1]).map(lambda _: threading.Lock()).try_map(len)
    assert "lock" in failures.compute()[0].record


def test_retries_and_any_result():
    calls = Counter()

    def fails_n_times(n):
        calls[n] += 1
        if calls[n] <= n:
            raise OSError(f"try {calls[n]} of \udcff")
        return [None, ValueError, (1, 2)][n]

    good, bad = mr.compute(*mr.from_sequence(range(4)).try_map(fails_n_times, retries=2))
    assert good == [None, ValueError, (1, 2)] and calls == {0: 1, 1: 2, 2: 3, 3: 3}
    assert bad[0][:3] == (3, "OSError", "try 3 of \\udcff") and bad[0].traceback.count("File") == 1
    (failure,) = mr.from_sequence([iter(())]).try_map(next)[1].compute()
    assert failure.error == failure.traceback == "StopIteration"


@pytest.mark.parametrize("retries", [0, 1])
def test_only_an_exception_is_caught(retries):
    errors = [SystemExit(3), *[ValueError()] * retries]

    def exits(_):
        raise errors.pop()

    with pytest.raises(mr.TaskError, match="SystemExit") as raised:
        mr.from_sequence([5]).try_map(exits, retries)[0].compute()
    assert raised.value.record == "5"


def test_bad_arguments():
    bag = mr.from_sequence([1])
    for arguments, error in [((3,), TypeError), ((int, -1), ValueError), ((int, 1.5), TypeError)]:
        with pytest.raises(error):
            bag.try_map(*arguments)


def test_started_ranks_keep_sides_too(tmp_path):
    script = """
        import mrgraph as mr

        def invert(n):
            with open("calls", "a") as file:
                file.write("x")
            return 6 // n

        results, failures = mr.from_sequence(range(4)).try_map(invert)
        with mr.Context(ranks=2):
            assert [f.record for f in failures.compute()] == [0]
            assert results.compute() == [6, 3, 2] and open("calls").read() == "xxxx"
        assert results.compute() == [6, 3, 2]
        with mr.Context(ranks=1):
            assert failures.count().compute() == 1
            results.map(lambda n: 1 / (n - 3)).compute()
    """
    error = run_script(script, cwd=tmp_path, check=False).stderr
    assert "record: 3\n" in error and error.count('File "') == 2, error


def test_an_uncaught_error_prints_only_the_users_frames():
    script = "import mrgraph as mr; mr.from_sequence(range(9)).map(lambda n: 1 / (n - 8)).compute()"
    error = run_script(script, 3, check=False).stderr
    assert "record: 8\n" in error and error.count('File "') == 2, error
