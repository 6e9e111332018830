"""The two ends of a shuffle space. A batch's column names tell which source it came from."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise, product, repeat
from typing import Any, NamedTuple

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import KEY, VALUE, Batch, Coalescer
from mrgraph.lowering.cost.space_placement import Placement
from mrgraph.lowering.rules import space as physical
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.algorithms.grouping import grouped
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool
from mrgraph.runtime.operators.base import Operator

_END = "end"
# What a value, and a key with its list, take as Python objects beyond their own bytes.
_BYTES_PER_VALUE = 48
_BYTES_PER_KEY = 128


def _tags(source: int) -> tuple[str, str]:
    return f"{KEY} {source}", f"{VALUE} {source}"


class _Router:
    """Addresses one source's pairs. Each use of it is a placement and an axis there."""

    def __init__(self, source: int, uses: Sequence[tuple[Placement, int]]) -> None:
        self._tags, self._uses = _tags(source), uses
        self._lengths = sorted({placement.grid.shape[axis] for placement, axis in uses})
        self._ranks = functools.cache(self._find_ranks)

    def route(self, pairs: Batch) -> Iterator[Batch]:
        tagged = Batch(dict(zip(self._tags, (pairs[KEY], pairs[VALUE]), strict=True)))
        coordinates = [keys.buckets([pairs[KEY]], length) for length in self._lengths]
        routes, firsts = keys.KeyIndex().insert(list(map(columns.from_numbers, coordinates)))
        for route, part in keys.scatter(tagged, routes, len(firsts)):
            yield part.addressed(self._ranks(tuple(int(c[firsts[route]]) for c in coordinates)))

    def _find_ranks(self, coordinates: tuple[int, ...]) -> list[int]:
        by_length = dict(zip(self._lengths, coordinates, strict=True))
        wanted = (at.ranks({axis: by_length[at.grid.shape[axis]]}) for at, axis in self._uses)
        return sorted(set(chain.from_iterable(wanted)))


class CopyToCells(Operator[physical.CopyToCells]):
    def __init__(self, op: physical.CopyToCells, env: Environment) -> None:
        super().__init__(op, env)
        uses: list[list[tuple[Placement, int]]] = [[] for _ in op.inputs]
        for link, placement in op.placements.items():
            for source, axis in zip(link.sources, placement.axes, strict=True):
                uses[source].append((placement, axis))
        self._routers = [_Router(source, used) for source, used in enumerate(uses)]
        self._small = [Coalescer(env.batch_bytes) for _ in op.inputs]

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        for pairs in self._small[port].add(batch) if batch.rows else ():
            yield from self._routers[port].route(pairs)

    def finish(self) -> Iterator[Batch]:
        for small, router in zip(self._small, self._routers, strict=True):
            for pairs in small.flush():
                yield from router.route(pairs)


class _Block(NamedTuple):
    """Some keys of one map, and the values of each."""

    keys: list[Any]
    lists: list[list[Any]]


class _GroupedMap:
    """A map's pairs, grouped once, and read in blocks any number of times."""

    def __init__(self, pairs: Spool, budget: Budget) -> None:
        self._keys, self._values = Spool(budget), Spool(budget)
        for groups in grouped([pairs], [KEY], budget):
            (side,) = groups.sides
            ends = columns.from_numbers(np.array(side.bounds[1:]))
            self._keys.add(Batch(groups.keys.columns | {_END: ends}))
            self._values.add(side.rows.select([VALUE]))
        self.weight = _weight(self._keys, self._values)

    def blocks(self, room: int) -> Iterator[_Block]:
        block, weight = _Block([], []), 0
        for some, their in zip(self._keys, self._values, strict=True):
            if weight and weight + _weight(some, their) > room:
                yield block
                block, weight = _Block([], []), 0
            values, bounds = columns.to_list(their[VALUE]), [0, *columns.to_list(some[_END])]
            block.keys.extend(columns.to_list(some[KEY]))
            block.lists.extend(values[start:stop] for start, stop in pairwise(bounds))
            weight += _weight(some, their)
        if weight:
            yield block


def _weight(some: Batch | Spool, their: Batch | Spool) -> int:
    return some.nbytes + some.rows * _BYTES_PER_KEY + their.nbytes + their.rows * _BYTES_PER_VALUE


class ReduceCell(Operator[physical.ReduceCell]):
    def __init__(self, op: physical.ReduceCell, env: Environment) -> None:
        super().__init__(op, env)
        placement = op.placement
        runs_here = env.rank in placement.ranks({})
        self._cell = placement.grid.coordinates(env.rank) if runs_here else None
        self._pairs = [Spool(env.budget) for _ in op.link.maps]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        placement = self.op.placement
        for source, axis, spool in zip(
            self.op.link.sources, placement.axes, self._pairs, strict=True
        ):
            key, value = _tags(source)
            if self._cell is not None and key in batch.columns:
                # Other pairs come to this rank for other reducers.
                pairs = Batch({KEY: batch[key], VALUE: batch[value]})
                own = keys.buckets([pairs[KEY]], placement.grid.shape[axis]) == self._cell[axis]
                if own.any():
                    rows = np.flatnonzero(own).astype(np.uint32)
                    spool.add(pairs if own.all() else pairs.take(rows))
        return ()

    def finish(self) -> Iterator[Batch]:
        maps = [_GroupedMap(pairs, self.env.budget) for pairs in self._pairs]
        reservation, sizer = MemoryReservation(self.env.budget), BatchSizer(self.env.batch_bytes)
        room = partitions.room(reservation) // len(maps)
        reservation.resize(sum(min(each.weight, room) for each in maps))
        for blocks in _block_combinations(maps, room):
            yield from map(Batch.of_records, sizer.drain(_records(self.op.link.fn, blocks)))

    def close(self) -> None:
        self._pairs.clear()


def _block_combinations(maps: Sequence[_GroupedMap], room: int) -> Iterator[tuple[_Block, ...]]:
    """A block nested loop: one block of each map is in memory at a time."""
    *outer, inner = maps
    for chosen in _block_combinations(outer, room) if outer else [()]:
        for block in inner.blocks(room):
            yield (*chosen, block)


def _records(fn: Callable[..., Iterable[Any]], blocks: Sequence[_Block]) -> Iterator[Any]:
    """Each call gets lists of its own, so it may sort or empty them."""
    longest = max(range(len(blocks)), key=lambda position: len(blocks[position].keys))

    def arguments() -> Iterator[Iterator[tuple[Any, ...]]]:
        others = [zip(*b, strict=True) for at, b in enumerate(blocks) if at != longest]
        for held in product(*others):
            sides: list[Any] = [(repeat(key), repeat(values)) for key, values in held]
            sides.insert(longest, blocks[longest])
            pairs = (zip(some, map(list.copy, lists), strict=False) for some, lists in sides)
            yield zip(*pairs, strict=False)

    for pairs in chain.from_iterable(arguments()):
        records = fn(*pairs)
        if type(records) in (dict, str):
            raise TypeError(f"a reducer gives any number of records: yield {records!r:.80}")
        yield from records
