"""Runs and persisted collections let go of their files and memory as soon as they end."""

import contextlib
import gc
import itertools
import operator
import os
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest

import mrgraph as mr
from harness import on_ranks
from mrgraph.driver.current import current_engine

ALIVE = weakref.WeakSet()


class Value:
    """A record's value, which is in ALIVE for as long as this rank has it."""

    def __init__(self, data):
        self.data = data
        ALIVE.add(self)

    def __reduce__(self):
        return Value, (self.data,)


def pairs(count=1500):
    return mr.from_sequence(range(count)).map(lambda n: (n * 7 % count, Value(bytes(300))))


def table():
    return mr.from_table({"k": np.arange(30_000)[::-1], "v": np.arange(30_000)})


def open_bytes(folder):
    """Returns the size of the spill files, which have no names but are among the open files."""
    files = [file for file in Path("/proc/self/fd").iterdir() if file.resolve().parent == folder]
    return sum(file.stat().st_size for file in files)


@contextlib.contextmanager
def spilling_without_gc(folder):
    gc.collect()
    gc.disable()
    try:
        with warnings.catch_warnings(), mr.Context(memory="128KB", spill_dir=folder):
            warnings.simplefilter("ignore", mr.MrgraphWarning)  # The folder may be in memory.
            yield
    finally:
        gc.enable()


def assert_nothing_is_held(folder, values=0):
    budget = current_engine().budget
    assert (open_bytes(folder), budget.spooled, budget.reserved) == (0, 0, 0)
    assert len(ALIVE) <= values


JOBS = {
    "sort": lambda: pairs().sort(key=operator.itemgetter(0)),
    "reduce": lambda: pairs().reduce(lambda key, values: values[0]),
    "combine": lambda: pairs().combine(lambda a, b: a),
    "concat": lambda: mr.concat([pairs().sort(key=len), pairs(1400)]),
    "merge": lambda: mr.merge(pairs(), pairs(1400), lambda a, b: [a]),
    "partitions": lambda: pairs().sort(key=operator.itemgetter(0)).map_partitions(iter),
    "join": lambda: table().merge(table().assign(w=1), on="k").to_bag(),
}


@on_ranks(1, 3)
def test_a_failed_run_holds_nothing_while_its_error_is_kept(tmp_path):
    for (name, job), raised in zip(JOBS.items(), itertools.cycle([ValueError, KeyboardInterrupt])):
        with spilling_without_gc(tmp_path):

            def fail(record, raised=raised):
                if mr.rank() == mr.size() - 1:
                    raise raised

            with pytest.raises((mr.TaskError, KeyboardInterrupt)) as error:
                mr.compute(job().map(fail).count(), pairs(900).sort(key=len).count())
            assert current_engine().budget.bytes_spilled, name
            # The traceback of an interrupt keeps the one batch that was being processed.
            assert_nothing_is_held(tmp_path, values=40 if raised is KeyboardInterrupt else 0)
            del error


@on_ranks(1, 3)
def test_a_run_that_stops_early_holds_nothing(tmp_path):
    kept = []

    def first_only(records):
        kept.append(records)
        return [next(records)[0]]

    with spilling_without_gc(tmp_path):
        ordered = pairs().sort(key=operator.itemgetter(0))
        assert ordered.map_partitions(first_only).compute()[0] == 0
        assert open_bytes(tmp_path) == 0
        kept.clear()
        assert ordered.map(operator.itemgetter(0)).take(2) == [0, 1]
        assert_nothing_is_held(tmp_path)


@on_ranks(1, 3)
def test_a_persisted_collection_holds_only_its_own_rows(tmp_path):
    with spilling_without_gc(tmp_path):
        first = pairs().sort(key=operator.itemgetter(0)).persist()
        first_bytes = open_bytes(tmp_path)
        assert 0 < first_bytes < 1.5 * 300 * 1500 / mr.size()
        second = pairs(4000).persist()
        with pytest.raises(mr.TaskError) as error:
            mr.persist(pairs(3000), pairs().sort(key=len).map(lambda record: 1 / 0))
        assert second.count().compute() == 4000
        del second
        assert open_bytes(tmp_path) < 1.5 * 300 * 1500 / mr.size()
        assert first.map(operator.itemgetter(0)).compute() == list(range(1500))
        del first
        assert_nothing_is_held(tmp_path)
        del error


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no folder in memory")
@on_ranks(1, 3)
def test_a_spill_folder_in_memory_draws_one_warning(tmp_path):
    def spill_on(rank):
        records = [bytes(1000)] * (500 if mr.rank() == rank else 0)
        mr.from_local(records).persist()

    with (
        mr.Context(memory="128KB", spill_dir="/dev/shm"),
        warnings.catch_warnings(record=True) as seen,
    ):
        warnings.simplefilter("always")
        spill_on(None)
        assert not seen
        spill_on(mr.size() - 1)
        spill_on(0)
    (warning,) = seen
    assert warning.category is mr.MrgraphWarning
    assert "/dev/shm is in memory (tmpfs)" in str(warning.message)
    assert "spill_dir" in str(warning.message)
