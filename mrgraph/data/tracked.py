"""NumPy arrays that remember their Arrow column, so that nulls and types survive a user's function.

NumPy has no nulls, zones, categories or nested types. A column that has any of them is given to the
function as a `TrackedArray`. Indexing and copying keep that class, so rows that are handed back
regain their nulls and their type, under any name. What the function computes is a plain array.
"""

from __future__ import annotations

import contextlib
import functools
import io
import math
import pickle
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import arrays, categories, columns, nested, promotion
from mrgraph.data.batch import Batch

# The bits of the quiet NaN that stands for null, by the float's size in bytes. No arithmetic on
# numbers gives this NaN, so it can be told from those that the column has or the function writes.
# A cast between 4 and 8 bytes turns the one into the other.
_NULL_BITS = {2: 0x7EA5, 4: 0x7FD4_B5A5, 8: 0x7FFA_96B4_A000_0000}
# The types that NumPy gives back as they were, even with nulls, and those that it does without.
_KEPT_WITH_NULLS = (pa.types.is_date32, pa.types.is_duration, pa.types.is_integer)
_KEPT = (pa.types.is_floating, pa.types.is_string, pa.types.is_binary, pa.types.is_boolean)
_TEXT = {type.id for type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())}


class TrackedArray(np.ndarray[Any, Any]):
    """Some of the values of `source`, in any order, perhaps with others written over them.

    Without a source, it holds floats among which nulls may have been copied.
    """

    __slots__ = ("is_written", "source")
    source: Source | None
    is_written: bool

    def __array_finalize__(self, parent: Any) -> None:
        if type(parent) is TrackedArray:
            self.source, self.is_written = parent.source, parent.is_written
        else:
            self.source, self.is_written = None, False

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = options.pop("out", ())
        for target in inputs[:1] if method == "at" else targets:
            if type(target) is TrackedArray:
                target.is_written = True
        options = {name: _plain(option) for name, option in options.items()}
        if targets:
            options["out"] = tuple(map(_plain, targets))
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if isinstance(result, np.ndarray) and result.ndim and _can_have_nulls(result):
            _forget_nulls(result)  # Arithmetic passes a NaN's bits on.
        elif isinstance(result, np.floating) and result != result:
            result = type(result)(np.nan)
        return targets[0] if len(targets) == 1 else result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function is np.copy or (
            function is np.concatenate
            and all(getattr(part, "source", None) is self.source for part in args[0])
        ):
            result = tracked(result, self.source)
            result.is_written = self.is_written
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        self.is_written = True
        super().__setitem__(index, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if type(value) is TrackedArray else value


def tracked(values: NDArray[Any], source: Source | None) -> TrackedArray:
    view = values.view(TrackedArray)
    view.source = source
    return view


class Source:
    """An Arrow column, and the values that a user's function was given for it."""

    def __init__(self, name: str, column: pa.Array) -> None:
        self._name, self._column = name, column
        self._elements = _innermost_elements(column)
        self.is_text = self._elements.type.id in _TEXT
        if pa.types.is_floating(column.type):
            values = columns.numpy_view(column)
        else:
            values = arrays.to_numpy(name, column)
        if _can_have_nulls(values):
            values = values.copy()
            _forget_nulls(values)
            nulls = _null_rows(nested.storage(self._elements))
            _bits(values).reshape(-1)[nulls] = _NULL_BITS[values.itemsize]
            values.flags.writeable = False
        self.values = values

    def restore(self, values: NDArray[Any], is_written: bool) -> pa.Array:
        """Converts values that came from this column, with its type as far as they allow."""
        if values.dtype != self.values.dtype:
            return _with_nulls(values)
        flat = values.reshape(-1)
        if flat.dtype == object:
            array = self._restore_objects(flat, is_written)
        else:
            array = self._restore_numbers(flat, is_written)
        for axis in reversed(range(1, values.ndim)):
            array = arrays.as_vectors(array, math.prod(values.shape[:axis]), values.shape[axis])
        if values.shape[1:] == self.values.shape[1:] and array.type != self._column.type:
            return _with_outer_types(array, self._column.type)
        return array

    def _restore_numbers(self, values: NDArray[Any], is_written: bool) -> pa.Array:
        array, type = _with_nulls(values), self._elements.type
        if categories.is_categories(type):
            return self._as_categories(array.view(type.storage_type), is_written)
        return array.view(type)

    def _as_categories(self, values: pa.Array, is_written: bool) -> pa.Array:
        """Returns plain values if any may be new, so that all batches get the same type."""
        if not is_written:
            with contextlib.suppress(ValueError):
                return promotion.cast(values, self._elements.type)
        return values

    def _restore_objects(self, values: NDArray[Any], is_written: bool) -> pa.Array:
        """Finds the row of each object by its identity, and takes those rows from the column."""
        type = self._elements.type
        if self.is_text and not is_written:  # Equal text is the same, so no search is needed.
            with contextlib.suppress(TypeError, ValueError):
                return arrays.to_arrow(pa.array(values, type))
        if is_written and categories.is_categories(type):
            type = type.storage_type
        found = list(map(self._rows_by_id.get, map(id, values)))
        if None not in found and self._are_intact(rows := np.array(found, np.uint32)):
            return promotion.cast(columns.take(self._elements, rows), type)
        inferred = arrays.to_arrow(values)
        # The type is kept if it holds the new values too, so that all batches are likely to agree.
        with contextlib.suppress(TypeError, ValueError, NotImplementedError):
            promotion.common_type(self._name, [inferred.type, type])
            converted = promotion.cast(inferred, type)
            if promotion.has_null_type(inferred.type):
                return converted if promotion.filled(inferred.type, type) == type else inferred
            if promotion.cast(converted, inferred.type).equals(inferred):
                return converted
        return inferred

    @functools.cached_property
    def _rows_by_id(self) -> dict[int, int]:
        flat = self.values.reshape(-1)
        return dict(zip(map(id, flat), range(len(flat)), strict=True)) | {id(None): columns.NO_ROW}

    def _are_intact(self, rows: columns.Rows) -> bool:
        """Returns whether the function has left the lists and dicts in these rows as they were."""
        if not nested.contains(self._elements.type, pa.types.is_nested):
            return True
        rows = rows[rows != columns.NO_ROW]
        objects = self.values.reshape(-1)[rows].tolist()
        if all(map(_is_constant_array, objects)):
            return True
        return _pickled(objects) == _pickled(self._fresh_values[rows].tolist())

    @functools.cached_property
    def _fresh_values(self) -> NDArray[Any]:
        return arrays.to_numpy(self._name, self._column).reshape(-1)


def _innermost_elements(column: pa.Array) -> pa.Array:
    """Returns the array that has one value for each element of the column's NumPy array."""
    inner = column
    while nested.is_extension(inner.type):
        inner = inner.storage
    is_vector = pa.types.is_fixed_size_list(inner.type)
    return _innermost_elements(arrays.elements(inner)) if is_vector else column


def _with_outer_types(vectors: pa.Array, type: pa.DataType) -> pa.Array:
    """Gives vectors the extension types and field details of `type`, if their elements fit it."""
    is_same = _innermost_elements(vectors).type == _innermost_elements(pa.nulls(0, type)).type
    return vectors.view(type) if is_same else vectors


def _bits(floats: NDArray[Any]) -> NDArray[Any]:
    return floats.view(f"u{floats.itemsize}")


def _can_have_nulls(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and values.dtype.isnative and values.itemsize in _NULL_BITS


def _null_rows(array: pa.Array) -> NDArray[np.intp]:
    if not array.null_count:
        return np.empty(0, np.intp)
    valid = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return np.flatnonzero(valid[array.offset : array.offset + len(array)] == 0)


def _forget_nulls(floats: NDArray[Any]) -> None:
    """Replaces each NaN that stands for null by an ordinary one."""
    floats[np.nonzero(_bits(floats) == _NULL_BITS[floats.itemsize])] = np.nan


def _with_nulls(values: NDArray[Any]) -> pa.Array:
    """Converts an array, with a null for each NaN that stands for one."""
    if not _can_have_nulls(values):
        return arrays.to_arrow(values)
    if values.ndim > 1:
        flat = _with_nulls(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return arrays.as_vectors(flat, len(values), values.shape[1])
    array = arrays.to_arrow(values)
    valid = np.packbits(_bits(values) != _NULL_BITS[values.itemsize], bitorder="little")
    return pa.Array.from_buffers(array.type, len(array), [pa.py_buffer(valid), array.buffers()[1]])


def _is_constant_array(value: Any) -> bool:
    return type(value) is np.ndarray and not value.flags.writeable and not value.dtype.hasobject


def _pickled(value: Any) -> bytes:
    """Returns a pickle that depends on the value alone, and not on which objects it shares."""
    pickler = pickle.Pickler(file := io.BytesIO(), 4)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()


def _needs_tracking(column: pa.Array) -> bool:
    type = column.type
    if pa.types.is_fixed_size_list(type):
        return not type.value_field.nullable or _needs_tracking(arrays.elements(column))
    if any(test(type) for test in _KEPT):
        return bool(column.null_count)
    return (
        bool(type.tz)
        if pa.types.is_timestamp(type)
        else not any(test(type) for test in _KEPT_WITH_NULLS)
    )


def to_numpy(name: str, column: pa.Array) -> NDArray[Any]:
    """Converts a column to a read-only NumPy array, which is tracked if it needs to be."""
    if not _needs_tracking(column):
        return arrays.to_numpy(name, column)
    source = Source(name, column)
    return tracked(source.values, source)


def to_arrow(values: TrackedArray) -> pa.Array:
    plain = values.view(np.ndarray)
    if values.source is None:
        return _with_nulls(plain)
    return values.source.restore(plain, values.is_written)


def names_in(result: Any) -> list[str]:
    """Returns the names of the tracked columns in a function's result."""
    items = result.items() if isinstance(result, Mapping) else ()
    return [name for name, value in items if type(value) is TrackedArray and not value.is_written]


def any_in(batch: Batch) -> bool:
    """Returns whether any of the batch's columns needs to be tracked."""
    return any(map(_needs_tracking, batch.columns.values()))


def call(fn: Callable[[Any], Any], given: dict[str, Any], keys: Collection[str] = ()) -> Any:
    """Calls a user's function, and returns its `recognized` result."""
    return recognized(fn(dict(given)), given, keys)  # The function may modify the dict.


def recognized(result: Any, given: dict[str, Any], keys: Collection[str] = ()) -> Any:
    """Tracks the given columns that a function's result has without their class.

    `keys` are the key columns, if `given` is a group.
    """
    if isinstance(result, pa.Table | pa.RecordBatch):
        # Equal names are left for the caller to refuse.
        named = dict(zip(result.column_names, result.columns, strict=True))
        result = named if len(named) == result.num_columns else result
    if type(result) is not dict and not isinstance(result, Mapping):
        return result
    found = dict(result)
    for name, value in result.items():
        if type(value) is np.ndarray:
            found[name] = _recognized_array(value, given)
        elif isinstance(value, pa.Array | pa.ChunkedArray):
            if pa.types.is_floating(value.type) and not value.null_count:
                found[name] = _recognized_array(value.to_numpy(zero_copy_only=False), given)
        elif keys and type(column := given.get(name)) is TrackedArray:
            found[name] = _recognized_scalar(value, column, name in keys)
    return found


def _recognized_array(values: NDArray[Any], given: dict[str, Any]) -> NDArray[Any]:
    if type(base := values.base) is TrackedArray:
        return tracked(values, base.source)  # `np.asarray` gives such a view.
    if values.ndim and _can_have_nulls(values):
        # A null float may have been copied into any array, as `np.where` does.
        for column in given.values():
            if type(column) is TrackedArray and column.dtype.kind == "f":
                return tracked(values, None)
    return values


def _recognized_scalar(value: Any, given: TrackedArray, is_key: bool) -> Any:
    """A scalar cannot be tracked, so a group's key or time is known by its name and its class."""
    item = value[0] if type(value) is list and len(value) == 1 else value
    if given.ndim > 1 or item is None or (given.source and given.source.is_text):
        return value
    if given.dtype == object:
        return given[:1] if is_key and item is given[0] else value
    if isinstance(item, np.generic) and item.dtype == given.dtype:
        if is_key and item.tobytes() == given[:1].tobytes():
            return given[:1]
        if isinstance(item, np.datetime64):
            return tracked(np.array([item]), given.source)
    return value
