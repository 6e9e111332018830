"""Draws a shuffle space inside a plan's picture.

The drawing shows which maps each reducer is linked to, and the grid of ranks that the reducer runs
on.
"""

import math
from collections.abc import Sequence

from mrgraph.lowering.physical.op import GridLink
from mrgraph.report.labels import cell, font, table, wrapped
from mrgraph.report.palette import FAINT, INK, MUTED

# A side of a grid with more cells than this shows only its first cells and its last one.
_MAX_CELLS_PER_SIDE = 6


def links_and_grids(links: Sequence[GridLink], color: str) -> str:
    """Returns a table with one row for each grid: its reducers' links, and then its ranks."""
    by_grid: dict[tuple[tuple[str, ...], tuple[int, ...]], list[GridLink]] = {}
    for link in links:
        by_grid.setdefault((link.axes, link.shape), []).append(link)
    rows = (
        [cell(_link_table(grid_links, color)), cell(_rank_grid(*grid, color))]
        for grid, grid_links in by_grid.items()
    )
    return table(rows, padding=5)


def _link_table(links: Sequence[GridLink], color: str) -> str:
    """Returns a table that marks the axes that each reducer reads, above the axes' lengths."""

    def row(title: str, marks: Sequence[str]) -> list[str]:
        return [cell(title, 'ALIGN="RIGHT"'), *map(cell, marks)]

    axes, shape = links[0].axes, links[0].shape
    linked, unlinked = font("&#9679;", 11, color), font("&#183;", 11, FAINT)
    rows = [row(" ", [font(wrapped(axis), 10, color) for axis in axes])]
    for link in links:
        marks = [linked if axis in link.maps else unlinked for axis in axes]
        rows.append(row(font(wrapped(link.name), 10, INK), marks))
    rows.append(row(font("grid", 9, MUTED), [font(f"{length:,}", 9, MUTED) for length in shape]))
    return table(rows, padding=2)


def _rank_grid(axes: Sequence[str], shape: Sequence[int], color: str) -> str:
    """Returns a table of the grid's ranks, in order.

    The first axis that is longer than 1 runs down, and all the others run across. If there is only
    one such axis, it runs across.
    """
    split_axes = [axis for axis, length in zip(axes, shape, strict=True) if length > 1] or axes[:1]
    height = next((length for length in shape if length > 1), 1)
    width = math.prod(shape) // height
    down, across = split_axes[0], " x ".join(split_axes[1:])
    if width == 1:
        height, width, down, across = 1, height, "", down

    def square(row: int | None, column: int | None) -> str:
        if row is None or column is None:
            return cell(font("...", 8, MUTED))
        attributes = f'BORDER="1" COLOR="{FAINT}" BGCOLOR="#ffffff" WIDTH="16"'
        return cell(font(str(row * width + column), 8, MUTED), attributes)

    rows = (
        [square(row, column) for column in _visible_indexes(width)]
        for row in _visible_indexes(height)
    )
    left, top = (cell(font(wrapped(name), 9, color)) for name in (down, across))
    return table([[cell(" "), top], [left, cell(table(rows, spacing=1))]])


def _visible_indexes(length: int) -> Sequence[int | None]:
    """Returns the indexes to draw along one side. None stands for an ellipsis."""
    return (
        range(length)
        if length <= _MAX_CELLS_PER_SIDE
        else [*range(_MAX_CELLS_PER_SIDE - 2), None, length - 1]
    )
