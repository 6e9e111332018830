"""Tests functions that must stay in the interpreter: their effects, and the reasons."""

import dataclasses
import json
import re
import sys

import pytest
from differential import loaded

import mrgraph as mr

SEEN, COUNTS, TOTAL = [], {}, 0


@dataclasses.dataclass
class Tally:
    count: int = 0


TALLY = Tally()


def prints(x):
    if x < 0:
        print(x)  # here
    return x


def matches(x):
    return bool(re.match("1", str(x)))  # here


def stores_global(x):
    global TOTAL
    TOTAL += x  # here
    return x


def appends(x):
    SEEN.append(x)  # here
    return x


def appends_through_an_alias(x):
    items = SEEN
    items += [x]  # here
    return x


def sets_an_item(x):
    COUNTS[x] = 1  # here
    return x


def sets_a_field(x):
    tally = TALLY
    tally.count += 1  # here
    return x


def changes_its_default(x, earlier=[]):  # noqa: B006
    earlier.append(x)  # here
    return len(earlier) > 0


def calls_a_helper(x):
    return prints(x) + 1


def has_finally(x):
    try:
        return x
    finally:
        x = None  # here


def marked_line(function):
    """Returns the number of the first line at or after a function's start that ends in a mark."""
    with open(__file__, encoding="utf-8") as file:
        lines = enumerate(file, 1)
        first = function.__code__.co_firstlineno
        return next(n for n, line in lines if n >= first and line.endswith("# here\n"))


@pytest.fixture(autouse=True)
def always():
    with mr.Context(compile="always"):
        yield


@pytest.mark.parametrize(
    ("function", "action"),
    [
        (prints, "calls print"),
        (matches, "calls re.match"),
        (stores_global, "assigns to the global TOTAL"),
        (appends, "changes SEEN, which is outside the function"),
        (appends_through_an_alias, "changes a list that it has not made"),
        (sets_an_item, "changes COUNTS, which is outside the function"),
        (sets_a_field, "changes a Tally that it has not made"),
        (changes_its_default, "changes a list that it has not made"),
        (has_finally, "has a finally clause"),
    ],
)
def test_the_reason_names_the_line_and_the_rest_of_the_chain_is_compiled(function, action):
    chain = mr.from_sequence(range(50)).map(lambda x: x + 1).map(function).map(lambda x: [x])
    assert chain.compute() == [[function(x + 1)] for x in range(50)]
    before, entry, after = mr.last_run().functions
    assert (entry.name, entry.line) == (function.__name__, function.__code__.co_firstlineno)
    assert (entry.compiled, entry.reason) == (False, f"{action}, line {marked_line(function)}")
    assert before.compiled and after.compiled


def test_the_reason_points_into_a_helper():
    mr.from_sequence([1]).map(calls_a_helper).compute()
    assert mr.last_run().functions[0].reason == f"calls print, line {marked_line(prints)}"


def test_a_library_function_is_named():
    mr.from_sequence(["1"]).map(json.loads).compute()
    assert mr.last_run().functions[0].reason == "calls json.loads"


def test_each_side_effect_happens_once_though_records_fall_back_around_it():
    SEEN.clear()
    numbers = [1, 2**40, 3, 2**62, 5]
    chain = mr.from_sequence(numbers).map(lambda x: x * x).map(appends).map(lambda x: x * 4)
    assert chain.compute() == [4 * x * x for x in numbers]
    assert [x * x for x in numbers] == SEEN
    assert [entry.fallbacks for entry in mr.last_run().functions] == [2, 0, 2]


def test_a_function_that_changes_its_record_is_interpreted():
    records = [[1], [2]]
    mr.from_sequence(records).map(lambda items: items.append(0)).compute()
    assert "changes a list" in mr.last_run().functions[0].reason


def test_a_table_that_another_function_fills_is_seen_as_it_is_filled():
    squares = {-n: 0 for n in range(1, 5000)}

    def fill(x):
        squares[0] = squares[x] = x * x
        return x

    chain = mr.from_sequence(range(1, 40_000)).map(fill).map(lambda x: squares.get(x))
    assert chain.compute() == [x * x for x in range(1, 40_000)]
    assert mr.last_run().functions[1].compiled


def test_explain_lists_the_obstacles_that_show_before_the_run():
    job = mr.from_sequence([1]).map(matches).map(lambda x: (x, 1)).combine(lambda a, b: print(a))
    listed = job.explain().partition("functions that cannot be compiled:\n")[2].splitlines()
    assert listed[0] == f"  map matches: calls re.match, line {marked_line(matches)}"
    assert len(listed) == 2 and listed[1].startswith("  combine <lambda>: calls print, line")
    assert "compiled" not in mr.from_sequence([1]).map(lambda x: x + 1).explain()


def test_nothing_is_compiled_when_the_setting_is_off():
    with mr.Context(compile="off"):
        assert mr.from_sequence([(1, 2), (1, 3)]).combine(lambda a, b: a * b).compute() == [(1, 6)]
        (entry,) = mr.last_run().functions
    assert (entry.compiled, entry.reason) == (False, 'the setting compile is "off"')


def test_without_llvmlite_everything_is_interpreted(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    pairs = mr.from_sequence(range(4)).map(lambda x: (x % 2, x + 17))
    assert sorted(pairs.combine(lambda a, b: a * b + 17).compute()) == [(0, 340), (1, 377)]
    assert {entry.reason for entry in mr.last_run().functions} == {"llvmlite is not installed"}


def test_lambdas_on_one_line_are_told_apart():
    numbers = mr.from_sequence(range(9))
    chain = numbers.map(lambda x: x + 1).map(lambda x: x + 1.0).map(lambda x: x + True)
    assert repr(chain.compute()) == repr([x + 3.0 for x in range(9)])
    assert all(entry.compiled for entry in mr.last_run().functions)


def test_an_edited_file_does_not_mislead():
    with loaded("def scale(x):\n    return x * 2") as module:
        with open(module.__file__, "w", encoding="utf-8") as file:
            file.write("\ndef scale(x):\n    return x * 3\n")
        assert mr.from_sequence([5]).map(module.scale).compute() == [10]
    assert "has changed since it was loaded" in mr.last_run().functions[0].reason


def test_a_function_without_source_is_interpreted():
    assert mr.from_sequence([5]).map(eval("lambda x: x * 7")).compute() == [35]
    assert "cannot be found" in mr.last_run().functions[0].reason
