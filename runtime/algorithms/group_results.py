"""Concatenates the small results that a user's function returns for each group of a Table.

Converting a result to Arrow costs tens of microseconds, whatever its size. Consecutive results with
the same *signature* are therefore kept unconverted, and then converted together. A signature
consists of the column names and, for each column, its array type or the fact that it has plain
Python values.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import nested, tables
from mrgraph.data.batch import Batch
from mrgraph.data.columns import size_of
from mrgraph.data.sizes import list_size, object_size
from mrgraph.data.tracked import TrackedArray

_NUMPY_SCALAR_TYPES = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")
_NUMBER_TYPES = _NUMPY_SCALAR_TYPES | {bool, int, float, type(None)}
_TEXT_TYPES = frozenset({str, bytes})
_SCALAR_TYPES = _NUMBER_TYPES | _TEXT_TYPES
# The estimated memory overheads. A value takes a Python object and a reference to it.
_BYTES_PER_VALUE = 48
_BYTES_PER_ARRAY = 128
_BYTES_PER_ARROW_COLUMN = 512
# A large result is converted by itself, because concatenating it would only copy it again.
_MAX_PENDING_ROWS = 4096


class GroupResults:
    """A buffer of results. The caller should drain it whenever `is_full` is true."""

    def __init__(self, schema: pa.Schema | None, max_bytes: int) -> None:
        self._schema, self._max_bytes = schema, max_bytes
        self._nbytes = 0
        self._converted: list[Batch] = []
        # The signature of the pending results: an Arrow schema, or the list that `_add_dict`
        # builds.
        self._signature: Any = None
        self._pending: list[Any] = []
        # Arrow's `nbytes` is faster than `size_of`, but fails for some nested types.
        self._is_flat = True
        self.is_full = False

    def add(self, result: Any) -> None:
        """Adds one result. Lists and NumPy arrays are copied, as the function may reuse them."""
        if type(result) is pa.RecordBatch and result.num_rows <= _MAX_PENDING_ROWS:
            self._add_pending(result.schema, result)
            nbytes = result.nbytes if self._is_flat else sum(map(size_of, result.columns))
            self._nbytes += nbytes + _BYTES_PER_ARROW_COLUMN * result.num_columns
        elif type(result) is not dict or not self._add_dict(result):
            self._convert_pending()
            batch = tables.from_user(result, self._schema)
            self._converted.append(batch)
            self._nbytes += batch.nbytes + _BYTES_PER_ARROW_COLUMN * len(batch.columns)
        self.is_full = self._nbytes > self._max_bytes

    def drain(self) -> Iterator[Batch]:
        """Removes all results, and yields them as batches in the order in which they were added."""
        self._convert_pending()
        batches, self._converted, self._nbytes = self._converted, [], 0
        return chain.from_iterable(batch.pieces(8 * self._max_bytes) for batch in batches)

    def _add_dict(self, result: dict[str, Any]) -> bool:
        """Adds a dict of simple columns to the pending results, and returns whether it could.

        Any other dict needs the general conversion, which also reports what is wrong with it.
        """
        signature: list[Any] = [*result]
        parts: list[Any] = []
        nbytes = 0
        for value in result.values():
            value_type = type(value)
            if value_type in _NUMBER_TYPES:
                parts.append((value,))
                nbytes += _BYTES_PER_VALUE
            elif (value_type is np.ndarray or value_type is TrackedArray) and value.ndim:
                if len(value) > _MAX_PENDING_ROWS:
                    return False
                # The dtype is compared as a string, because a dtype object also equals None and
                # some type names.
                dtype = value.dtype.str
                signature.append((len(parts), dtype, value.shape[1:]))
                if value_type is TrackedArray:
                    signature.append((value.source, value.is_written))
                parts.append(value.copy())
                nbytes += object_size(value) if dtype == "|O" else _BYTES_PER_ARRAY + value.nbytes
            elif value_type in _TEXT_TYPES:
                parts.append((value,))
                nbytes += _BYTES_PER_VALUE + len(value)
            elif value_type is list and _SCALAR_TYPES.issuperset(map(type, value)):
                parts.append(tuple(value))
                nbytes += _BYTES_PER_VALUE + list_size(value)
            else:
                return False
        if len(set(map(len, parts))) != 1:
            return False
        self._add_pending(signature, parts)
        self._nbytes += nbytes
        return True

    def _add_pending(self, signature: Any, result: Any) -> None:
        """Adds a pending result. If its signature is new, the earlier ones are converted first."""
        if type(signature) is not type(self._signature) or signature != self._signature:
            self._convert_pending()
            self._signature = signature
            types = signature.types if isinstance(signature, pa.Schema) else ()
            self._is_flat = not any(nested.contains(type, pa.types.is_nested) for type in types)
        self._pending.append(result)

    def _convert_pending(self) -> None:
        """Concatenates the pending results and converts them into one batch."""
        pending, self._pending = self._pending, []
        if not pending:
            return
        if isinstance(self._signature, pa.Schema):
            joined = pa.concat_batches(pending)
        else:
            columns = map(_concat_column, zip(*pending, strict=True))
            joined = dict(zip(self._signature, columns, strict=False))
        self._converted.append(tables.from_user(joined, self._schema))


def _concat_column(parts: tuple[Any, ...]) -> Any:
    """Concatenates the parts of one column into a NumPy array if possible, or else a list."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    values = list(chain.from_iterable(parts))
    value_types = set(map(type, values))
    if len(value_types) == 1 and value_types <= _NUMPY_SCALAR_TYPES | {bool}:
        return np.array(values, value_types.pop())
    return values
