"""Dask's graphs and collections run on several ranks."""

import dataclasses
import errno
import operator
import pickle
import random
import traceback
import weakref
from typing import ClassVar

import dask
import numpy as np
import pytest
from dask import delayed

import mrgraph as mr
from harness import on_ranks


def compute(*collections):
    return dask.compute(*collections, scheduler=mr.dask_get)


def results_and_expected(*collections):
    return zip(compute(*collections), dask.compute(*collections, scheduler="sync"), strict=True)


def mix(salt, *values):
    return hash((salt, *values)) % 1000003


def random_dag(seed):
    draw = random.Random(seed)
    nodes = [delayed(seed), delayed(mix)(0)]
    reach = draw.choice([2, 8, 1000])
    for salt in range(draw.choice([1, 10, 120])):
        inputs = draw.choices(nodes[-reach:], k=draw.choice([0, 1, 1, 2, 2, 6]))
        name = f"{draw.choice(['red', 'green', 'blue'])}-{salt}"
        nodes.append(delayed(mix)(salt, *inputs, dask_key_name=name))
    return [nodes[-1], *draw.choices(nodes, k=draw.choice([0, 3, 30]))]


@on_ranks(1, 2, 3)
def test_random_dags():
    for seed in range(24):
        with mr.Context(**({"memory": "1MB", "buffer": 64} if seed % 2 else {})):
            for found, expected in results_and_expected(*random_dag(seed)):
                assert found == expected


@on_ranks(1, 2, 3)
def test_plain_graphs_and_nested_keys():
    graph = {"a": 1, "b": (operator.add, "a", 10), "c": "b", ("d", 0): (sum, ["a", "c", "b"])}
    graph |= {"unused": (operator.truediv, 1, 0), "list": ["a", "b"], "none": None}
    for keys in "a", ("d", 0), [], ["c", "b", "c"], [["a"], [], [[("d", 0), "list"]], "none"]:
        assert mr.dask_get(graph, keys, num_workers=9) == dask.get(graph, keys)
    with pytest.raises(KeyError, match="no task 'absent'"):
        mr.dask_get(graph, ["absent"])
    with pytest.raises(RuntimeError, match="Cycle"):
        mr.dask_get({"a": (abs, "b"), "b": (abs, "a")}, "a")


@on_ranks(1, 2, 3)
def test_arrays():
    import dask.array as da

    data = np.random.default_rng(0).normal(size=(60, 48))
    x, tall = da.from_array(data, chunks=(16, 20)), da.from_array(data, chunks=(15, 48))[:, :5]
    u, s, v = da.linalg.svd(tall)
    programs = [
        x @ x.T,
        x.rechunk((60, 7)),
        x.map_overlap(lambda b: np.roll(b, 1, 0) + np.roll(b, -1, 1), depth=1, boundary="periodic"),
        (u * s) @ v,
        s,
        (x - x.mean(axis=0)).std(axis=1),
        x.cumsum(axis=0)[::-3, [5, 1, 40]],
        x[x > 1],
        da.random.default_rng(1).random(100, chunks=9).argmax(),
    ]
    for program in programs:
        ((found, expected),) = results_and_expected(program)
        np.testing.assert_array_equal(found, expected)
    with dask.config.set(scheduler=mr.dask_get):
        np.testing.assert_array_equal(((x + 1).persist() * 2).compute(), (data + 1) * 2)


@on_ranks(1, 2, 3)
def test_bags(tmp_path):
    import dask.bag as db

    bag = db.from_sequence(range(200), npartitions=7)
    programs = [
        bag.map(lambda n: n * n).filter(lambda n: n % 3),
        bag.map(lambda n: n % 7).frequencies(),
        bag.foldby(lambda n: n % 5, operator.add),
        bag.groupby(lambda n: n % 5, shuffle="tasks"),
        bag.accumulate(operator.add).repartition(3),
        bag.topk(3).product(bag.filter(lambda n: n < 2)),
        bag.std(),
    ]
    for found, expected in results_and_expected(*programs):
        assert found == expected
    with dask.config.set(scheduler=mr.dask_get):
        assert bag.take(2) == (0, 1)
        bag.map(str).to_textfiles(str(tmp_path / "*.txt"))
        assert db.read_text(str(tmp_path / "*.txt")).map(int).compute() == list(range(200))


