"""Grids of ranks for hypercube (Shares) joins and shuffle spaces, and the choice of their shape.

Each input is partitioned along some axes and replicated along the others, so rows that must meet do
so in exactly one cell. Cells are ranks, numbered in row-major order. Ranks past the last cell stay
idle: with a prime number of ranks, that is often cheaper than a grid of one row.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The beam search keeps this many partial shapes, so it is exact up to four axes on 1,536 ranks.
_BEAM_WIDTH = 2048
# An imbalance below this is within the error of the estimates, and must not decide a shape.
_TOLERATED_IMBALANCE = 1.25


class Grid(NamedTuple):
    """An arrangement of ranks. `shape` has the length of each axis."""

    shape: tuple[int, ...]

    def __str__(self) -> str:
        return " x ".join(map(str, self.shape))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    def coordinates(self, rank: int) -> tuple[int, ...] | None:
        """Returns the rank's coordinates, or None if the rank is idle."""
        if rank >= self.cells:
            return None
        return tuple(map(int, np.unravel_index(rank, self.shape)))

    def ranks_at(self, coordinates: Mapping[int, int]) -> list[int]:
        """Returns the ranks at `coordinates`, a map from axis to position. Other axes are free."""
        index = tuple(coordinates.get(axis, slice(None)) for axis in range(len(self.shape)))
        ranks: list[int] = np.arange(self.cells).reshape(self.shape)[index].ravel().tolist()
        return ranks

    def copies(self, axes: Sequence[int]) -> int:
        """Returns how many cells receive each row of an input that is partitioned along `axes`."""
        return self.cells // math.prod(self.shape[axis] for axis in axes)


class Load(NamedTuple):
    """Seconds of work or traffic, divided along `axes` and repeated along the others."""

    seconds: float
    axes: tuple[int, ...]


def grid_seconds(grid: Grid, loads: Sequence[Load], distinct_keys: Sequence[float] = ()) -> float:
    """Returns the estimated time of the busiest cell. See `choose_grid` for `distinct_keys`."""
    return float(_seconds(np.array([grid.shape], float), loads, distinct_keys)[0])


def choose_grid(
    ranks: int,
    axes: int,
    loads: Sequence[Load],
    distinct_keys: Sequence[float] = (),
    fixed: Mapping[int, int] | None = None,
) -> Grid:
    """Returns the grid of at most `ranks` cells whose busiest cell finishes soonest.

    `distinct_keys` bounds the number of keys on each axis, which matters when there are few.
    `fixed` gives the lengths of some axes, and their product must not exceed `ranks`.
    """
    fixed = fixed or {}
    shapes = np.array([[fixed.get(axis, 1) for axis in range(axes)]])
    free = [axis for axis in range(axes) if axis not in fixed]
    while free:
        axis = free.pop(0)
        cells_left = (ranks // shapes.prod(axis=1)).tolist()
        lengths = [_candidate_lengths(cells) if free else [cells] for cells in cells_left]
        shapes = np.repeat(shapes, list(map(len, lengths)), axis=0)
        shapes[:, axis] = np.concatenate(lengths)
        # A partial shape is scored as if the remaining ranks went evenly to the remaining axes.
        completed = shapes.astype(float)
        completed[:, free] = (ranks // shapes.prod(axis=1))[:, None] ** (1 / max(len(free), 1))
        best = np.argsort(_seconds(completed, loads, distinct_keys), kind="stable")
        shapes = shapes[np.sort(best[: _BEAM_WIDTH if free else 1])]
    return Grid(tuple(shapes[0].tolist()))


def _candidate_lengths(cells: int) -> list[int]:
    """Returns the lengths worth trying for one axis, longest first.

    Of the lengths that leave the same number of cells to the other axes, only the longest can be
    best.
    """
    short = range(1, math.isqrt(cells) + 1)
    return sorted({*short, *(cells // length for length in short)}, reverse=True)


def _seconds(
    shapes: NDArray[np.float64], loads: Sequence[Load], distinct_keys: Sequence[float]
) -> NDArray[np.float64]:
    """Returns the time of the busiest cell for each row of `shapes`."""
    shares = _busiest_share(shapes, np.array(distinct_keys or [math.inf], float))
    total = np.zeros(len(shapes))
    for load in loads:
        total += load.seconds * shares[:, list(load.axes)].prod(axis=1)
    return total


def _busiest_share(
    parts: NDArray[np.float64], distinct_keys: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Estimates the largest partition's share when equally heavy keys are hashed into `parts`."""
    distinct_keys = np.maximum(distinct_keys, 1)
    # This piecewise linear log2 uses exact arithmetic, so hosts with different processors break
    # ties in the same way.
    mantissa, exponent = np.frexp(parts)
    log2_parts = exponent + 2 * (mantissa - 1)
    expected = (1 / parts + np.sqrt(log2_parts / (parts * distinct_keys))) / _TOLERATED_IMBALANCE
    return np.asarray(np.clip(expected, 1 / np.minimum(parts, distinct_keys), 1))
