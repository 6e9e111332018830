"""Dask graphs whose tasks share state that no edge shows, and graphs that differ between ranks."""

import dataclasses
import enum
import random
import threading
from functools import partial
from importlib.util import find_spec
from unittest import mock

import dask
import numpy as np
import pytest
from dask import delayed
from dask.graph_manipulation import bind, clone
from dask.optimization import fuse
from dask.utils import SerializableLock

import mrgraph as mr
from harness import on_ranks


def compute(*collections, **options):
    return dask.compute(*collections, scheduler=mr.dask_get, **options)


def numbered_frame(rows, partitions):
    import dask.dataframe as dd
    import pandas as pd

    return dd.from_pandas(pd.DataFrame({"k": np.arange(rows) % 23, "x": range(rows)}), partitions)


def x_of_partitions(frames):
    return [list(frame.x) for frame in frames]


def with_plain_keys(collection):
    """Returns a collection's partitions, computed from a graph whose keys are just numbers."""
    from dask._task_spec import convert_legacy_graph

    tasks = convert_legacy_graph(dict(collection.__dask_graph__()))
    names = {key: f"t{number}" for number, key in enumerate(tasks)}
    graph = {names[key]: task.substitute(names, names[key]) for key, task in tasks.items()}
    return mr.dask_get(graph, [names[key] for key in collection.__dask_keys__()])


def widely_fused(collection):
    keys = collection.__dask_keys__()
    graph, _ = fuse(dict(collection.__dask_graph__()), keys, ave_width=2)
    return mr.dask_get(graph, keys)


@on_ranks(3)
@pytest.mark.parametrize("inputs, outputs", [(1, 1), (4, 5)])
def test_a_shuffled_frame_keeps_its_rows_in_every_form(tmp_path, inputs, outputs):
    import dask.dataframe as dd

    frame = numbered_frame(120, inputs).shuffle("k", npartitions=outputs, shuffle_method="disk")
    expected = list(map(sorted, x_of_partitions(dask.compute(*frame.to_delayed()))))
    forms = [
        lambda: x_of_partitions(compute(*frame.to_delayed())),
        lambda: x_of_partitions(compute(*frame.to_delayed(optimize_graph=False))),
        lambda: x_of_partitions(compute(*dask.optimize(*frame.to_delayed()))),
        lambda: x_of_partitions(compute(*dd.from_delayed(frame.to_delayed(), frame).to_delayed())),
        lambda: x_of_partitions(with_plain_keys(frame.optimize())),
        lambda: x_of_partitions(widely_fused(frame.optimize())),
        lambda: [[x for _, x in part] for part in compute(*frame.to_bag().to_delayed())],
        lambda: [list(block) for block in compute(*frame.x.to_dask_array().to_delayed())],
    ]
    # A shuffle that still used a disk would fail, because this folder does not exist.
    with dask.config.set(temporary_directory=str(tmp_path / "absent")):
        for form in forms:
            assert form() == expected
        with mock.patch("mrgraph.runtime.dask.shuffles.MAX_DIRECT_PAIRS", 2):
            assert forms[0]() == expected


@on_ranks(3)
def test_frames_that_are_shuffled_several_times(tmp_path):
    left, right = numbered_frame(69, 5), numbered_frame(23, 4)
    with dask.config.set(scheduler=mr.dask_get):
        joined = left.merge(right, on="k", broadcast=False).set_index("x_x")
        paths = joined.to_csv(str(tmp_path / "*.csv"), header=False)
        assert mr.last_run().bytes_sent > 0
        lines = [line for path in paths for line in (tmp_path / path).read_text().split()]
        assert lines == [f"{x},{x % 23},{x % 23}" for x in range(69)]
        assert len(left.shuffle("k").persist().shuffle("x").to_bag().compute()) == 69


def groups(pairs):
    return sorted((key, sorted(values)) for key, values in pairs)


@on_ranks(1, 3)
@pytest.mark.parametrize("inputs, outputs", [(1, 1), (4, 1), (4, 3)])
def test_a_grouped_bag_keeps_its_records_in_every_form(tmp_path, inputs, outputs):
    import dask.bag as db

    expected = [(key, list(range(key, 60, 7))) for key in range(7)]
    with dask.config.set(temporary_directory=str(tmp_path / "absent")):
        bag = db.range(60, inputs).groupby(lambda n: n % 7, npartitions=outputs)
    for form in (
        lambda: compute(clone(bag)),
        lambda: compute(bind(bag, delayed(abs)(1))),
        lambda: compute(*dask.optimize(bag.map(tuple))),
        lambda: compute(bag, optimize_graph=False),
        lambda: compute(*bag.to_delayed()),
        lambda: with_plain_keys(bag),
        lambda: widely_fused(bag),
    ):
        assert groups(pair for part in form() for pair in part) == expected


