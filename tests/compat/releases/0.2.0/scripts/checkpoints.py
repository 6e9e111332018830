"""Writes the checkpoints, and reads them as a program that has the classes which they hold.

    mpiexec -n 2 python checkpoints.py write
    python checkpoints.py write-on-started-ranks
    python checkpoints.py read FOLDER NAME...

Reading prints a JSON object, with null or a traceback for each name.
"""

import collections
import dataclasses
import datetime as dt
import enum
import json
import operator
import sys
import traceback
import typing
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph import col
from mrgraph.apps import octree, screen

# Each name has a function that makes the collection, and one that checks it as it was read.
CASES = {}


def same(found, expected):
    """Types count too: 1, 1.0 and True are equal, and so are a tuple and a named tuple."""
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected), (found, expected)
        for pair in zip(found, expected):
            same(*pair)
    elif isinstance(expected, np.ndarray):
        assert found.dtype == expected.dtype and np.array_equal(found, expected)
    else:
        assert found == expected or repr(found) == repr(expected) == "nan", (found, expected)


def table_case(name, table):
    def check(stored):
        assert isinstance(stored, mr.Table) and stored.schema == table.schema, stored.schema
        assert stored.compute().equals(table) and stored.count().compute() == len(table)

    CASES[name] = lambda: mr.from_table(table), check


def bag_case(name, records):
    def check(stored):
        assert isinstance(stored, mr.Bag)
        same(stored.compute(), records)

    CASES[name] = lambda: mr.from_sequence(records), check


def objects_case(name, make_records):
    """For records that cannot be compared. The decorated function gets them as they were read."""

    def register(check):
        CASES[name] = lambda: mr.from_sequence(make_records()), lambda bag: check(bag.compute())

    return register


# Tables.

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
MOMENT = dt.datetime(2020, 2, 29, 12, 30, 15, 250000)
TYPES = pa.table(
    {
        **{n: pa.array([np.iinfo(n).min, None, np.iinfo(n).max], n) for n in INTEGERS},
        **{n: pa.array([-0.5, None, np.inf], n) for n in ("float32", "float64")},
        "float16": pa.array(np.array([0.5, 1, 2], np.float16)),
        "bool": [True, None, False],
        **{n: pa.array(["", None, "é日"], n) for n in ("string", "large_string")},
        **{n: pa.array([b"", None, b"\0\xff"], n) for n in ("binary", "large_binary")},
        "fixed binary": pa.array([b"ab", None, b"cd"], pa.binary(2)),
        "decimal": pa.array([Decimal("1.25"), None, Decimal("-3.00")], pa.decimal128(12, 2)),
        **{n: pa.array([MOMENT.date(), None, dt.date(1, 1, 1)], n) for n in ("date32", "date64")},
        "time": pa.array([MOMENT.time(), None, dt.time()], pa.time64("us")),
        "timestamp": pa.array([MOMENT, None, MOMENT], pa.timestamp("ns")),
        "zoned": pa.array([MOMENT, None, MOMENT], pa.timestamp("ms", "UTC")),
        "duration": pa.array([dt.timedelta(1, 2), None, dt.timedelta(-1)], pa.duration("s")),
        "vector": pa.array([[0.5, 1], [2, 3], [4, 5]], pa.list_(pa.float64(), 2)),
        "list": [[1, None], None, []],
        "struct": [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}],
        "map": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        "null": pa.nulls(3),
    }
)
table_case("table-of-many-types", TYPES)
table_case("table-empty", TYPES.select(["int32", "string", "vector"]).slice(0, 0))
table_case("table-of-one-row", TYPES.select(["int32", "string"]).slice(0, 1))
table_case("table-in-many-blocks", pa.table({"n": np.arange(3000, dtype=np.int32)}))

