"""Compares compiled statements, calls and captured values with plain Python."""

# The functions under test use every way of writing a thing, and not only the best one.
# ruff: noqa: B007, E731, RET503, RET504, RUF021

import functools
import math
import operator

import numpy as np
import pytest
from captured_values import Box, clip, count_down, total_of
from differential import check, loaded
from edge_values import EDGE_INTS, EDGE_TEXTS, TEXTS

NUMBERS = [7, *range(-5, 30)]
ODD_NUMBERS = [*EDGE_INTS, True, 2.0, None]
FUNCTIONS, GENERATORS = [], []


def case(fn):
    FUNCTIONS.append(fn)
    return fn


def generator_case(fn):
    GENERATORS.append(fn)
    return fn


@case
def augmented_assignment(n):
    a = b = c = n
    a += 3
    a -= n // 2
    a *= 5
    a //= 2
    a %= 101
    a **= 2
    b &= 0xFF
    b <<= 3
    b |= 5
    b ^= a
    b >>= 1
    c /= 4
    return a, b, c


@case
def unpacking(n):
    a, (b, [c, d]), e = n, (n + 1, [n + 2, n + 3]), "e"
    a, b = b, a + b
    first, *middle, last = range(n % 5 + 1)
    x, y = str(n % 120)
    *rest, (p, q) = [(1, 2)] * (n % 3) + [(a, b)]
    return a, b, c, d, e, first, middle, last, x, y, rest, p, q


@case
def targets_are_assigned_from_left_to_right(n):
    xs, i = [0, 0, 0], 0
    i, xs[i] = n % 3, 5
    xs[i], i = 6, 0
    j = xs[j % 3] = n
    return xs, i, j


@case
def operands_are_evaluated_from_left_to_right(n):
    stack = [1, 2, 3, 4, 5, 6, 7, 8, n]
    table = {stack.pop(): stack.pop()}
    stack[stack.pop() % 2] = stack.pop()
    return table, stack.pop() - stack.pop(), len(stack), n + (n := 2) + n, stack


@case
def branches(n):
    if n < 0:
        kind = "negative"
    elif n == 0:
        return None
    elif n % 2:
        kind = "odd"
    else:
        kind = "even"
    if n != 4:
        return kind


@case
def short_circuits(n):
    seen = []

    def note(value):
        seen.append(value)
        return value

    chained = note(0) < note(n) < note(10) != note(n + 1)
    return chained, n and 12 // n, note(n % 2) or note(n % 3) and note(9), not n, seen


@case
def a_variable_changes_its_type(n):
    total = 0
    for i in range(n % 4):
        total += i / 2
    label = n
    if n % 3 == 0:
        label = "three"
    flag = n > 3
    if n % 2:
        flag += 1
    value = n
    value = str(value)
    return total, label, flag, value, max(total, 1)


@case
def types_travel_round_a_loop(n):
    a, b, c = 0, False, 0.5
    for _ in range(n % 5):
        a, b, c = b, c, a
    return a, b, c, a + b


@case
def optionals(n):
    best = previous = None
    gaps = []
    for x in [n % 7, 3, n % 5][: n % 4]:
        if best is None or x > best:
            best = x
        if previous is not None:
            gaps.append(x - previous)
        previous = x
    return best, gaps, best == 3, best or -1, best + 1 if n != 8 else best * 2


@case
def unbound_variables(n):
    if n % 5:
        x = 1
    for i in range(n % 7):
        pass
    return x, i


@case
def for_loops(n):
    found = []
    for i in range(n % 9):
        if i == 1:
            continue
        for j in range(i):
            if i * j == 6:
                break
            i += 1
        else:
            found.append(-i)
            if i > 9:
                break
            continue
        found.append(i)
    else:
        found.append(100)
    return found


