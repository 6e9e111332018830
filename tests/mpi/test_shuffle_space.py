"""Reducing shuffle spaces on several ranks."""

import itertools
import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from spaces import numbered, seen, space_of

import mrgraph as mr
from harness import on_ranks


def expected(*maps):
    groups = [defaultdict(list) for _ in maps]
    for group, pairs in zip(groups, maps, strict=True):
        for key, value in pairs:
            group[key].append(value)
    combinations = itertools.product(*(group.items() for group in groups))
    return Counter(record for chosen in combinations for record in seen(*chosen))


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
def test_a_pair_is_sent_to_a_rank_once_however_many_reducers_use_it():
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
def test_take_stops_a_reducer_that_yields_forever():
    space = space_of(a=numbered(4))
    assert space.reduce(lambda a: itertools.count(), "a").take(3) == [0, 1, 2]


@on_ranks(1, 3)
def test_failures_raise_on_every_rank():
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
