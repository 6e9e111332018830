"""Draws the charts of a screen's report as SVG, which needs no script and no plotting library."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _HEIGHT = 520, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 14, 12, 44
_CLUSTERS_WIDTH, _CLUSTERS_HEIGHT = 260, 46
_MAX_CLUSTERS_DRAWN = 150
# Far larger values are not energies, and would overflow in the arithmetic of an axis.
_MAX_VALUE = 1e100


class Axis(NamedTuple):
    """A range whose ends are multiples of a round step."""

    low: float
    high: float
    step: float

    @staticmethod
    def around(values: Iterable[float], steps: int, min_step: float = 0) -> Axis:
        """Returns an axis of about that many steps, with all the values on it."""
        values = [min(max(value, -_MAX_VALUE), _MAX_VALUE) for value in values]
        low, high = min(values), max(values)
        size = max(abs(low), abs(high))
        rough = max((high - low or size / 10 or 1) / steps, size / 1e6, min_step, 1 / _MAX_VALUE)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
        first = math.floor(low / step)
        return Axis(first * step, max(math.ceil(high / step), first + 1) * step, step)

    @property
    def steps(self) -> int:
        return round((self.high - self.low) / self.step)

    def fraction(self, value: float) -> float:
        """Returns where a value lies, from 0 to 1. A value beyond an end lies at that end."""
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def ticks(self) -> list[float]:
        first = round(self.low / self.step)
        return [(first + number) * self.step for number in range(self.steps + 1)]


class Histogram(NamedTuple):
    """Counts in the steps of an axis. `above` counts the outliers past its high end."""

    bins: Axis
    counts: list[int]
    above: int


def histogram_chart(histogram: Histogram) -> str:
    bins, counts, _ = histogram
    x_axis = Axis.around([bins.low, bins.high], 7)
    y_axis = Axis.around([0, max(counts)], 5, min_step=1)
    marks = []
    for low, count in zip(bins.ticks(), counts, strict=False):
        left, right, top = _x(x_axis, low), _x(x_axis, low + bins.step), _y(y_axis, count)
        # A bin with only the few best ligands must not vanish.
        height = max(_y(y_axis, 0) - top, 1.5)
        if count:
            marks.append(
                f'<rect x="{left:.1f}" y="{_y(y_axis, 0) - height:.1f}" height="{height:.1f}"'
                f' width="{max(right - left - 1, 1):.1f}">'
                f"<title>{low:.6g} to {low + bins.step:.6g}: {count:,}</title></rect>"
            )
    return _chart(x_axis, y_axis, "best energy", "ligands", marks)


def scatter_chart(
    others: Sequence[tuple[float, float]], hits: Sequence[tuple[float, float, str]]
) -> str:
    """Draws efficiency against energy. A hit has a label, which shows when it is pointed at."""
    points = [*others, *(hit[:2] for hit in hits)]
    x_axis, y_axis = (Axis.around(values, 6) for values in zip(*points, strict=True))

    def centre(energy: float, efficiency: float) -> str:
        return f'cx="{_x(x_axis, energy):.1f}" cy="{_y(y_axis, efficiency):.1f}"'

    marks = [f'<circle class="other" {centre(*point)} r="2.2"/>' for point in others]
    marks += [
        f'<circle class="hit" {centre(x, y)} r="3.2"><title>{escape(label)}</title></circle>'
        for x, y, label in reversed(hits)
    ]
    return _chart(x_axis, y_axis, "best energy", "energy per heavy atom", marks)


def clusters_chart(clusters: Sequence[tuple[float, int]], poses: int) -> str:
    """Draws a bar for each `(energy, size)`, and labels the largest with its size."""
    largest = sorted(clusters, key=lambda cluster: -cluster[1])[:_MAX_CLUSTERS_DRAWN]
    axis = Axis.around((energy for energy, _ in largest), 4)
    margin, base = 18, _CLUSTERS_HEIGHT - 13
    span = _CLUSTERS_WIDTH - 2 * margin
    marks = [f'<path class="axis" d="M{margin} {base}h{span}"/>']
    for value, end in (axis.low, margin), (axis.high, margin + span):
        marks.append(f'<text x="{end}" y="{base + 11}" text-anchor="middle">{value:.6g}</text>')
    for number, (energy, size) in enumerate(largest):
        x, height = margin + span * axis.fraction(energy), max(21 * size / largest[0][1], 1.5)
        marks.append(
            f'<rect x="{x - 2:.1f}" y="{base - height:.1f}" width="4" height="{height:.1f}">'
            f"<title>{size:,} of {poses:,} poses, energy {energy:g}</title></rect>"
        )
        if not number:
            marks.append(f'<text x="{x:.1f}" y="9" text-anchor="middle">{size:,}</text>')
    return (
        f'<svg class="clusters" width="{_CLUSTERS_WIDTH}" height="{_CLUSTERS_HEIGHT}" role="img"'
        f' aria-label="cluster sizes by energy">{"".join(marks)}</svg>'
    )


def _x(axis: Axis, value: float) -> float:
    return _LEFT + (_WIDTH - _LEFT - _RIGHT) * axis.fraction(value)


def _y(axis: Axis, value: float) -> float:
    return _HEIGHT - _BOTTOM - (_HEIGHT - _TOP - _BOTTOM) * axis.fraction(value)


def _chart(x_axis: Axis, y_axis: Axis, x_label: str, y_label: str, marks: list[str]) -> str:
    bottom, right = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT
    frame = []
    for value in x_axis.ticks():
        x = _x(x_axis, value)
        frame.append(f'<path class="grid" d="M{x:.1f} {_TOP}V{bottom}"/>')
        frame.append(f'<text x="{x:.1f}" y="{bottom + 16}" text-anchor="middle">{value:.7g}</text>')
    for value in y_axis.ticks():
        y = _y(y_axis, value)
        frame.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{right}"/>')
        frame.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{value:,.7g}</text>')
    frame += [
        f'<text x="{(_LEFT + right) / 2}" y="{_HEIGHT - 6}" text-anchor="middle">{x_label}</text>',
        f'<text transform="translate(11 {(_TOP + bottom) / 2}) rotate(-90)" text-anchor="middle">'
        f"{y_label}</text>",
    ]
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{y_label} by {x_label}">'
        f"{''.join(frame + marks)}</svg>"
    )