@case
def while_loops(n):
    n, steps = n % 1000 + 1, 0
    while n != 1:
        steps += 1
        if steps > 15:
            break
        if n % 2:
            n = 3 * n + 1
            continue
        n //= 2
    else:
        steps = -steps
    while True:
        if (n := n // 3) < 2:
            return n, steps


@case
def an_integer_outgrows_64_bits_on_the_way(n):
    value = 1
    for _ in range(3):
        value = value * n + 1
    return value % 1000


@case
def a_list_changes_during_its_loop(n):
    queue, shrinking = [n % 20], list(range(n % 7))
    for x in queue:
        if x > 1:
            queue.append(x // 2)
            queue.append(x // 3)
    for x in shrinking:
        shrinking.remove(x)
    return queue, shrinking


@case
def an_iterator_is_used_up(n):
    items = iter(range(n % 8))
    first = next(items, None)
    for x in items:
        if x >= 2:
            break
    squares = (x * x for x in items)
    return first, list(squares), list(items)


@case
def a_generator_expression_is_lazy(n):
    scale, xs = 1, [1, 2]
    scaled = (x * scale for x in xs)
    xs.append(3)
    scale, xs = n, [9]
    return list(scaled)


@case
def a_comprehension_has_its_own_variables(n):
    x = last = n
    doubled = [(last := x * 2) for x in range(n % 3)]
    return x, last, doubled


@case
def stores_into_nested_containers(n):
    shared = [[0] * 2] * 2
    apart = [[0] * 2 for _ in range(2)]
    shared[0][n % 2] += n
    apart[0][n % 2] += n
    groups = {}
    for i in range(n % 6):
        groups.setdefault(i % 2, []).append(i)
    record = {"id": n, "tags": [], "old": 1.5}
    record["tags"].append("a")
    record["new"] = Box(n)
    record["new"].count -= 1
    del record["old"], apart[1][0]
    return shared, apart, groups, record


@case
def a_list_holds_several_types(n):
    items = [n, 0.5]
    items.append(None if n % 2 else True)
    items[0] += 1
    return items


@case
def containers_grow_large(n):
    xs, table, text = [], {}, ""
    for i in range(3000 + n % 3):
        xs.append(i)
        table[i * 7 % 1001] = i
        text += "ab"
    return xs[::500], len(table), table[n % 143 * 7], text[-5:], len(text)


@case
def exceptions_are_caught_by_class(n):
    try:
        value = [12 // (n % 7), int("5x"[: n % 3]), {1: 2, 2: 3}[n % 4]][n % 5]
    except ZeroDivisionError:
        value = -1
    except (TypeError, ValueError):
        value = -2
    except LookupError:
        value = -3
    else:
        value += 100
    return value


@case
def a_handler_sees_the_work_done_so_far(n):
    log, stage = [], 0
    for i in range(4):
        try:
            try:
                stage += 1
                log.append(10 // (n % 5 - i))
                stage += 10
                math.sqrt(n % 4 - i)
            except ArithmeticError:
                log.append(-1)
                continue
            else:
                log.append([1, 2][i])
        except IndexError:
            break
        except Exception:
            log.append(-2)
    return log, stage


def checked_root(n):
    if n < 0:
        raise ValueError(f"{n} is negative")
    return math.sqrt(n)


@case
def raising(n):
    try:
        root = checked_root(n - 3)
    except ValueError:
        if n == -1:
            raise
        if n == -2:
            raise KeyError(n) from None
        root = 0.0
    if n == 9:
        raise RuntimeError
    return root + checked_root(25 - n % 30)


@case
def library_errors_are_caught(n):
    count = 0
    try:
        count += max(range(n % 3))
    except ValueError:
        count += 10
    try:
        count += next(iter([1][: n % 2]))
    except StopIteration:
        count += 100
    try:
        count += math.exp(n % 40 * 30) > 1
    except OverflowError:
        count += 1000
    try:
        a, b = "x y z"[: n % 6].split()
        count += len(a + b)
    except ValueError:
        count += 10_000
    return count


@case
def overflow_of_64_bits_is_no_exception(n):
    try:
        return n * n + n
    except Exception:
        return -1


def shape(a, b=2, *rest, scale=1, shift=0.5):
    return (a + b + sum(rest)) * scale + shift, rest


@case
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


@case
def a_callee_changes_a_local_list(n):
    xs = []
    return append_twice(xs, n), xs


@case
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


@case
def recursion(n):
    def digits(value):
        return [value] if value < 10 else [*digits(value // 10), value % 10]

    return fibonacci(n % 12), is_even(n % 50), digits(abs(n))


ADD_TEN = functools.partial(operator.add, 10)
CLIP_TO_FIVE = functools.partial(clip, high=5)
ENDS = operator.itemgetter(0, -1)


@case
def partial_functions(n):
    local = functools.partial(shape, n, scale=3)
    return ADD_TEN(n), CLIP_TO_FIVE(n), CLIP_TO_FIVE(n, high=8), local(1, 2), ENDS(str(n))


@generator_case
def yields(n):
    if n == 3:
        return
    yield n
    for i in range(n % 4):
        if i == 2:
            return
        yield i * n
    yield -1


@generator_case
def yields_from(n):
    yield from count_down(n % 4)
    yield from [n, n + 1]
    yield from (x * 2 for x in range(n % 3))
    yield from ()


@generator_case
def yields_several_types(n):
    yield n
    yield n / 2
    yield None
    yield str(n), n


@generator_case
def yields_before_it_falls_back(n):
    yield 1
    yield 2
    yield n * n * 4 % 1000
    yield 10 // (n - 5)


@generator_case
def yields_a_list_and_then_changes_it(n):
    xs = []
    for i in range(n % 4):
        xs.append(i)
        yield xs


@generator_case
def yields_inside_try(n):
    for i in range(3):
        try:
            yield i
            yield 6 // (n % 3 - i)
        except ZeroDivisionError:
            yield -1


@generator_case
def stops_a_generator_early(n):
    def naturals():
        i = 0
        while True:
            yield i
            i += 1

    for i in naturals():
        if i > n % 4:
            break
        yield i, next(count_down(i + 1))


def name_of(fn):
    return fn.__name__


@pytest.mark.parametrize("fn", FUNCTIONS, ids=name_of)
def test_functions(fn):
    check(fn, NUMBERS, ODD_NUMBERS)


@pytest.mark.parametrize("fn", GENERATORS, ids=name_of)
def test_generators(fn):
    check(fn, NUMBERS, ODD_NUMBERS, verb="flat_map")


def test_assertions():
    # pytest rewrites the assertions of this file, so the function is in a file of its own.
    source = """
def checked(n):
    assert n != 3
    assert n % 10, f"{n} is round"
    try:
        assert n > 5, "small"
    except AssertionError:
        return 0
    return n
"""
    with loaded(source) as module:
        check(module.checked, NUMBERS, ODD_NUMBERS)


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
