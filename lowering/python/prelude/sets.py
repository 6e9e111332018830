"""The operators and methods of sets.

Of two equal items, such as 1 and 1.0, a result keeps the one that CPython keeps.
"""

from typing import Any

from mrgraph.lowering.python.prelude.intrinsics import discard, in_any_order, lose_order


def _as_set(iterable: Any) -> Any:
    return iterable if isinstance(iterable, set | frozenset) else collected(iterable)


def collected(iterable: Any) -> Any:
    items: Any = set()
    update(items, iterable)
    return items


def update(items: Any, iterable: Any, /) -> None:
    if isinstance(iterable, set | frozenset | dict):  # CPython makes room for them all at once.
        lose_order(items)
    for item in in_any_order(iterable):
        items.add(item)


def union(first: Any, second: Any, /) -> Any:
    items = collected(first)
    update(items, second)
    return items


def intersection(first: Any, second: Any, /) -> Any:
    items: Any = set()
    lose_order(items)
    if isinstance(second, set | frozenset) and len(second) > len(first):
        first, second = second, first
    elif not isinstance(second, set | frozenset):
        second = list(second)
    for item in in_any_order(second):
        if item in first:
            items.add(item)
    return items


def difference(first: Any, second: Any, /) -> Any:
    excluded = _as_set(second)
    items = {item for item in in_any_order(first) if item not in excluded}
    lose_order(items)
    return items


def symmetric_difference(first: Any, second: Any, /) -> Any:
    other = _as_set(second)
    items = difference(first, other)
    update(items, difference(other, first))
    return items


def _replace(items: Any, others: Any) -> None:
    items.clear()
    update(items, others)


def intersection_update(items: Any, other: Any, /) -> None:
    _replace(items, intersection(items, other))


def difference_update(items: Any, other: Any, /) -> None:
    _replace(items, difference(items, other))


def symmetric_difference_update(items: Any, other: Any, /) -> None:
    _replace(items, symmetric_difference(items, other))


def remove(items: Any, item: Any, /) -> None:
    if not discard(items, item):
        raise KeyError


def discard_item(items: Any, item: Any, /) -> None:
    discard(items, item)


def issubset(first: Any, second: Any, /) -> Any:
    other = _as_set(second)
    return all(item in other for item in in_any_order(first))


def issuperset(first: Any, second: Any, /) -> Any:
    return all(item in first for item in in_any_order(second))


def isdisjoint(first: Any, second: Any, /) -> Any:
    return not any(item in first for item in in_any_order(second))


def equal(first: Any, second: Any) -> Any:
    return len(first) == len(second) and issubset(first, second)


def compare(function: Any, first: Any, second: Any) -> Any:
    if not function(len(first), len(second)):
        return False
    return issubset(first, second) if function(0, 1) else issubset(second, first)