def append_to(store, number):
    store.append({"all": [number]})


def read_from(store, _):
    return sorted(store.get("all"))


@on_ranks(1, 3)
def test_a_disk_store_of_an_unknown_kind_stays_on_one_rank():
    import partd

    def collected(store):
        return delayed(read_from)(store, [delayed(append_to)(store, n) for n in range(9)])

    assert compute(collected(delayed(partd.Python)(delayed(partd.Dict)()))) == ([*range(9)],)
    hidden = collected(delayed(lambda: partd.Python(partd.Dict()))())
    if mr.size() == 1:
        assert compute(hidden) == ([*range(9)],)
    else:
        with pytest.raises(ValueError, match="gives a partd store to tasks on other ranks"):
            compute(hidden)


@on_ranks(3)
def test_a_task_of_a_p2p_shuffle_is_refused():
    def shuffle_transfer():
        raise AssertionError("the graph was run")

    shuffle_transfer.__module__ = "distributed.shuffle._shuffle"
    with pytest.raises(ValueError, match="p2p shuffle or rechunk"):
        compute(delayed(shuffle_transfer)())


@pytest.mark.skipif(not find_spec("distributed"), reason="dask.distributed is not installed")
@on_ranks(3)
def test_the_p2p_shuffles_that_dask_builds_are_refused():
    import dask.array as da

    frame = numbered_frame(9, 3)
    for collection in (
        frame.shuffle("k", shuffle_method="p2p"),
        frame.merge(numbered_frame(8, 2), on="k", broadcast=False, shuffle_method="p2p"),
        da.ones((4, 4), chunks=(1, 4)).rechunk((4, 1), method="p2p"),
    ):
        with pytest.raises(ValueError, match="p2p shuffle or rechunk"):
            compute(collection)


@on_ranks(3)
def test_keys_that_dask_hashes_differently_in_each_process():
    import dask.bag as db
    import pandas as pd

    @dataclasses.dataclass(frozen=True)
    class Point:
        x: int

    class Colour(enum.Enum):
        RED, GREEN, BLUE, GREY = range(4)

    def letters(n):
        return frozenset("abcdefghijkl"[n % 4 :])

    for key in letters, lambda n: (1, letters(n)), lambda n: Point(n % 4), lambda n: Colour(n % 4):
        for shuffle in "disk", "tasks":
            (found,) = compute(db.range(48, 6).groupby(key, shuffle=shuffle).pluck(1).map(len))
            assert found == [12] * 4
    for dtype in object, "category":
        frame = numbered_frame(48, 6).map_partitions(
            lambda part: part.assign(k=part.x.map(letters).astype(dtype)),  # noqa: B023
            meta=pd.DataFrame({"k": pd.Series(dtype=dtype), "x": pd.Series(dtype=int)}),
        )
        for method in "disk", "tasks":
            parts = compute(*frame.shuffle("k", shuffle_method=method).to_delayed())
            assert sum(len(set(part.k)) for part in parts) == 4


class Name:
    def __init__(self, text):
        self.text, self.stored_hash = text, hash(text)

    def __hash__(self):
        return self.stored_hash

    def __eq__(self, other):
        return self.text == other.text


@on_ranks(3)
def test_functions_that_call_hash_give_one_value_for_one_text():
    import dask.bag as db

    words = db.range(48, 6).map(lambda n: "abcd"[n % 4])
    for key in hash, lambda word: hash(word) // 3, Name, lambda word: Name(word):
        for shuffle in "disk", "tasks":
            (found,) = compute(words.groupby(key, shuffle=shuffle).pluck(1).map(len))
            assert found == [12] * 4
        assert compute(words.map(key).frequencies().pluck(1)) == ([12] * 4,)
    spread = words.groupby(str, shuffle="tasks").map_partitions(lambda _: [mr.rank()])
    assert set(*compute(spread)) == {0, 1, 2}


class Writer:
    def __init__(self):
        self.lock = SerializableLock()

    def write(self, _):
        with self.lock:
            return mr.rank()


def rank_with(lock, _):
    with lock:
        return mr.rank()


