"""The types and the arithmetic of quantiles with linear interpolation.

The quantile `q` of n sorted values is at the position `q * (n - 1)`, counted from 0. It lies a
fraction of the way from the value at the position below that to the value at the position above.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import categories
from mrgraph.functions import sortable_words
from mrgraph.functions.accumulators.flat import unflatten
from mrgraph.functions.sortable_words import Words
from mrgraph.functions.values import (
    Mask,
    column_of,
    converted,
    from_numpy,
    is_numeric,
    is_time_type,
)


class Positions(NamedTuple):
    """Where the quantiles of some groups lie among their sorted values."""

    # Indexed by group, quantile, and 0 for the position below or 1 for the one above.
    neighbors: NDArray[np.int64]
    # Indexed by group and quantile.
    fractions: NDArray[np.float64]


def positions_of(counts: NDArray[np.int64], quantiles: Sequence[float]) -> Positions:
    """Locates the quantiles in groups that have `counts` values."""
    exact = np.multiply.outer(np.maximum(counts - 1, 0), np.array(quantiles, np.float64))
    neighbors = np.empty((*exact.shape, 2), np.int64)
    neighbors[..., 0], neighbors[..., 1] = exact, np.ceil(exact)
    return Positions(neighbors, exact - neighbors[..., 0])


def quantile_type(type: pa.DataType) -> pa.DataType | None:
    """The typing rule of `median` and `quantile`."""
    type = categories.value_type(type)
    if pa.types.is_date(type):
        return pa.timestamp("us")
    if pa.types.is_null(type) or is_time_type(type):
        return type
    return pa.float64() if is_numeric(column_of(type)) else None


def working_type(type: pa.DataType) -> pa.DataType:
    """Returns the type whose words are selected. Only a decimal that fits no word is rounded."""
    type = categories.value_type(type)
    return (
        type
        if sortable_words.is_exact(type) and not pa.types.is_date(type)
        else quantile_type(type)
    )


def words_of(name: str, column: pa.Array) -> Words:
    """Returns the words of a column's values in their working type."""
    column = categories.to_values(column)
    return sortable_words.to_words(name, converted(column, working_type(column.type)))


def interpolate(
    lower: Words, upper: Words, fractions: NDArray[np.float64], valid: Mask, type: pa.DataType
) -> pa.Array:
    """Returns the quantiles between pairs of words, which came from a column of `type`."""
    type = working_type(type)
    if pa.types.is_null(type):
        return pa.nulls(len(lower))
    nulls = None if valid.all() else valid
    if pa.types.is_floating(type):
        low, high = sortable_words.to_floats(lower), sortable_words.to_floats(upper)
        return from_numpy(_between_floats(low, high, fractions), nulls)
    # The whole part of the step is added as an integer, so no digit of a 64-bit value is lost.
    gaps = upper - lower
    steps = gaps.astype(np.longdouble) * fractions
    is_time = pa.types.is_temporal(type)
    whole_steps = np.minimum((steps + 0.5 if is_time else steps).astype(np.uint64), gaps)
    integers = sortable_words.to_integers(lower + whole_steps, type)
    if is_time:
        return unflatten(integers, type, len(integers), nulls)
    numbers = integers + (steps - whole_steps)
    if pa.types.is_decimal(type):
        numbers /= 10**type.scale
    return from_numpy(numbers.astype(np.float64), nulls)


def _between_floats(
    low: NDArray[np.float64], high: NDArray[np.float64], fractions: NDArray[np.float64]
) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        numbers = low + (high - low) * fractions
        # A gap is not finite next to an infinity, or between two huge numbers of opposite signs.
        if len(rows := np.flatnonzero(~np.isfinite(numbers))):
            low, high, fractions = low[rows], high[rows], fractions[rows]
            numbers[rows] = np.where(low == high, low, low * (1 - fractions) + high * fractions)
    return numbers
