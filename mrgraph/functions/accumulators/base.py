"""The interface of accumulators, and the state storage that several of them share.

An accumulator never sees keys. Its caller numbers the groups from 0, and passes the group number of
each row along with the values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from mrgraph.data import columns
from mrgraph.data.columns import Column, Rows
from mrgraph.functions.values import Mask, present_rows

# NumPy asks for huge pages for an array of this size, which makes some spare capacity resident.
_HUGE_PAGE_ARRAY_BYTES = 1 << 22


class RowGroups(NamedTuple):
    """The group number of each row in a batch.

    The groups from `first_new_group` up to `group_count` are new in this batch, and are numbered in
    order of first appearance.
    """

    groups: Rows
    first_new_group: int
    group_count: int
    # This is False if rows were dropped, in which case a new group may have no rows.
    has_all_rows: bool = True

    def without_nulls(self, values: pa.Array) -> tuple["RowGroups", pa.Array]:
        """Returns the groups and the values without the rows whose value is null."""
        if not values.null_count and not pa.types.is_union(values.type):
            return self, values
        kept = columns.rows_where(present_rows(values))
        groups = columns.take_numbers(self.groups, kept)
        if pa.types.is_primitive(values.type) and len(kept):
            # No null is taken, so the validity bits need not be.
            buffers = [None, values.buffers()[1]]
            values = pa.Array.from_buffers(values.type, len(values), buffers, 0, values.offset)
        return self._replace(groups=groups, has_all_rows=False), columns.take(values, kept)


class Accumulator:
    """Holds the state of one aggregate for each group. Some groups may never get a value.

    Partial states carry their own types, so an accumulator that has seen no input rows can merge
    them. By default, a group's partial state is its result, and is merged like an input value.
    """

    @property
    def nbytes(self) -> int:
        raise NotImplementedError

    def add(self, rows: RowGroups, values: Any) -> None:
        """Adds input rows to their groups. `values` is None if the aggregate reads no column."""
        raise NotImplementedError

    def results(self, start: int, stop: int) -> Column:
        """Returns the final values of the groups from `start` up to `stop`."""
        raise NotImplementedError

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        """Merges partial states, which `states` returned on this rank or on another."""
        self.add(rows, states[0])

    def states(self, start: int, stop: int) -> list[Column]:
        """Returns the partial states of the groups from `start` up to `stop`, as columns."""
        return [self.results(start, stop)]


class StateArray:
    """A growable array with one row of numbers per group. Each row starts as `identity`."""

    def __init__(self, dtype: DTypeLike, identity: Sequence[Any]) -> None:
        self._identity = np.array(identity, dtype)
        self._rows = np.empty((0, len(identity)), dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        """Twice the bytes in use, because growing the array copies them.

        The spare capacity is not counted, since memory that was never written to is not resident.
        """
        return 2 * self._size * self._identity.nbytes

    def flat(self, stop: int, start: int = 0) -> NDArray[Any]:
        """Returns a flat, writable view of the groups from `start` up to `stop`.

        Groups that do not exist yet are created.
        """
        if stop > len(self._rows):
            small = (_HUGE_PAGE_ARRAY_BYTES - 1) // max(self._identity.nbytes, 1)
            capacity = small if 2 * stop <= small < 4 * stop else 4 * stop
            larger = np.empty((capacity, len(self._identity)), self._rows.dtype)
            larger[: self._size] = self._rows[: self._size]
            self._rows = larger
        if stop > self._size:
            self._rows[self._size : stop] = self._identity
            self._size = stop
        return self._rows[start:stop].reshape(-1)


class Validity:
    """Tracks which groups have had a value. It stores no flags as long as all of them have."""

    def __init__(self) -> None:
        # All groups below this number have had a value.
        self._valid_prefix = 0
        self._flags = StateArray(bool, [False])

    def mark(self, rows: RowGroups) -> None:
        """Records that the groups of these rows have had a value."""
        if rows.has_all_rows and self._valid_prefix == rows.first_new_group:
            self._valid_prefix = rows.group_count
        elif self._valid_prefix < rows.group_count:
            flags = self._flags.flat(rows.group_count)
            flags[rows.groups.astype(np.intp)] = True
            if flags[self._valid_prefix] and flags[self._valid_prefix :].all():
                self._valid_prefix = rows.group_count

    def flags(self, start: int, stop: int) -> Mask | None:
        """Returns whether each group has had a value, or None if all are known to have."""
        if stop <= self._valid_prefix:
            return None
        flags: Mask = self._flags.flat(stop, start) | (np.arange(start, stop) < self._valid_prefix)
        return flags
