"""Gives the values that a netCDF-4 variable stands for, which is stored as an HDF5 dataset.

The attributes that mark missing values and packed numbers are those of the netCDF User's Guide.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrgraph.runtime.io.sources.hdf5_chunks import row_reader

_DEFAULT_FLOAT_FILL = 9.969209968386869e36


def is_netcdf_variable(dataset: Any) -> bool:
    """Plain HDF5 files may have attributes of the same names, with other meanings."""
    if not dataset.shape or (dataset.dtype.kind not in "iuf" and dataset.dtype != "S1"):
        return False
    # Older files do not name the library that wrote them, but have dimensions.
    is_old = "DIMENSION_LIST" in dataset.attrs and "_FillValue" in dataset.attrs
    return is_old or "_NCProperties" in dataset.file.attrs


class NetcdfVariable:
    """Slices like its dataset, but masks missing values, unpacks numbers and joins characters."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.chunks = dataset, dataset.shape, dataset.chunks
        self._read_rows = row_reader(dataset)
        self._stored_type = self._type = dataset.dtype.newbyteorder("=")
        if self._type.kind == "S":
            return
        flag = np.ravel(dataset.attrs.get("_Unsigned", "")).astype(str).tolist()
        if self._type.kind == "i" and flag in (["true"], ["True"]):
            self._type = np.dtype(f"u{self._type.itemsize}")
        fills = self._stored_values("_FillValue") or self._default_fill()
        self._missing = [*fills, *self._stored_values("missing_value")]
        bounds = self._stored_values("valid_range")
        self._low = bounds[:1] if len(bounds) == 2 else self._stored_values("valid_min")
        self._high = bounds[1:] if len(bounds) == 2 else self._stored_values("valid_max")
        self._scale, self._offset = self._numbers("scale_factor"), self._numbers("add_offset")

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

    def _default_fill(self) -> list[Any]:
        """Returns the value of the rows that were never written."""
        type = self._stored_type
        if type.kind == "f":
            return [type.type(_DEFAULT_FLOAT_FILL)] if type.itemsize > 2 else []
        limits, is_long = np.iinfo(type), type.itemsize == 8
        fill = limits.max - is_long if type.kind == "u" else limits.min + 1 + is_long
        # A byte has no value to spare.
        return [type.type(fill)] if type == self._type and type.itemsize > 1 else []

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        values = self._read_rows(rows)
        if self._type.kind == "S":
            text = np.dtype(f"S{values.shape[-1]}", metadata={"h5py_encoding": "utf-8"})
            return values.view(text)[..., 0] if values.ndim > 1 else values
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
