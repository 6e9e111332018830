"""The sending and the receiving operator of a shuffle space.

Each reducer runs on a grid of ranks, with one axis for each of its *maps* (input Bags). A pair's
key is hashed to a coordinate on its map's axis, and the pair is replicated along the other axes.
All inputs share one exchange, so a batch's column names say which input (*source*) it came from.
"""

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

# The column that holds the end offset of each key's values.
_END = "end"
# The overhead, as Python objects, of one value and of one key with its list.
_BYTES_PER_VALUE = 48
_BYTES_PER_KEY = 128


def _column_names(source: int) -> tuple[str, str]:
    """Returns the names of a source's key and value columns in the exchange."""
    return f"{KEY} {source}", f"{VALUE} {source}"


class _Router:
    """Addresses one source's pairs. `uses` has the placement and axis of each reader of it."""

    def __init__(self, source: int, uses: Sequence[tuple[Placement, int]]) -> None:
        self._column_names, self._uses = _column_names(source), uses
        self._lengths = sorted({placement.grid.shape[axis] for placement, axis in uses})
        self._ranks = functools.cache(self._find_ranks)

    def route(self, pairs: Batch) -> Iterator[Batch]:
        tagged = Batch(dict(zip(self._column_names, (pairs[KEY], pairs[VALUE]), strict=True)))
        coordinates = [keys.buckets([pairs[KEY]], length) for length in self._lengths]
        routes, first_rows = keys.KeyIndex().insert(list(map(columns.from_numbers, coordinates)))
        for route, part in keys.scatter(tagged, routes, len(first_rows)):
            yield part.addressed(self._ranks(tuple(int(c[first_rows[route]]) for c in coordinates)))

    def _find_ranks(self, coordinates: tuple[int, ...]) -> list[int]:
        """Returns all ranks that need a key, given its coordinate for each distinct axis length."""
        by_length = dict(zip(self._lengths, coordinates, strict=True))
        per_use = (
            placement.ranks({axis: by_length[placement.grid.shape[axis]]})
            for placement, axis in self._uses
        )
        return sorted(set(chain.from_iterable(per_use)))


class CopyToCells(Operator[physical.CopyToCells]):
    """Sends each pair once to every rank on which some reducer needs it."""

    def __init__(self, op: physical.CopyToCells, env: Environment) -> None:
        super().__init__(op, env)
        uses: list[list[tuple[Placement, int]]] = [[] for _ in op.inputs]
        for link, placement in op.placements.items():
            for source, axis in zip(link.sources, placement.axes, strict=True):
                uses[source].append((placement, axis))
        self._routers = [_Router(source, used) for source, used in enumerate(uses)]
        self._coalescers = [Coalescer(env.batch_bytes) for _ in op.inputs]

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        for pairs in self._coalescers[port].add(batch) if batch.rows else ():
            yield from self._routers[port].route(pairs)

    def finish(self) -> Iterator[Batch]:
        for coalescer, router in zip(self._coalescers, self._routers, strict=True):
            for pairs in coalescer.flush():
                yield from router.route(pairs)


class _Block(NamedTuple):
    """A subset of one map's keys, with the list of values of each."""

    keys: list[Any]
    lists: list[list[Any]]


class _GroupedMap:
    """A map's pairs, grouped by key once and then read in blocks any number of times."""

    def __init__(self, pairs: Spool, budget: Budget) -> None:
        self._keys, self._values = Spool(budget), Spool(budget)
        for groups in grouped([pairs], [KEY], budget):
            (side,) = groups.sides
            ends = columns.from_numbers(np.array(side.bounds[1:]))
            self._keys.add(Batch(groups.keys.columns | {_END: ends}))
            self._values.add(side.rows.select([VALUE]))
        self.object_bytes = _object_bytes(self._keys, self._values)

    def blocks(self, max_bytes: int) -> Iterator[_Block]:
        """Yields blocks of at most `max_bytes`, unless a single batch of groups is larger."""
        block, object_bytes = _Block([], []), 0
        for key_rows, value_rows in zip(self._keys, self._values, strict=True):
            if object_bytes and object_bytes + _object_bytes(key_rows, value_rows) > max_bytes:
                yield block
                block, object_bytes = _Block([], []), 0
            values, bounds = (
                columns.to_list(value_rows[VALUE]),
                [0, *columns.to_list(key_rows[_END])],
            )
            block.keys.extend(columns.to_list(key_rows[KEY]))
            block.lists.extend(values[start:stop] for start, stop in pairwise(bounds))
            object_bytes += _object_bytes(key_rows, value_rows)
        if object_bytes:
            yield block


def _object_bytes(key_rows: Batch | Spool, value_rows: Batch | Spool) -> int:
    """Estimates the bytes that keys and their values take as Python objects."""
    return (
        key_rows.nbytes
        + key_rows.rows * _BYTES_PER_KEY
        + value_rows.nbytes
        + value_rows.rows * _BYTES_PER_VALUE
    )


class ReduceCell(Operator[physical.ReduceCell]):
    """Calls one reducer on every combination of the keys in this rank's cell."""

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
            key, value = _column_names(source)
            if self._cell is not None and key in batch.columns:
                # This rank also receives pairs for other reducers, which are skipped here.
                pairs = Batch({KEY: batch[key], VALUE: batch[value]})
                in_cell = keys.buckets([pairs[KEY]], placement.grid.shape[axis]) == self._cell[axis]
                if in_cell.any():
                    rows = columns.rows_where(in_cell)
                    spool.add(pairs if in_cell.all() else pairs.take(rows))
        return ()

    def finish(self) -> Iterator[Batch]:
        maps = [_GroupedMap(pairs, self.env.budget) for pairs in self._pairs]
        reservation, sizer = MemoryReservation(self.env.budget), BatchSizer(self.env.batch_bytes)
        max_bytes = partitions.memory_limit(reservation) // len(maps)
        reservation.resize(sum(min(grouped_map.object_bytes, max_bytes) for grouped_map in maps))
        for blocks in _block_combinations(maps, max_bytes):
            yield from map(Batch.of_records, sizer.drain(_records(self.op.link.fn, blocks)))

    def close(self) -> None:
        self._pairs.clear()


def _block_combinations(
    maps: Sequence[_GroupedMap], max_bytes: int
) -> Iterator[tuple[_Block, ...]]:
    """Yields every combination of one block per map, with one block of each in memory at a time."""
    *outer, inner = maps
    for outer_blocks in _block_combinations(outer, max_bytes) if outer else [()]:
        for block in inner.blocks(max_bytes):
            yield (*outer_blocks, block)


def _records(fn: Callable[..., Iterable[Any]], blocks: Sequence[_Block]) -> Iterator[Any]:
    """Calls `fn` on every combination of one key per block, and yields its records.

    Each call gets its own copies of the value lists, so it may sort or empty them.
    """
    longest = max(range(len(blocks)), key=lambda position: len(blocks[position].keys))

    def arguments() -> Iterator[Iterator[tuple[Any, ...]]]:
        others = [zip(*b, strict=True) for position, b in enumerate(blocks) if position != longest]
        for fixed in product(*others):
            sides: list[Any] = [(repeat(key), repeat(values)) for key, values in fixed]
            sides.insert(longest, blocks[longest])
            pairs = (
                zip(block_keys, map(list.copy, lists), strict=False) for block_keys, lists in sides
            )
            yield zip(*pairs, strict=False)

    for pairs in chain.from_iterable(arguments()):
        records = fn(*pairs)
        if type(records) in (dict, str):
            raise TypeError(f"a reducer must produce any number of records: yield {records!r:.80}")
        yield from records
