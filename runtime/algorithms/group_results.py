"""Joins the many small batches that a function gives, one a group, before they are converted.

Converting a batch to Arrow costs tens of microseconds, whatever its size. So results of one *form*
(the same names, and for each column the same array type, or plain values) wait as they are.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import tables
from mrgraph.data.batch import Batch

_NUMPY_SCALARS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")
_NUMBERS = _NUMPY_SCALARS | {bool, int, float, type(None)}
_TEXTS = frozenset({str, bytes})
_SCALARS = _NUMBERS | _TEXTS
# A Python object and a reference to it.
_BYTES_PER_VALUE = 48
_BYTES_PER_ARRAY = 128
_BYTES_PER_ARROW_COLUMN = 512


class GroupResults:
    def __init__(self, schema: pa.Schema | None, max_bytes: int) -> None:
        self._schema, self._max_bytes = schema, max_bytes
        self._nbytes = 0
        self._converted: list[Batch] = []
        # An Arrow schema, or what `_add_dict` makes.
        self._form: Any = None
        self._waiting: list[Any] = []
        self.is_full = False

    def add(self, result: Any) -> None:
        """Copies what the function might write to again."""
        if type(result) is pa.RecordBatch:
            self._wait(result.schema, result)
            self._nbytes += result.nbytes + _BYTES_PER_ARROW_COLUMN * result.num_columns
        elif type(result) is not dict or not self._add_dict(result):
            self._convert()
            batch = tables.from_user(result, self._schema)
            self._converted.append(batch)
            self._nbytes += batch.nbytes + _BYTES_PER_ARROW_COLUMN * len(batch.columns)
        self.is_full = self._nbytes > self._max_bytes

    def drain(self) -> Iterator[Batch]:
        self._convert()
        batches, self._converted, self._nbytes = self._converted, [], 0
        return chain.from_iterable(batch.pieces(8 * self._max_bytes) for batch in batches)

    def _add_dict(self, result: dict[str, Any]) -> bool:
        """False if it needs the general conversion, which also explains what is wrong with it."""
        form: list[Any] = [*result]
        parts: list[Any] = []
        nbytes = 0
        for value in result.values():
            kind = type(value)
            if kind in _NUMBERS:
                parts.append((value,))
                nbytes += _BYTES_PER_VALUE
            elif kind is np.ndarray and value.ndim:
                # By its text: a dtype equals None and some names.
                form.append((len(parts), value.dtype.str, value.shape[1:]))
                parts.append(value.copy())
                nbytes += _BYTES_PER_ARRAY + value.nbytes
            elif kind in _TEXTS:
                parts.append((value,))
                nbytes += _BYTES_PER_VALUE + len(value)
            elif kind is list and _SCALARS.issuperset(map(type, value)):
                parts.append(tuple(value))
                nbytes += _BYTES_PER_VALUE * (len(value) + 1)
            else:
                return False
        if len(set(map(len, parts))) != 1:
            return False
        self._wait(form, parts)
        self._nbytes += nbytes
        return True

    def _wait(self, form: Any, result: Any) -> None:
        if type(form) is not type(self._form) or form != self._form:
            self._convert()
            self._form = form
        self._waiting.append(result)

    def _convert(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        if isinstance(self._form, pa.Schema):
            joined = pa.concat_batches(waiting)
        else:
            columns = map(_joined, zip(*waiting, strict=True))
            joined = dict(zip(self._form, columns, strict=False))
        self._converted.append(tables.from_user(joined, self._schema))


def _joined(parts: tuple[Any, ...]) -> Any:
    if type(parts[0]) is np.ndarray:
        return np.concatenate(parts)
    values = list(chain.from_iterable(parts))
    kinds = set(map(type, values))
    if len(kinds) == 1 and kinds <= _NUMPY_SCALARS | {bool}:
        return np.array(values, kinds.pop())
    return values
