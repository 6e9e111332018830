"""Converts NumPy arrays of plain values to Arrow.

`pyarrow.array` would end text and bytes at their first zero, and lacks most of NumPy's time units.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.columns import from_buffers, from_numbers

# The unit in which Arrow holds the times of each NumPy unit. Months and years have no duration.
_EXACT_UNITS = {unit: unit for unit in ("s", "ms", "us", "ns")} | dict.fromkeys("hm", "s")
_ARROW_UNITS = {
    "M": _EXACT_UNITS | dict.fromkeys("YMWD", "D"),
    "m": _EXACT_UNITS | dict.fromkeys("WD", "s"),
}
# The first code points that take two, three and four bytes in UTF-8.
_UTF8_STEPS = (0x80, 0x800, 0x10000)
_MAX_TEXT_BYTES = (1 << 31) - 1


def library_of(array: Any) -> str:
    """Returns the package that an array's class comes from, without importing any."""
    return type(array).__module__.partition(".")[0]


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Converts an array, and may share its memory. Each later dimension becomes a fixed-size list.

    Masked values become nulls. Raises TypeError if Arrow has no such type, and ValueError for a
    value that it cannot hold.
    """
    dtype, rows = values.dtype, len(values)
    if values.ndim > 1:
        flat = to_arrow(values.reshape(rows * values.shape[1], *values.shape[2:]))
        type = pa.list_(flat.type, values.shape[1])
        return pa.Array.from_buffers(type, rows, [None], 0, children=[flat])
    if dtype.names:
        return pa.StructArray.from_arrays([to_arrow(values[n]) for n in dtype.names], dtype.names)
    if hasattr(values, "mask"):
        return _from_masked(values)
    if dtype.kind == "T":
        return _from_variable_text(values)
    values = np.ascontiguousarray(values, dtype.newbyteorder("="))
    dtype = values.dtype
    if dtype.kind in "iuf" and dtype.itemsize <= 8:
        return from_numbers(values)
    if dtype.kind == "b":
        return from_buffers(pa.bool_(), rows, np.packbits(values, None, "little"))
    if dtype.kind in "SU":
        return _from_text(values)
    if dtype.kind in "Mm" and (unit := _ARROW_UNITS[dtype.kind].get(np.datetime_data(dtype)[0])):
        return _from_times(values, unit)
    if dtype.kind == "V":
        return from_buffers(pa.binary(dtype.itemsize), rows, values.tobytes())
    raise TypeError(f"a column cannot hold values of {dtype}")


def _from_masked(values: Any) -> pa.Array:
    if not (is_null := np.ma.getmask(values)).any():
        return to_arrow(np.asarray(values))
    # What lies under the mask need not be a valid value.
    plain = np.array(values)
    plain[is_null] = np.zeros((), plain.dtype)
    array = to_arrow(plain)
    is_valid = ~is_null
    if array.null_count:
        is_valid &= array.is_valid().to_numpy(zero_copy_only=False)
    validity = pa.py_buffer(np.packbits(is_valid, None, "little"))
    return pa.Array.from_buffers(array.type, len(array), [validity, *array.buffers()[1:]])


def _from_variable_text(values: NDArray[Any]) -> pa.Array:
    """Converts NumPy's `StringDType`, whose missing value may be any object."""
    return pa.array([v if type(v) is str else None for v in values.tolist()], pa.string())


def _from_text(values: NDArray[Any]) -> pa.Array:
    """Drops only the zeros that pad each value at its end, as NumPy does."""
    is_text, lengths = values.dtype.kind == "U", np.strings.str_len(values)
    unit = np.dtype(np.uint32 if is_text else np.uint8)
    width = values.itemsize // unit.itemsize
    padded = np.frombuffer(values, unit).reshape(len(values), width)
    data = padded[np.arange(width) < lengths[:, None]]
    offsets = np.append(0, np.cumsum(lengths))
    if is_text and data.max(initial=0) >= _UTF8_STEPS[0]:
        sizes = 1 + np.searchsorted(_UTF8_STEPS, data, "right")
        offsets = np.append(0, np.cumsum(sizes))[offsets]
        data = np.frombuffer(data.astype("<u4").tobytes().decode("utf-32-le").encode(), np.uint8)
    if offsets[-1] > _MAX_TEXT_BYTES:
        raise ValueError("the text of one batch must fit in 2 GiB")
    type = pa.string() if is_text else pa.binary()
    return from_buffers(type, len(values), offsets.astype(np.int32), data.astype(np.uint8))


def _from_times(values: NDArray[Any], unit: str) -> pa.Array:
    """Converts dates, times or durations to the unit. NaT becomes null."""
    kind, is_valid = values.dtype.kind, ~np.isnat(values)
    type = pa.date32() if unit == "D" else pa.timestamp(unit) if kind == "M" else pa.duration(unit)
    converted = values.astype(f"{kind}8[{unit}]", copy=False)
    ticks = converted.view(np.int64).astype(f"i{type.byte_width}", copy=False)
    if converted is not values or unit == "D":
        restored = ticks.astype(np.int64).view(converted.dtype).astype(values.dtype)
        if (restored != values)[is_valid].any():
            raise ValueError(f"a value of {values.dtype} is outside the range of {type}")
    validity = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, None, "little"))
    return pa.Array.from_buffers(type, len(values), [validity, pa.py_buffer(ticks)])
