"""Octree clustering, which finds the smallest cubes that contain a given fraction of all points."""

import warnings
from decimal import Decimal
from fractions import Fraction

import mrgraph as mr
from mrgraph.apps.octree._cube import DEFAULT_DEPTH, Cube, checked_shifts, grids, resolve_cube
from mrgraph.apps.octree._search import Cell, Clusters, Search, Threshold

__all__ = ["Cell", "Clusters", "cluster"]


def cluster(
    points: mr.Table,
    *,
    density: float | Fraction | Decimal | None = None,
    min_count: int | None = None,
    bounds: tuple[float, float] | None = None,
    depth: int = DEFAULT_DEPTH,
    shifts: int = 1,
) -> Clusters:
    """Collective. Returns the dense cells of the deepest octree level that has any.

    `points` must have the columns `x`, `y` and `z`. Pass either `min_count` or `density`. A cell is
    dense if it contains at least `min_count` points, or at least `ceil(density * n)` of the `n`
    points that are not skipped.

    The root cell spans `bounds`, a pair `(low, high)`, on every axis. By default it is the points'
    bounding cube. It is halved up to `depth` times. Points that are outside it, null or not finite
    are skipped with a warning.

    With `shifts`, that many grids are tried, all but one moved along the diagonal. The result is
    that of the grid whose dense cell is deepest, and then fullest.
    """
    threshold = Threshold.of(density, min_count)
    checked_shifts(shifts)
    cube, points = resolve_cube(points, Cube.of(bounds), depth)
    all_grids = grids(cube, depth, shifts)
    keys = points.select(**{grid.column: grid.key() for grid in all_grids})
    clusters = Search(keys, all_grids).run(threshold)
    if clusters.skipped and mr.rank() == 0:
        warnings.warn(
            f"skipped {clusters.skipped:,} of the points: outside {cube}, null or not finite",
            stacklevel=2,
        )
    return clusters
