import itertools
import math
import random
import re
from collections import Counter, defaultdict

import numpy as np
import pytest

import mrgraph as mr
from harness import on_ranks
from mrgraph.lowering.grid import Grid, Load, choose_grid, grid_seconds


def seen(*groups):
    yield tuple((key, tuple(sorted(values))) for key, values in groups)


def expected(*maps):
    groups = [defaultdict(list) for _ in maps]
    for group, pairs in zip(groups, maps, strict=True):
        for key, value in pairs:
            group[key].append(value)
    combinations = itertools.product(*(group.items() for group in groups))
    return Counter(record for chosen in combinations for record in seen(*chosen))


def space_of(**maps):
    return mr.ShuffleSpace(**{name: mr.from_sequence(pairs) for name, pairs in maps.items()})


def numbered(count, value=0):
    return [(key, value) for key in range(count)]


def grids(*reducers, ranks):
    """Each reducer's grid in the plan, as {map: length}."""
    found = re.findall(r"-> \S+ on grid ([\dx ]+) \((.*?)\)", mr.explain(*reducers, ranks=ranks))
    return [
        dict(zip(names.split(" x "), map(int, shape.split(" x ")), strict=True))
        for shape, names in found
    ]


def random_shape(rng, names, ranks):
    shape = {}
    for name in rng.sample(names, rng.randint(1, len(names))):
        shape[name] = rng.randint(1, ranks // math.prod(shape.values()))
    return shape


@on_ranks(1, 2, 3, 5, 8)
def test_every_combination_is_reduced_once_on_random_link_graphs():
    rng = random.Random(mr.size())
    kinds = [int, str, lambda n: (n, None), lambda n: n / 2, lambda n: [None, "a", 1, 2.5][n % 4]]
    for _ in range(25 if mr.size() < 8 else 10):
        names = list("abcd"[: rng.randint(1, 4)])
        maps, bags = {}, {}
        for name in names:
            kind, count = rng.choice(kinds), rng.choice([0, 1, 5, 9, 14, 14])
            maps[name] = [(kind(rng.randrange(7)), value) for value in range(count)]
            bags[name] = mr.from_sequence(maps[name])
        if rng.random() < 0.3:
            maps[names[-1]], bags[names[-1]] = maps["a"], bags["a"]
        space = mr.ShuffleSpace(**bags)
        links = [rng.sample(names, rng.randint(1, len(names))) for _ in range(rng.randint(1, 4))]
        shapes = [None, None, *(random_shape(rng, names, mr.size()) for _ in range(2))]
        reducers = [space.reduce(seen, *link, shape=rng.choice(shapes)) for link in links]
        for link, result in zip(links, mr.compute(*reducers), strict=True):
            assert Counter(result) == expected(*(maps[name] for name in link))
        assert mr.last_run().shuffles == 1


@on_ranks(8)
def test_a_triangle_of_links_on_a_cube_fires_each_reducer_once():
    maps = {name: numbered(6) for name in "abc"}
    space, links = space_of(**maps), ["ab", "bc", "ac"]
    reducers = [space.reduce(seen, *link, shape=dict.fromkeys("abc", 2)) for link in links]
    for link, result in zip(links, mr.compute(*reducers), strict=True):
        assert Counter(result) == expected(*(maps[name] for name in link))


@on_ranks(2, 3, 5, 8)
def test_the_shared_shuffle_sends_less_than_the_reducers_one_by_one():
    pairs = [(key, bytes([key]) * 2000) for key in range(120)]
    space = space_of(mol=pairs[:40], site=pairs, lab=pairs[:30])
    reducers = [space.reduce(lambda *_: (), *link) for link in (["mol", "site"], ["site", "lab"])]
    apart = 0
    for reducer in reducers:
        reducer.compute()
        apart += mr.last_run().bytes_sent
    mr.compute(*reducers)
    assert mr.last_run().bytes_sent < 0.85 * apart


@on_ranks(3)
def test_a_pair_crosses_to_a_rank_once_however_many_reducers_use_it():
    space = space_of(a=numbered(50, "x" * 1000), b=numbered(50, "y" * 1000))
    space.reduce(lambda *_: (), "a", "b").compute()
    alone = mr.last_run().bytes_sent
    mr.compute(*(space.reduce(lambda *_: (), *link) for link in ("ab", "ba", "ab")))
    assert mr.last_run().bytes_sent < 1.02 * alone


@on_ranks(1, 3)
def test_maps_larger_than_the_memory_spill():
    left = [(key % 150, f"{key:0200}") for key in range(1500)]
    right = [(f"k{key % 40}", (key, "x" * 300)) for key in range(800)]

    def summary(one, other):
        yield one[0], other[0], sum(map(int, one[1])), sum(number for number, _ in other[1])

    with mr.Context(memory="128KB", buffer=4096):
        result = space_of(a=left, b=right).reduce(summary, "a", "b").compute()
        assert mr.last_run().bytes_spilled > 0
    assert sorted(result) == sorted(r for both in expected(left, right) for r in summary(*both))


@on_ranks(1, 2)
def test_a_reducer_may_change_its_lists():
    def emptying(*groups):
        yield from seen(*groups)
        for _, values in groups:
            values.clear()

    a, b = numbered(5) * 2, numbered(3) * 3
    space = space_of(a=a, b=b)
    for result in mr.compute(space.reduce(emptying, "a", "b"), space.reduce(seen, "a", "b")):
        assert Counter(result) == expected(a, b)


@on_ranks(1, 3)
def test_keys_are_equal_as_in_a_dict_and_values_keep_their_types():
    a = [(1, 1), (1.0, 2.5), (True, "x"), (np.int64(1), None), (math.nan, b""), (math.nan, ())]
    space = space_of(a=a, b=[(None, 0)])
    result = space.reduce(lambda a, b: [sorted(map(repr, a[1]))], "a", "b").compute()
    assert sorted(result) == [["'x'", "1", "2.5", "None"], ["()", "b''"]]


@on_ranks(1, 3)
def test_maps_from_different_supersteps_and_spaces_that_feed_spaces():
    numbers = mr.from_sequence(numbered(6, 1))
    first = mr.ShuffleSpace(a=numbers, b=numbers.repartition("key"))
    sums = first.reduce(lambda a, b: [(a[0] + b[0], 1)], "a", "b")
    second = mr.ShuffleSpace(sums=sums, a=numbers)
    result, alone = mr.compute(second.reduce(seen, "sums", "a"), first.reduce(seen, "b"))
    added = [(a + b, 1) for a in range(6) for b in range(6)]
    assert Counter(result) == expected(added, numbered(6, 1))
    assert Counter(alone) == expected(numbered(6, 1))


@on_ranks(1, 2)
def test_a_reducer_may_yield_without_end_when_only_a_part_is_taken():
    space = space_of(a=numbered(4))
    assert space.reduce(lambda a: itertools.count(), "a").take(3) == [0, 1, 2]


@on_ranks(1, 3)
def test_failures_come_on_every_rank():
    space = space_of(a=numbered(9), b=numbered(9))
    for fn, reason in [
        (lambda a, b: [1 / (a[0] + b[0])], "ZeroDivisionError"),
        (lambda a, b: next(iter(())), "StopIteration"),
    ]:
        with pytest.raises(mr.TaskError, match=f"(?s)reduce .*test_shuffle_space.*{reason}"):
            space.reduce(fn, "a", "b").compute()
    with pytest.raises(mr.TaskError, match="pair"):
        space_of(a=[1, 2]).reduce(seen, "a").compute()
    untouched = mr.ShuffleSpace(a=mr.from_sequence([0]).map(lambda n: 1 / n))
    with pytest.raises(ValueError, match=f"needs 4 ranks, but the job has {mr.size()}"):
        untouched.reduce(seen, "a", shape={"a": 4}).compute()


@pytest.mark.parametrize(
    ("maps", "shape", "error", "message"),
    [
        (["a", "z"], None, KeyError, r"no map 'z'; there are \['a', 'b'\]"),
        (["a"], {"z": 1}, KeyError, "no map 'z'"),
        ([], None, TypeError, "needs the names"),
        ([["a", "b"]], None, TypeError, "names of maps"),
        (["a", "a"], None, ValueError, "under two names"),
        (["a"], (2, 2), TypeError, "must be a dict"),
        (["a"], {"a": 0}, ValueError, "whole number"),
        (["a"], {"a": 1.5}, ValueError, "whole number"),
    ],
)
def test_mistakes_raise_where_the_graph_is_built(maps, shape, error, message):
    with pytest.raises(error, match=message):
        space_of(a=[], b=[]).reduce(seen, *maps, shape=shape)


def test_a_space_takes_named_bags():
    with pytest.raises(TypeError, match="name=bag"):
        mr.ShuffleSpace()
    with pytest.raises(TypeError, match="expects a Bag of pairs, not list"):
        mr.ShuffleSpace(a=[(1, 2)])


def test_the_grid_follows_the_sizes():
    space = space_of(few=numbered(2), a=numbered(9000), b=numbered(9000), c=numbered(36000))
    assert grids(space.reduce(seen, "few", "a"), ranks=16) == [{"few": 1, "a": 16}]
    assert grids(space.reduce(seen, "a", "b"), ranks=16) == [{"a": 4, "b": 4}]
    assert grids(space.reduce(seen, "a", "c"), ranks=16) == [{"a": 2, "c": 8}]
    assert grids(space.reduce(seen, "a", "b", shape={"a": 5}), ranks=16) == [{"a": 5, "b": 3}]
    (wide,) = grids(space.reduce(seen, "a", "b"), ranks=1536)
    assert sorted(wide.values()) == [32, 48]


def test_a_space_is_split_only_where_that_is_cheaper():
    space = space_of(mol=numbered(50), site=numbered(90000), lab=numbered(50), x=numbered(90000))
    star = space.reduce(seen, "mol", "site"), space.reduce(seen, "site", "lab")
    assert grids(*star, ranks=7) == [{"mol": 1, "site": 7, "lab": 1}] * 2
    apart = space.reduce(seen, "mol", "site"), space.reduce(seen, "x", "lab")
    assert grids(*apart, ranks=7) == [{"mol": 1, "site": 7}, {"x": 7, "lab": 1}]


def test_the_picture_shows_the_links_and_the_grid():
    reducer = space_of(mol=[], site=[]).reduce(seen, "mol", "site", shape={"mol": 2, "site": 3})
    assert "reduce seen over mol x site" in reducer.visualize(stage="logical").source
    assert "shuffle space" in reducer.visualize(ranks=6).source


def test_the_chosen_grid_is_the_best_of_all():
    rng = random.Random(0)
    for _ in range(40):
        ranks, axes = rng.choice([1, 2, 7, 12, 13, 24, 31]), rng.randint(1, 3)
        keys = [rng.choice([1, 3, 50, math.inf]) for _ in range(axes)]
        loads = [
            Load(10 ** rng.uniform(0, 2), tuple(rng.sample(range(axes), rng.randint(1, axes))))
            for _ in range(4)
        ]
        shapes = itertools.product(range(1, ranks + 1), repeat=axes)
        best = min(grid_seconds(Grid(s), loads, keys) for s in shapes if math.prod(s) <= ranks)
        chosen = choose_grid(ranks, axes, loads, keys)
        assert chosen.cells <= ranks
        assert grid_seconds(chosen, loads, keys) <= best * 1.000001


def test_cells_and_ranks():
    grid = Grid((2, 3))
    assert [grid.coordinates(rank) for rank in (0, 4, 6)] == [(0, 0), (1, 1), None]
    assert (grid.ranks_at({0: 1}), grid.ranks_at({1: 1})) == ([3, 4, 5], [1, 4])
    assert grid.copies([0]) == 3


def test_one_returned_record_is_not_taken_apart():
    space = mr.ShuffleSpace(a=mr.from_sequence([(1, 2)]), b=mr.from_sequence([(3, 4)]))
    with pytest.raises(mr.TaskError, match="any number of records"):
        space.reduce(lambda a, b: {"score": 0.5}, "a", "b").compute()
