"""Gives the values that a netCDF-4 variable stands for, which is stored as an HDF5 dataset.

The attributes that mark missing values and packed numbers are those of the netCDF User's Guide.
"""

import codecs
import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrgraph.runtime.io.sources.hdf5_chunks import row_reader
from mrgraph.runtime.io.sources.hdf5_files import import_h5py

_DEFAULT_FLOAT_FILL = 9.969209968386869e36
_TELLING_ATTRIBUTES = ("_FillValue", "missing_value", "add_offset")


def is_netcdf_variable(dataset: Any) -> bool:
    """Plain HDF5 files may have attributes of the same names, with other meanings."""
    if not dataset.shape:
        return False
    # Older files do not name the library that wrote them, but have dimensions.
    attributes = dataset.attrs
    is_old = "DIMENSION_LIST" in attributes and any(a in attributes for a in _TELLING_ATTRIBUTES)
    return is_old or import_h5py().h5a.exists(dataset.id, b"_NCProperties", obj_name=b"/")


def _shape_of(dataset: Any, lengths: dict[Any, int]) -> tuple[int, ...]:
    """An unlimited dimension is as long as its longest variable, and the others may end early."""
    h5py, shape = import_h5py(), list(dataset.shape)
    for axis in (axis for axis, limit in enumerate(dataset.maxshape) if limit is None):
        is_own = axis == 0 and dataset.is_scale
        for scale in [dataset] if is_own else dataset.dims[axis].values():
            if scale not in lengths:
                users = scale.attrs.get("REFERENCE_LIST", ())
                ends = (h5py.h5r.dereference(user, scale.id).shape[at] for user, at in users)
                lengths[scale] = max([len(scale), *ends])
            shape[axis] = max(shape[axis], lengths[scale])
    return tuple(shape)


def _text(dataset: Any, attribute: str) -> str:
    return "".join(np.ravel(dataset.attrs.get(attribute, "")).astype(str))


class NetcdfVariable:
    """Slices like its dataset, but masks missing values, unpacks numbers and joins characters."""

    def __init__(self, dataset: Any, lengths: dict[Any, int]) -> None:
        """The variables of a file share `lengths`, which keeps those of its dimensions."""
        self._dataset, self.chunks = dataset, dataset.chunks
        self.shape = _shape_of(dataset, lengths)
        self._read_rows = row_reader(dataset)
        self._is_numeric = dataset.dtype.kind in "iuf"
        # The encoding of its text.
        self.encoding = "utf-8"
        if not self._is_numeric:
            with contextlib.suppress(LookupError):
                declared = codecs.lookup(_text(dataset, "_Encoding")).name
                self.encoding = "utf-8" if declared == "ascii" else declared
            return
        self._stored_type = self._type = dataset.dtype.newbyteorder("=")
        if self._type.kind == "i" and _text(dataset, "_Unsigned") in ("true", "True"):
            self._type = np.dtype(f"u{self._type.itemsize}")
        # A byte has no value to spare, and half floats have no default.
        has_default = self._type.itemsize > (2 if self._type.kind == "f" else 1)
        default = [self._default_fill().view(self._type)] if has_default else []
        fills = self._stored_values("_FillValue") or default
        self._missing = [*fills, *self._stored_values("missing_value")]
        bounds = self._stored_values("valid_range")
        self._low = bounds[:1] if len(bounds) == 2 else self._stored_values("valid_min")
        self._high = bounds[1:] if len(bounds) == 2 else self._stored_values("valid_max")
        self._scale, self._offset = self._numbers("scale_factor"), self._numbers("add_offset")
        # As in netCDF4, a lone attribute that changes no value does not change the type either.
        if (self._scale, self._offset) in (([1], []), ([], [0])):
            self._scale, self._offset = [], []

    def _numbers(self, attribute: str) -> list[Any]:
        values = np.ravel(self._dataset.attrs.get(attribute, ()))
        return list(values) if values.dtype.kind in "iuf" else []

    def _stored_values(self, attribute: str) -> list[Any]:
        """An attribute that the variable's type cannot hold is ignored, as netCDF4 ignores it."""
        values = np.array(self._numbers(attribute))
        with np.errstate(all="ignore"):
            stored = values.astype(self._stored_type)
        is_exact = np.array_equal(stored, values, equal_nan=True)
        return list(stored.view(self._type)) if is_exact else []

    def _default_fill(self) -> Any:
        type = self._stored_type
        if type.kind == "f":
            return type.type(_DEFAULT_FLOAT_FILL)
        limits, is_long = np.iinfo(type), type.itemsize == 8
        return type.type(limits.max - is_long if type.kind == "u" else limits.min + 1 + is_long)

    def _fill(self) -> Any:
        """Returns the value of the places that were never written."""
        dtype = self._dataset.dtype
        if "_FillValue" in self._dataset.attrs:
            return np.ravel(self._dataset.attrs["_FillValue"])[0]
        if self._is_numeric:
            return self._default_fill()
        item = (dtype.metadata or {}).get("vlen")
        if isinstance(item, np.dtype):
            return np.empty(0, item)
        return b"" if item else np.zeros((), dtype)[()]

    def _padded(self, rows: slice) -> NDArray[Any]:
        dataset = self._dataset
        if dataset.shape == self.shape:
            return self._read_rows(rows)
        values = np.empty((rows.stop - rows.start, *self.shape[1:]), dataset.dtype)
        fill = self._fill()
        values.fill(fill.encode() if isinstance(fill, str) else fill)
        if rows.start < (stop := min(rows.stop, len(dataset))) and dataset.size:
            written = self._read_rows(slice(rows.start, stop))
            values[tuple(map(slice, written.shape))] = written
        return values

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        values = self._padded(rows)
        if values.dtype == "S1" and values.ndim > 1:
            text = np.dtype(f"S{values.shape[-1]}", metadata={"h5py_encoding": "utf-8"})
            return values.view(text)[..., 0]
        if not self._is_numeric:
            return values
        values = values.astype(self._stored_type, copy=False).view(self._type)
        mask = np.zeros(values.shape, bool)
        for missing in self._missing:
            mask |= np.isnan(values) if missing != missing else values == missing
        for low in self._low:
            mask |= values < low
        for high in self._high:
            mask |= values > high
        with np.errstate(all="ignore"):  # The masked values may overflow.
            values = values * self._scale[0] if self._scale else values
            values = values + self._offset[0] if self._offset else values
        return np.ma.MaskedArray(values, mask) if mask.any() else values
