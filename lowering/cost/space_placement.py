"""Chooses where a shuffle space's reducers run: on one grid, or on several over the same ranks.

A *shuffle space* has several named inputs of `(key, value)` records, which it calls *maps*. Each of
its reducers reads some maps, and is called once for every combination of one key from each. A
`Link` describes one reducer. A *source* is the index of an input, and several maps may share one.

The ranks form a *grid* with one axis for each map. A record's key hashes to one coordinate on its
map's axis, and the record is replicated along the other axes, so each combination of keys meets on
exactly one rank.

Every grid cuts the same hash range into equal intervals, and puts the most used maps on its first
axes. On the first axis, rank `r` of `n` gets the hashes near `r / n`, whatever the grid's shape. So
grids that share a map need mostly the same records on each rank, and those are sent only once.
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

# The cost of building a reducer's arguments and calling it, in calls of a trivial function.
REDUCER_CALL_COST = 3


class Placement(NamedTuple):
    """A reducer's grid.

    On an axis that it does not read, the reducer runs only at coordinate 0, because the other
    coordinates would repeat its calls.
    """

    grid: Grid
    # The name of the map on each axis of the grid.
    names: tuple[str, ...]
    # The axis of each of the reducer's maps.
    axes: tuple[int, ...]

    def __str__(self) -> str:
        return f"grid {self.grid} ({' x '.join(self.names)})"

    def ranks(self, coordinates: dict[int, int]) -> list[int]:
        """Returns the ranks that run the reducer, among those at these coordinates by axis.

        With no coordinates, it returns all of the reducer's ranks.
        """
        unlinked = {axis: 0 for axis in range(len(self.names)) if axis not in self.axes}
        return self.grid.ranks_at(unlinked | coordinates)


def estimate_calls(link: Link, sizes: Sequence[Size]) -> float:
    """Returns an upper estimate of a reducer's calls, assuming that all keys are distinct."""
    return math.prod(sizes[source].rows for source in link.sources)


def received_shares(
    links: Sequence[Link], placements: Sequence[Placement], source: int, ranks: int
) -> NDArray[np.float64]:
    """Returns the fraction of a source's records that each rank receives.

    Each use of the source sends a rank one interval of the hash range, so the fraction is the
    length of the union of those intervals.
    """
    uses = {
        (placement, axis): None
        for link, placement in zip(links, placements, strict=True)
        for linked, axis in zip(link.sources, placement.axes, strict=True)
        if linked == source
    }
    # Each use has a row of intervals, with one for each rank. Row 0 is an empty interval at 0.
    starts, stops = np.zeros((2, len(uses) + 1, ranks))
    for row, (placement, axis) in enumerate(uses, 1):
        cells, shape = placement.ranks({}), placement.grid.shape
        coordinates = np.unravel_index(cells, shape)[axis]
        starts[row, cells] = coordinates / shape[axis]
        stops[row, cells] = (coordinates + 1) / shape[axis]
    # For each rank, sort the intervals by start, and add up what each covers beyond earlier ones.
    order = np.argsort(starts, axis=0, kind="stable")
    starts = np.take_along_axis(starts, order, axis=0)
    covered_to = np.maximum.accumulate(np.take_along_axis(stops, order, axis=0))
    shares: NDArray[np.float64] = (covered_to[1:] - np.maximum(starts[1:], covered_to[:-1])).sum(
        axis=0
    )
    return shares