table_case(
    "table-of-rarer-types",
    pa.table(
        {
            "ordered": pa.DictionaryArray.from_arrays([1, None, 0], ["low", "high"], ordered=True),
            "interval": pa.array([(1, 2, 3), None, (0, 0, -1)], pa.month_day_nano_interval()),
            "wide decimal": pa.array([Decimal(10**50), None, 1], pa.decimal256(60, 2)),
            "large list": pa.array([[1], None, []], pa.large_list(pa.int8())),
            "union": pa.UnionArray.from_sparse(
                pa.array([0, 1, 0], pa.int8()), [pa.array([1, 2, 3]), pa.array(["a", "b", "c"])]
            ),
        }
    ),
)

LABELS = ["b", None, "a", "b"]
CASES["table-from-a-dictionary"] = (
    lambda: mr.from_table(pa.table({"label": pa.array(LABELS).dictionary_encode()})),
    lambda stored: same(stored.compute()["label"].to_pylist(), LABELS),
)

KEYED = pa.table(
    {"k": [n % 17 for n in range(60)], "word": [f"w{n % 5}" for n in range(60)], "n": range(60)}
)


def keyed_table_case(name, keys):
    def check(stored):
        """A merge loses rows if it trusts a placement that no longer holds."""
        assert stored.sort("n").compute().equals(KEYED)
        fresh = mr.from_table(KEYED).select(keys).distinct().repartition(keys).persist()
        assert stored.merge(fresh, on=keys).count().compute() == len(KEYED)
        assert stored.combine(keys, n=mr.count()).count().compute() == fresh.count().compute()

    CASES[name] = lambda: mr.from_table(KEYED).repartition(keys), check


keyed_table_case("table-placed-by-one-key", ["k"])
keyed_table_case("table-placed-by-two-keys", ["word", "k"])
CASES["table-sorted"] = (
    lambda: mr.from_table(KEYED).sort("n", descending=True),
    lambda stored: same(stored.compute().to_pylist(), KEYED.to_pylist()[::-1]),
)

# Bags of plain values.

bag_case("bag-empty", [])
bag_case("bag-of-integers", [0, -1, 2**63 - 1, -(2**63)])
bag_case("bag-of-floats", [0.5, float("nan"), float("-inf"), 1e300])
bag_case("bag-of-text", ["", "a", "é日", "two\nlines"])
bag_case("bag-of-bytes", [b"", b"\0\xff", b"a", b"b"])
bag_case("bag-of-booleans", [True, False, False, True])
bag_case(
    "bag-of-mixed-values",
    [1, 1.0, True, None, "a", b"b", 2**70, 1j, (1, "x"), [1, [2]], {"k": [1]}, {3}, frozenset([4])]
    + [Decimal("1.25"), Fraction(1, 3), MOMENT, MOMENT.date(), dt.timedelta(1), np.float32(2)]
    + [np.arange(6).reshape(2, 3), collections.Counter("aab"), range(3)],
)
bag_case("bag-whose-type-changes", [*range(1100), *map(str, range(1100)), None, (1, 2)])
PAIRS = [(f"key {n}", n) for n in range(20)]
bag_case("bag-of-pairs", PAIRS)


def placed_pairs_case(name, pairs, **options):
    def check(stored):
        same(sorted(stored.compute()), sorted(pairs))
        merged = stored.merge(mr.from_sequence(pairs).repartition("key").persist())
        same(sorted(merged.compute()), sorted((key, (value, value)) for key, value in pairs))

    CASES[name] = lambda: mr.from_sequence(pairs).repartition("key", **options), check


placed_pairs_case("pairs-placed-by-key", PAIRS)
placed_pairs_case("pairs-placed-by-tuples", [((key, n), [n]) for key, n in PAIRS])
placed_pairs_case("pairs-placed-by-a-function", PAIRS, partitioner=lambda key, ranks: ranks - 1)

# The rows of Table.to_bag().

PLAIN_COLUMNS = {"name": ["a", None, "c"], "energy": [-1.5, 2.0, None]}
ODD_COLUMNS = {"a b": [1, 2], "class": [3, 4], "_hidden": [5, 6], "2nd": [7, 8], "fine": [9, 10]}


def rows_of(columns):
    return mr.from_table(columns).to_bag()


