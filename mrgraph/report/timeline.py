"""Draws an SVG chart of the time that each rank spent computing, exchanging and waiting."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrgraph.report.markup import Markup, tag
from mrgraph.report.units import duration
from mrgraph.runtime.execution.measures import FloatArray

PHASE_NAMES = ("computing", "exchanging", "waiting")

_MAX_ROWS = 48
_LEFT, _PLOT_WIDTH, _RIGHT = 120, 900, 40
_TOP, _BOTTOM = 22, 26
_FONT_SIZE = 12


class Column(NamedTuple):
    """A span of time that all ranks begin and end together."""

    label: str
    seconds: float
    # Seconds, indexed by phase, then by rank.
    phases: FloatArray


def timeline(columns: Sequence[Column]) -> Markup:
    """Returns the chart, which has one row for each rank.

    With many ranks, a row stands for a group of ranks and shows the busiest of them, so that no
    straggler is hidden.
    """
    ranks = columns[0].phases.shape[1]
    ranks_per_row = -(-ranks // _MAX_ROWS)
    groups = [
        range(first, min(first + ranks_per_row, ranks)) for first in range(0, ranks, ranks_per_row)
    ]
    height = min(22, max(7, 300 // len(groups)))
    bottom = _TOP + height * len(groups)
    total = sum(column.seconds for column in columns) or 1.0
    scale = _PLOT_WIDTH / total
    edges = _LEFT + scale * np.cumsum([0, *(column.seconds for column in columns)])
    shapes = []
    for row, group in enumerate(groups):
        y = _TOP + row * height
        shapes.append(_row(columns, edges, scale, group, y, height - 1))
        if row % -(-(_FONT_SIZE + 2) // height) == 0:
            shapes.append(_text(_group_label(group), _LEFT - 8, y + height / 2 + 3, "end"))
    for column, (left, right) in zip(columns, pairwise(edges), strict=True):
        shapes.append(tag("path", d=f"M{left:.1f} {_TOP - 6}V{bottom}", class_="edge"))
        for label in (column.label, column.label.rpartition(" ")[2]):
            if right - left > 0.6 * _FONT_SIZE * len(label):
                shapes.append(_text(label, (left + right) / 2, _TOP - 7, "middle"))
                break
    for tick in _ticks(total):
        x = _LEFT + tick * scale
        shapes.append(tag("path", d=f"M{x:.1f} {bottom}v5", class_="edge"))
        shapes.append(_text(duration(tick) if tick else "0", x, bottom + 18, "middle"))
    box = f"0 0 {_LEFT + _PLOT_WIDTH + _RIGHT} {bottom + _BOTTOM}"
    chart = tag("svg", *shapes, viewBox=box, class_="timeline", role="img", font_size=_FONT_SIZE)
    legend = [tag("span", tag("i", class_=name), name) for name in PHASE_NAMES]
    if ranks_per_row > 1:
        legend.append(tag("span", f"A row shows the busiest of its {ranks_per_row} ranks."))
    return tag("figure", chart, tag("figcaption", *legend))


def _row(
    columns: Sequence[Column], edges: FloatArray, scale: float, group: range, y: int, height: int
) -> Markup:
    """Returns the bars of one row. Each column shows the group's rank that computed longest."""
    paths = [""] * len(PHASE_NAMES)
    totals = np.zeros(len(PHASE_NAMES))
    for column, x in zip(columns, edges, strict=False):
        phases = column.phases[:, group.start : group.stop]
        busiest = phases[:, phases[0].argmax()]
        totals += busiest
        for phase, width in enumerate(busiest * scale):
            if width >= 0.05:
                paths[phase] += f"M{x:.1f} {y}h{width:.1f}v{height}h-{width:.1f}z"
            x += width
    times = (f"{duration(time)} {name}" for time, name in zip(totals, PHASE_NAMES, strict=True))
    bars = (tag("path", d=d, class_=name) for d, name in zip(paths, PHASE_NAMES, strict=True))
    return tag("g", tag("title", f"{_group_label(group)}: {', '.join(times)}"), *bars)


def _group_label(group: range) -> str:
    return f"rank {group[0]}" if len(group) == 1 else f"ranks {group[0]}-{group[-1]}"


def _text(text: str, x: float, y: float, anchor: str) -> Markup:
    return tag("text", text, x=f"{x:.1f}", y=f"{y:.1f}", text_anchor=anchor)


def _ticks(total: float) -> FloatArray:
    """Returns up to ten round times for the ticks of the time axis."""
    unit = 3600 if total > 36000 else 60 if total > 600 else 1
    power = unit * 10 ** np.floor(np.log10(total / unit / 10))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if total / (power * factor) <= 10)
    ticks: FloatArray = np.arange(0, total, step)
    return ticks
