"""Tests NumPy's ufuncs, `round`, `clip` and `is_between` against NumPy, Polars and Python."""

import datetime as dt
import decimal
import itertools
import math
import operator as op
import pickle
from decimal import Decimal as D

import numpy as np
import pyarrow as pa
import pytest
from evaluating import assert_like_polars, evaluated, values_of

from mrgraph import col, lit
from mrgraph.functions import rounding, ufuncs

a, b, c = col("a"), col("b"), col("c")
FLOATS = [0.0, -0.0, 0.5, -1.5, 2.5, 0.49999999999999994, 2.675, 1e308, -math.inf, math.nan]
LEFT, RIGHT = map(np.array, zip(*itertools.product(FLOATS, repeat=2), strict=True))
OWN_UFUNCS = [*ufuncs.FLOAT_UFUNCS, *ufuncs.TESTS, *rounding.WHOLE_UFUNCS, "sign", "square"]
OWN_UFUNCS += ["minimum", "maximum", "fmin", "fmax", "reciprocal"]
OWN_UFUNCS += ["logical_and", "logical_or", "logical_xor", "logical_not"]


@pytest.mark.parametrize("name", OWN_UFUNCS)
def test_a_ufunc_gives_what_numpy_gives(name):
    ufunc = getattr(np, name)
    expr = ufunc(*(a, b)[: ufunc.nin])
    with np.errstate(all="ignore"):
        expected = ufunc(*(LEFT, RIGHT)[: ufunc.nin])
        with_constant = ufunc(*(RIGHT, LEFT * 0 + 2)[: ufunc.nin])
    np.testing.assert_array_equal(values_of(expr, a=LEFT, b=RIGHT), expected)
    assert values_of(expr, a=[None, 1.0], b=[None, 1.0])[0] is None
    finite = np.isfinite(LEFT)
    result = values_of(ufunc(*(a, np.int8(2))[: ufunc.nin]), a=RIGHT[finite])
    np.testing.assert_array_equal(result, with_constant[finite])
    if "logical" not in name:
        left, right = (pa.FixedSizeListArray.from_arrays(side, 4) for side in (LEFT, RIGHT))
        np.testing.assert_array_equal(values_of(expr, a=left, b=right), expected.reshape(-1, 4))


def test_the_ufuncs_of_operators_are_those_operators():
    pairs = {
        np.add: op.add,
        np.subtract: op.sub,
        np.multiply: op.mul,
        np.divide: op.truediv,
        np.floor_divide: op.floordiv,
        np.mod: op.mod,
        np.power: op.pow,
        np.less: op.lt,
        np.less_equal: op.le,
        np.greater: op.gt,
        np.greater_equal: op.ge,
        np.equal: op.eq,
        np.not_equal: op.ne,
        np.bitwise_and: op.and_,
        np.bitwise_or: op.or_,
        np.bitwise_xor: op.xor,
        np.left_shift: op.lshift,
        np.right_shift: op.rshift,
    }
    for ufunc, operator in pairs.items():
        assert str(ufunc(a, b)) == str(operator(a, b))
        assert values_of(operator(np.int32(7), a), a=[2, None]) == [operator(7, 2), None]
    assert str(np.negative(np.abs(np.invert(a)))) == "-abs(~a)"
    assert str(np.logical_and(a > 1, np.logical_not(b.is_null()))) == "(a > 1) & ~b.is_null()"
    assert values_of(np.logical_and(a, b), a=[1, 0, 1], b=[2, None, None]) == [True, False, None]
    assert values_of(np.datetime64("2024-01-02") > a, a=[dt.date(2024, 1, 1)]) == [True]
    assert values_of(np.dot(np.array([2.0, 3.0]), [a, b]), a=[1], b=[10]) == [32]


def test_other_functions_of_numpy():
    data = {"a": [1.26, -3.0, None], "b": [0, 2, None]}
    assert values_of(np.round(a, 1), **data) == values_of(round(a, 1), **data) == [1.3, -3, None]
    assert values_of(np.clip(a, -1, None), **data) == [1.26, -1, None]
    assert values_of(np.clip(1, a, b), **data) == [0, 1, None]
    assert values_of(np.where(b, a, 9), **data) == [9, -3, 9]
    assert values_of(pickle.loads(pickle.dumps(np.hypot(a, 4))), a=[3]) == [5]


