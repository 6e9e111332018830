"""Octree clustering: the smallest cubes that hold a given share of all points."""

import warnings
from decimal import Decimal
from fractions import Fraction

import mrgraph as mr
from mrgraph.apps.octree._cube import Cube, locate
from mrgraph.apps.octree._search import Cell, Clusters, Search, Threshold

__all__ = ["Cell", "Clusters", "cluster"]


def cluster(
    points: mr.Table,
    *,
    density: float | Fraction | Decimal | None = None,
    min_count: int | None = None,
    bounds: tuple[float, float] | None = None,
    depth: int = 15,
) -> Clusters:
    """Collective. The dense cells of the deepest level that has any.

    `points` has the columns `x`, `y` and `z`. A cell is dense if it holds `min_count` points, or
    `ceil(density * n)`. The cube `[low, high]` of `bounds`, by default the bounding cube, is
    halved up to `depth` times. Points outside it, null or not finite are skipped with a warning.
    """
    threshold = Threshold.of(density, min_count)
    cube, points = locate(points, Cube.of(bounds), depth)
    found = Search(points.select(key=cube.key(depth)), cube, depth).run(threshold)
    if found.skipped and mr.rank() == 0:
        warnings.warn(
            f"skipped {found.skipped:,} of the points: outside {cube}, null or not finite",
            stacklevel=2,
        )
    return found
