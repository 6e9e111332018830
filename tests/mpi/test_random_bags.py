"""Tests random DAGs of Bags of pairs against plain Python, under random settings."""

import operator
import random
from collections import Counter, defaultdict
from functools import reduce
from typing import NamedTuple

from random_runs import random_settings

import mrgraph as mr
from harness import on_ranks

KEYS = [0, 1, 2, 3, 5, 2**70, -1.5, "a", "é" * 40, b"a", None, ("a", 1), ("a", None)]


class Case(NamedTuple):
    bag: mr.Bag
    pairs: list
    in_order: bool


def groups(pairs):
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return found


def source(rng):
    keys = rng.choice([KEYS, range(7), range(300), [f"w{n}" for n in range(40)]])
    pairs = [(rng.choice(keys), rng.randint(-9, 99)) for _ in range(rng.choice([0, 2, 30, 200]))]
    if rng.random() < 0.7:
        return Case(mr.from_sequence(pairs), pairs, True)
    cuts = [0, *sorted(rng.randint(0, len(pairs)) for _ in range(mr.size() - 1)), len(pairs)]
    return Case(mr.from_local(pairs[cuts[mr.rank()] : cuts[mr.rank() + 1]]), pairs, True)


def map_step(rng, case, other):
    n = rng.randint(2, 5)
    bag, pairs = rng.choice(
        [
            (case.bag.map(lambda p: (p[1] % n, p[1])), [(v % n, v) for _, v in case.pairs]),
            (case.bag.starmap(lambda k, v: (k, -v)), [(k, -v) for k, v in case.pairs]),
            (case.bag.map_values(lambda v: v << 9 * n), [(k, v << 9 * n) for k, v in case.pairs]),
            (case.bag.filter(lambda p: p[1] % n), [p for p in case.pairs if p[1] % n]),
            (
                case.bag.flat_map(lambda p: [p] * (p[1] % 3)),
                [p for p in case.pairs for _ in range(p[1] % 3)],
            ),
            (
                case.bag.map_partitions(lambda some: ((k, v + n) for k, v in some)),
                [(k, v + n) for k, v in case.pairs],
            ),
            (case.bag.persist() if n == 2 else case.bag.repartition(), case.pairs),
        ]
    )
    return Case(bag, pairs, case.in_order)


def keyed_step(rng, case, other):
    placed = {"partitioner": rng.choice([None, None, by_length])}
    fn = rng.choice([operator.add, min, max, lambda a, b: a + b])
    bag, grouped = case.bag, groups(case.pairs)
    sums = [(key, sum(values)) for key, values in grouped.items()]
    folded = bag.foldby(lambda p: p[0], lambda s, p: [*s, p[1]], [], operator.add, **placed)
    bag, pairs = rng.choice(
        [
            (bag.combine(fn, **placed), [(k, reduce(fn, vs)) for k, vs in grouped.items()]),
            (folded.map_values(sum), sums),
            (bag.reduce(lambda _, values: sum(values), **placed), sums),
            (bag.groupby(lambda p: p[0]).map_values(lambda ps: sum(v for _, v in ps)), sums),
            (bag.map(lambda p: p[0]).frequencies(), [(k, len(vs)) for k, vs in grouped.items()]),
            (bag.distinct(), list(set(case.pairs))),
            (bag.repartition("key", **placed), case.pairs),
            (bag.sort(key=lambda p: p[1]), case.pairs),
        ]
    )
    return Case(bag, pairs, False)


def by_length(key, ranks):
    return len(key) % ranks if isinstance(key, str) else 0


def concat_step(rng, case, other):
    in_order = case.in_order and other.in_order
    return Case(mr.concat([case.bag, other.bag]), case.pairs + other.pairs, in_order)


def cogroup_step(rng, case, other):
    left, right = groups(case.pairs), groups(other.pairs)
    bag = case.bag.cogroup(other.bag).map_values(lambda both: sum(both[0]) - len(both[1]))
    return Case(bag, [(k, sum(left[k]) - len(right[k])) for k in {*left, *right}], False)


def merge_step(rng, case, other):
    how = rng.choice(["inner", "left", "right", "outer", "semi", "anti"])
    bag = case.bag.merge(other.bag, how, strategy=rng.choice(["auto", "sort", "hash", "broadcast"]))
    left, right = groups(case.pairs), groups(other.pairs)
    if how in ("semi", "anti"):
        return Case(bag, [p for p in case.pairs if (p[0] in right) == (how == "semi")], False)
    pairs = [
        (key, a - 2 * b)
        for key in {*left, *right}
        for a in left.get(key, [0] * (how in ("right", "outer")))
        for b in right.get(key, [0] * (how in ("left", "outer")))
    ]
    return Case(bag.map_values(lambda both: (both[0] or 0) - 2 * (both[1] or 0)), pairs, False)


STEPS = [map_step] * 3 + [keyed_step] * 3 + [concat_step, cogroup_step, merge_step, merge_step]


def check_graph(seed):
    rng = random.Random(seed)
    with mr.Context(**random_settings(rng)):
        cases = [source(rng) for _ in range(rng.randint(1, 3))]
        for _ in range(rng.randint(1, 9)):
            made = rng.choice(STEPS)(rng, rng.choice(cases[-3:]), rng.choice(cases))
            cases += [made] * (len(made.pairs) < 2000)
        chosen = [cases[-1], *rng.choices(cases, k=2)]
        values = chosen[1].bag.map(lambda pair: pair[1])
        *results, count, total, top = mr.compute(
            *(case.bag for case in chosen), values.count(), values.sum(), values.topk(3)
        )
    for case, result in zip(chosen, results, strict=True):
        assert Counter(result) == Counter(case.pairs), seed
        assert result == case.pairs or not case.in_order, seed
    expected = sorted((value for _, value in chosen[1].pairs), reverse=True)
    assert (count, total, top) == (len(expected), sum(expected), expected[:3]), seed


@on_ranks(1, 2, 3, 5)
def test_random_graphs_agree_with_python():
    for seed in range(min(40, 80 // mr.size())):
        check_graph(1000 * mr.size() + seed)
