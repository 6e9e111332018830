"""Where the reducers of a shuffle space run: on one grid, or on several over the same ranks.

Every grid cuts a map by the same hash, into equal intervals, and has the most used maps on its
slowest axes. So grids that share a map want much the same pairs on each rank, and those travel
once.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.ir.space import Link
from mrgraph.lowering.cost.grid import Grid, Load, choose_grid, grid_seconds
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size

# A call of a reducer with its arguments, in calls of a trivial function.
REDUCER_CALLS = 3


class Placement(NamedTuple):
    """A reducer's grid. It runs in the cells at 0 on every axis that it is not linked to."""

    grid: Grid
    # The map on each axis of the grid, and the axis of each of the reducer's maps.
    names: tuple[str, ...]
    axes: tuple[int, ...]

    def __str__(self) -> str:
        return f"grid {self.grid} ({' x '.join(self.names)})"

    def ranks(self, coordinates: dict[int, int]) -> list[int]:
        """Where the reducer runs, among the cells with these coordinates."""
        unlinked = {axis: 0 for axis in range(len(self.names)) if axis not in self.axes}
        return self.grid.ranks_at(unlinked | coordinates)


def calls(link: Link, sizes: Sequence[Size]) -> float:
    """An estimate from above: every pair may have a key of its own."""
    return math.prod(sizes[source].rows for source in link.sources)


def received_shares(
    links: Sequence[Link], placements: Sequence[Placement], source: int, ranks: int
) -> NDArray[np.float64]:
    """The share of a source's pairs that each rank gets: a union of intervals of the hash."""
    cuts = {
        (placement, axis): None
        for link, placement in zip(links, placements, strict=True)
        for linked, axis in zip(link.sources, placement.axes, strict=True)
        if linked == source
    }
    starts, stops = np.zeros((2, len(cuts) + 1, ranks))
    for row, (placement, axis) in enumerate(cuts, 1):
        cells, shape = placement.ranks({}), placement.grid.shape
        coordinates = np.unravel_index(cells, shape)[axis]
        starts[row, cells] = coordinates / shape[axis]
        stops[row, cells] = (coordinates + 1) / shape[axis]
    order = np.argsort(starts, axis=0, kind="stable")
    starts = np.take_along_axis(starts, order, axis=0)
    reach = np.maximum.accumulate(np.take_along_axis(stops, order, axis=0))
    shares: NDArray[np.float64] = (reach[1:] - np.maximum(starts[1:], reach[:-1])).sum(axis=0)
    return shares


def place(
    links: Sequence[Link], sizes: Sequence[Size], ranks: int, machine: Machine
) -> tuple[Placement, ...]:
    """Each reducer's placement. A space is split only where that is cheaper than one grid."""
    costs = _Costs(links, sizes, ranks, machine)
    # Reducers with the same maps are best on the same grid; those with a shape stay on theirs.
    alike: dict[frozenset[str], list[Link]] = {}
    shaped: dict[object, list[Link]] = {}
    for link in links:
        group = (
            shaped.setdefault(link.shape, [])
            if link.shape
            else alike.setdefault(frozenset(link.maps), [])
        )
        group.append(link)
    together = [link for link in links if not link.shape]
    apart = list(shaped.values())
    best = costs.placed([together, *apart])
    for group in sorted(alike.values(), key=lambda group: -len(group) * calls(group[0], sizes)):
        rest = [link for link in together if link not in group]
        split = costs.placed([rest, group, *apart])
        if costs.is_cheaper(split, best):
            best, together, apart = split, rest, [group, *apart]
    all_apart = costs.placed([*alike.values(), *shaped.values()])
    return all_apart if costs.is_cheaper(all_apart, best) else best


class _Costs:
    def __init__(
        self, links: Sequence[Link], sizes: Sequence[Size], ranks: int, machine: Machine
    ) -> None:
        self._links, self._sizes, self._ranks, self._machine = links, sizes, ranks, machine
        self._size_of = {
            name: sizes[source]
            for link in links
            for name, source in zip(link.maps, link.sources, strict=True)
        }
        self._uses = Counter(name for link in links for name in link.maps)
        self._on_one_grid = functools.cache(self._choose)

    def placed(self, groups: Sequence[Sequence[Link]]) -> tuple[Placement, ...]:
        """The placements if each group has a grid of its own."""
        found: dict[Link, Placement] = {}
        for group in filter(None, groups):
            found |= self._on_one_grid(tuple(group))
        return tuple(found[link] for link in self._links)

    def is_cheaper(self, some: Sequence[Placement], others: Sequence[Placement]) -> bool:
        return some != others and self._seconds(some) < self._seconds(others) * (1 - 1e-12)

    def _choose(self, group: tuple[Link, ...]) -> dict[Link, Placement]:
        shape = dict(group[0].shape)
        linked = dict.fromkeys(name for link in group for name in link.maps)
        names = tuple(sorted(linked | shape, key=lambda name: -self._uses[name]))
        axes = {link: tuple(map(names.index, link.maps)) for link in group}
        loads = [self._work(link, axes[link]) for link in group]
        loads += [Load(self._traffic(self._size_of[name]), (names.index(name),)) for name in linked]
        fixed = {names.index(name): length for name, length in shape.items()}
        grid = choose_grid(self._ranks, len(names), loads, self._keys(names), fixed)
        return {link: Placement(grid, names, axes[link]) for link in group}

    def _seconds(self, placements: Sequence[Placement]) -> float:
        """The busiest rank's."""
        seconds = np.zeros(self._ranks)
        for source, size in enumerate(self._sizes):
            shares = received_shares(self._links, placements, source, self._ranks)
            seconds += self._traffic(size) * shares
        for link, placement in zip(self._links, placements, strict=True):
            work, keys = self._work(link, placement.axes), self._keys(placement.names)
            seconds[placement.ranks({})] += grid_seconds(placement.grid, [work], keys)
        return float(seconds.max())

    def _work(self, link: Link, axes: tuple[int, ...]) -> Load:
        return Load(calls(link, self._sizes) * REDUCER_CALLS * self._machine.call, axes)

    def _traffic(self, size: Size) -> float:
        return size.bytes * self._machine.byte

    def _keys(self, names: Sequence[str]) -> list[float]:
        return [self._size_of[name].rows if name in self._size_of else 1 for name in names]
