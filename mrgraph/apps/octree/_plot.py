"""Plots the points and the dense cells, projected along each axis, for `mrgraph octree --plot`.

Matplotlib is slow to import, so only the rank that draws imports it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import mrgraph as mr
from mrgraph.apps.octree._search import Clusters, Search

_MAX_POINTS = 50_000
_MAX_CELLS = 2_000
# The pair of axes that each panel shows.
_VIEWS = ((0, 1), (0, 2), (1, 2))
_POINT_COLOUR, _CELL_COLOUR = "#33618f", "#d9480f"
# The fraction of the points at each end of an axis that may fall outside the plot.
_OUTLIER_FRACTION = 0.002


def plot(search: Search, clusters: Clusters, labels: Sequence[str], noun: str, file: str) -> None:
    """Collective. Draws a sample of the points and the dense cells. Rank 0 writes the file.

    Only the keys are available, so each point is drawn at the centre of its deepest cell.
    """
    valid_keys = search.keys.select("key").filter(~mr.col("key").is_null())
    sample = valid_keys.sample(min(_MAX_POINTS / max(clusters.points, 1), 1), seed=0).compute(
        root=0
    )
    if sample is None:
        return
    from matplotlib.figure import Figure

    grid = search.grids[0]
    low, high = grid.root.corners(sample["key"].to_numpy(), grid.depth)
    points = low / 2 + high / 2
    cells = np.array([(cell.low, cell.high) for cell in clusters.cells[:_MAX_CELLS]])
    figure = Figure(figsize=(13, 4.9), layout="constrained")
    for axes, view in zip(figure.subplots(1, 3), _VIEWS, strict=True):
        _draw_view(axes, points[:, view], cells.reshape(-1, 2, 3)[:, :, view])
        axes.set(xlabel=labels[view[0]], ylabel=labels[view[1]], box_aspect=1)
    title = (
        f"Dense cells at level {clusters.level}: {len(clusters.cells):,}, each with at least"
        f" {clusters.min_count:,} of {clusters.points:,} {noun}"
    )
    if len(points) < clusters.points or len(cells) < len(clusters.cells):
        title += f" (drawn: {len(points):,} {noun}, {len(cells):,} cells)"
    figure.suptitle(title)
    figure.savefig(file, dpi=130)


def _draw_view(axes: Any, points: NDArray[np.float64], cells: NDArray[np.float64]) -> None:
    """Draws one panel from 2-D points, and from the 2-D lower and upper corners of the cells."""
    from matplotlib.collections import PolyCollection

    if not len(points):
        return
    size, alpha = np.clip(6000 / len(points), 1.5, 16), np.clip(5000 / len(points), 0.15, 0.7)
    axes.scatter(*points.T, s=size, alpha=alpha, color=_POINT_COLOUR, linewidths=0, rasterized=True)
    squares = [[(a, b), (c, b), (c, d), (a, d)] for (a, b), (c, d) in cells]
    axes.add_collection(PolyCollection(squares, facecolors="none", edgecolors=_CELL_COLOUR))
    quantiles = np.quantile(points, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0)
    visible = np.concatenate([quantiles, *cells])
    low, high = visible.min(axis=0), visible.max(axis=0)
    centre, half_width = low / 2 + high / 2, 0.55 * (high - low).max() or 1.0
    axes.set_xlim(centre[0] - half_width, centre[0] + half_width)
    axes.set_ylim(centre[1] - half_width, centre[1] + half_width)
    if len(cells):
        # A ring marks the fullest cell, which may be smaller than a pixel.
        axes.plot(*cells[0].mean(axis=0), "o", color=_CELL_COLOUR, markersize=20, fillstyle="none")