def place_reducers(
    links: Sequence[Link], sizes: Sequence[Size], ranks: int, machine: Machine
) -> tuple[Placement, ...]:
    """Returns each reducer's placement. Several grids are used only if that is cheaper than one."""
    costs = _Costs(links, sizes, ranks, machine)
    # Reducers that read the same maps are best on the same grid. A reducer's `shape` has the axis
    # lengths that the user fixed, and it shares a grid only with others of that shape.
    by_maps: dict[frozenset[str], list[Link]] = {}
    by_shape: dict[object, list[Link]] = {}
    for link in links:
        group = (
            by_shape.setdefault(link.shape, [])
            if link.shape
            else by_maps.setdefault(frozenset(link.maps), [])
        )
        group.append(link)
    shared_links = [link for link in links if not link.shape]
    separate_groups = list(by_shape.values())
    best = costs.placements_for([shared_links, *separate_groups])
    # Each group, costliest first, moves to a grid of its own if that lowers the total cost.
    for group in sorted(
        by_maps.values(), key=lambda group: -len(group) * estimate_calls(group[0], sizes)
    ):
        rest = [link for link in shared_links if link not in group]
        split = costs.placements_for([rest, group, *separate_groups])
        if costs.is_cheaper(split, best):
            best, shared_links, separate_groups = split, rest, [group, *separate_groups]
    all_separate = costs.placements_for([*by_maps.values(), *by_shape.values()])
    return all_separate if costs.is_cheaper(all_separate, best) else best


class _Costs:
    """The cost model for the placements of one space's reducers."""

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
        self._choose_cached = functools.cache(self._choose)

    def placements_for(self, groups: Sequence[Sequence[Link]]) -> tuple[Placement, ...]:
        """Returns the placements that result if each group of reducers has its own grid."""
        by_link: dict[Link, Placement] = {}
        for group in filter(None, groups):
            by_link |= self._choose_cached(tuple(group))
        return tuple(by_link[link] for link in self._links)

    def is_cheaper(self, candidate: Sequence[Placement], baseline: Sequence[Placement]) -> bool:
        """Ignores a difference as small as a rounding error, so that a tie keeps the baseline."""
        if candidate == baseline:
            return False
        return self._seconds(candidate) < self._seconds(baseline) * (1 - 1e-12)

    def _choose(self, group: tuple[Link, ...]) -> dict[Link, Placement]:
        """Chooses one grid for a group of reducers, and returns their placements on it."""
        # The user may have fixed the axis of a map that no reducer in this group reads.
        fixed_lengths = dict(group[0].shape)
        linked = dict.fromkeys(name for link in group for name in link.maps)
        # The most used maps get the first axes.
        names = tuple(sorted(linked | fixed_lengths, key=lambda name: -self._uses[name]))
        axes = {link: tuple(map(names.index, link.maps)) for link in group}
        loads = [self._reducer_load(link, axes[link]) for link in group]
        loads += [
            Load(self._transfer_seconds(self._size_of[name]), (names.index(name),))
            for name in linked
        ]
        fixed = {names.index(name): length for name, length in fixed_lengths.items()}
        grid = choose_grid(self._ranks, len(names), loads, self._distinct_keys(names), fixed)
        return {link: Placement(grid, names, axes[link]) for link in group}

    def _seconds(self, placements: Sequence[Placement]) -> float:
        """Returns the estimated time of the busiest rank."""
        seconds = np.zeros(self._ranks)
        for source, size in enumerate(self._sizes):
            shares = received_shares(self._links, placements, source, self._ranks)
            seconds += self._transfer_seconds(size) * shares
        for link, placement in zip(self._links, placements, strict=True):
            work, keys = (
                self._reducer_load(link, placement.axes),
                self._distinct_keys(placement.names),
            )
            seconds[placement.ranks({})] += grid_seconds(placement.grid, [work], keys)
        return float(seconds.max())

    def _reducer_load(self, link: Link, axes: tuple[int, ...]) -> Load:
        """Returns the seconds of all a reducer's calls, which are divided along its axes."""
        return Load(
            estimate_calls(link, self._sizes) * REDUCER_CALL_COST * self._machine.call, axes
        )

    def _transfer_seconds(self, size: Size) -> float:
        seconds_per_byte = self._machine.byte
        return size.bytes * seconds_per_byte

    def _distinct_keys(self, names: Sequence[str]) -> list[float]:
        """Returns an upper estimate of the number of distinct keys on each axis."""
        return [self._size_of[name].rows if name in self._size_of else 1 for name in names]