def rows_case(name, columns):
    def check(stored):
        rows = stored.compute()
        same(rows, rows_of(columns).compute())
        assert [row._asdict() for row in rows] == pa.table(columns).to_pylist()
        last = list(columns)[-1]
        assert [getattr(row, last) for row in rows] == columns[last]
        assert stored.to_table(*columns).compute().to_pydict() == columns

    CASES[name] = lambda: rows_of(columns), check


rows_case("rows", PLAIN_COLUMNS)
rows_case("rows-with-odd-names", ODD_COLUMNS)
CASES["rows-within-other-values"] = (
    lambda: rows_of(PLAIN_COLUMNS).map(lambda row: (row, [row])),
    lambda stored: same(stored.compute(), [(r, [r]) for r in rows_of(PLAIN_COLUMNS).compute()]),
)

# Classes of the script, and of a function in it.


@dataclasses.dataclass(frozen=True)
class Pose:
    name: str
    energy: float


class Site(typing.NamedTuple):
    name: str
    depth: int


Span = collections.namedtuple("Span", "low high")


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Plain:
    def __init__(self, size):
        self.size = size

    def __eq__(self, other):
        return self.size == other.size

    def doubled(self):
        return 2 * self.size


def local_records():
    @dataclasses.dataclass(frozen=True)
    class LocalPose:
        name: str
        energy: float

    class LocalSite(typing.NamedTuple):
        name: str
        depth: int

    class LocalColour(enum.Enum):
        RED = 1
        BLUE = 2

    class LocalPlain:
        def __init__(self, size):
            self.size = size

        def __eq__(self, other):
            return self.size == other.size

        def doubled(self):
            return 2 * self.size

    return [LocalPose("a", -1.5), LocalSite("cox", 4), LocalColour.BLUE, LocalPlain(3)]


SCRIPT_RECORDS = [Pose("a", -1.5), Site("cox", 4), Colour.BLUE, Plain(3), Span(1, 2)]
LOCAL_RECORDS = local_records()
bag_case("classes-of-the-script", SCRIPT_RECORDS)
bag_case("classes-of-a-function", LOCAL_RECORDS)
bag_case("shipped-classes-of-the-script", SCRIPT_RECORDS)

# A local class loses its full name when it is shipped, so it opens as a copy, with equal contents.
CASES["shipped-classes-of-a-function"] = (
    lambda: mr.from_sequence(LOCAL_RECORDS),
    lambda stored: same(stored.map(contents).compute(), list(map(contents, LOCAL_RECORDS))),
)


def contents(record):
    if isinstance(record, enum.Enum):
        return type(record).__name__, record.name, record.value
    return type(record).__name__, record._asdict() if isinstance(record, tuple) else vars(record)


def make_scorer():
    """The stored copy of this class holds a pickle within the pickle, which names mrgraph too."""
    row = rows_of(PLAIN_COLUMNS).compute()[0]

    class Scorer:
        example = row
        condition = (col("x") > 1) & ~col("x").is_null()
        total = mr.sum("x")
        failure = mr.InputError

        def __init__(self, own):
            self.own = own

        def enclosed(self):
            return row

        def shifted(self):
            return col("x") + mr.lit(10)

    return Scorer(row)


SCORER = make_scorer()


@objects_case("class-that-uses-mrgraph", lambda: [SCORER])
def _(records):
    (scorer,) = records
    assert type(scorer) is type(SCORER)
    same(scorer.own, SCORER.own)


CASES["shipped-class-that-uses-mrgraph"] = (
    lambda: mr.from_sequence([SCORER]),
    lambda stored: same(stored.map(lambda scorer: scorer.own).compute(), [SCORER.own]),
)


def make_functions():
    offset, row, expression = 5, rows_of(PLAIN_COLUMNS).compute()[0], col("x") * 2
    return [lambda n: n + offset, lambda: row, lambda: expression + col("x") + mr.lit(1)]


