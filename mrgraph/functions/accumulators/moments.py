"""Accumulators for standard deviations, covariances and correlations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import comoments
from mrgraph.data import categories, columns
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import Accumulator, RowGroups, StateArray
from mrgraph.functions.accumulators.flat import flatten, unflatten
from mrgraph.functions.accumulators.numeric import Variances
from mrgraph.functions.values import from_numpy, present_rows, to_floats, valid_rows

# The number of floats in a state of the `comoments` kernels.
_STATE_WIDTH = 6


class StandardDeviations(Variances):
    """Computes the square root of each group's variance."""

    def results(self, start: int, stop: int) -> pa.Array:
        variances = super().results(start, stop)
        roots = np.sqrt(flatten("variance", variances))
        return unflatten(roots, variances.type, stop - start, valid_rows(variances))


def without_null_pairs(
    rows: RowGroups, first: pa.Array, second: pa.Array
) -> tuple[RowGroups, pa.Array, pa.Array]:
    """Returns the groups and two columns without the rows in which either column is null."""
    if not any(column.null_count or pa.types.is_union(column.type) for column in (first, second)):
        return rows, first, second
    kept = columns.rows_where(present_rows(first) & present_rows(second))
    rows = rows._replace(groups=rows.groups[kept], has_all_rows=False)
    return rows, columns.take(first, kept), columns.take(second, kept)


class _Comoments(Accumulator):
    """A base class that holds the count, the means and the deviations of two columns."""

    def __init__(self, result_type: Callable[..., pa.DataType]) -> None:
        """`result_type` takes the types of the two columns, and raises if they are unsuitable."""
        self._result_type = result_type
        self._state_array = StateArray(np.float64, [0] * _STATE_WIDTH)

    @property
    def nbytes(self) -> int:
        return self._state_array.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        self._result_type(*(column.type for column in values))
        rows, *pair = without_null_pairs(rows, *values)
        if len(rows.groups):
            xs, ys = (to_floats(categories.to_values(column)) for column in pair)
            comoments.add(self._state_array.flat(rows.group_count), rows.groups, xs, ys)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        partial_states = flatten("state", states[0])
        comoments.merge(self._state_array.flat(rows.group_count), rows.groups, partial_states)

    def states(self, start: int, stop: int) -> list[Column]:
        type = pa.list_(pa.float64(), _STATE_WIDTH)
        return [unflatten(self._state_array.flat(stop, start), type, stop - start, None)]

    def _moments(self, start: int, stop: int) -> NDArray[np.float64]:
        """Returns one row for each part of the state, with a column for each group."""
        return self._state_array.flat(stop, start).reshape(-1, _STATE_WIDTH).T


class Covariances(_Comoments):
    """Computes each group's covariance, with the divisor `count - ddof`."""

    def __init__(self, result_type: Callable[..., pa.DataType], ddof: int) -> None:
        super().__init__(result_type)
        self._ddof = ddof

    def results(self, start: int, stop: int) -> pa.Array:
        counts, *_, xy = self._moments(start, stop)
        return from_numpy(xy / np.maximum(counts - self._ddof, 1), counts > max(self._ddof, 0))


class Correlations(_Comoments):
    """Computes each group's Pearson correlation, which is NaN if a column does not vary."""

    def results(self, start: int, stop: int) -> pa.Array:
        counts, _, _, xx, yy, xy = self._moments(start, stop)
        with np.errstate(all="ignore"):
            # One root rounds less than two, but the product may be too large or too small.
            product = xx * yy
            is_in_range = np.isfinite(product) & (product >= np.finfo(np.float64).tiny)
            spreads = np.where(is_in_range, np.sqrt(product), np.sqrt(xx) * np.sqrt(yy))
            # A sum of squares may overflow or vanish where the sum of products does not.
            spreads[(spreads == 0) | np.isinf(spreads)] = np.nan
            return from_numpy(np.clip(xy / spreads, -1, 1), counts > 0)
