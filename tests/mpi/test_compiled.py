"""Tests compiled functions on several ranks, where tuples and states cross the shuffle."""

import functools
import random
from typing import NamedTuple

import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks

TINY = {"buffer": 512, "memory": "256KB", "block": 300}


class Reading(NamedTuple):
    station: str
    value: float | None


def lines():
    rng = random.Random(3)
    sizes = [rng.choice([2**62, 10**20]) if n % 97 == 0 else rng.randrange(99) for n in range(3000)]
    return [f"{rng.choice(['a', 'é', 'a long key'])} {rng.randrange(200)} {size}" for size in sizes]


def parse(line):
    name, number, size = line.rsplit(" ", 2)
    return (name, int(number)), (1, int(size) * 2)


def add(a, b):
    return a[0] + b[0], a[1] + b[1]


def folded(function, pairs):
    states = {}
    for key, value in pairs:
        states[key] = function(states[key], value) if key in states else value
    return states


@on_ranks(1, 2, 3)
@pytest.mark.parametrize("settings", [{}, TINY, TINY | {"combiner": "off"}, {"combiner": "naive"}])
@pytest.mark.parametrize("largest", [10**3, 10**30])
def test_tuples_are_combined_as_plain_python_does(settings, largest):
    kept = [line for line in lines() if int(line.split()[-1]) < largest]
    with mr.Context(compile="always", **settings):
        sums = mr.from_sequence(kept).map(parse).combine(add).compute()
        parsing, adding = mr.last_run().functions
    assert sorted(sums) == sorted(folded(add, map(parse, kept)).items())
    assert parsing.compiled and (adding.compiled or largest > 2**63)
    assert parsing.fallbacks == sum(int(line.split()[-1]) >= 2**62 for line in kept)


@on_ranks(2, 3)
def test_ranks_that_decide_apart_send_a_key_to_the_same_owner():
    pairs = list(map(parse, lines()))
    # A function that is not compiled gives lists of tuples, where the others give tuple columns.
    function = parse if mr.rank() else functools.cache(parse)
    with mr.Context(compile="always", buffer=2048):
        sums = mr.from_sequence(lines()).map(function).combine(add).compute()
        assert mr.last_run().functions[0].compiled
    assert sorted(sums) == sorted(folded(add, pairs).items())


def reading(n):
    return (n % 7, "x"), Reading(f"s{n % 5}", n / 4 if n % 3 else None)


VERBS = {
    "distinct": lambda pairs: pairs.distinct(),
    "frequencies": lambda pairs: pairs.frequencies(),
    "merge": lambda pairs: pairs.merge(pairs.filter(lambda p: p[1].value == 1), "left"),
    "partitioner": lambda pairs: pairs.repartition("key", partitioner=lambda k, n: k[0] % n),
    "persist": lambda pairs: pairs.repartition("key").persist(),
    "reduce": lambda pairs: pairs.reduce(lambda _, values: sorted(map(repr, values))),
    "sort": lambda pairs: pairs.sort(key=lambda p: (p[1].value or 0, p[0])),
    "foldby": lambda pairs: pairs.foldby(
        lambda p: p[0], lambda total, p: total + (p[1].value or 0), 0, lambda a, b: a + b
    ),
    "map_partitions": lambda pairs: pairs.combine(lambda a, b: min(a, b, key=lambda r: r.station))
    .map_partitions(lambda pairs: [(key, best.station) for key, best in pairs]),
    "to_table": lambda pairs: pairs.map_values(lambda r: r.station)
    .combine(max)
    .map(lambda p: (*p[0], p[1]))
    .to_table("n", "x", "s")
    .to_bag(),
}  # fmt: skip


@on_ranks(1, 3)
@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_takes_the_tuples_of_a_compiled_function(verb):
    results = []
    for mode in ("off", "always"):
        with mr.Context(compile=mode, buffer=4096):
            result = VERBS[verb](mr.from_sequence(range(300)).map(reading)).compute()
            results.append(sorted(map(repr, result)))
    assert results[0] == results[1] and results[0]


@on_ranks(1, 3)
def test_rows_of_a_table_are_read_from_its_columns():
    table = pa.table(
        {
            "small": pa.array([n % 100 for n in range(500)], pa.int8()),
            "single": pa.array([n / 3 if n % 50 else None for n in range(500)], pa.float32()),
            "name": [None if n > 400 else f"é{n}" for n in range(500)],
            "flag": [n % 3 == 0 for n in range(500)],
            "day": pa.array(range(500), pa.date32()),
        }
    )

    def describe(row):
        return row.small * 200, row.single, (row.name or "").upper(), not row.flag, row.day

    with mr.Context(compile="off"):
        expected = mr.from_table(table).to_bag().map(describe).compute()
    with mr.Context(compile="always"):
        assert repr(mr.from_table(table).to_bag().map(describe).compute()) == repr(expected)
        (entry,) = mr.last_run().functions
    assert entry.compiled and not entry.fallbacks


def inverse(x):
    return 1 / x


@on_ranks(1, 3)
@pytest.mark.parametrize("is_in_fold", [False, True])
def test_an_error_is_the_interpreters_own(is_in_fold):
    errors = []
    for mode in ("off", "always"):
        numbers = mr.from_sequence([3, 2, 1, 0, 5, 6]).map(lambda x: x * 1.0)
        if is_in_fold:
            job = numbers.fold(lambda a, b: a + inverse(b))
        else:
            job = numbers.map(lambda x: inverse(x)).sum()
        with mr.Context(compile=mode), pytest.raises(mr.TaskError) as raised:
            job.compute()
        errors.append((str(raised.value), raised.value.traceback, repr(raised.value.__cause__)))
    assert errors[0] == errors[1] and "return 1 / x" in errors[0][1]
