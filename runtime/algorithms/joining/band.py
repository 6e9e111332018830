"""The distance test of a band join, which matches rows whose last keys differ by at most `within`.

Both sides' keys are converted to one scale: float64 if either is a float, and otherwise int64
*ticks* of the finer of their two units.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns, nested
from mrgraph.ir.merge_keys import SECONDS_PER_DAY, TEMPORAL_FAMILIES, band_distance, family
from mrgraph.runtime.algorithms.joining.masks import Mask, null_rows

_INT64 = np.iinfo(np.int64)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# This widens a float range so that rounding cannot exclude a match.
_ROUNDING_MARGIN = 1 + 2.0**-50


class Band:
    """Converts band keys to the common scale, and finds the range of values that each matches."""

    def __init__(self, within: Any, left: pa.Field, right: pa.Field) -> None:
        self._name = left.name
        types = [nested.storage_type(field.type) for field in (left, right)]
        types = [type for type in types if not pa.types.is_null(type)]
        self._is_float = any(map(pa.types.is_floating, types))
        self._is_unsigned = all(type == pa.uint64() for type in types)
        # The number of ticks in 1 for numeric keys, or in one second for temporal keys.
        self._resolution = max(map(_resolution, types), default=Fraction(1))
        distance = band_distance(within, left.name, types[0]) if types else 0
        self._width: Any = (
            float(distance)
            if self._is_float
            else min(math.floor(distance * self._resolution), 2**64 - 1)
        )

    @property
    def is_exact(self) -> bool:
        """Whether every value in `match_range` matches. If not, `is_within` must confirm each."""
        return not self._is_float

    def values(self, array: pa.Array) -> tuple[NDArray[Any], Mask | None]:
        """Returns the values on the common scale, and a mask of the rows that cannot match."""
        if array.null_count == len(array):
            return np.zeros(len(array), np.int64), np.ones(len(array), bool)
        array = nested.storage(array)
        unmatchable = null_rows([array])
        if self._is_float:
            values = _as_floats(array)
            unmatchable = (
                ~np.isfinite(values) if unmatchable is None else unmatchable | ~np.isfinite(values)
            )
            return np.where(unmatchable, 0.0, values), unmatchable
        if self._is_unsigned:
            # Flipping the top bit maps uint64 to int64 and keeps order and distances.
            return columns.numpy_view(array).view(np.int64) ^ _INT64.min, unmatchable
        return self._as_ticks(array, unmatchable), unmatchable

    def match_range(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the lowest and the highest value that may match each of `values`."""
        if self._is_float:
            with np.errstate(over="ignore"):
                width = self._width * _ROUNDING_MARGIN
                return np.nextafter(values - width, -np.inf), np.nextafter(values + width, np.inf)
        # In unsigned form, the distance to either end of the scale cannot overflow.
        unsigned, width = (values ^ _INT64.min).view(np.uint64), np.uint64(self._width)
        low, high = unsigned - np.minimum(unsigned, width), unsigned + np.minimum(~unsigned, width)
        return low.view(np.int64) ^ _INT64.min, high.view(np.int64) ^ _INT64.min

    def is_within(self, values: NDArray[Any], others: NDArray[Any]) -> Mask:
        """Marks the pairs of floats that are within the band's width of each other."""
        with np.errstate(over="ignore"):
            near: Mask = np.abs(values - others) <= self._width
        return near

    def _as_ticks(self, array: pa.Array, unmatchable: Mask | None) -> NDArray[np.int64]:
        """Converts to int64 ticks. Raises OverflowError if a row that can match does not fit."""
        type = array.type
        if pa.types.is_decimal(type):
            values, fits = _unscaled(array)
        else:
            stored = array if pa.types.is_integer(type) else array.view(f"int{type.bit_width}")
            values = columns.numpy_view(stored).astype(np.int64, copy=False)
            fits = values >= (0 if type == pa.uint64() else _INT64.min)
        factor = int(self._resolution / _resolution(type))
        if factor > 1:
            fits &= (values <= _INT64.max // factor) & (values >= -(_INT64.max // factor))
        if not (fits if unmatchable is None else fits | unmatchable).all():
            raise OverflowError(
                f"merge: within= compares {self._name!r} as 64-bit integers in the finer unit of"
                " the two sides, and a value does not fit: cast to a coarser type, or to float"
            )
        return values * min(factor, _INT64.max) if factor > 1 else values


def _resolution(type: pa.DataType) -> Fraction:
    """Returns how many of the type's units make 1, or make one second for a temporal type."""
    if pa.types.is_decimal(type):
        return Fraction(10) ** int(type.scale)
    if pa.types.is_date(type):
        return Fraction(1, SECONDS_PER_DAY) if type == pa.date32() else Fraction(1000)
    return Fraction(_TICKS_PER_SECOND[type.unit] if family(type) in TEMPORAL_FAMILIES else 1)


def _as_floats(array: pa.Array) -> NDArray[np.float64]:
    numbers = array.cast(pa.float64()) if pa.types.is_decimal(array.type) else array
    return columns.numpy_view(numbers).astype(np.float64, copy=False)


def _unscaled(array: pa.Array) -> tuple[NDArray[np.int64], Mask]:
    """Returns the unscaled values of decimals as int64, and a mask of those that fit."""
    width = array.type.byte_width
    word = np.dtype(f"i{min(width, 8)}")
    count = len(array) * width // word.itemsize
    words = np.frombuffer(array.buffers()[1], word, count, array.offset * width)
    words = words.reshape(len(array), -1)
    values = words[:, 0].astype(np.int64)
    return values, (words[:, 1:] == (values >> 63)[:, None]).all(axis=1)
