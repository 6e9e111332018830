"""The operators and methods of lists, tuples and ranges."""

import operator
from typing import Any

from mrgraph.lowering.python.prelude.intrinsics import fall_back, is_same, move, shrink


def range_length(start: int, stop: int, step: int) -> Any:
    if step > 0:
        return (stop - start - 1) // step + 1 if start < stop else 0
    return (start - stop - 1) // -step + 1 if stop < start else 0


def range_contains(start: int, stop: int, step: int, item: Any) -> Any:
    if not isinstance(item, int):
        return item in iter(range(start, stop, step))
    is_within = start <= item < stop if step > 0 else stop < item <= start
    return is_within and (item - start) % step == 0


def _clamped(index: Any, length: int, low: int, high: int) -> Any:
    position = operator.index(index)
    if position < 0:
        position += length
        return low if position < 0 else position
    return high if position > high else position


def slice_range(length: int, start: Any, stop: Any, step: Any) -> Any:
    """Returns the positions that a slice selects."""
    stride = 1 if step is None else operator.index(step)
    low = -1 if stride < 0 else 0
    high = length + low
    first = (high if stride < 0 else low) if start is None else _clamped(start, length, low, high)
    last = (low if stride < 0 else high) if stop is None else _clamped(stop, length, low, high)
    return range(first, last, stride)


def sliced(sequence: Any, start: Any, stop: Any, step: Any) -> Any:
    return [sequence[position] for position in slice_range(len(sequence), start, stop, step)]


def sliced_range(numbers: Any, start: Any, stop: Any, step: Any) -> Any:
    positions = slice_range(len(numbers), start, stop, step)
    first, stride = numbers.start, numbers.step
    return range(
        first + positions.start * stride, first + positions.stop * stride, positions.step * stride
    )


def assign_slice(items: Any, start: Any, stop: Any, step: Any, iterable: Any) -> None:
    length = len(items)
    positions = slice_range(length, start, stop, step)
    replacement = list(iterable)
    if len(items) != length:
        fall_back()
    if step is None or step == 1:
        replacement += items[positions.start + len(positions) :]
        shrink(items, positions.start)
        items += replacement
    elif len(positions) == len(replacement):
        for position, item in zip(positions, replacement):  # noqa: B905
            items[position] = item
    else:
        raise ValueError


def delete_slice(items: Any, start: Any, stop: Any, step: Any) -> None:
    positions = slice_range(len(items), start, stop, step)
    kept = 0
    for position, item in enumerate(items):
        if position not in positions:
            items[kept] = item
            kept += 1
    shrink(items, kept)


def first_items(iterable: Any, limit: int) -> Any:
    items = []
    for item in iterable:
        items.append(item)
        if len(items) == limit:
            break
    return items


def concatenated(first: Any, second: Any) -> Any:
    items = list(first)
    for item in second:
        items.append(item)
    return items


def repeated(sequence: Any, times: int) -> Any:
    return [item for _ in range(times if sequence else 0) for item in sequence]


def repeat_in_place(items: Any, times: Any) -> None:
    items[:] = items * times


def equal(first: Any, second: Any) -> Any:
    if len(first) != len(second):
        return False
    for left, right in zip(first, second):  # noqa: B905, SIM110
        if not is_same(left, right):
            return False
    return True


def compare(function: Any, first: Any, second: Any) -> Any:
    for left, right in zip(first, second):  # noqa: B905
        if not is_same(left, right):
            return function(left, right)
    return function(len(first), len(second))


def extend(items: Any, iterable: Any, /) -> None:
    if isinstance(iterable, list):  # It may be the list itself.
        for position in range(len(iterable)):
            items.append(iterable[position])
    else:
        for item in iterable:
            items.append(item)


def insert(items: Any, index: Any, item: Any, /) -> None:
    length = len(items)
    position = _clamped(index, length, 0, length)
    items.append(item)
    move(items, length, position)


def pop(items: Any, index: Any = -1, /) -> Any:
    item = items[index]
    last = len(items) - 1
    position = operator.index(index)
    if position != -1:
        move(items, position + last + 1 if position < 0 else position, last)
    shrink(items, last)
    return item


def remove(items: Any, wanted: Any, /) -> None:
    pop(items, index(items, wanted))


def index(sequence: Any, wanted: Any, /, *bounds: Any) -> Any:
    if not bounds:
        for position, item in enumerate(sequence):
            if is_same(item, wanted):
                return position
        raise ValueError
    start, stop = (*bounds, len(sequence)) if len(bounds) == 1 else bounds
    for position in slice_range(len(sequence), operator.index(start), operator.index(stop), None):
        if is_same(sequence[position], wanted):
            return position
    raise ValueError


def count(sequence: Any, wanted: Any, /) -> Any:
    found = 0
    for item in sequence:
        found += is_same(item, wanted)
    return found


def reverse(items: Any, /) -> None:
    shrink(items, len(items))  # This refuses a list that the function must not change.
    for position in range(len(items) // 2):
        items[position], items[-1 - position] = items[-1 - position], items[position]


def copy(items: Any, /) -> Any:
    return list(items)


def clear(items: Any, /) -> None:
    shrink(items, 0)


def concat(first: Any, second: Any, /) -> Any:
    if not isinstance(first, str | bytes | list | tuple):
        fall_back()
    return first + second
