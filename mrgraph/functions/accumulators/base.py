"""What an accumulator is, and the storage that several kinds share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from mrgraph.data import columns
from mrgraph.data.columns import Column, Rows
from mrgraph.functions.values import Mask, valid_rows


class Grouped(NamedTuple):
    """Each row's group. New groups, from `before` up to `size`, are numbered as they appear."""

    groups: Rows
    before: int
    size: int
    # False once rows have been left out, so that a new group may have none.
    whole: bool = True

    def without_nulls(self, values: pa.Array) -> tuple["Grouped", pa.Array]:
        if not values.null_count:
            return self, values
        kept = np.empty(0, np.uint32)
        if values.null_count < len(values):
            kept = np.flatnonzero(np.asarray(valid_rows(values))).astype(np.uint32)
        return self._replace(groups=self.groups[kept], whole=False), columns.take(values, kept)


class Accumulator:
    """One aggregate's state for each group. It may never hear of some groups.

    States tell their own types, so an accumulator that has seen no rows can merge them.
    """

    @property
    def nbytes(self) -> int:
        raise NotImplementedError

    def add(self, rows: Grouped, values: Any) -> None:
        """Input rows. `values` is None for an aggregate that reads no column."""
        raise NotImplementedError

    def results(self, start: int, stop: int) -> Column:
        raise NotImplementedError

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        """What `states` gave, here or on another rank."""
        self.add(rows, states[0])

    def states(self, start: int, stop: int) -> list[Column]:
        return [self.results(start, stop)]


class StateArray:
    """A row of numbers for each group, which starts as `identity`."""

    def __init__(self, dtype: DTypeLike, identity: Sequence[Any]) -> None:
        self._identity = np.array(identity, dtype)
        self._rows = np.empty((0, len(identity)), dtype)
        self._size = 0

    @property
    def nbytes(self) -> int:
        """Memory that was never written to is not resident, but growing copies what was."""
        return 2 * self._size * self._identity.nbytes

    def flat(self, stop: int, start: int = 0) -> NDArray[Any]:
        """A writable view of these groups' numbers."""
        if stop > len(self._rows):
            larger = np.empty((4 * stop, len(self._identity)), self._rows.dtype)
            larger[: self._size] = self._rows[: self._size]
            self._rows = larger
        if stop > self._size:
            self._rows[self._size : stop] = self._identity
            self._size = stop
        return self._rows[start:stop].reshape(-1)


class Validity:
    """Which groups have had a value. It keeps no flags while that is all of them."""

    def __init__(self) -> None:
        self._leading = 0
        self._flags = StateArray(bool, [False])

    def mark(self, rows: Grouped) -> None:
        if rows.whole and self._leading == rows.before:
            self._leading = rows.size
        else:
            self._flags.flat(rows.size)[rows.groups] = True

    def flags(self, start: int, stop: int) -> Mask | None:
        if stop <= self._leading:
            return None
        flags: Mask = self._flags.flat(stop, start) | (np.arange(start, stop) < self._leading)
        return flags
