"""A shuffle space within a picture: which maps each reducer is linked to, and its grid of ranks."""

import math
from collections.abc import Sequence

from mrgraph.lowering.physical.op import GridLink
from mrgraph.report.labels import FAINT, INK, MUTED, cell, font, table, wrapped

# Along each side of a grid. A longer side shows its start and its end.
_MOST_CELLS = 6


def links_and_grids(links: Sequence[GridLink], color: str) -> str:
    """A row for each grid: its reducers against its axes, and beside that its cells."""
    by_grid: dict[tuple[tuple[str, ...], tuple[int, ...]], list[GridLink]] = {}
    for link in links:
        by_grid.setdefault((link.axes, link.shape), []).append(link)
    rows = (
        [cell(_links(sharing, color)), cell(_cells(*grid, color))]
        for grid, sharing in by_grid.items()
    )
    return table(rows, padding=5)


def _links(links: Sequence[GridLink], color: str) -> str:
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


def _cells(axes: Sequence[str], shape: Sequence[int], color: str) -> str:
    """Ranks in order: the first axis that is cut runs down, and all the others across."""
    cut = [axis for axis, length in zip(axes, shape, strict=True) if length > 1] or axes[:1]
    height = next((length for length in shape if length > 1), 1)
    width = math.prod(shape) // height
    down, across = cut[0], " x ".join(cut[1:])
    if width == 1:
        height, width, down, across = 1, height, "", down

    def square(row: int | None, column: int | None) -> str:
        if row is None or column is None:
            return cell(font("...", 8, MUTED))
        look = f'BORDER="1" COLOR="{FAINT}" BGCOLOR="#ffffff" WIDTH="16"'
        return cell(font(str(row * width + column), 8, MUTED), look)

    rows = ([square(row, column) for column in _shown(width)] for row in _shown(height))
    left, top = (cell(font(wrapped(name), 9, color)) for name in (down, across))
    return table([[cell(" "), top], [left, cell(table(rows, spacing=1))]])


def _shown(length: int) -> Sequence[int | None]:
    return range(length) if length <= _MOST_CELLS else [*range(_MOST_CELLS - 2), None, length - 1]
