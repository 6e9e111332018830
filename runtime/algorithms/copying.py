"""Tells whether rows may be replaced by copies, as they are when they move to another rank."""

import io
import pickle
import sys
from enum import Enum
from itertools import islice
from types import BuiltinFunctionType, FunctionType
from typing import Any

from mrgraph.data import pickling
from mrgraph.data.batch import Batch

# These are pickled by name, so their copies are the same objects.
_NAMED_TYPES = (type, FunctionType, BuiltinFunctionType, Enum)


class _IdentityFinder(pickle.Pickler):
    """Collects the objects that are compared by identity."""

    def __init__(self, found: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(), protocol=5, buffer_callback=lambda _: False)
        self._found = found

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _NAMED_TYPES):
            # An empty tuple stands in, so that a local class or a lambda does not raise here.
            return NotImplemented if value is tuple else (tuple, ())
        equals: object = type(value).__eq__
        # Compiled functions have various types, and are pickled by name too.
        if equals is object.__eq__ and not hasattr(value, "__qualname__"):
            self._found[id(value)] = value
        return NotImplemented


def can_be_copied(batch: Batch, max_rows: int | None = None, keeps_identity: bool = True) -> bool:
    """Returns whether the first rows survive pickling, and no program could tell the copies apart.

    It could if an object is compared by identity and something else refers to it too, as to a
    sentinel. A new instance of an ordinary class has only the one reference from its row. That is
    checked only with `keeps_identity`.
    """
    found: dict[int, Any] = {}
    try:
        for column in batch.columns.values():
            if isinstance(column, list):
                _try_copying(list(islice(column, max_rows)), found if keeps_identity else None)
    except Exception:
        return False
    holder = [object()]
    found[0] = holder[0]
    *counts, with_one_holder = map(sys.getrefcount, found.values())
    return max(counts, default=0) <= with_one_holder


def _try_copying(values: list[Any], found: dict[int, Any] | None) -> None:
    data, buffers = pickling.dumps_out_of_band(values)
    pickle.loads(data, buffers=buffers)
    if found is not None:
        _IdentityFinder(found).dump(values)