@objects_case("lambdas", make_functions)
def _(functions):
    add, row, expression = functions
    assert add(1) == 6 and row().energy == -1.5
    assert mr.from_table({"x": [2]}).select(y=expression()).compute()["y"].to_pylist() == [7]


# The objects of mrgraph itself.

NUMBERS = {"x": [1, 2, None, 4], "y": [0.1, 0.6, 0.9, 0.3], "word": ["ab", "bc", None, "ca"]}


def make_expressions():
    x, y, word = map(col, NUMBERS)
    letters, moment = word.str.split("b"), mr.lit("2020-02-29").str.to_datetime()
    deep = x
    for _ in range(1200):
        deep = deep + x
    arithmetic = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"
    return [
        *(x, mr.lit(3), mr.lit("a"), mr.lit(Decimal("1.5")), mr.lit(MOMENT), y * mr.lit([1, 2])),
        *(getattr(operator, name)(x, 2) for name in arithmetic.split()),
        *(-x, ~x, abs(-y), 10 - x, deep, x.is_null(), x.fill_null(0), mr.where(x > 1, y, None)),
        *(x.cast("int8"), x.cast(float), y.cast(pa.float32()), x.isin([1, 4]), word.isin({"ab"})),
        *(word.str.startswith("a"), word.str.endswith("c"), word.str.contains("b")),
        *(x.is_between(1, 2), x.clip(2, 3), y.round(), np.sqrt(y), np.hypot(x, y), np.isnan(y)),
        *(word.str.len_chars(), word.str.to_uppercase(), word.str.to_lowercase(), letters[-1]),
        *(word.str.strip_chars("a"), word.str.slice(1), word.str.replace("a(.)", "$1")),
        *(word.str.extract("(b)"), word.str.contains("^a", regex=True), letters.list.len()),
        *(moment, moment.dt.year(), moment.dt.truncate("1mo"), moment.dt.convert_time_zone("UTC")),
        *(mr.mean("y").over("word"), x.cum_sum().over(order_by="y"), x.shift().over(order_by="y")),
        *(mr.row_number().over("word", order_by="y"), y.rolling_mean(2).over(order_by="x")),
        mr.octree_key("y", y, 1 - y, bounds=(0, 1), depth=3),
    ]


@objects_case("expressions", make_expressions)
def _(expressions):
    assert all(isinstance(expression, mr.Expr) for expression in expressions)
    found, expected = (
        mr.from_table(NUMBERS).select(**{f"e{n}": e for n, e in enumerate(each)}).compute()
        for each in (expressions, make_expressions())
    )
    assert found.equals(expected)


@objects_case("text-methods", lambda: [col("word").str])
def _(records):
    found = mr.from_table(NUMBERS).filter(records[0].startswith("b")).compute()
    assert found["word"].to_pylist() == ["bc"]


def make_aggregates():
    ours = [mr.count(), mr.count("x"), mr.sum("x"), mr.min("x"), mr.max("x"), mr.mean("x")]
    own = mr.Aggregate("x", len, operator.add, finalize=operator.neg)
    return [*ours, mr.var("x"), mr.var("x", ddof=0), mr.nunique("word"), own]


@objects_case("aggregates", make_aggregates)
def _(aggregates):
    assert isinstance(aggregates[-1], mr.Aggregate)
    found = mr.from_table(NUMBERS).aggregate(**{f"a{n}": a for n, a in enumerate(aggregates)})
    expected = [4, 3, 7, 1, 4, 7 / 3, 7 / 3, 14 / 9, 3, -3]
    assert np.allclose(list(found.compute().values()), expected)


def make_statistics():
    ordered = [mr.median("x"), mr.quantile("x", 1), mr.min_by("x", "y"), mr.max_by("y", "x")]
    return [*ordered, mr.std("x"), mr.cov("x", "x"), mr.corr("x", -col("x")), mr.sum(col("x") * 2)]


