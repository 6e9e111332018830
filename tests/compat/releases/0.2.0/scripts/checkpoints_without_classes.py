"""Reads checkpoints as a program that has none of the classes which they hold.

    python checkpoints_without_classes.py read FOLDER NAME...

It prints a JSON object, with null or a traceback for each name. A class that could not be imported
is stored whole, so its objects open here. The classes of a script are stored by name alone, unless
they were shipped to started ranks.

Each object is examined on the rank that reads it.
"""

import dataclasses
import enum
import json
import sys
import traceback
from pathlib import Path

import mrgraph as mr


def contents(record):
    name = type(record).__name__.removeprefix("Local")
    if dataclasses.is_dataclass(record):
        return name, dataclasses.asdict(record)
    if isinstance(record, enum.Enum):
        return name, {record.name: record.value}
    if isinstance(record, tuple):
        return name, record._asdict()
    return name, {"size": record.size, "doubled": record.doubled()}


def check_records(stored, *more):
    assert stored.map(contents).compute() == [
        ("Pose", {"name": "a", "energy": -1.5}),
        ("Site", {"name": "cox", "depth": 4}),
        ("Colour", {"BLUE": 2}),
        ("Plain", {"size": 3, "doubled": 6}),
        *more,
    ]


def parts_of(scorer):
    rows = [scorer.own, scorer.example, scorer.enclosed()]
    return rows, scorer.condition, scorer.shifted(), scorer.total, scorer.failure


def check_scorer(stored):
    ((rows, condition, shifted, total, failure),) = stored.map(parts_of).compute()
    for row in rows:
        assert row._asdict() == {"name": "a", "energy": -1.5} and row.energy == -1.5
    table = mr.from_table({"x": [1, 2, None, 4]}).filter(condition)
    assert table.select(x=shifted).aggregate(x=total).compute() == {"x": 26}
    assert failure is mr.InputError


CHECKS = {
    "classes-of-a-function": check_records,
    "shipped-classes-of-a-function": check_records,
    "shipped-classes-of-the-script": lambda bag: check_records(
        bag, ("Span", {"low": 1, "high": 2})
    ),
    "class-that-uses-mrgraph": check_scorer,
    "shipped-class-that-uses-mrgraph": check_scorer,
}

_, _, folder, *names = sys.argv
failures = dict.fromkeys(names)
for name in names:
    try:
        CHECKS[name](mr.read_checkpoint(Path(folder, name)))
    except Exception:
        failures[name] = traceback.format_exc()
by_rank = mr.from_local([failures]).compute()
if mr.rank() == 0:
    print(json.dumps({n: next((f[n] for f in by_rank if f[n]), None) for n in names}))
