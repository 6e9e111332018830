"""Reads ranges of rows from arrays that slice like NumPy's, such as those of h5py and Zarr.

Such an array is often stored in compressed *chunks*, of which even one row costs as much as all. So
splits are cut at chunk edges, and each read takes whole chunks.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import arrays, columns, from_numpy, promotion
from mrgraph.data.batch import BATCH_ROWS, Batch, column_overhead
from mrgraph.data.from_numpy import library_of
from mrgraph.errors import InputError, Message, Option, message_of
from mrgraph.ir.scan import ScanRequest, Split
from mrgraph.runtime.io.sources.hdf5_chunks import row_reader
from mrgraph.runtime.io.sources.hdf5_files import is_dataset
from mrgraph.runtime.io.sources.netcdf_values import NetcdfVariable

# The rows that show the type of an array of Python objects.
_SAMPLE_ROWS = 1000
_ESTIMATED_OBJECT_BYTES = 64
# Arrays with different chunks are cut where all have an edge, if such places are this frequent.
_MAX_COMMON_CHUNK_BYTES, _MIN_COMMON_CHUNKS = 4 << 20, 8
# The rows that are read at once take at most the budget divided by this.
_BUDGET_PER_READ = 8
# HDF5 and Zarr need several kilobytes for each chunk that a read touches.
_MAX_CHUNKS_PER_READ = 1024
# The size of a Python object shows only once it is read, so such reads start short and then grow.
_FIRST_OBJECT_ROWS, _OBJECT_ROWS_GROWTH, _MAX_OBJECT_ROWS = 16, 4, 4096


class ArrayColumn:
    """One array as a column. All its faults raise an InputError that starts with `place`."""

    def __init__(
        self, array: Any, place: str, encoding: str | None = "utf-8", type: pa.DataType = None
    ) -> None:
        """`encoding` is that of HDF5's strings, which stay bytes if it is None.

        With `type`, which an earlier column of the same array has, no rows are read to find it.
        """
        self._array, self.place, self._encoding = array, place, encoding
        self._object_type: pa.DataType = None
        with self._reading(""):
            shape = array.shape if hasattr(array, "shape") else (len(array),)
        if shape == ():
            raise InputError(f"{place} is a single value, but a column needs an array")
        if shape and not isinstance(shape[0], int | np.integer):
            raise InputError(f"{place} has the shape {shape}, so its length is unknown")
        if shape and shape[0] and 0 in shape[1:]:
            raise InputError(f"{place} has the shape {shape}, so its rows have no values")
        # A dataset of h5py that has no shape at all is empty, and cannot be sliced.
        self.rows = int(shape[0]) if shape else 0
        empty = self._slice(0, 0) if shape else np.empty(0, array.dtype)
        self._has_objects = not _is_arrow(empty) and empty.dtype.hasobject
        if _is_arrow(empty):
            self.type, self.row_bytes = arrays.to_arrow(empty).type, _ESTIMATED_OBJECT_BYTES
        else:
            if empty.dtype == object and not empty.dtype.metadata:
                self._object_type = _items_of(type, empty.ndim) if type else self._type_of_objects()
            self.type = type or self._converted(empty, "").type
            value_bytes = _ESTIMATED_OBJECT_BYTES * empty.dtype.hasobject + empty.dtype.itemsize
            self.row_bytes = max(value_bytes * math.prod(empty.shape[1:]), 1)
        chunk = _chunk_shape(array) if self.rows else ()
        self.chunk_rows = min(chunk[0], self.rows) if chunk else 1
        # The share of a row that one chunk has.
        self._chunk_width = math.prod(map(lambda c, n: min(c / n, 1), chunk[1:], (shape or ())[1:]))
        max_chunks = _MAX_CHUNKS_PER_READ if chunk else self.rows
        self._max_read_rows = max(int(max_chunks * self.chunk_rows * self._chunk_width), 1)

    def _type_of_objects(self) -> pa.DataType:
        declared = getattr(self._array, "dtype", object)
        # A variable of netCDF declares the type of its text, or of the items of its lists.
        if declared is str:
            return pa.string()
        if isinstance(declared, np.dtype) and declared.kind in "iuf":
            return pa.list_(pa.from_numpy_dtype(declared.newbyteorder("=")))
        sample = self._slice(0, min(self.rows, _SAMPLE_ROWS))
        return self._converted(sample.reshape(-1), "").type

    @contextmanager
    def _reading(self, rows: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            is_closed = library_of(self._array) == "h5py" and not self._array
            cause = "its file has been closed" if is_closed else error
            raise InputError(f"{self.place}{rows} cannot be read: {cause}") from error

    @cached_property
    def _read_rows(self) -> Callable[[slice], Any]:
        return row_reader(self._array) if is_dataset(self._array) else self._array.__getitem__

    def _slice(self, start: int, stop: int) -> Any:
        with self._reading(_rows_text(start, stop)):
            values = self._read_rows(slice(start, stop)) if start < stop else self._array[0:0]
            # An array of xarray or Dask reads its values only now.
            if not (_is_arrow(values) or isinstance(values, np.ma.MaskedArray)):
                values = np.asarray(values)
            count = len(values)
        if count != stop - start:
            raise InputError(f"{self.place} gave {count} rows for the slice {start}:{stop}")
        return values

    def read(self, start: int, stop: int) -> pa.Array:
        """Returns some rows, in memory that the array's owner cannot change."""
        values, rows = self._slice(start, stop), _rows_text(start, stop)
        if _is_arrow(values):
            column = arrays.to_arrow(pa.concat_arrays(getattr(values, "chunks", [values])))
        else:
            column = self._converted(values if _reads_anew(self._array) else values.copy(), rows)
        if column.type == self.type:
            return column
        try:
            return promotion.cast(column, self.type)
        except (TypeError, ValueError, NotImplementedError):
            raise InputError(
                f"{self.place}{rows} has the type {column.type}, but earlier rows have {self.type}"
            ) from None

    def _converted(self, values: NDArray[Any], rows: str) -> pa.Array:
        try:
            return self._to_arrow(values)
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise InputError(Message(f"{self.place}{rows}: ", message_of(error))) from None

    def _to_arrow(self, values: NDArray[Any]) -> pa.Array:
        dtype, rows = values.dtype, len(values)
        if values.ndim > 1:
            flat = self._to_arrow(values.reshape(rows * values.shape[1], *values.shape[2:]))
            return arrays.as_vectors(flat, rows, values.shape[1])
        if dtype.names:
            fields = [self._to_arrow(values[name]) for name in dtype.names]
            return pa.StructArray.from_arrays(fields, dtype.names)
        # This is where h5py keeps what NumPy's types cannot say.
        metadata = dict(dtype.metadata or {})
        if "ref" in metadata:
            raise TypeError("a column cannot hold HDF5's references")
        if "h5py_encoding" in metadata and dtype.kind == "S":
            return self._decoded(from_numpy.to_arrow(values))
        if isinstance(item := metadata.get("vlen"), np.dtype):
            return self._lists(values, item)
        if item is not None:
            packed = columns.pack(values.tolist()) if rows else pa.nulls(0, pa.binary())
            return self._decoded(packed)
        if dtype.kind != "O":
            return from_numpy.to_arrow(values)
        if self._object_type is not None and pa.types.is_list(self._object_type):
            return pa.array(values.tolist(), self._object_type)
        if self._object_type is not None and not rows:
            return pa.nulls(0, self._object_type)
        return arrays.to_arrow(values.tolist(), self._object_type)

    def _lists(self, values: NDArray[Any], item: np.dtype[Any]) -> pa.Array:
        if not item.isnative:
            raise TypeError("h5py misreads lists of varying length that are stored big-endian")
        flat = np.concatenate([np.empty(0, item), *values], dtype=item)
        offsets = np.append(0, np.cumsum(np.fromiter(map(len, values), np.int64, len(values))))
        return pa.ListArray.from_arrays(columns.from_numbers(offsets), self._to_arrow(flat))

    def _decoded(self, data: pa.Array) -> pa.Array:
        if self._encoding is None:
            return data
        try:
            if self._encoding == "utf-8":
                return data.cast(pa.string())
            return pa.array([str(v, self._encoding) for v in data.to_pylist()], pa.string())
        except ValueError:
            raise ValueError(
                Message(
                    f"a string is not valid {self._encoding}; pass read_hdf5 another ",
                    Option("encoding"),
                    ", or None for bytes",
                )
            ) from None

    def blocks(self, rows: range, wanted: int, affordable: int) -> Iterator[pa.Array]:
        """Yields a range in reads of about `wanted` rows, which end at the edges of chunks.

        A row of chunks that has more than `affordable` rows may be read in parts.
        """
        chunk_rows, wanted = self.chunk_rows, min(wanted, self._max_read_rows)
        # A library unpacks one whole chunk in any case. Beyond that, time is traded for memory.
        parts = math.ceil(chunk_rows / max(affordable, chunk_rows * self._chunk_width, 1))
        # HDF5 keeps objects outside the chunks, so a chunk's size does not limit theirs.
        is_whole = not (self._has_objects and _is_hdf5(self._array))
        least = math.ceil(chunk_rows / parts) if is_whole else 1
        start, count = rows.start, min(wanted, _FIRST_OBJECT_ROWS) if self._has_objects else wanted
        while start < rows.stop:
            stop = start + max(count, least)
            edge = stop - stop % chunk_rows
            block = self.read(start, min(edge if edge > start else stop, rows.stop))
            start += len(block)
            if self._has_objects:
                fitting = wanted * self.row_bytes * len(block) // max(columns.size_of(block), 1)
                most = min(wanted, max(_MAX_OBJECT_ROWS, chunk_rows))
                count = min(count * _OBJECT_ROWS_GROWTH, max(fitting, 1), most)
            yield block
            del block  # It must be gone before the next one is read.


