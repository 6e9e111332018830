"""The functions that consume or wrap any iterable."""

import math
import operator
import sys
from typing import Any

from mrgraph.lowering.python.prelude.intrinsics import (
    ABSENT,
    ask_python,
    fall_back,
    in_any_order,
    is_same,
    sort_by,
    unbound,
)

# From 3.12 on, `sum` carries the rounding errors of floats. From 3.14 on, of integers too.
_COMPENSATES_FLOATS = sys.version_info >= (3, 12)
_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)


def contains(iterable: Any, wanted: Any) -> Any:
    for item in iterable:  # noqa: SIM110
        if is_same(item, wanted):
            return True
    return False


def any_true(iterable: Any, /) -> Any:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(iterable: Any, /) -> Any:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def total(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        fall_back()
    if _COMPENSATES_FLOATS and (type(start) is int or type(start) is float):
        return _compensated_total(iterable, start)
    result = start
    for item in iterable:
        result = result + item
    return result


def _compensated_total(iterable: Any, result: Any) -> Any:
    """Neumaier's summation, which starts once the sum is a float and ends at any other type."""
    error = 0.0
    for item in iterable:
        if type(result) is not float:
            result = result + item
        elif type(item) is float or (_COMPENSATES_INTEGERS and isinstance(item, int)):
            term = float(item)
            rounded = result + term
            if abs(result) >= abs(term):
                error += (result - rounded) + term
            else:
                error += (term - rounded) + result
            result = rounded
        elif isinstance(item, int):
            result = result + item
        else:
            result = _corrected(result, error) + item
    return _corrected(result, error) if type(result) is float else result


def _corrected(result: Any, error: float) -> Any:
    return result + error if error != 0.0 and math.isfinite(error) else result


def product(iterable: Any, /, *, start: Any = 1) -> Any:
    result = start
    for item in iterable:
        result = result * item
    return result


def exact_total(iterable: Any, /) -> Any:
    items = []
    for item in iterable:
        if not math.isfinite(item) or abs(item) > 1e300:  # Then the sum may fail before the end.
            fall_back()
        items.append(item)
    return ask_python(float, math.fsum, items)


def reduce(function: Any, iterable: Any, initial: Any = ABSENT, /) -> Any:
    is_empty = initial is ABSENT
    result = unbound() if initial is ABSENT else initial
    for item in iterable:
        result = item if is_empty else function(result, item)
        is_empty = False
    if is_empty:
        fall_back()
    return result


def _extreme(is_better: Any, arguments: Any, key: Any, default: Any) -> Any:
    if len(arguments) != 1 and (default is not ABSENT or not arguments):
        fall_back()
    iterable = arguments[0] if len(arguments) == 1 else arguments
    best = unbound()
    best_key = unbound()
    is_empty = True
    for item in iterable:
        item_key = item if key is None else key(item)
        if is_empty or is_better(item_key, best if key is None else best_key):
            best = item
            if key is not None:
                best_key = item_key
        is_empty = False
    if not is_empty:
        return best
    if default is ABSENT:
        raise ValueError
    return default


def smallest(*arguments: Any, key: Any = None, default: Any = ABSENT) -> Any:
    return _extreme(operator.lt, arguments, key, default)


def largest(*arguments: Any, key: Any = None, default: Any = ABSENT) -> Any:
    return _extreme(operator.gt, arguments, key, default)


def sort(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    if key is None:
        sort_by(items, items, reverse)
        return
    # The list is empty while the keys are computed.
    unsorted = list(items)
    items.clear()
    try:
        keys = [key(item) for item in unsorted]
    except BaseException:
        fall_back()
    if items:
        fall_back()
    items += unsorted
    sort_by(items, keys, reverse)


def sorted_list(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    # The items of a set all differ, so without a key no order among them is kept.
    items = list(in_any_order(iterable) if key is None else iterable)
    sort_by(items, items if key is None else [key(item) for item in items], reverse)
    return items


def kept(function: Any, iterable: Any) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def backward(sequence: Any, length: int) -> Any:
    for position in range(length - 1, -1, -1):
        if position >= len(sequence):
            return
        yield sequence[position]


def keep_extreme(extreme: Any, key: Any, state: Any, value: Any) -> Any:
    """Folds with `min` or `max`. Only the interpreter's accumulator can handle a state of NaN."""
    state_key = state if key is None else key(state)
    if not is_same(state_key, state_key):
        fall_back()
    return extreme(state, value, key=key)


def identity(value: Any) -> Any:
    return value
