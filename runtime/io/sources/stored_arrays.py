"""Knows where the arrays of h5py, netCDF4, Zarr and NumPy's memory maps are stored.

That *location* lets ranks compare their arrays without reading them, lets `Context(ranks=)` open an
array that cannot be pickled, and tells a resumable checkpoint which files to watch.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from mrgraph.data.from_numpy import library_of
from mrgraph.errors import InputError
from mrgraph.runtime.io.sources import hdf5_files

# The bytes of a memory map that are mapped at once, and the most that one page fault maps.
_MAPPED_BYTES, _FAULT_BYTES = 16 << 20, 2 << 20


class Location(NamedTuple):
    library: str
    # A file, or the folder of a Zarr array.
    path: str
    # The array's name in the file, and whatever else decides its values.
    details: tuple[Any, ...] = ()


class StoredArray:
    """A user's array, of which only slices are read."""

    def __init__(self, array: Any, location: Location | None) -> None:
        """`array` is None if it must be opened from its location."""
        self._array, self.location = array, location

    @staticmethod
    def of(array: Any) -> StoredArray:
        return StoredArray(array, _location_of(array))

    def place(self, column: str) -> str:
        """Names the array in errors."""
        match self.location:
            case ("h5py" | "netCDF4", path, (name, *_)):
                return f"{path}, dataset {name!r}"
            case (_, path, _):
                return f"{path}, column {column!r}"
        return f"the array of column {column!r}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        if self._array is not None:
            yield _with_releases(self._array)
            return
        assert self.location
        library, path, details = self.location
        if library == "h5py":
            # The process that sent the array may hold the file's lock.
            with hdf5_files.open_file(path, locking=False) as file:
                yield hdf5_files.find_dataset(file, path, *details)
        elif library == "netCDF4":
            with _open_netcdf(path) as file:
                name, masks, scales, joins_characters = details
                variable = file[name]
                variable.set_auto_mask(masks)
                variable.set_auto_scale(scales)
                variable.set_auto_chartostring(joins_characters)
                yield variable
        else:
            offset, shape, strides, dtype = details
            yield _with_releases(
                np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
            )

    def files(self, column: str) -> list[str]:
        """Returns the files or the folder that hold the values. Raises if some are missing."""
        with self.opened() as array:
            if not hdf5_files.is_dataset(array):
                return [self.location.path] if self.location else []
            hdf5_files.check_filters(array, self.place(column))
            files = hdf5_files.files_of(array, self.place(column))
            return files if self.location else []

    def __reduce__(self) -> tuple[Any, ...]:
        array, location = self._array, self.location
        if location is None or location.library == "zarr":
            return StoredArray, (array, location)
        # Other processes see only what has reached the file.
        if hdf5_files.is_dataset(array):
            array.file.flush()
        elif library_of(array) == "netCDF4":
            array.group().sync()
        return StoredArray, (None, location)


def _open_netcdf(path: str) -> Any:
    import netCDF4  # It need not be installed.

    try:
        return netCDF4.Dataset(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened ({error.strerror}); if it is open for writing, close it first"
        ) from None


def _location_of(array: Any) -> Location | None:
    """Returns None for an array that is in memory, on a server, or of an unknown library."""
    library, location = library_of(array), None
    if hdf5_files.is_dataset(array):
        if _is_at_its_path(array.file) and array.name:
            location = Location(library, array.file.filename, (array.name,))
    elif library == "netCDF4" and hasattr(array, "chunking"):
        group, options = array.group(), (array.mask, array.scale, array.chartostring)
        name = f"{group.path.rstrip('/')}/{array.name}"
        location = Location(library, group.filepath(), (name, *map(bool, options)))
    elif library == "zarr":
        store = array.store
        root = str(getattr(store, "root", None) or getattr(store, "path", ""))
        if root and not hasattr(store, "fs"):
            path = os.path.join(root, array.path) if os.path.isdir(root) else root
            location = Location(library, path, (array.path,))
    elif (whole := mapped_file(array)) is not None and _shows_its_file(whole):
        offset = whole.offset + array.ctypes.data - whole.ctypes.data
        details = offset, array.shape, array.strides, array.dtype
        location = Location("numpy", str(whole.filename), details)
    if location is None or not os.path.exists(location.path):
        return None
    return location._replace(path=os.path.abspath(location.path))


def _is_at_its_path(file: Any) -> bool:
    """An HDF5 file may be in memory, or have been replaced since it was opened."""
    if file.driver != "sec2":
        return file.driver in ("mpio", "stdio", "direct")
    status = os.fstat(file.id.get_vfd_handle())
    return os.path.exists(file.filename) and os.path.samestat(status, os.stat(file.filename))


def _shows_its_file(whole: Any) -> bool:
    """A private mapping may have changes of its own, and any file may have been replaced."""
    if whole.mode == "c":
        return False
    start = b"%08x-" % (whole.ctypes.data - whole.offset % mmap.ALLOCATIONGRANULARITY)
    with suppress(FileNotFoundError), open("/proc/self/maps", "rb") as lines:
        return not any(line.startswith(start) and line.endswith(b"(deleted)\n") for line in lines)
    return True


def mapped_file(array: Any) -> Any:
    """Returns the `numpy.memmap` that an array is a view of, or None."""
    if type(array) not in (np.ndarray, np.memmap):
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) else None


def _with_releases(array: Any) -> Any:
    whole = mapped_file(array)
    # The changes to a private mapping exist only in its pages.
    return array if whole is None or whole.mode == "c" else _ReleasingMap(array, whole.base)


class _ReleasingMap:
    """Unmaps the pages of each slice before the next, since they count as the rank's memory."""

    def __init__(self, array: Any, mapping: mmap.mmap) -> None:
        self._array, self._mapping, self.shape = array, mapping, array.shape

    def __getitem__(self, rows: slice) -> Any:
        view = np.asarray(self._array[rows])
        self._mapping.madvise(mmap.MADV_DONTNEED)
        axis = int(np.argmax(np.abs(view.strides)))
        stride = abs(view.strides[axis])
        if stride * view.shape[axis] <= view.nbytes + _MAPPED_BYTES:
            return view
        # These values are spread over many more pages than they fill, as a column of a matrix is.
        values, step = np.empty(view.shape, view.dtype), _MAPPED_BYTES // min(stride, _FAULT_BYTES)
        for start in range(0, view.shape[axis], step):
            part = (*[slice(None)] * axis, slice(start, start + step))
            values[part] = view[part]
            self._mapping.madvise(mmap.MADV_DONTNEED)
        return values
