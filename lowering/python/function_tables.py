"""Emits the use of a captured list or dict of functions, such as a converter for each field.

Functions have no form in memory, so the items are read one by one, as those of a tuple are.
"""

import operator
from collections.abc import Callable

from mrgraph.lowering.python.captures import Capture
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.value_types import Static, Value, tuple_of


def _capture_of(value: Value, cls: type) -> Capture | None:
    type = value.type
    return type.capture if isinstance(type, Static) and type.cls is cls else None


def as_tuple(e: Emitter, value: Value) -> Value:
    """Returns the items of a list of functions as a tuple, and any other value as it is."""
    if not (capture := _capture_of(value, list)):
        return value
    return tuple_of([e.read(capture, n, operator.itemgetter(n)) for n in range(len(capture.value))])


def is_dict(value: Value) -> bool:
    return bool(_capture_of(value, dict))


def lookup(e: Emitter, table: Value, key: Value, if_missing: Callable[[], Value]) -> Value:
    capture, found = _capture_of(table, dict), e.join()
    assert capture

    def search(key: Value) -> Value:
        if not isinstance(key.type.cls, type) or key.type.cls.__hash__ is None or key.type.children:
            e.refuse("looks up a function by a {}", key)
        for name in capture.value:
            is_equal = e.truth(e.apply(operator.eq, key, e.constant(name)))
            e.jump_if(is_equal, found, e.read(capture, ("item", name), operator.itemgetter(name)))
        return if_missing()

    e.run_into(found, lambda: e.dispatch(key, search))
    return e.land(found)
