"""Tests unusual functions against the interpreter: their results, and their side effects."""

from __future__ import annotations

import copy
import dataclasses
import math
import operator
import types
from collections import Counter, namedtuple
from typing import NamedTuple

import numpy as np
import pytest
from differential import describe

import mrgraph as mr
from mrgraph.runtime.jit.executables import COMPILER_FAULT

LOG = []
KEY = "a"
NUMBER = int | float
SCHEMA = [("a", int), ("b", float)]
CONVERTERS = [int, float, str]
OPERATIONS = {"+": operator.add, "max": max, "half": lambda a, b: a / 2}
Point = namedtuple("Point", "x y")


@dataclasses.dataclass
class Column:
    name: str
    kind: type = float


COLUMNS = [Column("a"), Column("b", int)]


class Logged(NamedTuple):
    x: int

    def __repr__(self):
        LOG.append(self.x)
        return "logged"


class Scaler:
    def __init__(self):
        self.__factor, self.bad = 3, 0

    def scale(self, x):
        return x * self.__factor

    def count(self, *values):
        return len(values)

    def __call__(self, x):
        try:
            return x * 2.0, self.bad
        except TypeError:
            self.bad += 1
            return 0.0, self.bad


def pops(items):
    return (items or {len(items)}).pop()


def sorts_by_itself(items):
    items = list(items)
    items.sort(key=items.count)
    return items


def abandons_a_generator(x):
    log = []

    def numbers():
        try:
            yield x
            yield 2
        except BaseException:
            log.append(1)

    return next(numbers()), log


def stops_midway(x):
    def numbers():
        yield 1
        raise ValueError

    items = {1, 2, x}
    try:
        items.difference_update(numbers())
    except ValueError:
        return sorted(items)


def shares_an_iterator(items):
    rest = iter(items)
    return sorted({items[0]}.intersection(rest)), list(rest)


def unpacks_after_its_keywords(items):
    def collect(*values, last):
        return values, last

    items = list(items)
    return collect(*items, last=items.pop())


def has_nested_helpers(n):
    total, step = 0, n + 1

    def add(x: int) -> None:
        nonlocal total
        total += x

    for i in range(n):
        add(i * step)
    return total


def recurses_through_a_sibling(n):
    def scaled(x):
        return x * n

    def descend(depth):
        return scaled(depth) + descend(depth - 1) if depth else 0

    return descend(n)


def skips_a_header(line):
    fields = map(int, line.split())
    return next(fields), list(fields)


LISTS = [[1, 1, 2], [5, -6, 7, 8]]
COMPILED = {
    "classes": (lambda r: [int(v) if t == int else float(v) for (_, t), v in zip(SCHEMA, r)], [["1", "2"]]),  # noqa: B905, E501, E721
    "converters": (lambda r: [f(v) for f, v in zip(CONVERTERS, r)], [["1", "2", "3"], ["4"]]),  # noqa: B905
    "operations": (lambda name: OPERATIONS.get(name, min)(7, 2), ["+", "half", "max", "other"]),
    "zips": (lambda r: list(zip(r, zip(r[1:], (abs(x) for x in r)))), LISTS),  # noqa: B905
    "views": (lambda d: list(zip(d.keys(), d.values(), map(abs, d.values()))), [{1: -2, 3: 4}]),  # noqa: B905
    "tuple key": (lambda r: r.get((KEY, None), 0), [{"a": 1}]),
    "keywords": (lambda r: (Point(**r), len(r)), [{"x": 1, "y": 2.5}, {"y": 0.5, "x": 3}]),
    "stop words": (lambda r: list(set(r.split()) - {"a", "the", "of"}), ["a cat of the dog days"]),
    "private": (Scaler().scale, [1, 2]),
    "starred method": (lambda r, s=Scaler(): s.count(*r), LISTS),  # noqa: B008
    "sort": (sorts_by_itself, LISTS),
    "late star": (unpacks_after_its_keywords, LISTS),
    "nonlocal": (has_nested_helpers, [0, 4]),
    "sibling": (recurses_through_a_sibling, [0, 4]),
    "header": (skips_a_header, ["1 2 3", "4"]),
}  # fmt: skip
OTHERS = {
    "field": (lambda r: [float(v) if c.kind is float else int(v) for c, v in zip(COLUMNS, r)], [["1", "2"]]),  # noqa: B905, E501
    "counter": (Scaler, [1.0, None, 2.0, 3.0]),
    "pop": (pops, [{1, 2, 3}, {1}, set()]),
    "repr": (lambda x: (str(Logged(x)), x**40), [5]),
    "generator": (abandons_a_generator, [1]),
    "midway": (stops_midway, [3]),
    "shared iterator": (shares_an_iterator, LISTS),
    "subclass": (str.lower, [np.str_("A")]),
    "dict subclass": (lambda r: dict.get(r, "a"), [Counter("aa")]),
}  # fmt: skip


