"""Compares compiled statements and generators with plain Python."""

# The functions under test use every way of writing a thing, and not only the best one.
# ruff: noqa: B007, RET503, RUF021

import math

import pytest
from captured_values import Box, count_down
from differential import check, loaded
from edge_values import NUMBERS, ODD_NUMBERS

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