def _is_arrow(values: Any) -> bool:
    return isinstance(values, pa.Array | pa.ChunkedArray)


def _items_of(type: pa.DataType, dimensions: int) -> pa.DataType:
    """Returns the type of an array's elements, given that of its column."""
    return type if dimensions == 1 else _items_of(type.value_type, dimensions - 1)


def _rows_text(start: int, stop: int) -> str:
    return f", rows {start} to {stop - 1}" if start < stop else ""


def _is_hdf5(array: Any) -> bool:
    return isinstance(array, NetcdfVariable) or library_of(array) in ("h5py", "netCDF4")


def _reads_anew(array: Any) -> bool:
    """Returns whether each slice is known to be a new array, and not a view."""
    return _is_hdf5(array) or library_of(array) == "zarr"


def _chunk_shape(array: Any) -> tuple[int, ...]:
    """Returns the shape of an array's chunks, or nothing if any slice is as cheap as any other."""
    chunks = None if _is_arrow(array) else getattr(array, "chunks", None)
    if chunks is None and library_of(array) == "xarray":
        chunks = [array.encoding.get("preferred_chunks", {}).get(axis) for axis in array.dims]
    elif chunks is None and hasattr(array, "chunking"):
        chunks = array.chunking()
    if not isinstance(chunks, list | tuple) or not all(chunks):
        return ()
    # Dask lists the lengths of all chunks along each axis.
    return tuple(max(int(np.max(length)), 1) for length in chunks)


