"""The last key of a band join, on one scale for both sides: floats, or else 64-bit integers."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.ir.merge_keys import SECONDS_PER_DAY, TEMPORAL_FAMILIES, band_distance, family
from mrgraph.runtime.algorithms.joining.masks import Mask, null_rows

_INT64 = np.iinfo(np.int64)
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ROUNDING_MARGIN = 1 + 2.0**-50


class Band:
    def __init__(self, within: Any, left: pa.Field, right: pa.Field) -> None:
        self._name = left.name
        types = [field.type for field in (left, right) if not pa.types.is_null(field.type)]
        self._is_real = any(map(pa.types.is_floating, types))
        self._is_unsigned = all(type == pa.uint64() for type in types)
        # Steps of the common scale in a whole number, or in a second.
        self._ticks = max(map(_ticks, types), default=Fraction(1))
        distance = band_distance(within, left.name, types[0]) if types else 0
        self._width: Any = (
            float(distance) if self._is_real else min(math.floor(distance * self._ticks), 2**64 - 1)
        )

    @property
    def is_exact(self) -> bool:
        """Whether all values within `reach` match. Otherwise `holds` has the last word."""
        return not self._is_real

    def values(self, array: pa.Array) -> tuple[NDArray[Any], Mask | None]:
        """The values on the common scale, and the rows that can match nothing."""
        if array.null_count == len(array):
            return np.zeros(len(array), np.int64), np.ones(len(array), bool)
        absent = null_rows([array])
        if self._is_real:
            values = _as_floats(array)
            absent = ~np.isfinite(values) if absent is None else absent | ~np.isfinite(values)
            return np.where(absent, 0.0, values), absent
        if self._is_unsigned:
            return columns.numbers_of(array).view(np.int64) ^ _INT64.min, absent
        return self._as_ticks(array, absent), absent

    def reach(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The lowest and the highest value that may match each."""
        if self._is_real:
            with np.errstate(over="ignore"):
                width = self._width * _ROUNDING_MARGIN
                return np.nextafter(values - width, -np.inf), np.nextafter(values + width, np.inf)
        # Without the sign, the room to either end of the scale cannot overflow.
        unsigned, width = (values ^ _INT64.min).view(np.uint64), np.uint64(self._width)
        low, high = unsigned - np.minimum(unsigned, width), unsigned + np.minimum(~unsigned, width)
        return low.view(np.int64) ^ _INT64.min, high.view(np.int64) ^ _INT64.min

    def holds(self, some: NDArray[Any], others: NDArray[Any]) -> Mask:
        with np.errstate(over="ignore"):
            near: Mask = np.abs(some - others) <= self._width
        return near

    def _as_ticks(self, array: pa.Array, absent: Mask | None) -> NDArray[np.int64]:
        type = array.type
        if pa.types.is_decimal(type):
            values, fits = _unscaled(array)
        else:
            stored = array if pa.types.is_integer(type) else array.view(f"int{type.bit_width}")
            values = columns.numbers_of(stored).astype(np.int64, copy=False)
            fits = values >= (0 if type == pa.uint64() else _INT64.min)
        factor = int(self._ticks / _ticks(type))
        if factor > 1:
            fits &= (values <= _INT64.max // factor) & (values >= -(_INT64.max // factor))
        if not (fits if absent is None else fits | absent).all():
            raise OverflowError(
                f"merge: within= compares {self._name!r} as 64-bit integers in the finer unit of"
                " the two sides, and a value does not fit: cast to a coarser type, or to float"
            )
        return values * min(factor, _INT64.max) if factor > 1 else values


def _ticks(type: pa.DataType) -> Fraction:
    if pa.types.is_decimal(type):
        return Fraction(10) ** int(type.scale)
    if pa.types.is_date(type):
        return Fraction(1, SECONDS_PER_DAY) if type == pa.date32() else Fraction(1000)
    return Fraction(_TICKS_A_SECOND[type.unit] if family(type) in TEMPORAL_FAMILIES else 1)


def _as_floats(array: pa.Array) -> NDArray[np.float64]:
    numbers = array.cast(pa.float64()) if pa.types.is_decimal(array.type) else array
    return columns.numbers_of(numbers).astype(np.float64, copy=False)


def _unscaled(array: pa.Array) -> tuple[NDArray[np.int64], Mask]:
    """A decimal's digits as an integer, and whether they fit one."""
    width = array.type.byte_width
    word = np.dtype(f"i{min(width, 8)}")
    count = len(array) * width // word.itemsize
    words = np.frombuffer(array.buffers()[1], word, count, array.offset * width)
    words = words.reshape(len(array), -1)
    values = words[:, 0].astype(np.int64)
    return values, (words[:, 1:] == (values >> 63)[:, None]).all(axis=1)
