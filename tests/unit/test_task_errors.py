"""Tests that a TaskError shows the record, cut short, and the user's frames without mrgraph's."""

import collections
import dataclasses
import json
import pickle
import re
import signal
import time
import traceback

import numpy as np
import pytest

import mrgraph as mr
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.error_text.records import short_repr

BAD = 77


def check(n):
    if n == BAD:
        raise ValueError("bad")
    return n


def midway(n):
    yield n
    yield check(n)


def frames_in(text):
    return re.findall(r'File ".*?([^/"]+)", line \d+, in (\S+)', text)


def error_of(lazy):
    with pytest.raises(mr.TaskError) as raised:
        lazy.compute()
    return raised.value


def add(a, b):
    return a + check(b)


JOBS = {
    "map": (lambda b: b.map(check), "77"),
    "map to pairs": (lambda b: b.map(lambda n: (check(n), 1)).combine(max), "77"),
    "second map": (lambda b: b.map(lambda n: n + 7).map(check), "77"),
    "starmap": (lambda b: b.map(lambda n: (1, n)).starmap(add), "(1, 77)"),
    "filter": (lambda b: b.filter(check), "77"),
    "flat_map": (lambda b: b.flat_map(lambda n: [check(n)]), "77"),
    "generator": (lambda b: b.flat_map(midway), "77"),
    "map_values": (lambda b: b.map(lambda n: (-n, n)).map_values(check), "(-77, 77)"),
    "groupby": (lambda b: b.groupby(check), "77"),
    "sort": (lambda b: b.sort(check), "77"),
    "topk": (lambda b: b.topk(3, check), "77"),
    "foldby key": (lambda b: b.foldby(check, max, 0, max), "77"),
    "foldby binop": (lambda b: b.foldby(bool, add, 0, max), "77"),
    "min": (lambda b: b.min(check), "77"),
    "max of the first": (lambda b: b.filter(lambda n: n >= BAD).max(check), "77"),
    "fold": (lambda b: b.fold(add), "77"),
    "reduce": (lambda b: b.map(lambda n: (-n, n)).reduce(lambda _, v: check(v[0])), "-77"),
    "map_partitions": (lambda b: b.map_partitions(lambda ns: map(check, ns)), None),
    "before map_partitions": (lambda b: b.map(check).map_partitions(list), "77"),
}


@pytest.mark.parametrize("compile", ["off", "always"])
@pytest.mark.parametrize("name", JOBS)
def test_an_error_has_the_record_and_only_the_users_frames(name, compile):
    job, record = JOBS[name]
    with mr.Context(compile=compile):
        error = error_of(job(mr.from_sequence(range(200))))
    assert error.record == record and (record is None or f"record: {record}\n" in str(error))
    frames = frames_in(error.traceback)
    assert {file for file, _ in frames} == {"test_task_errors.py"} and frames[-1][1] == "check"
    assert vars(error.__cause__) == {}


def test_built_ins_have_no_frames_and_libraries_keep_theirs():
    texts = mr.from_sequence(["1", "x"])
    error = error_of(texts.map(int))
    assert error.record == "'x'" and not frames_in(error.traceback)
    for parse in (json.loads, lambda text: json.loads(text)):
        assert frames_in(error_of(texts.map(parse)).traceback)[-1][0] == "decoder.py"
    error = error_of(texts.map(lambda _: next(iter(()))))
    assert error.record == "'1'" and len(frames_in(error.traceback)) == 1


def test_a_value_that_cannot_be_a_key_is_shown_without_frames():
    bag = mr.from_sequence([1, [2]])
    pairs = bag.map(lambda key: (key, 1))
    for lazy in bag.frequencies(), bag.distinct(), pairs.combine(max), pairs.reduce(max):
        error = error_of(lazy)
        assert error.record == "[2]" and not frames_in(error.traceback)


def test_causes_and_calls_into_mrgraph_lose_its_frames():
    def wrapping(n):
        try:
            mr.from_sequence([n]).map(n)
        except TypeError as error:
            raise ExceptionGroup("all", [error]) from error

    error = error_of(mr.from_sequence([1]).map(wrapping))
    assert set(frames_in(error.traceback)) == {("test_task_errors.py", "wrapping")}


