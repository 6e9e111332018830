"""The cube that the octree divides, and its cells."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import mrgraph as mr
from mrgraph.errors import Message, Option

AXES = ("x", "y", "z")


class Cube(NamedTuple):
    low: Sequence[float]
    high: Sequence[float]

    @staticmethod
    def of(bounds: Sequence[float] | None) -> Cube | None:
        if bounds is None:
            return None
        if np.shape(bounds) != (2,) or not -math.inf < bounds[0] < bounds[1] < math.inf:
            raise ValueError(
                Message(
                    Option("bounds"), f" takes two finite numbers, the lower first, not {bounds}"
                )
            )
        return Cube([float(bounds[0])] * 3, [float(bounds[1])] * 3)

    def __str__(self) -> str:
        sides = [f"[{low:g}, {high:g}]" for low, high in zip(self.low, self.high, strict=True)]
        return sides[0] if len(set(sides)) == 1 else " x ".join(sides)

    def key(self, depth: int) -> mr.Expr:
        """Null for a point that is outside, null or not finite."""
        return mr.octree_key(*AXES, bounds=(self.low, self.high), depth=depth)

    def corners(
        self, keys: NDArray[np.int64], level: int
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The cells' lower and upper corners, by the same halving that made their keys."""
        low, high = (np.tile(np.array(corner, float), (len(keys), 1)) for corner in self)
        for shift in reversed(range(0, 3 * level, 3)):
            above = keys[:, None] >> (shift + np.arange(3)) & 1 == 1
            middle = low / 2 + high / 2
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        return low, high


def digits(key: int, level: int) -> str:
    return f"{key:0{level}o}" if level else ""


def locate(points: mr.Table, cube: Cube | None, depth: int) -> tuple[Cube, mr.Table]:
    """Collective. The cube, by default the bounding one, and the points, read once at most."""
    if not isinstance(points, mr.Table):
        raise TypeError(f"expected a Table with x, y and z, not {type(points).__name__}")
    # A wrong column or depth raises here, before any work.
    points.select(key=Cube([0.0] * 3, [1.0] * 3).key(depth))
    if cube is not None:
        return cube, points
    points = points.select(**{axis: mr.col(axis).cast(float) for axis in AXES}).persist()
    return _bounding_cube(points), points


def _bounding_cube(points: mr.Table) -> Cube:
    """The smallest cube around the finite points, from their least x, y and z."""
    x, y, z = (abs(mr.col(axis)) < math.inf for axis in AXES)
    least = {f"low_{axis}": mr.min(axis) for axis in AXES}
    most = {f"high_{axis}": mr.max(axis) for axis in AXES}
    ends = points.filter(x & y & z).aggregate(**least, **most).compute()
    low, high = ([ends[name] or 0.0 for name in names] for names in (least, most))
    side = max(b - a for a, b in zip(low, high, strict=True)) or 1.0
    # Rounding must neither leave a point out nor close the cube.
    tops = (max(a + side, b, math.nextafter(a, math.inf)) for a, b in zip(low, high, strict=True))
    return Cube(low, [min(top, sys.float_info.max) for top in tops])
