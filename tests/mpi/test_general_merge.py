"""Tests the general merge, `mr.merge`, against nested loops."""

import math
import random
from collections import Counter

import pytest

import mrgraph as mr
from harness import on_ranks


def emit_pair(left, right):
    yield left, right


def left_against_all(number, n_left, n_right):
    return [number], range(n_right)


def random_sides(seed):
    r = random.Random(seed)
    for sizes in [(0, 5), (5, 0), (3, 3), (400, 60)]:
        yield [
            [(r.choice([int, float])(r.randrange(40)), (side, n)) for n in range(size)]
            for side, size in enumerate(sizes)
        ]


@on_ranks(1, 2, 3, 5)
def test_selectors_and_iterators_agree_with_nested_loops():
    def stepwise(left_key, right_key):
        return left_key <= right_key, right_key <= left_key

    def if_equal(left, right):
        return [(left, right)] if left[0] == right[0] else None

    def if_near(left, right):
        if abs(left[0] - right[0]) <= 1:
            yield left, right

    for left, right in random_sides(mr.size()):
        with mr.Context(memory="64KB", buffer="4KB"):
            bags = mr.from_sequence(left), mr.from_sequence(right)
            *equal, near = mr.compute(
                mr.merge(*bags, emit_pair),
                mr.merge(*bags, emit_pair, selector=left_against_all),
                mr.merge(*bags, if_equal, iterator=stepwise),
                mr.merge(*bags, if_near, selector=left_against_all, iterator=mr.NESTED_LOOP),
            )
        for result in equal:
            assert Counter(result) == Counter((a, b) for a in left for b in right if a[0] == b[0])
        assert Counter(near) == Counter(r for a in left for b in right for r in if_near(a, b))


@on_ranks(1, 3)
def test_processors_see_each_pair_once_whatever_is_selected():
    left, right = [(n % 4, n) for n in range(9)], [(n, -n) for n in range(5)]
    for selector in (None, left_against_all, lambda *_: ([], [])):
        result = mr.merge(
            mr.from_sequence(left),
            mr.from_sequence(right),
            lambda a, b: (),
            selector=selector,
            left_processor=lambda pair: [("left", pair)],
            right_processor=lambda pair: [("right", pair)] * 2,
        )
        expected = [("left", pair) for pair in left] + [("right", pair) for pair in right] * 2
        assert sorted(result.compute()) == sorted(expected)


@on_ranks(1, 3)
def test_an_iterator_steps_through_the_selected_partitions_in_key_order():
    def all_to_first(number, n_left, n_right):
        return (range(n_left), range(n_right)) if number == 0 else ([], [])

    left = mr.from_sequence([("c", 1), ("a", 2), ("b", 3), ("d", 4)])
    right = mr.from_sequence([("z", 5), ("x", 6), ("y", 7), ("y", 7)])
    zipped = mr.merge(
        left,
        right,
        lambda a, b: [a[0] + b[0]],
        selector=all_to_first,
        iterator=lambda *_: (True, True),
    )
    assert zipped.compute() == ["ax", "by", "by", "cz"]


@on_ranks(3)
def test_partitions_follow_the_inputs_partitioners():
    pairs = mr.from_sequence([(n, n) for n in range(12)])
    rising = pairs.repartition("key", partitioner=lambda key, ranks: key % ranks).persist()
    falling = pairs.repartition("key", partitioner=lambda key, ranks: 2 - key % ranks).persist()
    mirrored = mr.merge(rising, falling, emit_pair, selector=lambda n, *_: ([n], [2 - n]))
    assert mirrored.local() == [((n, n), (n, n)) for n in range(mr.rank(), 12, 3)]
    for other, shuffles, sorts in [(rising, 0, 1), (falling, 1, 2), (pairs, 1, 2)]:
        assert len(mr.merge(rising, other, emit_pair).compute()) == 12
        assert (mr.last_run().shuffles, mr.last_run().counts["sorts"]) == (shuffles, sorts)


@on_ranks(1, 3)
def test_keys_must_be_ordered():
    def merged(left, right):
        bags = (mr.from_sequence([(key, 0) for key in keys]) for keys in (left, right))
        return mr.merge(*bags, emit_pair).compute()

    for keys in [([1], ["a"]), ([1, None], [1]), ([1j], [2j]), ([(1, "a"), (1, 2)], [])]:
        with pytest.raises(mr.TaskError, match="keys that can be ordered"):
            merged(*keys)
    assert len(merged([math.nan, 1], [1.0, float("nan")])) == 2


@on_ranks(1, 3)
def test_invalid_user_functions_raise_clear_errors():
    bag = mr.from_sequence([(1, 2), (3, 4)])
    for options, message in [
        ({"iterator": lambda *_: (False, False)}, "at least one of them true"),
        ({"iterator": lambda *_: True}, "an iterator must return"),
        ({"selector": lambda number, n_left, n_right: ([n_left], [0])}, "a selector must return"),
        ({"selector": lambda *_: (0, 0)}, "a selector must return"),
        ({"left_processor": lambda pair: 1 / 0}, "ZeroDivisionError"),
    ]:
        with pytest.raises(mr.TaskError, match=message):
            mr.merge(bag, bag, emit_pair, **options).compute()
    with pytest.raises(TypeError, match="expects a function"):
        mr.merge(bag, bag, emit_pair, iterator="nested")
    with pytest.raises(TypeError, match="expects a Bag"):
        mr.merge(bag, [(1, 2)], emit_pair)
