"""Columns without nulls that are held as integers of half their type's width.

They are no Arrow arrays, so code that does not expect them fails at once.
"""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels.decimals import widen


class NarrowColumn:
    __slots__ = ("integers", "type")
    null_count = 0

    def __init__(self, integers: NDArray[Any], type: pa.DataType) -> None:
        self.integers, self.type = integers, type

    def __len__(self) -> int:
        return len(self.integers)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.integers[rows], self.type)

    def to_arrow(self, validity: pa.Buffer | None = None) -> pa.Array:
        return pa.Array.from_buffers(self.type, len(self), [validity, pa.py_buffer(self._wide())])

    def _wide(self) -> NDArray[np.int64]:
        raise NotImplementedError


class NarrowDecimals(NarrowColumn):
    """128-bit decimals as their 64-bit unscaled values."""

    __slots__ = ()

    def _wide(self) -> NDArray[np.int64]:
        return widen(self.integers)


class NarrowIntegers(NarrowColumn):
    """64-bit integers in 32 bits. Only the broadcast side of a hash join has them."""

    __slots__ = ()

    def _wide(self) -> NDArray[np.int64]:
        return self.integers.astype(np.int64)
