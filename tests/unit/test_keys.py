"""The key encoding agrees with Python on equality and order, whatever form a column has."""

import bisect
import collections
import dataclasses
import datetime as dt
import enum
import math
import random
import struct
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from mrgraph.data import keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import NO_ROW

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")
Shade = enum.Enum("Shade", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
Letter = enum.StrEnum("Letter", "A B")
Access = enum.Flag("Access", "READ WRITE")
EAST = dt.timezone(dt.timedelta(hours=2))


@dataclasses.dataclass(frozen=True)
class Site:
    name: object
    note: str = dataclasses.field(default="", compare=False)


def integer(rng, bits=63):
    size = rng.randrange(bits)
    magnitude = rng.choice([rng.getrandbits(size + 1), 2**size, 2**size - 1])
    return rng.choice([1, -1]) * magnitude


def real(rng):
    anything = struct.unpack("d", rng.randbytes(8))[0]
    choices = [integer(rng) / 8, rng.random(), rng.randrange(-300, 300) / 100, float(integer(rng))]
    return rng.choice(
        [*choices, -0.0, 5e-324, math.inf, -math.inf, anything if anything < 1e308 else 0.0]
    )


def number(rng):
    near = Fraction(rng.randrange(-300, 300) / 100) + Fraction(
        integer(rng, 3), 2**70 + integer(rng, 3)
    )
    fraction = Fraction(integer(rng, 8), rng.choice([3, 100, 10**400, rng.randrange(1, 50)]))
    return rng.choice([integer(rng, 90), real(rng), near, fraction, Decimal(integer(rng, 9)) / 100])


def text(rng):
    return "p" * rng.choice([0, 0, 5, 13]) + "".join(
        rng.choices("\0\1aé日\U0010ffff", k=rng.randrange(5))
    )


def binary(rng):
    return bytes(rng.choices([0, 1, 2, 255], k=rng.choice([0, 1, 2, 3, 7, 8, 15])))


def random_datetime(rng, step, zone=None):
    return dt.datetime(1970, 1, 1, tzinfo=zone) + integer(rng, 30) * dt.timedelta(microseconds=step)


def decimal(bits, scale):
    return lambda rng: Decimal(f"{integer(rng, bits)}e{-scale}")


NATIVE = {
    pa.null(): lambda rng: None,
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int8(): lambda rng: integer(rng, 7),
    pa.int16(): lambda rng: integer(rng, 15),
    pa.int32(): lambda rng: integer(rng, 31),
    pa.int64(): lambda rng: rng.choice([integer(rng), integer(rng, 27), -(2**63)]),
    pa.uint8(): lambda rng: abs(integer(rng, 8)),
    pa.uint16(): lambda rng: abs(integer(rng, 16)),
    pa.uint32(): lambda rng: abs(integer(rng, 32)),
    pa.uint64(): lambda rng: abs(integer(rng, 64)),
    pa.float16(): lambda rng: integer(rng, 8) / 4,
    pa.float32(): lambda rng: integer(rng, 20) / 64,
    pa.float64(): real,
    pa.string(): text,
    pa.large_string(): text,
    pa.binary(): binary,
    pa.large_binary(): binary,
    pa.binary(9): lambda rng: binary(rng).ljust(9, b"\0")[:9],
    pa.decimal32(9, 2): decimal(20, 2),
    pa.decimal64(18, 18): decimal(59, 18),
    pa.decimal128(38, 2): decimal(120, 2),
    pa.decimal128(38, 30): decimal(120, 30),
    pa.decimal256(60, 1): decimal(150, 1),
    pa.date32(): lambda rng: random_datetime(rng, 10**6).date(),
    pa.date64(): lambda rng: random_datetime(rng, 10**6).date(),
    pa.timestamp("s"): lambda rng: random_datetime(rng, 10**6),
    pa.timestamp("ms"): lambda rng: random_datetime(rng, 1000),
    pa.timestamp("ns"): lambda rng: random_datetime(rng, 1),
    pa.timestamp("us", "UTC"): lambda rng: random_datetime(rng, 1, EAST),
    pa.time32("ms"): lambda rng: random_datetime(rng, 1000).time(),
    pa.time64("us"): lambda rng: random_datetime(rng, 1).time(),
    pa.duration("ms"): lambda rng: dt.timedelta(milliseconds=integer(rng, 40)),
    pa.list_(pa.int8()): lambda rng: tuple(integer(rng, 2) for _ in range(rng.randrange(3))),
}


def group_ids(values):
    seen = {}
    return [seen.setdefault(value, len(seen)) for value in values]


def python_order(columns, descending):
    rows = list(range(len(columns[0])))
    for column, reverse in reversed(list(zip(columns, descending, strict=True))):
        present = [row for row in rows if column[row] is not None]
        absent = [row for row in rows if column[row] is None]
        rows = sorted(present, key=column.__getitem__, reverse=reverse) + absent
    return rows


def check_key_kernels(columns, values, descending):
    expected = group_ids(zip(*values, strict=True))
    index = keys.KeyIndex()
    groups, firsts = index.insert(columns)
    assert groups.tolist() == expected == index.find(values).tolist()
    assert firsts.tolist() == np.unique(expected, return_index=True)[1].tolist()
    assert keys.hashes(columns).tolist() == keys.hashes(values).tolist()

    order = python_order(values, descending)
    encoded = keys.encode(columns, descending).to_pylist()
    assert keys.sort_order(columns, descending).tolist() == order
    assert encoded == keys.encode(values, descending).to_pylist()
    assert sorted(range(len(encoded)), key=encoded.__getitem__) == order

    bounds = sorted(encoded[::37])
    below, through = keys.search(bounds, columns, descending)
    assert below.tolist() == [bisect.bisect_left(bounds, key) for key in encoded]
    assert through.tolist() == [bisect.bisect_right(bounds, key) for key in encoded]


def native_column(rng, type, size, distinct):
    pool = [NATIVE[type](rng) for _ in range(distinct)] + [None] * rng.randrange(2)
    values = rng.choices(pool, k=size + 3)
    return pa.array(values, type)[3:], values[3:]


@pytest.mark.parametrize("type", NATIVE, ids=str)
def test_native_columns_agree_with_their_values(type):
    rng = random.Random(str(type))
    for size, descending in [(0, False), (1, True), (700, False), (700, True)]:
        column, values = native_column(rng, type, size, 400)
        check_key_kernels([column], [values], [descending])


def test_several_columns():
    rng = random.Random(1)
    for _ in range(60):
        types = rng.choices(
            [*NATIVE, *[pa.string(), pa.int16(), pa.int32()] * 10], k=rng.randint(2, 3)
        )
        columns, values = zip(*(native_column(rng, type, 300, 9) for type in types), strict=True)
        check_key_kernels(columns, values, [rng.random() < 0.5 for _ in types])


@pytest.mark.parametrize(
    "make",
    [
        number,
        lambda rng: text(rng) + rng.choice(["", "\ud800", "\udfff", "\ue000"]),
        lambda rng: tuple((text(rng)[:1], integer(rng, 2) / 2) for _ in range(rng.randrange(3))),
        lambda rng: random_datetime(rng, 10**6, rng.choice([EAST, dt.UTC])),
    ],
)
def test_objects_agree_with_python(make):
    rng = random.Random(2)
    values = [make(rng) for _ in range(3000)]
    check_key_kernels([values], [values], [False])
    check_key_kernels([values], [values], [True])


def test_which_keys_are_equal():
    day = dt.date(2020, 1, 2)
    classes = [
        [1, 1.0, True, np.int64(1), np.True_, Decimal("1.00"), Fraction(1), 1 + 0j, Level.LOW],
        [0, -0.0, False, Decimal("-0"), np.float32(0), np.longdouble(0)],
        [math.nan, -math.nan, np.float32("nan"), Decimal("nan")],
        [math.inf, Decimal("inf")],
        [2**53, float(2**53)],
        [2**53 + 1],
        [2**200, 2.0**200],
        [0.1],
        [Decimal("0.1"), Fraction(1, 10)],
        [1j],
        [None],
        ["a", np.str_("a"), Letter.A],
        [b"a", np.bytes_(b"a")],
        [(1, 2), Point(1.0, 2)],
        [((1,), 2)],
        [()],
        [frozenset()],
        [frozenset([1, "a"]), frozenset(["a", 1.0])],
        [day, np.datetime64(day)],
        [dt.datetime(2020, 1, 2), np.datetime64(day, "ns"), np.datetime64(day, "s")],
        [dt.datetime(2020, 1, 2, tzinfo=dt.UTC), dt.datetime(2020, 1, 2, 2, tzinfo=EAST)],
        [dt.time(1)],
        [dt.time(1, tzinfo=dt.UTC), dt.time(3, tzinfo=EAST)],
        [dt.timedelta(hours=1), np.timedelta64(60, "m")],
        *([member] for member in [*Colour, *Shade, *Access, Access.READ | Access.WRITE, Access(0)]),
        [Site(1, "x"), Site(1.0, "y")],
        [Site((1,))],
    ]
    groups, _ = keys.KeyIndex().insert([[value for equal in classes for value in equal]])
    assert groups.tolist() == [number for number, equal in enumerate(classes) for _ in equal]


def test_nan_sorts_after_numbers_and_before_null():
    values = [None, math.nan, math.inf, -math.nan, 0.0, -0.0]
    for column in (values, pa.array(values)):
        assert keys.sort_order([column]).tolist() == [4, 5, 2, 1, 3, 0]
        assert keys.sort_order([column], [True]).tolist() == [1, 3, 2, 4, 5, 0]


class Caseless(str):
    def __eq__(self, other):
        return self.lower() == other.lower()


@pytest.mark.parametrize(
    "value", [[1], {}, {1}, object(), (1, [2]), np.zeros(2), Caseless("a"), Site]
)
def test_other_types_are_refused(value):
    with pytest.raises(TypeError, match="a key cannot be of type"):
        keys.hashes([[value]])


@pytest.mark.parametrize("wrap", [lambda key: (key,), lambda key: frozenset([key]), Site])
def test_nesting_has_a_limit(wrap):
    key = 0
    for _ in range(100):
        key = wrap(key)
    keys.hashes([[key]])
    with pytest.raises(ValueError, match="nested 100 deep"):
        keys.hashes([[wrap(key)]])


def test_very_long_equal_keys_sort():
    column = pa.array(["x" * 2_000_000 + last for last in "bab"])
    assert keys.sort_order([column]).tolist() == [1, 0, 2]


@pytest.mark.parametrize("scale", [1, 2**43])
def test_index_grows_and_clears(scale):
    values = np.random.default_rng(0).permutation(600_000) * scale
    index = keys.KeyIndex()
    for _ in range(2):
        for start in range(0, len(values), 100_000):
            index.insert([pa.array(values[start : start + 100_000])])
        assert len(index) == len(values)
        assert index.nbytes <= index.peak_nbytes_after(0) <= 50 * len(values)
        assert np.array_equal(index.find([pa.array(values)]), np.arange(len(values)))
        assert (index.find([pa.array(-1 - values)]) == NO_ROW).all()
        index.clear()
    assert np.array_equal(keys.sort_order([pa.array(values)]), np.argsort(values))


def test_buckets_are_even_and_salts_independent():
    for column in (
        pa.array(range(0, 64 * 16_000, 16)),
        [f"a long word {n}" for n in range(64_000)],
    ):
        cells = 8 * keys.buckets([column], 8) + keys.buckets([column], 8, salt=1)
        assert np.abs(np.bincount(cells, minlength=64) - 1000).max() < 150


@pytest.mark.parametrize("count", [1, 2, 7, 1536])
def test_scatter_is_stable(count):
    groups = np.random.default_rng(count).integers(0, count, 1003, np.uint32)
    parts = keys.scatter(Batch({"row": list(range(1003))}), groups, count)
    expected = {group: np.flatnonzero(groups == group).tolist() for group in groups.tolist()}
    assert {group: part["row"] for group, part in parts} == expected
    with pytest.raises(ValueError, match="out of range"):
        keys.group_rows(groups + count, count)