def groups(pairs):
    return [(key, sorted(values)) for key, values in sorted(pairs)]


@on_ranks(1, 2, 3)
def test_a_bag_shuffle_writes_no_temporary_files(tmp_path):
    import dask.bag as db

    expected = [(key, list(range(key, 200, 23))) for key in range(23)]
    with dask.config.set(temporary_directory=str(tmp_path)):
        for inputs, outputs in (1, 1), (1, 4), (5, 1), (6, 6), (40, 27):
            bag = db.from_sequence(range(200), npartitions=inputs)
            grouped = bag.groupby(lambda n: n % 23, npartitions=outputs)
            again = grouped.groupby(lambda group: group[0] % 2).pluck(1).flatten()
            assert groups(*compute(grouped)) == groups(*compute(again)) == expected
        (ranks,) = compute(grouped.map(lambda _: mr.rank()))
    assert set(ranks) == set(range(mr.size()))
    assert not list(tmp_path.iterdir())


class RankRecorder:
    def __init__(self, folder):
        self.folder = folder

    def __setitem__(self, place, block):
        (self.folder / f"{mr.rank()} {place[0].start}").touch()


@on_ranks(1, 2)
def test_store_with_a_process_local_target_or_lock(tmp_path):
    import dask.array as da

    for length in 8, 200_000:
        x, target = da.arange(length, chunks=length // 4) + 1, np.zeros(length)
        if mr.size() == 1:
            x.store(target, scheduler=mr.dask_get)
            assert target.tolist() == list(range(1, length + 1))
        else:
            with pytest.raises(ValueError, match="each rank would fill a copy"):
                x.store(target, scheduler=mr.dask_get)
    for lock, ranks in (True, 1), (False, mr.size()):
        (folder := tmp_path / str(lock)).mkdir(exist_ok=True)
        x.store(RankRecorder(folder), lock=lock, scheduler=mr.dask_get)
        writers = [path.name.split()[0] for path in folder.iterdir()]
        assert (len(writers), len(set(writers))) == (4, ranks)


@on_ranks(1, 2, 3)
def test_dataframes(tmp_path):
    import dask.dataframe as dd
    import pandas as pd

    draw = np.random.default_rng(0)
    data = pd.DataFrame({"k": draw.integers(0, 9, 90), "v": draw.permutation(90), "t": "text"})
    left, right = dd.from_pandas(data, npartitions=4), dd.from_pandas(data[::2], npartitions=3)
    programs = [
        left.groupby("k").v.agg(["mean", "max"]),
        left.merge(right, on="k", broadcast=False),
        left.set_index("v"),
        left.shuffle("k", npartitions=6, max_branch=2).partitions[[4, 1]],
        left.groupby("k").v.median().to_frame(),
        left[["v"]].rolling(3).sum(),
    ]
    for program in programs:
        with dask.config.set(temporary_directory=str(tmp_path / "absent")):
            (found,) = compute(program)
        expected = program.compute(scheduler="sync")
        columns = list(expected.columns)
        pd.testing.assert_frame_equal(
            found.sort_index().sort_values(columns, kind="stable").reset_index(drop=True),
            expected.sort_index().sort_values(columns, kind="stable").reset_index(drop=True),
        )


@on_ranks(2, 3)
def test_the_graph_of_rank_0_is_the_one_that_runs():
    own = mr.rank()
    total = delayed(sum)([delayed(lambda n: n + own)(n + own) for n in range(6 + own)])
    assert compute(total) == (15,)
    with pytest.raises(mr.CollectiveError, match="same graph"):
        compute(*[delayed(abs)(n) for n in range(1 + own)])


@on_ranks(1, 3)
def test_a_failed_task_is_named_on_every_rank():
    for bad in 0, 4, 8:
        parts = [delayed(operator.truediv)(1, n - bad, dask_key_name=f"part-{n}") for n in range(9)]
        with pytest.raises(mr.TaskError, match=rf"task 'part-{bad}'.*test_dask.py") as caught:
            compute(delayed(sum)(parts))
        assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert compute(delayed(abs)(-1)) == (1,)


@on_ranks(2)
def test_an_error_is_also_of_the_type_that_the_task_raised(tmp_path):
    with pytest.raises(FileNotFoundError, match="failed on rank") as caught:
        compute(delayed(open)(str(tmp_path / "absent")))
    assert isinstance(caught.value, mr.TaskError)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, str(tmp_path / "absent"))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(UnicodeDecodeError, match="byte 0xff"):
        compute(delayed(bytes.decode)(b"\xff"))
    for source, kind in ("1 +", SyntaxError), ("{}[1]", KeyError), ("(1).x", AttributeError):
        with pytest.raises(kind, match="failed on rank") as caught:
            compute(delayed(eval)(source))
        assert kind.__name__ in "".join(traceback.format_exception(caught.value))


