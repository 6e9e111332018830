"""Reads HDF5 datasets that have gzip or LZF compression, in about half the time that HDF5 takes."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from mrgraph._kernels import chunk_filters
from mrgraph.runtime.io.sources.hdf5_files import filters_of, import_h5py

# The codes of HDF5's filters. Shuffling stores the first bytes of all values, then the second ones.
_DEFLATE, _SHUFFLE, _LZF = 1, 2, 32000
# A smaller chunk would take longer in Python than it saves.
_MIN_CHUNK_BYTES = 16 << 10


def row_reader(dataset: Any) -> Callable[[slice], NDArray[Any]]:
    """Returns the fastest function that gives `dataset[start:stop]`."""
    codes, dtype = list(filters_of(dataset)), dataset.dtype
    if (
        codes in ([_DEFLATE], [_SHUFFLE, _DEFLATE], [_LZF], [_SHUFFLE, _LZF])
        and dtype.kind in "iuf"
        and dtype.itemsize <= 8
        and math.prod(dataset.chunks) * dtype.itemsize >= _MIN_CHUNK_BYTES
        # The stored bytes are NumPy's, and no newer ones wait in HDF5's cache.
        and dataset.id.get_type() == import_h5py().h5t.py_create(dtype)
        and dataset.file.mode == "r"
    ):
        return partial(_read_rows, dataset, codes)
    return dataset.__getitem__  # type: ignore[no-any-return]


def _read_rows(dataset: Any, codes: list[int], rows: slice) -> NDArray[Any]:
    chunk_shape, dtype = dataset.chunks, dataset.dtype
    bounds = [(rows.start, rows.stop), *((0, length) for length in dataset.shape[1:])]
    values = np.empty([high - low for low, high in bounds], dtype)
    axes = [_overlaps(*bound, step) for bound, step in zip(bounds, chunk_shape, strict=True)]
    size = math.prod(chunk_shape) * dtype.itemsize
    for overlaps in itertools.product(*axes):
        corner, source, target = zip(*overlaps, strict=True)
        if (data := _decompressed(dataset, corner, codes[-1], size)) is None:
            return dataset[rows]  # type: ignore[no-any-return]
        if _SHUFFLE in codes:
            data = chunk_filters.unshuffle(data, dtype.itemsize)
        part = np.frombuffer(data, dtype).reshape(chunk_shape)[source]
        if part.shape == values.shape == chunk_shape:
            return part
        values[target] = part
    return values


def _overlaps(low: int, high: int, step: int) -> list[tuple[int, slice, slice]]:
    """Returns each chunk's start along one axis, and the rows it shares with a range, in both."""
    starts = range(low - low % step, high, step) if low < high else ()
    spans = ((start, max(start, low), min(start + step, high)) for start in starts)
    return [(at, slice(a - at, b - at), slice(a - low, b - low)) for at, a, b in spans]


def _decompressed(
    dataset: Any, corner: tuple[int, ...], codec: int, size: int
) -> bytes | NDArray[np.uint8] | None:
    """Returns None for a chunk that is missing, unfiltered or damaged, which HDF5 must read."""
    try:
        skipped_filters, stored = dataset.id.read_direct_chunk(corner)
        if skipped_filters:
            return None
        if codec == _LZF:
            return chunk_filters.decompress_lzf(stored, size)
        data = zlib_ng.decompress(stored, bufsize=size)
    except (OSError, RuntimeError, ValueError, zlib_ng.error):  # type: ignore[misc]
        return None
    return data if len(data) == size else None