@on_ranks(3)
def test_tasks_that_share_a_lock_run_in_one_process():
    import dask.array as da

    lock = threading.Lock()
    for function in (
        partial(delayed(rank_with), SerializableLock()),
        partial(delayed(rank_with), delayed(SerializableLock)()),
        partial(delayed(rank_with), delayed(SerializableLock())),
        delayed(partial(rank_with, threading.RLock())),
        delayed(lambda n: rank_with(lock, n)),
        delayed(Writer().write),
    ):
        assert compute(*map(function, range(6))) == (0,) * 6
    read = da.from_array(np.zeros(6), chunks=1, lock=True).map_blocks(lambda b: b + mr.rank())
    assert set(*compute(read)) == {0, 1, 2}


class Wrapper:
    def __init__(self, data):
        self.data = data

    def __setitem__(self, place, block):
        self.data[place[0]] = block


class ReadableWrapper(Wrapper):
    def __getitem__(self, place):
        return self.data[place[0]]


class CountingFile:
    def __init__(self, path):
        self.path, self.writes = path, 0

    def __setitem__(self, place, block):
        self.writes += 1
        np.memmap(self.path, np.int64)[place] = block

    def __getitem__(self, place):
        return np.memmap(self.path, np.int64)[place]


@on_ranks(2)
@pytest.mark.parametrize("lock", [True, False])
def test_a_store_into_memory_is_refused_and_one_into_a_file_is_not(tmp_path, lock):
    import dask.array as da

    x = da.arange(1, 9, chunks=2)
    for target in Wrapper(np.zeros(8)), ReadableWrapper([0] * 8), delayed(np.zeros)(8):
        with pytest.raises(ValueError, match="each rank would fill a copy"):
            x.store(target, lock=lock, scheduler=mr.dask_get)
    compute(delayed(np.zeros(8, np.int64).tofile)(tmp_path / "x"))
    x.store(CountingFile(tmp_path / "x"), lock=lock, scheduler=mr.dask_get)
    assert np.fromfile(tmp_path / "x", np.int64).tolist() == [*range(1, 9)]


def first_of(value, _):
    return value


@on_ranks(1, 3)
def test_a_target_that_the_graph_makes_and_then_reads():
    import dask.array as da

    x, target = da.arange(200_000, chunks=25_000), delayed(np.zeros)(200_000)
    stored = x.store(target, lock=False, compute=False)
    with mr.Context(memory="1MB"):
        blocks = list(stored.to_delayed(optimize_graph=False))
        for filled, *_ in compute(target, stored), compute(delayed(first_of)(target, blocks)):
            np.testing.assert_array_equal(filled, np.arange(200_000))


@on_ranks(3)
def test_each_rank_gets_the_outputs_in_its_own_order():
    import dask.array as da

    names = ["ab", "cde", "f", "ghij"]
    names = names[mr.rank() :] + names[: mr.rank()]
    lengths = {name: len(name) for name in names}
    for lazy_length in (
        delayed(len),
        delayed(len, pure=True),
        lambda name: delayed(lambda: len(name))(),
        lambda name: delayed(np.sum)(np.ones(len(name))),
        lambda name: (da.ones(len(name), chunks=2) * 1).sum(),
        lambda name: numbered_frame(len(name), 1).x.count(),
        lambda name: delayed(lambda text, _: len(text))(name, random.random()),
    ):
        assert compute({name: lazy_length(name) for name in names}) == (lengths,)


@on_ranks(3)
def test_all_ranks_get_the_same_unseeded_random_results():
    import dask.array as da
    import dask.bag as db
    from mpi4py import MPI

    x, sample = da.random.random(12, chunks=3), db.range(99, 4).random_sample(0.5)
    found = compute(x, x.sum(), sample, numbered_frame(40, 3).sample(frac=0.5).x.sum())
    assert found[0].sum() == pytest.approx(found[1])
    assert set(MPI.COMM_WORLD.allgather(repr(found))) == {repr(found)}


@on_ranks(3)
def test_tasks_do_not_repeat_the_draws_of_a_generator_that_every_rank_seeded():
    for generator, draw in (random, lambda: random.random()), (np.random, lambda: np.random.rand()):
        generator.seed(1)
        first = generator.random()
        runs = []
        for _ in range(2):
            generator.seed(1)
            runs.append([compute(*[delayed(draw)() for _ in range(6)]) for _ in range(2)])
        assert len({*runs[0][0], *runs[0][1]}) == 12
        assert set(runs[0][0]) == set(runs[1][0])
        generator.seed(1)
        compute(delayed(abs)(1))
        assert generator.random() == first
        generator.seed()