@pytest.mark.parametrize(
    "mistake",
    [
        *(np.sum, np.mean, np.cumsum, np.add.reduce, np.modf, np.where, list, lambda x: 1 in x),
        *(lambda x: np.sqrt(x, dtype="f4"), lambda x: np.add(x, 1, out=np.zeros(1))),
        *(
            lambda x: np.arange(3) * x,
            lambda x: np.equal(None, x),
            lambda x: x[1:],
            lambda x: x[0.5],
        ),
        lambda x: x.round(1.5),
    ],
)
def test_unsupported_uses_are_refused(mistake):
    with pytest.raises(TypeError):
        mistake(a)


def test_integers_and_decimals_stay_exact():
    large = [2**63 - 1, -(2**63), None]
    for function in (np.floor, np.ceil, np.trunc, np.rint, np.round):
        assert values_of(function(a), a=large) == large
    assert values_of(np.maximum(a, 2**62 + 1), a=large) == [2**63 - 1, 2**62 + 1, None]
    assert values_of(np.sign(a), a=pa.array([2**64 - 1, 0], pa.uint64())) == [1, 0]
    assert values_of(a.round(-1), a=[15, 25, -16, 2**62 + 1]) == [20, 20, -20, round(2**62 + 1, -1)]
    assert values_of(a.round(-30), a=large) == [0, 0, None]
    with pytest.raises(OverflowError):
        evaluated(a.round(-1), a=large)
    prices = pa.array([D("-0.05"), D("9.99"), None], pa.decimal128(3, 2))
    assert values_of(np.floor(a), a=prices) == [-1, 9, None]
    assert values_of(np.ceil(a), a=prices) == [0, 10, None]
    assert values_of(np.sign(a), a=prices) == [-1, 1, None]
    assert values_of(np.minimum(a, 1), a=prices) == [D("-0.05"), 1, None]
    assert values_of(a.clip(0, D("5.125")), a=prices) == [0, D("5.125"), None]


@pytest.mark.parametrize("mode", rounding.MODES)
def test_round(mode):
    random = np.random.default_rng(0)
    numbers = [*FLOATS, None, *(random.integers(-9999, 9999, 300) / 1000)]
    by_python = {"half_to_even": "HALF_EVEN", "half_away_from_zero": "HALF_UP"}
    context = decimal.Context(prec=99, rounding=f"ROUND_{by_python[mode]}")
    for decimals in (0, 1, 2, 5):
        assert_like_polars(lambda col, d=decimals: col("a").round(d, mode), a=numbers)
    for type in (
        pa.decimal32(5, 3),
        pa.decimal128(3, 3),
        pa.decimal128(38, 3),
        pa.decimal256(50, 3),
    ):
        unscaled = [10**type.precision - 1, 5, -500, *random.integers(-999, 999, 50).tolist()]
        exact = [D(number).scaleb(-3, context) for number in unscaled]
        for decimals in range(-4, 5):
            expected = [
                number.quantize(D(1).scaleb(-decimals), context=context) for number in exact
            ]
            assert values_of(a.round(decimals, mode), a=pa.array(exact, type)) == expected
    assert values_of(a.round(-2, mode), a=[1234.5, math.inf]) == [1200, math.inf]
    assert values_of(a.round(400, mode) + a.round(-400, mode), a=[0.1, 0.0]) == [0.1, 0]


def test_clip_and_is_between():
    triples = itertools.product([-1.0, 0.5, 2.0, math.inf, math.nan, None], repeat=3)
    data = dict(zip("abc", map(list, zip(*triples, strict=True)), strict=True))
    assert_like_polars(lambda col: col("a").clip(col("b"), col("c")), **data)
    assert_like_polars(lambda col: col("a").clip(upper_bound=1), **data)
    integers = {name: [v if v is None else hash(str(v)) % 3 for v in data[name]] for name in data}
    for closed in ("both", "left", "right", "none"):
        assert_like_polars(
            lambda col, c=closed: col("a").is_between(col("b"), col("c"), c), **integers
        )
    assert values_of(a.clip(1.5), a=[1, 2]) == [1.5, 2]
    days = [dt.date(2024, 1, day) for day in (1, 2, 3)]
    assert values_of(a.clip(days[1], days[1]), a=[*days, None]) == [days[1]] * 3 + [None]
    assert values_of(np.maximum(a, b), a=["x", None, "a"], b=["y", "y", None]) == ["y", None, None]
    vectors = pa.array([[1, 5], None, [3, 9]], pa.list_(pa.int64(), 2))
    clipped = values_of(a.clip(b, lit([9, 6])), a=vectors, b=[2, 2, None])
    assert clipped == [[2, 5], None, [3, 6]]
