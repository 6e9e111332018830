"""Tests expressions against plain Python."""

import datetime as dt
import itertools
import math
import operator as op
import pickle
import random
from decimal import Decimal as D

import numpy as np
import pyarrow as pa
import pytest

from mrgraph.data.batch import Batch
from mrgraph.ir.expr import col, lit, octree_key, where
from mrgraph.ir.expr_analysis import columns_of, conjuncts, substitute
from mrgraph.runtime.algorithms.evaluation import evaluate
from mrgraph.runtime.algorithms.filtering import Predicate

a, b, c = col("a"), col("b"), col("c")
INTEGERS = [0, 1, -1, 2, -7, 63, 64, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -2.5, 2.0**53, 2.0**63, -(2.0**63), math.inf, math.nan]
COMPARISONS = [op.eq, op.ne, op.lt, op.le, op.gt, op.ge]


def batch(**columns):
    """Returns a batch whose columns start at an offset in their buffers, as slices do."""
    arrays = {name: v if isinstance(v, pa.Array) else pa.array(v) for name, v in columns.items()}
    return Batch({name: pa.concat_arrays([v[:1], v])[1:] for name, v in arrays.items()})


def run(expr, **columns):
    data = batch(**columns)
    result = evaluate(expr, data)
    result.validate(full=True)
    assert evaluate(expr, data.slice(0, 0)).type == result.type
    return result.to_pylist()


def forms(function, x, y):
    """Yields callables that run the operation on two columns, and with either side a constant."""
    for expr in (function(a, b), function(a, y), function(x, b)):
        yield lambda expr=expr: run(expr, a=[x, None], b=[y, None])


@pytest.mark.parametrize(
    "function",
    [op.add, op.sub, op.mul, op.floordiv, op.mod, op.and_, op.or_, op.xor, op.lshift, op.rshift],
)
def test_integers_match_python_or_raise(function):
    for x, y in itertools.product(INTEGERS, repeat=2):
        try:
            expected = function(x, min(y, 99) if function is op.lshift else y)
            error = None if -(2**63) <= expected < 2**63 else OverflowError
        except (ZeroDivisionError, ValueError) as raised:
            error = type(raised)
        for form in forms(function, x, y):
            if error:
                with pytest.raises(error):
                    form()
            else:
                assert form() == [expected, None]


@pytest.mark.parametrize("function", [op.add, op.sub, op.mul, op.truediv, op.floordiv, op.mod])
def test_floats_match_python(function):
    for x, y in itertools.product([*FLOATS, 7], [0.3, -2.5, math.inf, 3]):
        for form in forms(function, x, y):
            assert repr(form()) == repr([function(x, y), None])


@pytest.mark.parametrize("function", COMPARISONS)
def test_numbers_compare_by_value(function):
    for x, y in itertools.product(INTEGERS, FLOATS):
        for left, right in ((x, y), (y, x)):
            for form in forms(function, left, right):
                assert form() == [function(left, right), None]
    big = pa.array([2**64 - 1, 2**63, 0], pa.uint64())
    expected = list(map(function, big.to_pylist(), [-1, 2**63 - 1, 0]))
    assert run(function(a, b), a=big, b=[-1, 2**63 - 1, 0]) == expected


def test_other_arithmetic():
    assert run(a * a, a=pa.array([100], pa.int8())) == [10000]
    assert run(a + 1, a=pa.array([2**63], pa.uint64())) == [2**63 + 1]
    assert run(a / 0, a=[1, -1]) == [math.inf, -math.inf]
    assert run(a**2 + 2**a + a**-1, a=[2, None]) == [8.5, None]
    assert run(-a + abs(a) + ~a, a=[-3, None]) == [8, None]
    assert run((a > 0) * 5 + np.int32(1), a=[1, 0]) == [6, 1]
    assert run(np.float64(1) - a < np.int64(0), a=[2, 0]) == [True, False]
    assert run(a + None, a=[1]) == [None]
    assert run(lit(2) * 3, a=[0, 0]) == [6, 6]
    assert run(a + "-" + a, a=["x", None]) == ["x-x", None]
    for overflowing in (-a, abs(a), a**2):
        with pytest.raises(OverflowError):
            run(overflowing, a=[-(2**63)])