@on_ranks(2)
def test_only_values_that_change_rank_must_pickle():
    generators = [delayed(lambda n: (i for i in range(n)))(n) for n in (3, 4)]
    assert compute(*map(delayed(sum), generators)) == (3, 6)
    with pytest.raises(mr.TaskError, match="cannot pickle 'generator'"):
        compute(delayed(len)(generators))


@on_ranks(2)
def test_local_classes_and_nested_computes():
    @dataclasses.dataclass
    class Pair:
        n: int

    with dask.config.set(scheduler=mr.dask_get):
        nested = delayed(lambda n: Pair(delayed(abs)(n).compute()))
        assert dask.compute(nested(-1), nested(-2)) == (Pair(1), Pair(2))


class Tracked:
    alive: ClassVar = weakref.WeakSet()
    most = 0

    def __init__(self, *parts):
        self.count = sum(part.count for part in parts) or 1
        self.__setstate__({})

    def __setstate__(self, state):
        vars(self).update(state)
        Tracked.alive.add(self)
        Tracked.most = max(Tracked.most, len(Tracked.alive))


def tree_reduction(fn, values):
    while len(values) > 1:
        values = [delayed(fn)(*values[at : at + 2]) for at in range(0, len(values), 2)]
    return values[0]


def running_total(fn, values):
    total = values[0]
    for value in values[1:]:
        total = delayed(fn)(total, value)
    return total


def neighbours(fn, values):
    return tree_reduction(fn, [delayed(fn)(*values[at : at + 3]) for at in range(len(values))])


@on_ranks(1, 2, 3)
@pytest.mark.parametrize("reduction", [tree_reduction, running_total, neighbours])
def test_a_wide_reduction_holds_few_values(reduction):
    Tracked.most = 0
    total = reduction(Tracked, [delayed(Tracked)() for _ in range(300)])
    with mr.Context(memory="64MB"):
        assert compute(total.count) == (897 if reduction is neighbours else 300,)
    assert Tracked.most < 40
    assert not Tracked.alive


@on_ranks(1, 2)
def test_adding_an_array_to_its_transpose_does_not_spill():
    import dask.array as da

    x = da.random.default_rng(0).random((1600, 1600), chunks=100)
    with mr.Context(memory="4MB"):
        compute((x + x.T).std(axis=0).sum())
        assert mr.last_run().bytes_spilled == 0


@on_ranks(1, 2)
def test_values_that_must_all_be_held_spill():
    import dask.array as da

    x = da.arange(1_000_000, chunks=25_000).map_blocks(np.negative)
    with mr.Context(memory="2MB"):
        assert compute(x.sum()) == (-499_999_500_000,)
        assert mr.last_run().bytes_spilled == 0
        assert compute((x - x.min()).sum()) == (499_999_500_000,)
        assert mr.last_run().bytes_spilled > 4_000_000


@on_ranks(2)
def test_arrays_are_sent_as_out_of_band_buffers():
    def base_buffer_types(*arrays):
        bases = []
        for array in arrays:
            while isinstance(array.base, np.ndarray):
                array = array.base
            bases.append(type(array.base))
        return bases

    for view in np.s_[:], np.s_[::2]:
        arrays = [delayed(lambda: np.ones(50_000)[view])() for _ in range(2)]  # noqa: B023
        assert memoryview in compute(delayed(base_buffer_types)(*arrays))[0]


@on_ranks(3)
def test_run_metrics_and_plans_describe_a_dask_graph():
    total = tree_reduction(lambda *n: sum(n), [delayed(abs)(n) for n in range(96)])
    assert compute(total) == (4560,)
    run = mr.last_run()
    assert run.counts["tasks"] >= 191
    assert run.supersteps <= 8
    assert run.bytes_sent > 0
    assert "run 96 of abs" in mr.explain(total, ranks=16)
    assert "run 96 of abs" in mr.visualize(total).source
