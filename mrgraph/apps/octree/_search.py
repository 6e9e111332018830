"""The binary search for the deepest octree level that has a dense cell.

Each *pass* counts the points in the cells of one level, and shrinks the input of later passes. If
no cell is dense, later passes are at shallower levels, and sum these counts. If some cells are
dense, later passes are at deeper levels, and need only the points in those cells, because every
ancestor of a dense cell is dense.

Stored pickles refer to `Cell` and `Clusters` by this module's name, so they must not move.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import mrgraph as mr
from mrgraph.apps.octree._cube import Grid, format_key
from mrgraph.errors import Message, Option

# Filtering by the dense cells sends their keys to every rank, so it is done only if they are few.
_MAX_CELLS_TO_FILTER_BY = 1 << 16


class _AttributeDict(dict[str, Any]):
    """A dict whose items are also attributes. Being a dict, it converts directly to JSON."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Cell(_AttributeDict):
    """A dense cell.

    `key` has one octal digit per level, `count` is the number of points in the cell, and `low` and
    `high` are its lower and upper corners.
    """

    key: str
    count: int
    low: list[float]
    high: list[float]


class Clusters(_AttributeDict):
    """The result of a clustering: the dense cells at `level`, by descending count and then by key.

    `points` is the number of points, not including the `skipped` ones. `min_count` is the number of
    points that made a cell dense. If several grids were tried, `shift` says how far the chosen one
    is moved along each axis, as a fraction of the cube's side.
    """

    points: int
    skipped: int
    min_count: int
    level: int
    cells: list[Cell]


class Threshold(NamedTuple):
    """The condition for a dense cell: a minimum fraction of all points, and a minimum count."""

    density: Fraction
    min_count: int

    @staticmethod
    def of(density: float | Fraction | Decimal | None, min_count: int | None) -> Threshold:
        """Validates the user's options, of which exactly one must be given."""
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
                Message(Option("density"), f" must be above 0 and at most 1, not {density}")
            )
        # A float is taken at its decimal value, so that 0.07 of 100 points is exactly 7.
        return Threshold(Fraction(str(density)), 1)

    def min_count_for(self, points: int) -> int:
        """Returns the count that makes a cell dense, given the total number of points."""
        return max(math.ceil(self.density * points), self.min_count)


class _Level(NamedTuple):
    """A Table of keys at one level. A row stands for `count` points if `is_counted`, else one."""

    rows: mr.Table
    level: int
    is_counted: bool = True

    def ancestor(self, level: int) -> mr.Expr:
        """Returns an expression for the key of each row's ancestor cell at `level`."""
        return mr.col("key") >> 3 * (self.level - level)

    def counted_at(self, level: int) -> _Level:
        """Returns the number of points in each cell of `level`, which must not be deeper."""
        total = mr.sum("count") if self.is_counted else mr.count()
        return _Level(self.rows.assign(key=self.ancestor(level)).combine("key", count=total), level)

    def within(self, cells: _Level) -> _Level:
        """Collective. Returns the rows that lie in the given cells, persisted."""
        keys = _integers(cells.rows.select("key").compute()["key"])
        inside = self.rows.filter(self.ancestor(cells.level).isin(sorted(keys)))
        return self._replace(rows=inside).persisted()

    def persisted(self) -> _Level:
        return self._replace(rows=self.rows.persist())


class Search:
    """A search of one or more grids, over a Table with a column of keys for each.

    A key is null for a skipped point. After `run`, `grid` is the one with the deepest dense cell,
    and `cell_keys` has the keys of the result's cells in that grid.
    """

    def __init__(self, keys: mr.Table, grids: Sequence[Grid]) -> None:
        self.keys, self.grids = keys, grids
        self.grid, self.cell_keys = grids[0], list[int]()
        self._first_pass = self._points(self.grid).counted_at((self.grid.depth + 1) // 2)

    def _points(self, grid: Grid) -> _Level:
        keys = self.keys.select(key=mr.col(grid.column))
        return _Level(keys.filter(~mr.col("key").is_null()), grid.depth, is_counted=False)

    def draw(self, file: str) -> None:
        """Draws the plan of the first pass, which also computes the keys."""
        mr.visualize(self._first_pass.rows, file=file)

    def run(self, threshold: Threshold) -> Clusters:
        """Collective. Runs the search, and leaves `self.keys` persisted."""
        self.keys, counts = mr.persist(self.keys, self._first_pass.rows)
        row_count, totals = mr.compute(self.keys.count(), counts.aggregate(points=mr.sum("count")))
        points = totals["points"] or 0
        min_count = threshold.min_count_for(points)
        level, cells = 0, [(0, points)] if points >= min_count else []
        for grid in self.grids if cells else ():
            if grid.shift:
                # A moved grid can win only at the best level so far or deeper, so it starts there.
                first_pass = self._points(grid).counted_at(level + grid.extra_levels).persisted()
            else:
                first_pass = self._first_pass._replace(rows=counts)
            if dense := self._deepest_dense_level(grid, first_pass, level, points, min_count):
                found_level, found = dense.level - grid.extra_levels, _sorted_cells(dense)
                if (found_level, found[0][1]) > (level, cells[0][1]):
                    self.grid, level, cells = grid, found_level, found
        self.cell_keys = [key for key, _ in cells]
        clusters = Clusters(
            points=points,
            skipped=row_count - points,
            min_count=min_count,
            level=level,
            cells=self._build_cells(cells, level),
        )
        if len(self.grids) > 1:
            clusters["shift"] = self.grid.shift
        return clusters

    def _deepest_dense_level(
        self, grid: Grid, counts: _Level, floor: int, points: int, min_count: int
    ) -> _Level | None:
        """Collective. Returns the dense cells of the deepest level that has any.

        `counts` is the result of the first pass. The result is None if no level deeper than `floor`
        has a dense cell.
        """
        # The answer is level `low` or deeper, and level `high` is known to have no dense cell.
        low, high, source, deepest = floor, grid.depth + 1, self._points(grid), None
        while True:
            dense = counts._replace(rows=counts.rows.filter(mr.col("count") >= min_count))
            totals = dense.rows.aggregate(cells=mr.count(), points=mr.sum("count")).compute()
            if totals["cells"]:
                low, deepest = counts.level, dense
            else:
                high, source = counts.level, counts
            if low + 1 >= high:
                return deepest
            if 0 < totals["cells"] <= _MAX_CELLS_TO_FILTER_BY and totals["points"] <= points // 2:
                source, points = source.within(dense), totals["points"]
            counts = source.counted_at((low + high) // 2).persisted()

    def _build_cells(self, cells: list[tuple[int, int]], level: int) -> list[Cell]:
        keys = np.array([key for key, _ in cells], np.int64)
        lows, highs = self.grid.root.corners(keys, level + self.grid.extra_levels)
        return [
            Cell(key=format_key(key, level), count=count, low=low, high=high)
            for (key, count), low, high in zip(cells, lows.tolist(), highs.tolist(), strict=True)
        ]


def _sorted_cells(dense: _Level) -> list[tuple[int, int]]:
    """Collective. Gathers the cells' keys and counts, by descending count and then by key."""
    table = dense.rows.compute()
    cells = zip(_integers(table["key"]), _integers(table["count"]), strict=True)
    return sorted(cells, key=lambda cell: (-cell[1], cell[0]))


def _integers(column: Any) -> list[int]:
    values: list[int] = column.to_pylist()
    return values