@objects_case("statistics", make_statistics)
def _(aggregates):
    found = mr.from_table(NUMBERS).aggregate(**{f"a{n}": a for n, a in enumerate(aggregates)})
    assert np.allclose(
        list(found.compute().values()), [2, 4, 1, 0.3, (7 / 3) ** 0.5, 7 / 3, -1, 14]
    )


@objects_case("failed-records", lambda: [mr.FailedRecord("x", "ValueError", "no", "Traceback")])
def _(records):
    same(records, [mr.FailedRecord("x", "ValueError", "no", "Traceback")])


@objects_case("warnings", lambda: [mr.MrgraphWarning("a")])
def _(records):
    assert type(records[0]) is mr.MrgraphWarning and str(records[0]) == "a"


# A finished resumable checkpoint also holds its job, and the other side of its `try_map`.
CASES["resumable"] = (
    lambda: mr.from_sequence(["1", "two", "3"]).try_map(int)[0],
    lambda stored: same(stored.compute(), [1, 3]),
)


def make_exceptions():
    failure = mr.TaskError(1, "map", "job.py:3", "ValueError: no", "Traceback")
    return [mr.MrgraphError("a"), mr.InputError("b"), mr.CollectiveError("c"), failure]


@objects_case("exceptions", make_exceptions)
def _(errors):
    assert list(map(type, errors)) == list(map(type, make_exceptions()))
    assert list(map(str, errors[:3])) == ["a", "b", "c"]
    fields = operator.attrgetter("rank", "node", "line", "reason", "traceback")(errors[3])
    assert fields == (1, "map", "job.py:3", "ValueError: no", "Traceback")


@objects_case("broadcast-handles", lambda: [mr.broadcast({"a": 1}), mr.broadcast(np.arange(4.0))])
def _(handles):
    same([handle.value for handle in handles], [{"a": 1}, np.arange(4.0)])
    assert type(handles[0]) is type(mr.broadcast(None))


@objects_case("nested-loop", lambda: [mr.NESTED_LOOP])
def _(records):
    assert len(records) == 1 and records[0] is mr.NESTED_LOOP


def make_clusters():
    points = mr.from_table({axis: [0.1, 0.1, 0.9] for axis in "xyz"})
    return [octree.cluster(points, min_count=2, bounds=(0, 1), depth=2)]


@objects_case("octree-result", make_clusters)
def _(records):
    (found,) = records
    assert isinstance(found, octree.Clusters) and isinstance(found.cells[0], octree.Cell)
    cell = {"key": "00", "count": 2, "low": [0.0] * 3, "high": [0.25] * 3}
    assert found == {"points": 3, "skipped": 0, "min_count": 2, "level": 2, "cells": [cell]}
    assert (found.level, found.cells[0].count) == (2, 2)


def make_public_names():
    """A stored function refers in this way to any name that its script imported from mrgraph."""
    modules = mr, octree, screen
    return [(each.__name__, name, getattr(each, name)) for each in modules for name in each.__all__]


@objects_case("public-functions-and-classes", make_public_names)
def _(records):
    assert len(records) == 67
    for module, name, value in records:
        assert value is getattr(sys.modules[module], name)


def write(names):
    for name in names:
        if name in ("table-in-many-blocks", "bag-whose-type-changes"):
            with mr.Context(memory="64KB"):
                CASES[name][0]().checkpoint(name)
        else:
            CASES[name][0]().checkpoint(name, resume=name == "resumable")


def read(folder, names):
    failures = dict.fromkeys(names)
    for name in names:
        try:
            CASES[name][1](mr.read_checkpoint(Path(folder, name)))
        except Exception:
            failures[name] = traceback.format_exc()
    by_rank = mr.from_local([failures]).compute()
    if mr.rank() == 0:
        print(json.dumps({n: next((f[n] for f in by_rank if f[n]), None) for n in names}))


if sys.argv[1] == "write":
    write(name for name in CASES if not name.startswith("shipped"))
elif sys.argv[1] == "write-on-started-ranks":
    with mr.Context(ranks=2):
        write(name for name in CASES if name.startswith("shipped"))
else:
    read(sys.argv[2], sys.argv[3:])
