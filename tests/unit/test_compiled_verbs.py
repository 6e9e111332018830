"""Compares each verb that takes a compiled function with plain Python."""

import functools
import math
import operator
import random

import pyarrow as pa
import pytest
from captured_values import Point, clip
from differential import check_job, describe
from edge_values import EDGES, INTS, ORDINARY, TEXTS

import mrgraph as mr

CHAINS = {
    "words": [
        ("flat_map", lambda line: line.lower().split()),
        ("filter", lambda word: len(word) > 1),
        ("map", lambda word: (word, len(word))),
    ],
    "pairs": [
        ("map", lambda line: (line[:1], len(line))),
        ("map_values", lambda size: size / 2),
        ("starmap", lambda first, half: f"{first}{half}"),
    ],
    "nested": [
        ("flat_map", lambda line: line.split(",")),
        ("flat_map", lambda field: field),
        ("flat_map", lambda letter: range(ord(letter) % 3)),
    ],
    "iterables": [
        ("flat_map", lambda line: {word: len(word) for word in line.split()}),
        ("flat_map", lambda word: (word, word[::-1])),
        ("flat_map", lambda word: enumerate(word[:2])),
    ],
    "truth": [
        ("filter", lambda line: line.strip()),
        ("filter", lambda line: line.split()[1:] or None),
        ("filter", lambda line: len(line) % 3),
    ],
    "builtins": [("flat_map", str.split), ("filter", str.isalpha), ("map", len)],
    "callables": [
        ("map", lambda line: (len(line), line.count("a"))),
        ("starmap", operator.sub),
        ("map", functools.partial(clip, high=8)),
    ],
    "getters": [
        ("map", lambda line: (Point(len(line) / 2, 1.0), line)),
        ("map", operator.itemgetter(0)),
        ("map", operator.attrgetter("x", "tag")),
    ],
    "word_count": [
        ("flat_map", lambda line: line.split()),
        ("map", lambda word: (word.lower(), 1)),
        ("combine", lambda a, b: a + b),
    ],
}


@pytest.mark.parametrize("name", CHAINS)
def test_chains(name):
    check_job(CHAINS[name], TEXTS * 3, [*EDGES["str"], None, b"a b"])


def test_records_that_fall_back_keep_their_places():
    steps = [
        ("flat_map", lambda n: [n, n + 1, n * 2]),
        ("filter", lambda n: n % 3),
        ("map", lambda n: n * 4 % 1000),
    ]
    edges = [2**61 + n if n % 97 == 0 else n for n in range(30_000)]
    check_job(steps, range(100), edges)


@pytest.mark.parametrize(
    "step",
    [("starmap", lambda a, b=5: a - b), ("map_values", lambda value: value + 1)],
    ids=operator.itemgetter(0),
)
def test_records_of_another_shape(step):
    edges = [[1, 2], (1,), (1, 2, 3), (), "ab", (None, 1), Point(1, 2), {1: 0, 2: 0}]
    verb, fn = step
    if verb == "map_values":
        # The errors for records that are not pairs are mrgraph's own.
        edges = [[1, 2], (None, 1), (1, None), (2.5, True)]
    check_job([(verb, fn)], [(n, n * n) for n in INTS], edges, errors=9)


def merge(a, b):
    raise AssertionError("one rank has only one state for each key")


def values_of(kind, count=400):
    """Returns ordinary and unusual values for a fold."""
    rng = random.Random(kind)

    def draw(kind, rate):
        if kind == "pair":
            return draw("int", rate), draw("float", rate)
        if rng.random() < rate:
            return rng.choice([*EDGES[kind], True, 2, 0.5])
        return rng.uniform(-9, 9) if kind == "float" else rng.choice(ORDINARY[kind])

    return [[draw(kind, rate) for _ in range(count)] for rate in (0, 0.1)]


