"""A picture of the points along each axis, with the dense cells marked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import mrgraph as mr
from mrgraph.apps.octree._search import Clusters, Search

_MOST_POINTS = 50_000
_MOST_CELLS = 2_000
_VIEWS = ((0, 1), (0, 2), (1, 2))
_POINT_COLOUR, _CELL_COLOUR = "#33618f", "#d9480f"
# The share of points at each end of an axis that may fall outside the picture.
_OUTLIERS = 0.002


def plot(search: Search, found: Clusters, labels: Sequence[str], noun: str, file: str) -> None:
    """Collective. Rank 0 writes the file. A point is drawn at the centre of its deepest cell."""
    counted = search.keys.select("key").filter(~mr.col("key").is_null())
    sample = counted.sample(min(_MOST_POINTS / max(found.points, 1), 1), seed=0).compute(root=0)
    if sample is None:
        return
    from matplotlib.figure import Figure

    low, high = search.cube.corners(sample["key"].to_numpy(), search.depth)
    points = low / 2 + high / 2
    cells = np.array([(cell.low, cell.high) for cell in found.cells[:_MOST_CELLS]])
    figure = Figure(figsize=(13, 4.9), layout="constrained")
    for axes, view in zip(figure.subplots(1, 3), _VIEWS, strict=True):
        _draw_view(axes, points[:, view], cells.reshape(-1, 2, 3)[:, :, view])
        axes.set(xlabel=labels[view[0]], ylabel=labels[view[1]], box_aspect=1)
    title = (
        f"Dense cells at level {found.level}: {len(found.cells):,}, each with at least"
        f" {found.min_count:,} of {found.points:,} {noun}"
    )
    if len(points) < found.points or len(cells) < len(found.cells):
        title += f" (drawn: {len(points):,} {noun}, {len(cells):,} cells)"
    figure.suptitle(title)
    figure.savefig(file, dpi=130)


def _draw_view(axes: Any, points: NDArray[np.float64], cells: NDArray[np.float64]) -> None:
    from matplotlib.collections import PolyCollection

    if not len(points):
        return
    size, alpha = np.clip(6000 / len(points), 1.5, 16), np.clip(5000 / len(points), 0.15, 0.7)
    axes.scatter(*points.T, s=size, alpha=alpha, color=_POINT_COLOUR, linewidths=0, rasterized=True)
    squares = [[(a, b), (c, b), (c, d), (a, d)] for (a, b), (c, d) in cells]
    axes.add_collection(PolyCollection(squares, facecolors="none", edgecolors=_CELL_COLOUR))
    ends = np.quantile(points, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
    shown = np.concatenate([ends, *cells])
    low, high = shown.min(axis=0), shown.max(axis=0)
    centre, reach = low / 2 + high / 2, 0.55 * (high - low).max() or 1.0
    axes.set_xlim(centre[0] - reach, centre[0] + reach)
    axes.set_ylim(centre[1] - reach, centre[1] + reach)
    if len(cells):
        # The fullest cell may be smaller than a pixel.
        axes.plot(*cells[0].mean(axis=0), "o", color=_CELL_COLOUR, markersize=20, fillstyle="none")
