"""The cube that the octree divides, and the keys and corners of its cells.

Level 0 is the whole cube, and each further level halves the cells along all three axes. A cell's
*key* has one octal digit per level, starting with level 1. A digit adds 1, 2 and 4 for the upper
half along x, y and z. The cube includes its faces, and a point on a midpoint is in the lower half.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import mrgraph as mr
from mrgraph.errors import Message, Option

AXES = ("x", "y", "z")
POSE_BOUNDS = (-10.0, 10.0)
DEFAULT_DEPTH = 15
# Each grid adds a key to every point. A moved grid's key has one more digit, and 21 digits fit.
_MAX_SHIFTS, _MAX_SHIFTED_DEPTH = 64, 20


class Cube(NamedTuple):
    """An axis-aligned cube, given by its lower and upper corners."""

    low: Sequence[float]
    high: Sequence[float]

    @staticmethod
    def of(bounds: Sequence[float] | None) -> Cube | None:
        """Returns the cube that spans `(low, high)` on every axis, or None if `bounds` is None."""
        if bounds is None:
            return None
        if np.shape(bounds) != (2,) or not -math.inf < bounds[0] < bounds[1] < math.inf:
            raise ValueError(
                Message(
                    Option("bounds"),
                    f" takes two finite numbers, the lower one first, not {bounds}",
                )
            )
        return Cube([float(bounds[0])] * 3, [float(bounds[1])] * 3)

    def __str__(self) -> str:
        sides = [f"[{low:g}, {high:g}]" for low, high in zip(self.low, self.high, strict=True)]
        return sides[0] if len(set(sides)) == 1 else " x ".join(sides)

    def key(self, depth: int) -> mr.Expr:
        """Returns an expression for the key of a point's cell at level `depth`.

        The key is null if the point is outside the cube, null or not finite.
        """
        return mr.octree_key(*AXES, bounds=(self.low, self.high), depth=depth)

    def corners(
        self, keys: NDArray[np.int64], level: int
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Returns the cells' lower and upper corners, by the same bisection that made the keys."""
        low, high = (np.tile(np.array(corner, float), (len(keys), 1)) for corner in self)
        for shift in reversed(range(0, 3 * level, 3)):
            in_upper_half = ((keys[:, None] >> (shift + np.arange(3))) & 1) == 1
            # Halving first cannot overflow, and rounds as `octree_key` does.
            middle = low / 2 + high / 2
            low, high = np.where(in_upper_half, middle, low), np.where(in_upper_half, high, middle)
        return low, high


class Grid(NamedTuple):
    """The cells of a cube, or those cells moved along the cube's diagonal.

    A moved grid must still cover the cube, so its `root` is twice as wide, and it has one extra
    level at the top. Its `depth`, and the levels of its keys, count from that root.
    """

    # The name of the column with the keys. Checkpoints store it.
    column: str
    cube: Cube
    root: Cube
    depth: int
    # How far the grid is moved, as a fraction of the cube's side.
    shift: float

    @property
    def extra_levels(self) -> int:
        return int(self.shift > 0)

    def key(self, level: int | None = None) -> mr.Expr:
        """Returns an expression for a point's key, which is null if it is not in the cube."""
        key = self.root.key(self.depth if level is None else level)
        return mr.where(self.cube.key(0).is_null(), None, key) if self.shift else key


def checked_shifts(shifts: int) -> int:
    if not 1 <= operator.index(shifts) <= _MAX_SHIFTS:
        raise ValueError(
            Message(Option("shifts"), f" must be from 1 to {_MAX_SHIFTS}, not {shifts}")
        )
    return operator.index(shifts)


def grids(cube: Cube, depth: int, shifts: int) -> list[Grid]:
    """Returns the cube's own grid, and `shifts - 1` moved ones.

    They are moved by multiples of the side divided by an odd number. Halving the cells never turns
    such a shift into a whole number of cells, so the grids' boundaries stay apart at every level.
    """
    if checked_shifts(shifts) > 1 and depth > _MAX_SHIFTED_DEPTH:
        limit = f" must be at most {_MAX_SHIFTED_DEPTH} with "
        raise ValueError(Message(Option("depth"), limit, Option("shifts"), f", not {depth}"))
    all_grids = [Grid("key", cube, cube, depth, 0.0)]
    for number in range(1, shifts):
        shift, sides = number / (shifts | 1), list(zip(*cube, strict=True))
        low, high = ([a + (shift + end) * (b - a) for a, b in sides] for end in (-1, 1))
        if not np.isfinite([low, high]).all():
            raise ValueError(Message(f"the cube {cube} is too large for ", Option("shifts")))
        all_grids.append(Grid(f"key {number}", cube, Cube(low, high), depth + 1, shift))
    return all_grids


def format_key(key: int, level: int) -> str:
    """Returns a key's last `level` octal digits. The root's key is the empty string."""
    return f"{key % 8**level:0{level}o}" if level else ""


def resolve_cube(points: mr.Table, cube: Cube | None, depth: int) -> tuple[Cube, mr.Table]:
    """Collective. Returns the cube to divide, and the points to use from then on.

    If `cube` is None, the bounding cube is computed. The points are then persisted, so that the
    input is read only once.
    """
    if not isinstance(points, mr.Table):
        raise TypeError(f"expected a Table with x, y and z, not {type(points).__name__}")
    # Building this expression raises for a wrong column or depth, before any data is read.
    points.select(key=Cube([0.0] * 3, [1.0] * 3).key(depth))
    if cube is not None:
        return cube, points
    points = points.select(**{axis: mr.col(axis).cast(float) for axis in AXES}).persist()
    return _bounding_cube(points), points


def _bounding_cube(points: mr.Table) -> Cube:
    """Returns the smallest cube around the finite points, anchored at their minimum x, y and z."""
    x_finite, y_finite, z_finite = (abs(mr.col(axis)) < math.inf for axis in AXES)
    minima = {f"low_{axis}": mr.min(axis) for axis in AXES}
    maxima = {f"high_{axis}": mr.max(axis) for axis in AXES}
    extremes = points.filter(x_finite & y_finite & z_finite).aggregate(**minima, **maxima).compute()
    # With no finite points the extremes are null, and the cube starts at the origin.
    low, high = ([extremes[name] or 0.0 for name in names] for names in (minima, maxima))
    # If the points have no extent, the side is 1.
    side = max(b - a for a, b in zip(low, high, strict=True)) or 1.0
    # Rounding must not leave a point outside the cube, or give a side a length of zero.
    upper_bounds = (
        max(a + side, b, math.nextafter(a, math.inf)) for a, b in zip(low, high, strict=True)
    )
    return Cube(low, [min(top, sys.float_info.max) for top in upper_bounds])
