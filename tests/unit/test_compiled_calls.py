"""Compares compiled calls, and the values that functions capture, with plain Python."""

# The functions under test use every way of writing a thing, and not only the best one.
# ruff: noqa: B007, E731, RET504

import functools
import operator

import numpy as np
import pytest
from captured_values import clip, total_of
from differential import check
from edge_values import EDGE_TEXTS, NUMBERS, ODD_NUMBERS, TEXTS


def shape(a, b=2, *rest, scale=1, shift=0.5):
    return (a + b + sum(rest)) * scale + shift, rest


def calls(n):
    return (
        shape(n),
        shape(n, 3, 4, 5),
        shape(b=n, a=1, scale=2),
        shape(*(n, 1), shift=0),
        shape(1, *[n] * (n % 3 + 1)),
        (clip(n), clip(n / 2, high=3.5), clip(str(n), "1", "5")),
        total_of(),
    )


def append_twice(xs, x):
    xs.append(x)
    xs += [x]
    xs = [0]
    return xs


def a_callee_changes_a_local_list(n):
    xs = []
    return append_twice(xs, n), xs


def closures(n):
    offset = 1

    def shifted(x, by=offset):
        return x + offset + by

    def multiplier(factor):
        return lambda x: x * factor

    def twice(fn, x):
        return fn(fn(x))

    offset = n
    triple = multiplier(3)
    negate = lambda x: -x
    return shifted(1), triple(n), multiplier(0.5)(n), twice(shifted, 0), twice(negate, n)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def recursion(n):
    def digits(value):
        return [value] if value < 10 else [*digits(value // 10), value % 10]

    return fibonacci(n % 12), is_even(n % 50), digits(abs(n))


ADD_TEN = functools.partial(operator.add, 10)
CLIP_TO_FIVE = functools.partial(clip, high=5)
ENDS = operator.itemgetter(0, -1)


def partial_functions(n):
    local = functools.partial(shape, n, scale=3)
    return ADD_TEN(n), CLIP_TO_FIVE(n), CLIP_TO_FIVE(n, high=8), local(1, 2), ENDS(str(n))


@pytest.mark.parametrize(
    "fn", [calls, a_callee_changes_a_local_list, closures, recursion, partial_functions]
)
def test_functions(fn):
    check(fn, NUMBERS, ODD_NUMBERS)


def test_deep_recursion_raises_recursion_error():
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    check(depth, range(50), [300, -1])


def test_closure_cells_and_defaults():
    count, ratio, flag, nothing, word, raw = 3, 0.5, True, None, "fox", b"ab"
    pair, numbers, letters, table = (1, "a"), [4, 5, 6], {"a", "e", "o"}, {"fox": [1.5], "a": []}

    def use(s, limit=2, *, suffixes=("x", "d")):
        return (
            (len(s) * count * ratio, flag and nothing, word in s, raw[len(s) % 2], pair[1] + s),
            (numbers[len(s) % 3], [c for c in letters if c in s], table.get(s), sorted(table)),
            (s[:limit], s.endswith(suffixes)),
        )

    check(use, TEXTS, EDGE_TEXTS)


def test_captured_values_are_read_anew_by_each_run():
    def use(n):
        return n * scale, offsets[n % len(offsets)], sum(offsets)

    for scale, offsets in [(2, [1, 2]), (5, [7, 8, 9]), (0.5, [1.5])]:
        check(use, NUMBERS)


SQUARE = np.arange(12.0).reshape(3, 4) / 7


@pytest.mark.parametrize(
    "array",
    [SQUARE.T, SQUARE[::-1, ::2], SQUARE.astype(np.float32), (SQUARE * 140).astype(np.uint8)],
    ids=["transposed", "strided", "float32", "uint8"],
)
def test_captured_arrays_of_other_layouts_and_types(array):
    def use(n):
        value = array[n % 3, n % 2]
        return (
            value,
            value - value + value,
            value * 0.1,
            [float(x) for x in array[n % 3]],
            len(array),
        )

    check(use, NUMBERS, ODD_NUMBERS)