def common_rows(named: Iterable[ArrayColumn]) -> int:
    """Returns the arrays' length, and raises unless it is the same for all."""
    first, *others = named
    for other in others:
        if other.rows != first.rows:
            raise InputError(
                f"{other.place} has {other.rows:,} rows, but {first.place} has {first.rows:,}"
            )
    return first.rows


def splits_of(path: str, rows: int, wanted: Sequence[ArrayColumn]) -> list[Split]:
    """Returns the split for some arrays of one length, or none if they are empty."""
    row_bytes = sum(column.row_bytes for column in wanted)
    granularity = math.lcm(*(column.chunk_rows for column in wanted))
    is_frequent = granularity * row_bytes <= _MAX_COMMON_CHUNK_BYTES
    if wanted and not (is_frequent and granularity * _MIN_COMMON_CHUNKS <= rows):
        granularity = max(wanted, key=lambda c: c.chunk_rows * c.row_bytes).chunk_rows
    return [Split(path, 0, rows, rows * max(row_bytes, 1), granularity)] if rows else []


def read_batches(
    named: Mapping[str, ArrayColumn], rows: range, request: ScanRequest
) -> Iterator[Batch]:
    """Yields a range of rows in batches of at most the requested size."""
    batch_bytes = max(request.batch_bytes, column_overhead(len(named)))
    row_bytes = max(sum(column.row_bytes for column in named.values()), 1)
    affordable = request.memory // _BUDGET_PER_READ // row_bytes
    least = min(max(batch_bytes // row_bytes, 1), BATCH_ROWS)
    blocks = {
        name: c.blocks(rows, max(min(request.block // c.row_bytes, affordable), least), affordable)
        for name, c in named.items()
    }
    # What is left of each column's last block, and the real size of one of its rows.
    held: dict[str, pa.Array] = {}
    sizes: dict[str, float] = {}
    left = len(rows)
    while left:
        for name in named:
            if name not in held:
                held[name] = next(blocks[name])
                sizes[name] = columns.size_of(held[name]) / len(held[name])
        fitting = max(int(batch_bytes / max(sum(sizes.values()), 1)), 1)
        count = min(fitting, BATCH_ROWS, left, *map(len, held.values()))
        yield Batch({name: held[name][:count] for name in named}, count)
        held = {name: rest[count:] for name, rest in held.items() if len(rest) > count}
        left -= count


def has_fixed_size(type: pa.DataType) -> bool:
    """Returns whether a column of this type takes what its `row_bytes` promise."""
    if pa.types.is_struct(type) or pa.types.is_fixed_size_list(type):
        return all(has_fixed_size(type.field(index).type) for index in range(type.num_fields))
    return bool(pa.types.is_primitive(type) or pa.types.is_fixed_size_binary(type))
