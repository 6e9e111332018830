"""Small columns of many Arrow types, and random expressions over them."""

import datetime as dt
import operator as op
from decimal import Decimal

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph.ir.expr import FUNCTIONS

_DAY, _NOON = dt.date(2024, 2, 27), dt.datetime(2024, 2, 27, 12)
_INTEGERS = [pa.int8(), pa.int32(), pa.int64(), pa.uint8(), pa.uint32(), pa.uint64()]
_DECIMALS = [
    *(pa.decimal32(7, 2), pa.decimal64(12, 0), pa.decimal128(15, 2), pa.decimal128(38, 10)),
    pa.decimal256(40, 3),
]
_TIMESTAMPS = [pa.timestamp("s"), pa.timestamp("us"), pa.timestamp("ns", "Europe/Oslo")]
_VECTOR_ELEMENTS = [pa.int32(), pa.uint64(), pa.float32(), pa.decimal128(9, 1)]
_VALUES = {
    pa.null(): [None, None],
    pa.bool_(): [True, False],
    **{type: [1, 2] for type in [*_INTEGERS, *_DECIMALS]},
    **{type: [1.0, 2.5] for type in (pa.float16(), pa.float32(), pa.float64())},
    **{type: ["1", "2"] for type in (pa.string(), pa.large_string())},
    **{type: [b"1", b"2"] for type in (pa.binary(), pa.large_binary(), pa.binary(1))},
    **{type: [_DAY, _DAY.replace(day=1)] for type in (pa.date32(), pa.date64())},
    **{type: [_NOON, _NOON.replace(day=1)] for type in _TIMESTAMPS},
    **{type: [dt.time(1), dt.time(2)] for type in (pa.time32("s"), pa.time64("us"))},
    **{pa.duration(unit): [dt.timedelta(0, 1), dt.timedelta(0, 2)] for unit in ("s", "ns")},
    **{pa.list_(element, 2): [[1, 2], [2, 1]] for element in _VECTOR_ELEMENTS},
    pa.list_(pa.bool_(), 3): [[True] * 3, [False] * 3],
    pa.list_(pa.list_(pa.int64(), 2), 2): [[[1, 2]] * 2, [[2, 1]] * 2],
    pa.list_(pa.int64()): [[1], []],
    pa.large_list(pa.string()): [["b", None, "a"], []],
    pa.list_(pa.duration("s")): [[1, 2], [None]],
    pa.list_(pa.null(), 2): [[None, None]] * 2,
    pa.struct({"x": pa.int64()}): [{"x": 1}, {"x": 2}],
}
TYPES = list(_VALUES)
# There is one column of each type, named after the type. The last row is null.
COLUMNS = {str(type): pa.array([*values, None], type) for type, values in _VALUES.items()}
CONSTANTS = [
    *(None, True, 0, 2, -1, 2**63, 0.5, Decimal("1.5"), "1", b"1", [1, 2], [0.5, 1.5], _DAY, _NOON),
    *(_NOON.replace(tzinfo=dt.UTC), dt.timedelta(1)),
]
_SCALARS = [value for value in CONSTANTS if not isinstance(value, list)]
_OPERATORS = {
    "+": op.add,
    "-": op.sub,
    "*": op.mul,
    "/": op.truediv,
    "//": op.floordiv,
    "%": op.mod,
    "**": op.pow,
    "&": op.and_,
    "|": op.or_,
    "^": op.xor,
    "<<": op.lshift,
    ">>": op.rshift,
    "==": op.eq,
    "!=": op.ne,
    "<": op.lt,
    "<=": op.le,
    ">": op.gt,
    ">=": op.ge,
}
_UFUNCS = {
    name: ufunc
    for name in FUNCTIONS
    if isinstance(ufunc := getattr(np, name, None), np.ufunc) and name not in ("abs", "invert")
}

# Each entry builds a call to one function. `x()` draws an argument, and `rng` draws the options.
CALLS = {
    **{name: lambda x, rng, fn=fn: fn(x(), x()) for name, fn in _OPERATORS.items()},
    "negate": lambda x, rng: -x(),
    "invert": lambda x, rng: ~x(),
    "abs": lambda x, rng: abs(x()),
    "is_null": lambda x, rng: x().is_null(),
    "fill_null": lambda x, rng: x().fill_null(x()),
    "isin": lambda x, rng: x().isin(rng.sample(_SCALARS, rng.randrange(3))),
    "cast": lambda x, rng: x().cast(rng.choice(TYPES)),
    "str.startswith": lambda x, rng: x().str.startswith(rng.choice(["1", b"1"])),
    "str.endswith": lambda x, rng: x().str.endswith("1"),
    "str.contains": lambda x, rng: x().str.contains("1"),
    **{
        name: lambda x, rng, ufunc=ufunc: ufunc(*(x() for _ in range(ufunc.nin)))
        for name, ufunc in _UFUNCS.items()
    },
    "bool": lambda x, rng: np.logical_not(x()).arguments[0],
    "round": lambda x, rng: x().round(rng.choice([-40, -1, 0, 1, 400])),
    "clip": lambda x, rng: x().clip(rng.choice([x(), None]), rng.choice([x(), None])),
    "element": lambda x, rng: x()[rng.choice([0, -1, 2, x()])],
    "field": lambda x, rng: x()[rng.choice("xxxy")],
    "str.contains_regex": lambda x, rng: x().str.contains("^1", regex=True),
    "str.slice": lambda x, rng: x().str.slice(rng.choice([0, -1, x()]), rng.choice([None, 1, x()])),
    "str.split": lambda x, rng: x().str.split(rng.choice(["", "1"]), literal=rng.random() < 0.5),
    "str.replace": lambda x, rng: x().str.replace(rng.choice("1."), "x", n=rng.randint(-1, 2)),
    "str.extract": lambda x, rng: x().str.extract("(1)"),
    "str.to_datetime": lambda x, rng: x().str.to_datetime("%s", strict=rng.random() < 0.5),
    "dt.truncate": lambda x, rng: x().dt.truncate(rng.choice(["1ms", "1h", "36h", "1w", "1q"])),
    "dt.convert_time_zone": lambda x, rng: x().dt.convert_time_zone("Asia/Tokyo"),
    "where": lambda x, rng: mr.where(mr.col("bool") if rng.random() < 0.8 else x(), x(), x()),
    "octree_key": lambda x, rng: mr.octree_key(x(), "double", x(), bounds=(0, 2), depth=3),
}


def random_call(rng, name, depth=1):
    """Calls the named function on columns, on constants and, if `depth` allows, on other calls."""

    def argument():
        if depth > 1 and rng.random() < 0.5:
            return random_call(rng, rng.choice(list(CALLS)), depth - 1)
        if rng.random() < 0.3:
            return mr.lit(rng.choice(CONSTANTS))
        return mr.col(rng.choice(list(COLUMNS)))

    if name not in CALLS:  # Any other function is assumed to be a method with no parameters.
        return op.attrgetter(name)(argument())()
    return CALLS[name](argument, rng)
