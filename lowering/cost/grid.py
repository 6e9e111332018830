"""Ranks laid out as a grid, and the choice of its shape.

Each input is cut along some axes and copied along the others, so that any rows which must meet
do so in one cell. Cells are ranks, numbered with the last axis running fastest. Ranks past the
last cell stay idle: on a prime number of ranks that is often cheaper than a grid of one row.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The search is exact while it has no more partial shapes than this: four axes on 1,536 ranks.
_BEAM = 2048
# An imbalance below this is within the error of the estimates, and must not decide a shape.
_TOLERATED_IMBALANCE = 1.25


class Grid(NamedTuple):
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return " x ".join(map(str, self.shape))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    def coordinates(self, rank: int) -> tuple[int, ...] | None:
        """None for an idle rank."""
        if rank >= self.cells:
            return None
        return tuple(map(int, np.unravel_index(rank, self.shape)))

    def ranks_at(self, coordinates: Mapping[int, int]) -> list[int]:
        """The cells with these coordinates, by axis, and any coordinate on the other axes."""
        index = tuple(coordinates.get(axis, slice(None)) for axis in range(len(self.shape)))
        ranks: list[int] = np.arange(self.cells).reshape(self.shape)[index].ravel().tolist()
        return ranks

    def copies(self, axes: Sequence[int]) -> int:
        """How many cells get each row of an input that is cut along `axes`."""
        return self.cells // math.prod(self.shape[axis] for axis in axes)


class Load(NamedTuple):
    """Seconds of work or traffic, divided along `axes` and repeated along the others."""

    seconds: float
    axes: tuple[int, ...]


def grid_seconds(grid: Grid, loads: Sequence[Load], keys: Sequence[float] = ()) -> float:
    """The busiest cell's time."""
    return float(_seconds(np.array([grid.shape], float), loads, keys)[0])


def choose_grid(
    ranks: int,
    axes: int,
    loads: Sequence[Load],
    keys: Sequence[float] = (),
    fixed: Mapping[int, int] | None = None,
) -> Grid:
    """The grid of at most `ranks` cells whose busiest cell is done soonest.

    `keys` bounds the distinct keys on each axis, where they may be few. `fixed` gives the length
    of some axes, which must fit the ranks.
    """
    fixed = fixed or {}
    shapes = np.array([[fixed.get(axis, 1) for axis in range(axes)]])
    free = [axis for axis in range(axes) if axis not in fixed]
    while free:
        axis = free.pop(0)
        room = (ranks // shapes.prod(axis=1)).tolist()
        lengths = [_longest_cuts(cells) if free else [cells] for cells in room]
        shapes = np.repeat(shapes, list(map(len, lengths)), axis=0)
        shapes[:, axis] = np.concatenate(lengths)
        # A partial shape is judged as if the ranks left went evenly to the axes left.
        completed = shapes.astype(float)
        completed[:, free] = (ranks // shapes.prod(axis=1))[:, None] ** (1 / max(len(free), 1))
        best = np.argsort(_seconds(completed, loads, keys), kind="stable")
        shapes = shapes[np.sort(best[: _BEAM if free else 1])]
    return Grid(tuple(shapes[0].tolist()))


def _longest_cuts(cells: int) -> list[int]:
    """Of the lengths that leave the same room to the other axes, only the longest can be best."""
    short = range(1, math.isqrt(cells) + 1)
    return sorted({*short, *(cells // length for length in short)}, reverse=True)


def _seconds(
    shapes: NDArray[np.float64], loads: Sequence[Load], keys: Sequence[float]
) -> NDArray[np.float64]:
    shares = _busiest_share(shapes, np.array(keys or [math.inf], float))
    total = np.zeros(len(shapes))
    for load in loads:
        total += load.seconds * shares[:, list(load.axes)].prod(axis=1)
    return total


def _busiest_share(parts: NDArray[np.float64], keys: NDArray[np.float64]) -> NDArray[np.float64]:
    """About the largest part of a whole, when its equally heavy keys are hashed into `parts`."""
    keys = np.maximum(keys, 1)
    # A logarithm in straight pieces is exact, so hosts with different processors break ties alike.
    mantissa, exponent = np.frexp(parts)
    halvings = exponent + 2 * (mantissa - 1)
    likely = (1 / parts + np.sqrt(halvings / (parts * keys))) / _TOLERATED_IMBALANCE
    return np.asarray(np.clip(likely, 1 / np.minimum(parts, keys), 1))
