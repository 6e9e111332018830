"""Reads gzip-compressed HDF5 datasets with zlib-ng, in about half the time that HDF5 takes."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from mrgraph.runtime.io.sources.hdf5_files import filters_of, import_h5py

# The codes of HDF5's filters. Shuffling stores the first bytes of all values, then the second ones.
_DEFLATE, _SHUFFLE = 1, 2
# A smaller chunk would take longer in Python than it saves.
_MIN_CHUNK_BYTES = 16 << 10


def row_reader(dataset: Any) -> Callable[[slice], NDArray[Any]]:
    """Returns the fastest function that gives `dataset[start:stop]`."""
    codes, dtype = list(filters_of(dataset)), dataset.dtype
    if (
        codes in ([_DEFLATE], [_SHUFFLE, _DEFLATE])
        and dtype.kind in "iuf"
        and math.prod(dataset.chunks) * dtype.itemsize >= _MIN_CHUNK_BYTES
        # The stored bytes are NumPy's, and no newer ones wait in HDF5's cache.
        and dataset.id.get_type() == import_h5py().h5t.py_create(dtype)
        and dataset.file.mode == "r"
    ):
        return partial(_read_rows, dataset, _SHUFFLE in codes)
    return dataset.__getitem__  # type: ignore[no-any-return]


def _read_rows(dataset: Any, is_shuffled: bool, rows: slice) -> NDArray[Any]:
    chunk_shape, dtype = dataset.chunks, dataset.dtype
    bounds = [(rows.start, rows.stop), *((0, length) for length in dataset.shape[1:])]
    values = np.empty([high - low for low, high in bounds], dtype)
    axes = [_overlaps(*bound, step) for bound, step in zip(bounds, chunk_shape, strict=True)]
    size = math.prod(chunk_shape) * dtype.itemsize
    for overlaps in itertools.product(*axes):
        corner, source, target = zip(*overlaps, strict=True)
        if (data := _inflated(dataset, corner, size)) is None:
            return dataset[rows]  # type: ignore[no-any-return]
        if is_shuffled:
            planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, *chunk_shape)
            value_bytes = values[..., None].view(np.uint8)[target]
            for index, plane in enumerate(planes):
                value_bytes[..., index] = plane[source]
        else:
            values[target] = np.frombuffer(data, dtype).reshape(chunk_shape)[source]
    return values


def _overlaps(low: int, high: int, step: int) -> list[tuple[int, slice, slice]]:
    """Returns each chunk's start along one axis, and the rows it shares with a range, in both."""
    starts = range(low - low % step, high, step) if low < high else ()
    spans = ((start, max(start, low), min(start + step, high)) for start in starts)
    return [(at, slice(a - at, b - at), slice(a - low, b - low)) for at, a, b in spans]


def _inflated(dataset: Any, corner: tuple[int, ...], size: int) -> bytes | None:
    """Returns None for a chunk that is missing, unfiltered or damaged, which HDF5 must read."""
    try:
        skipped_filters, stored = dataset.id.read_direct_chunk(corner)
        data = zlib_ng.decompress(stored, bufsize=size)
    except (OSError, RuntimeError, zlib_ng.error):  # type: ignore[misc]
        return None
    return data if len(data) == size and not skipped_filters else None