@pytest.mark.parametrize("name", [*COMPILED, *OTHERS])
def test_results_and_side_effects_are_the_interpreters(name):
    function, records = (COMPILED | OTHERS)[name]
    outcomes = []
    for mode in ("off", "always"):
        LOG.clear()
        copies = copy.deepcopy(records)
        with mr.Context(compile=mode):
            mapped = mr.from_sequence(copies).map(Scaler() if function is Scaler else function)
            outcomes.append(describe([mapped.compute(), copies, LOG]))
            (entry,) = mr.last_run().functions
    assert outcomes[0] == outcomes[1]
    assert COMPILER_FAULT not in (entry.reason or "")
    assert name in OTHERS or (entry.reason, entry.fallbacks) == (None, 0)


@pytest.fixture
def always():
    with mr.Context(compile="always"):
        yield


def test_a_later_run_sees_changed_classes(always, monkeypatch):
    def run():
        bag = mr.from_sequence([1, "a"]).map(lambda x: (isinstance(x, NUMBER), bool(Column("a"))))
        return bag.compute()

    assert run() == [(True, True), (False, True)]
    monkeypatch.setitem(globals(), "NUMBER", str | bytes)
    assert run() == [(False, True), (True, True)]
    monkeypatch.setattr(Column, "__bool__", lambda _: False, raising=False)
    assert run() == [(False, False), (True, False)]


def test_a_class_that_was_defined_again_keeps_its_instances(always, monkeypatch):
    points = [Point(1, 2), Point(3, 4)]
    for _ in range(2):
        kept = mr.from_sequence(points).filter(lambda p: p.x > 0).distinct().compute()
        assert describe(kept) == describe(points)
        monkeypatch.setitem(globals(), "Point", namedtuple("Point", "x y"))


@pytest.mark.parametrize("is_in_source", [False, True])
def test_a_large_table_that_other_code_changes_is_read_again(always, is_in_source):
    count = 60_000
    state = {"seen": [0] * count}
    holder = types.SimpleNamespace(seen=state["seen"])

    def mark(n):
        holder.seen[n] = 1
        return n

    if is_in_source:
        numbers = mr.from_local(map(mark, range(count)))
    else:
        numbers = mr.from_sequence(range(count)).map(mark)
    assert numbers.map(lambda n: state["seen"][n]).sum().compute() == count


@pytest.mark.parametrize("mode", ["off", "always"])
def test_take_ends_an_endless_generator_behind_a_filter(mode):
    def count_from(n):
        while True:
            yield n
            n += 1

    with mr.Context(compile=mode):
        assert mr.from_sequence([1]).flat_map(count_from).filter(lambda n: n < 4).take(3) == [
            1,
            2,
            3,
        ]


def test_text_that_many_results_share_is_not_copied_for_each():
    document = " ".join(["word"] * 3000)
    with mr.Context(compile="always", memory="16MB"):
        rows = mr.from_sequence([document]).flat_map(lambda d: [[d, w] for w in d.split()])
        assert rows.map_partitions(lambda rows: [sum(1 for _ in rows)]).compute() == [3000]
        assert mr.last_run().functions[0].fallbacks == 1


def test_a_state_may_hold_more_text_than_a_record():
    lines = ["a", "b"] * 50 + ["a" * 150_000] + ["b"] * 50 + ["b" * 150_000] * 30
    with mr.Context(compile="always", memory="4MB"):
        last = mr.from_sequence(lines).fold(
            lambda s, line: (line, s[1]) if line[0] == "a" else (s[0], line), max, ("", "")
        )
        assert last.compute() == ("a" * 150_000, "b" * 150_000)


def test_a_leading_nan_leaves_max_to_the_interpreter(always):
    pairs = [(n // 2, (math.nan if n == 0 else n * 1.0, n)) for n in range(50_000)]
    best = dict(mr.from_sequence(pairs).combine(max).compute())
    assert best[0][1] == 0 and best[7] == (15.0, 15)
    assert not mr.last_run().functions[0].compiled
