"""Converts between NumPy and Arrow. Arrow's own conversions import pandas, which is slow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]


def to_arrow(values: NDArray[Any], is_valid: Flags | None = None) -> pa.Array:
    """Returns numbers as an Arrow array, with a null for each NaN and each invalid value."""
    if is_valid is None and values.dtype.kind == "f":
        is_valid = ~np.isnan(values)
    bitmap = None
    if is_valid is not None and not is_valid.all():
        bitmap = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: pa.Array, dtype: Any, null: Any = None) -> NDArray[Any]:
    """Returns an Arrow array of that type of numbers, with `null` for each null."""
    values = np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset :][: len(array)]
    if not array.null_count:
        return values
    return np.where(to_numpy(pc.is_valid(array).cast(pa.uint8()), np.uint8), values, null)


def take(array: pa.Array, rows: Integers, is_valid: Flags | None = None) -> pa.Array:
    return array.take(to_arrow(rows, is_valid))


def sorted_codes(texts: pa.Array) -> Integers:
    """Returns the rank of each text among the distinct texts."""
    encoded = pc.dictionary_encode(texts)
    ranks = np.argsort(to_numpy(pc.sort_indices(encoded.dictionary), np.uint64))
    codes: Integers = ranks[to_numpy(encoded.indices, np.int32)]
    return codes


def sort_order(*keys: NDArray[Any]) -> Integers:
    """Returns the order that sorts by the keys, of which the first counts most. NaN is last."""
    varied = [key for key in keys if not (key == key[0]).all()] or keys[:1]
    return np.lexsort(varied[::-1])


def run_bounds(*keys: NDArray[Any]) -> Integers:
    """Returns where each run of equal keys starts, followed by the number of keys."""
    is_bound = np.zeros(len(keys[0]) + 1, bool)
    is_bound[[0, -1]] = True
    for key in keys:
        is_bound[1:-1] |= key[1:] != key[:-1]
    return np.flatnonzero(is_bound)


def run_numbers(bounds: Integers) -> Integers:
    """Returns the number of each item's run."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