def test_logic_is_three_valued():
    x, y = zip(*itertools.product([True, False, None], repeat=2), strict=True)
    assert run(a & b, a=x, b=y) == [True, False, None, False, False, False, None, False, None]
    assert run(a | b, a=x, b=y) == [True, True, True, True, False, None, True, None, None]
    assert run(~a, a=[True, False, None]) == [False, True, None]
    assert Predicate(a | b).matching_rows(batch(a=x, b=y)).tolist() == [0, 1, 2, 3, 6]


def test_errors_in_branches_that_a_row_does_not_take_are_ignored():
    data = {"a": [7, 7, 7], "b": [2, 0, None]}
    assert run(where(b != 0, a // b, -1), **data) == [3, -1, -1]
    assert run(where(b == 0, 0.5, where(a > 0, a % b, 9)), **data) == [1, 0.5, None]
    assert run((b != 0) & (a // b > 1), **data) == [True, False, None]
    assert run((b == 0) | (a // b > 5), **data) == [False, True, None]
    assert run(where(a != "?", a.cast(int), None), a=["4", "?"]) == [4, None]
    with pytest.raises(ZeroDivisionError, match="a // b"):
        run(where(a > 0, a // b, 0), **data)
    shared = a
    for _ in range(60):
        shared = where((b != 0) & (shared > 0), shared // b, shared)
    assert run(shared, **data) == [0, 7, 7]


def test_nulls_membership_text_and_casts():
    assert run(a.is_null(), a=[1.0, math.nan, None]) == [False, False, True]
    assert run(a.fill_null(0.5), a=[1, None]) == [1, 0.5]
    assert run(where(a > 0, "up", "down"), a=[1, 0, None]) == ["up", "down", "down"]
    assert run(a.isin([1.0, 2.5, 2**63]), a=[1, 2, None]) == [True, False, None]
    assert run(a.isin({0, 2**53 + 1}), a=[-0.0, 2.0**53]) == [True, False]
    assert run(a.isin(["x", None]), a=["x", "y"]) == [True, None]
    assert run(a.isin([0, None]), a=[0, 1, None]) == [True, None, None]
    assert run(a.isin([]), a=["x", None]) == [False, None]
    words = ["a.c", "abc", None]
    assert run(a.str.contains("."), a=words) == [True, False, None]
    assert run(a.str.startswith("ab") & a.str.endswith("c"), a=words) == [False, True, None]
    assert run(a.cast(int), a=[-1.9, 2.9, None]) == [-1, 2, None]
    assert run(a.cast(np.float32).cast("string"), a=[3]) == ["3"]
    with pytest.raises(OverflowError):
        run(a.cast("int8"), a=[300])
    with pytest.raises(ValueError):
        run(a.cast(int), a=[math.nan])


def test_decimals():
    prices = pa.array([D("10.05"), D("-0.05"), None], pa.decimal128(15, 2))
    expected = [p * (1 - p) * (D("1.5") + p) * p * 3 for p in prices[:2].to_pylist()]
    assert run(a * (1 - a) * (D("1.5") + a) * a * b, a=prices, b=[3] * 3) == [*expected, None]
    assert run(a == -0.05, a=prices) == [False, True, None]
    assert run(a > b, a=prices, b=[10, 0, 0]) == [True, False, None]
    assert run(a.isin([10.05, D("-0.051"), 10**15]), a=prices) == [True, False, None]
    assert run(a.fill_null(0), a=prices) == [D("10.05"), D("-0.05"), 0]
    assert run(a / 2, a=prices) == pytest.approx([5.025, -0.025, None])
    assert run(a.cast(int), a=prices) == [10, 0, None]
    with pytest.raises(OverflowError):
        run(a * a, a=pa.array([D(10**30)], pa.decimal128(38, 0)))


def test_dates():
    day, week = dt.date(2024, 2, 27), dt.timedelta(7)
    assert run(a + week, a=[day, None]) == [day + week, None]
    assert run(a - day, a=[day + week]) == [week]
    assert run(a < np.datetime64("2024-03-01"), a=[day, day + week]) == [True, False]
    assert run(a.isin([day]), a=[day, day + week]) == [True, False]
    noon = dt.datetime(2024, 2, 27, 12, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    assert run(a - week == noon, a=[noon + week, noon]) == [True, False]


def test_vectors():
    vectors = pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int64(), 2))
    assert run(a * b - lit([1, 0]), a=vectors, b=[2, 2, 3]) == [[1, 4], None, [8, 12]]
    assert run(-(12 // a), a=vectors) == [[-12, -6], None, [-4, -3]]
    assert run(where(b > 2, a, a * 0), a=vectors, b=[2, 2, 3]) == [[0, 0], None, [3, 4]]
    with pytest.raises(TypeError):
        run(a + lit([1, 2, 3]), a=vectors)


@pytest.mark.parametrize(
    "expr",
    [a + b, a < b, a & 1.5, -b, a.str.contains("x"), a.isin(["x"]), where(a, 1, 2), b.fill_null(0)],
    ids=str,
)
def test_wrong_types_raise_without_rows(expr):
    with pytest.raises(TypeError, match="cannot compute"):
        evaluate(expr, batch(a=[1], b=["x"]).slice(0, 0))


def test_mistakes_raise_when_built():
    for mistake in (lambda: 0 < a < 1, lambda: a + np.arange(3), lambda: a.isin("abc")):
        with pytest.raises(TypeError):
            mistake()
    for options in ({"bounds": (1, 1)}, {"bounds": (0, math.inf)}, {"bounds": (0, 1), "depth": 22}):
        with pytest.raises(ValueError):
            octree_key(a, b, c, **options)


def test_text_and_planner_helpers():
    expr = ((a + 1) * -b > 2) & c.isin(["x"]) & ~col("d e").is_null()
    assert str(expr) == "((a + 1) * -b > 2) & c.isin('x') & ~col('d e').is_null()"
    assert columns_of(expr) == {"a", "b", "c", "d e"}
    first, *others = conjuncts(expr)
    assert len(others) == 2
    assert str(substitute(first, {"a": b, "b": a - 1})) == "(b + 1) * -(a - 1) > 2"


def test_long_chains_do_not_recurse():
    total = pickle.loads(pickle.dumps(substitute(sum([b] * 2000), {"b": a})))
    assert run(total, a=[1, 2]) == [2000, 4000]
    assert len(str(total)) < 500


def key_by_halving(point, box, depth):
    box, key = [list(ends) for ends in box], 0
    if not all(low <= value <= high for value, (low, high) in zip(point, box, strict=True)):
        return None
    for _ in range(depth):
        key *= 8
        for axis, (value, ends) in enumerate(zip(point, box, strict=True)):
            middle = (ends[0] + ends[1]) / 2
            ends[value <= middle] = middle
            key += (value > middle) << axis
    return key


@pytest.mark.parametrize("depth", [0, 1, 7, 15, 21])
def test_octree_keys_are_those_of_repeated_halving(depth):
    rng = random.Random(depth)
    ranges = [(-4, 4), (0.1, 0.7), (1e9, 1e9 + 1e-3), (-1e300, 3e299), (0, 1e-310), (-1e-9, 1 / 3)]

    def near_a_boundary(low, high):
        for _ in range(rng.randint(0, depth + 9)):
            low, high = rng.choice([(low, (low + high) / 2), ((low + high) / 2, high)])
        edge = float(rng.choice([low, high]))
        return math.nextafter(edge, rng.choice([edge, math.inf, -math.inf]))

    for start in range(len(ranges)):
        box = (ranges * 2)[start : start + 3]
        points = [[near_a_boundary(*ends) for ends in box] for _ in range(300)]
        points += [[math.nan, *points[0][1:]], [math.inf] * 3]
        x, y, z = zip(*points, strict=True)
        keys = run(octree_key("a", b, c, bounds=box, depth=depth), a=x, b=y, c=z)
        assert keys == [key_by_halving(point, box, depth) for point in points]


def test_octree_keys_of_integers_and_nulls():
    assert run(octree_key(a, 0, 9, bounds=(0, 9), depth=1), a=[9, None, 10]) == [5, None, None]
