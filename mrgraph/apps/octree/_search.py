"""The search for the deepest level with a dense cell.

A round counts the points in the cells of one level, and leaves less to do for the next. If no cell
was dense, later rounds are shallower and add up these counts. If some were, later rounds are deeper
and need only what lies in those cells, as a dense cell's ancestors are dense.
"""

from __future__ import annotations

import math
import operator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import mrgraph as mr
from mrgraph.apps.octree._cube import Cube, digits
from mrgraph.errors import Message, Option

# Narrowing sends the dense cells to every rank, so it is done only if they are few.
_MOST_CELLS_TO_NARROW = 1 << 16


class _Fields(dict[str, Any]):
    """A dict, as in the command's JSON, whose items are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Cell(_Fields):
    """A dense cell: a digit for each level, the points in it, and two opposite corners."""

    key: str
    count: int
    low: list[float]
    high: list[float]


class Clusters(_Fields):
    """The dense cells, by falling count and then key. `points` does not include `skipped`."""

    points: int
    skipped: int
    min_count: int
    level: int
    cells: list[Cell]


class Threshold(NamedTuple):
    density: Fraction
    min_count: int

    @staticmethod
    def of(density: float | Fraction | Decimal | None, min_count: int | None) -> Threshold:
        if min_count is not None and density is None:
            if operator.index(min_count) < 1:
                raise ValueError(
                    Message(Option("min_count"), f" must be 1 or more, not {min_count}")
                )
            return Threshold(Fraction(0), operator.index(min_count))
        if density is None or min_count is not None:
            raise TypeError(Message("pass either ", Option("density"), " or ", Option("min_count")))
        if not 0 < float(density) <= 1:
            raise ValueError(
                Message(Option("density"), f" is a share, above 0 and at most 1, not {density}")
            )
        # A float counts as it was written: 0.07 of 100 points is 7.
        return Threshold(Fraction(str(density)), 1)

    def among(self, points: int) -> int:
        return max(math.ceil(self.density * points), self.min_count)


class _Level(NamedTuple):
    """Keys of `level` digits. A row is one point or, if `is_counted`, `count` points."""

    rows: mr.Table
    level: int
    is_counted: bool = True

    def ancestor(self, level: int) -> mr.Expr:
        return mr.col("key") >> 3 * (self.level - level)

    def counted_at(self, level: int) -> _Level:
        total = mr.sum("count") if self.is_counted else mr.count()
        return _Level(self.rows.assign(key=self.ancestor(level)).combine("key", count=total), level)

    def within(self, cells: _Level) -> _Level:
        keys = _integers(cells.rows.select("key").compute()["key"])
        inside = self.rows.filter(self.ancestor(cells.level).isin(sorted(keys)))
        return self._replace(rows=inside).persisted()

    def persisted(self) -> _Level:
        return self._replace(rows=self.rows.persist())


class Search:
    """Over a Table whose column `key` has `depth` digits, or is null for a skipped point."""

    def __init__(self, keys: mr.Table, cube: Cube, depth: int) -> None:
        self.keys, self.cube, self.depth = keys, cube, depth
        self._first = self._points().counted_at((depth + 1) // 2)

    def _points(self) -> _Level:
        counted = self.keys.select("key").filter(~mr.col("key").is_null())
        return _Level(counted, self.depth, is_counted=False)

    def draw(self, file: str) -> None:
        """The plan of the first round, in which the keys are made."""
        mr.visualize(self._first.rows, file=file)

    def run(self, threshold: Threshold) -> Clusters:
        """Collective. Afterwards `keys` is persisted."""
        self.keys, counts = mr.persist(self.keys, self._first.rows)
        sizes = mr.compute(self.keys.count(), counts.aggregate(points=mr.sum("count")))
        points = sizes[1]["points"] or 0
        min_count = threshold.among(points)
        if points < min_count:
            level, cells = 0, []
        elif dense := self._deepest(self._first._replace(rows=counts), points, min_count):
            level, cells = dense.level, self._listed(dense)
        else:
            level, cells = 0, self._cells([0], [points], 0)
        skipped = sizes[0] - points
        return Clusters(
            points=points, skipped=skipped, min_count=min_count, level=level, cells=cells
        )

    def _deepest(self, counts: _Level, points: int, min_count: int) -> _Level | None:
        """Bisects, from the counts of the first round. None if it leaves level 0 unexamined."""
        low, high, source, deepest = 0, self.depth + 1, self._points(), None
        while True:
            dense = counts._replace(rows=counts.rows.filter(mr.col("count") >= min_count))
            found = dense.rows.aggregate(cells=mr.count(), points=mr.sum("count")).compute()
            if found["cells"]:
                low, deepest = counts.level, dense
            else:
                high, source = counts.level, counts
            if low + 1 >= high:
                return deepest
            if 0 < found["cells"] <= _MOST_CELLS_TO_NARROW and found["points"] <= points // 2:
                source, points = source.within(dense), found["points"]
            counts = source.counted_at((low + high) // 2).persisted()

    def _listed(self, dense: _Level) -> list[Cell]:
        table = dense.rows.compute()
        cells = self._cells(_integers(table["key"]), _integers(table["count"]), dense.level)
        return sorted(cells, key=lambda cell: (-cell["count"], cell["key"]))

    def _cells(self, keys: list[int], counts: list[int], level: int) -> list[Cell]:
        lows, highs = self.cube.corners(np.array(keys, np.int64), level)
        return [
            Cell(key=digits(key, level), count=count, low=low, high=high)
            for key, count, low, high in zip(
                keys, counts, lows.tolist(), highs.tolist(), strict=True
            )
        ]


def _integers(column: Any) -> list[int]:
    values: list[int] = column.to_pylist()
    return values