FOLDS = {
    "add_int": ("int", lambda a, b: a + b),
    "add_float": ("float", lambda a, b: a + b),
    "add_bool": ("bool", lambda a, b: a + b),
    "operator": ("float", operator.mul),
    "max_int": ("int", max),
    "min_float": ("float", min),
    "max_pair": ("pair", max),
    "in_order": ("int", lambda a, b: (a * 31 + b) % 1_000_003),
    "becomes_float": ("int", lambda a, b: a / 2 + b),
    "pairwise": ("pair", lambda a, b: (a[0] + b[0], max(a[1], b[1]))),
    "choice": ("pair", lambda a, b: a if a[1] <= b[1] else b),
}


@pytest.mark.parametrize("name", FOLDS)
def test_combine(name):
    kind, fn = FOLDS[name]
    inputs = [[(n * n % 61, value) for n, value in enumerate(values)] for values in values_of(kind)]
    check_job([("combine", fn)], *inputs)


@pytest.mark.parametrize("name", ["add_int", "add_float", "min_float", "in_order", "pairwise"])
def test_fold(name):
    kind, fn = FOLDS[name]
    check_job([("fold", fn)], *values_of(kind))


def moments(state, x):
    count, total, largest = state
    return count + 1, total + x, max(largest, x)


FOLDS_WITH_A_START = {
    "count": (lambda count, x: count + 1, 0),
    "int_start": (lambda total, x: total + x * x, 0),
    "moments": (moments, (0, 0.0, -math.inf)),
}


@pytest.mark.parametrize("name", FOLDS_WITH_A_START)
def test_folds_with_an_initial_value(name):
    binop, initial = FOLDS_WITH_A_START[name]
    inputs = values_of("float", count=150)
    check_job([("fold", binop, merge, initial)], *inputs)
    check_job([("foldby", lambda x: int(x) % 7, binop, initial, merge)], *inputs)


def test_a_state_outgrows_64_bits_and_returns():
    values = [2**62, 2**62, 2**62, 1, -(2**62), -(2**62), -(2**62), 5]
    edges = [(key, value) for value in values for key in ("a", "big")]
    check_job([("combine", lambda a, b: a + b)], [("a", 1), ("b", 2), ("a", 3)], edges)


@pytest.mark.parametrize(
    ("keys", "edge_keys"),
    [
        (INTS, [*EDGES["int"], True, 1.0, 2.0**53, -0.0, None, "3"]),
        (TEXTS, [*EDGES["str"], b"a", None]),
        ([(n % 3, text) for n, text in enumerate(TEXTS)], [(1.0, ""), (True, ""), (1,), ()]),
    ],
    ids=["int", "str", "tuple"],
)
def test_compiled_and_interpreted_records_share_their_keys(keys, edge_keys):
    steps = [("starmap", lambda key, n: (key, n * n % 1000)), ("combine", lambda a, b: a + b)]
    edges = [(key, n) for n in (3, 2**40, 4) for key in keys + edge_keys]
    check_job(steps, [(key, n) for n in (1, 2) for key in keys], edges)


KEYS = {
    "int": lambda line: len(line) % 4,
    "float": lambda line: -len(line) // 3 / 2,
    "str": lambda line: line[:1].lower(),
    "tuple": lambda line: ("a" in line, line[-1:]),
}


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("verb", ["groupby", "sort", "topk"])
def test_keys(verb, name):
    key = KEYS[name]
    arguments = {"groupby": [key], "sort": [key, name in ("int", "str")], "topk": [9, key]}
    check_job([(verb, *arguments[verb])], TEXTS, [*EDGES["str"], None])


def test_the_rows_of_a_table():
    def summarize(row):
        name, count, _ = row
        return row, name.upper(), count + 1, None if row.price is None else row.price * row[1]

    table = pa.table({"name": ["a", "bc", ""], "n": [1, -2, 3], "price": [0.5, None, 2.0]})
    with mr.Context(compile="always"):
        rows = mr.from_table(table).to_bag()
        expected = [summarize(row) for row in rows.compute()]
        got = rows.map(summarize).compute()
        statuses = [(entry.compiled, entry.fallbacks) for entry in mr.last_run().functions]
    assert describe(got) == describe(expected)
    assert statuses == [(True, 0)], "not compiled"