def test_a_value_that_the_engine_refuses_has_no_traceback(tmp_path):
    lines = mr.from_sequence(["a\nb"]).to_text(tmp_path / "out", compute=False)
    table = mr.from_table({"x": [2**63 - 1] * 2})
    for graph in lines, table.aggregate(x=mr.sum("x")), table.select(x=1 // (mr.col("x") * 0)):
        error = error_of(graph)
        assert not error.traceback and str(error.__cause__) in str(error)


def test_an_error_of_the_engine_keeps_its_frames(monkeypatch):
    monkeypatch.setattr("mrgraph.data.columns.pack", np.linalg.inv)
    error = error_of(mr.from_sequence([1]).distinct())
    assert error.record is None and "mrgraph/runtime" in error.traceback


def test_map_batches_shows_the_first_rows():
    error = error_of(mr.from_table({"x": np.arange(999)}).map_batches(lambda b: b["y"]))
    assert error.record.startswith("[{'x': 0}, {'x': 1}") and len(frames_in(error.traceback)) == 1


def test_a_tables_reduce_shows_the_key():
    table = mr.from_table({"k": [5, BAD, 9]})
    error = error_of(table.reduce("k", lambda group: {"k": [check(group["k"][0])]}))
    assert error.record == "[{'k': 77}]"


def test_a_record_that_is_no_pair_is_shown_without_frames():
    error = error_of(mr.from_sequence([(1, 2), 3]).map_values(abs))
    assert error.record == "3" and not frames_in(error.traceback)


def test_a_huge_record_makes_a_short_error_even_if_the_message_quotes_it():
    assert len(str(error_of(mr.from_sequence(["x" * 10**6]).map(float)))) < 5000


def test_the_error_pickles_and_the_released_constructor_works():
    error = error_of(mr.from_sequence([BAD]).map(check))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert mr.TaskError(0, "map", "a.py:1", "why", "").record is None


@dataclasses.dataclass
class Box:
    content: object


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    exceptions: int


def test_an_exception_may_be_frozen_and_have_any_fields():
    def fails(n):
        raise FrozenError(n)

    numbers = mr.from_sequence([1])
    assert error_of(numbers.map(fails)).record == "1"
    assert numbers.try_map(fails, retries=1)[1].compute()[0].error == "FrozenError"


class Raising:
    def __repr__(self):
        raise RuntimeError


class Endless:
    def __repr__(self):
        time.sleep(1000)


def test_short_texts_of_awkward_values():
    for value in [(1,), {"a": [1.5, None]}, Box({2}), np.arange(3), "it's", collections.deque("a")]:
        assert short_repr(value) == repr(value)
    deep, shared = [], []
    for _ in range(10**5):
        deep = [deep]
    for _ in range(99):
        shared = [shared, shared]
    many = list(range(10**5))
    huge = [deep, shared, Box(deep), Box(many), set(many), np.array(many), 10**9999, b"x" * 10**6]
    assert all(0 < len(short_repr(value)) <= 300 for value in huge)
    assert short_repr(Box(many)).startswith("Box(content=[0, 1, 2")
    assert short_repr(("k" * 10**6, 5)).endswith("..., 5)")
    assert short_repr([Raising(), 1]) == "[<Raising object>, 1]"
    handler = signal.getsignal(signal.SIGALRM)
    assert short_repr(Endless()) == "<Endless object>"
    assert signal.getsignal(signal.SIGALRM) == handler


@pytest.mark.parametrize("method", ["map", "filter", "flat_map"])
def test_a_batch_ends_soon_after_records_turn_slow(method):
    def slow_at_the_end(n):
        if n >= 20_000:
            time.sleep(0.01)
        return [n]

    batches = getattr(BatchSizer(), method)(slow_at_the_end, list(range(20_020)))
    slow_counts = [np.count_nonzero(np.array(batch) >= 20_000) for batch in batches]
    # Two slow records fit the time limit, and the clock is read after every eighth record.
    assert sum(slow_counts) == 20 and max(slow_counts) <= 2 + 8


def test_the_traceback_of_the_call_has_no_frames_of_mrgraph(tmp_path):
    failing = mr.from_sequence([BAD]).map(check)
    for call in (
        failing.compute,
        lambda: mr.compute(failing),
        lambda: failing.to_text(tmp_path / "o"),
    ):
        with pytest.raises(mr.TaskError) as raised:
            call()
        assert {f.filename for f in traceback.extract_tb(raised.tb)} == {__file__}
