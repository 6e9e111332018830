"""Builds the collection that `mr.from_arrays` returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import scan_node
from mrgraph.api.schemas import names_argument
from mrgraph.data import tables
from mrgraph.data.from_numpy import library_of
from mrgraph.runtime.io.sources.arrays_source import ArraysSource
from mrgraph.runtime.io.sources.stored_arrays import StoredArray, mapped_file


def from_arrays(arrays: Mapping[str, Any]) -> Table:
    """Returns a Table whose columns are arrays that slice like NumPy's, all of one length.

    They may come from h5py, Zarr, netCDF4, xarray or `numpy.memmap`, for example. Every rank must
    pass the same arrays, and keep them open, but reads only its own share of their chunks. An array
    of shape `(n, d)` becomes a vector column, and masked values become nulls.
    """
    if not isinstance(arrays, Mapping):
        raise TypeError(f"from_arrays expects a dict of arrays, not {type(arrays).__name__}")
    names_argument(list(arrays), "from_arrays")
    source = ArraysSource(arrays={str(name): _column(name, arrays[name]) for name in arrays})
    return Table(scan_node("from_arrays", source.infer_schema()))


def _column(name: str, array: Any) -> Any:
    """Returns a `StoredArray`, or else an array in memory whose type is fixed."""
    has_length = hasattr(array, "__len__") or hasattr(array, "shape")
    if isinstance(array, str | bytes | Mapping) or not (
        has_length and hasattr(array, "__getitem__")
    ):
        raise TypeError(f"column {name!r} must be an array that can be sliced, not {array!r:.80}")
    if isinstance(array, np.ndarray) and mapped_file(array) is None:
        if not array.dtype.hasobject or array.dtype.names or array.dtype.metadata:
            return array
        array = array.tolist() if np.ma.is_masked(array) else array
    elif library_of(array) not in ("builtins", "pandas", "polars", "pyarrow"):
        return StoredArray.of(array)
    return tables.from_user({name: array})[name]
