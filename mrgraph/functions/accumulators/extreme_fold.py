"""Folds a Bag's values with Python's `min` or `max`, and gives Python's result for NaN.

No comparison with NaN is true, so Python returns a NaN that comes first and ignores any other. That
rule is not associative: a partial result of NaN would hide the values after it. A state therefore
has two parts, the extreme of the ordinary values and the *leading NaN*, if the group has one.
"""

import datetime
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.data.record_notes import note_record
from mrgraph.functions.accumulators.base import Accumulator, RowGroups
from mrgraph.functions.accumulators.folds import Fold, Kernel


class ExtremeFold(Accumulator):
    """Keeps each group's extreme value. `extreme` is the built-in `min` or `max`."""

    def __init__(
        self,
        extreme: Callable[..., Any],
        key: Callable[[Any], Any] | None,
        kernel: Kernel | None,
        garbage: int,
    ) -> None:
        self._key, self._garbage = key, garbage
        self._fn = functools.partial(extreme, key=key) if key else extreme
        self._identity = -np.inf if extreme is max else np.inf
        self._extremes = Fold(self._fn, kernel, garbage)
        # Whether `_extremes` replaces a state of NaN, which the built-in function would keep.
        self._replaces_nan = False
        self._leading_nans: dict[int, Any] = {}

    @property
    def nbytes(self) -> int:
        return self._extremes.nbytes + 128 * len(self._leading_nans)

    def add(self, rows: RowGroups, values: Any) -> None:
        if not len(values):
            return
        if self._key or isinstance(values, list) or columns.holds_tuples(values):
            self._find_leading_objects(rows, columns.to_list(values))
        elif values.type == pa.float64() and not values.null_count:
            values = self._without_nan(rows, values)
        self._extremes.add(rows, values)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        self.add(rows, states[0])
        for group, row in _first_rows(rows) if len(states) > 1 else ():
            for value in states[1][row]:
                self._leading_nans[group] = value

    def states(self, start: int, stop: int) -> list[Column]:
        extremes, nans = self._extremes.results(start, stop), self._leading_nans
        if not nans:
            return [extremes]
        return [extremes, [(nans[group],) if group in nans else () for group in range(start, stop)]]

    def results(self, start: int, stop: int) -> Column:
        extremes = self._extremes.results(start, stop)
        if not self._leading_nans:
            return extremes
        numbered = enumerate(columns.to_list(extremes), start)
        return columns.pack([self._leading_nans.get(group, value) for group, value in numbered])

    def _without_nan(self, rows: RowGroups, values: pa.Array) -> pa.Array:
        """Records the leading NaNs, and replaces every NaN by a number that changes no extreme."""
        numbers = columns.numpy_view(values)
        if not (is_nan := np.isnan(numbers)).any():
            return values
        self._leading_nans.update((g, np.nan) for g, row in _first_rows(rows) if is_nan[row])
        return columns.from_numbers(np.where(is_nan, self._identity, numbers))

    def _find_leading_objects(self, rows: RowGroups, values: list[Any]) -> None:
        """Records the leading NaNs. If there are any, later values must be able to replace them."""
        fn, key = self._fn, self._key or (lambda value: value)
        nans = {}
        for group, row in _first_rows(rows):
            try:
                if _is_nan(key(values[row])):
                    nans[group] = values[row]
            except Exception as error:
                note_record(error, values[row])
                raise
        self._leading_nans.update(nans)
        if nans and not self._replaces_nan:
            self._replaces_nan, count = True, rows.first_new_group
            earlier = self._extremes.results(0, count)
            self._extremes = Fold(
                lambda a, b: b if _is_nan(key(a)) else fn(a, b), None, self._garbage
            )
            self._extremes.add(RowGroups(np.arange(count, dtype=np.uint32), 0, count), earlier)


def _first_rows(rows: RowGroups) -> list[tuple[int, int]]:
    """Returns the number and the first row of each group that is new in this batch."""
    if rows.first_new_group == rows.group_count:
        return []
    # New groups are numbered in order of appearance, so each one raises the running maximum.
    groups = np.arange(rows.first_new_group, rows.group_count)
    first = np.searchsorted(np.maximum.accumulate(rows.groups), groups)
    return list(zip(groups.tolist(), first.tolist(), strict=True))


def _is_nan(value: Any) -> bool:
    """Tests for NaN or NaT, and for a tuple or a list that starts with one."""
    while isinstance(value, tuple | list) and value:
        value = value[0]
    return isinstance(value, float | np.generic | datetime.datetime) and bool(value != value)
