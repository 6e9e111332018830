"""The runtime operators of the general merge (`mrgraph.merge`, or Map-Reduce-Merge).

Each rank first runs the user's processors over its own partitions. It then walks two sorted runs of
(key, value) pairs, and calls the user's merger on the pairs of each two keys that it visits.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, pairwise, product, repeat
from typing import Any

from mrgraph.data import columns, keys
from mrgraph.data.batch import KEY, Batch
from mrgraph.data.sizes import list_size
from mrgraph.ir.general_merge import Pair, Walk
from mrgraph.lowering.rules import general_merge as physical
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Budget, Spool
from mrgraph.runtime.operators.base import Operator

# An encoded key, and the pairs that have that key.
_Group = tuple[bytes, "list[Pair] | _SpooledPairs"]
# The (left pair, right pair) arguments of the merger's calls.
_Visits = Iterator[tuple[Pair, Pair]]

# The operator yields after this many calls even if they produced nothing, so that this rank keeps
# taking part in the communication rounds.
_CALLS_PER_YIELD = 4096
_first, _second = operator.itemgetter(0), operator.itemgetter(1)


class Select(Operator[physical.Select]):
    """Addresses this rank's partition to every rank whose merger selects it."""

    @functools.cached_property
    def _destinations(self) -> list[int]:
        return [
            number
            for number in range(self.env.ranks)
            if self.env.rank in self._selected_partitions(number)
        ]

    def _selected_partitions(self, merger: int) -> set[int]:
        """Returns the partitions of this side that the selector assigns to a merger."""
        ranks = self.env.ranks
        selected = self.op.selector(merger, ranks, ranks)
        try:
            left, right = ({*map(operator.index, ids)} for ids in selected)
            if all(0 <= number < ranks for number in left | right):
                return (left, right)[self.op.side]
        except (TypeError, ValueError):
            pass
        raise ValueError(
            f"a selector must return two lists of partition numbers from 0 to {ranks - 1},"
            f" but returned {selected!r:.80} for merger {merger}"
        )

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        return [batch.addressed(self._destinations)] if self._destinations else ()


class FirstKeys(Operator[physical.FirstKeys]):
    """Yields the first key of each input that has rows on this rank."""

    def __init__(self, op: physical.FirstKeys, env: Environment) -> None:
        super().__init__(op, env)
        self._first_keys: dict[int, Any] = {}

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows and port not in self._first_keys:
            (self._first_keys[port],) = columns.to_list(batch[KEY][:1])
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records(list(self._first_keys.values()))]


class GeneralMerge(Operator[physical.GeneralMerge]):
    """Spools its sorted inputs, and then runs the processors and the merger over them."""

    def __init__(self, op: physical.GeneralMerge, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in op.inputs]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            self._spools[port].add(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        left, right, gathered_keys = self._spools[:3]
        first_keys = [key for batch in gathered_keys for key in batch.records()]
        _check_order([sorted(first_keys, key=keys.encode_value)])
        for run in (left, right):
            _check_order(batch[KEY] for batch in self._pieces(run))
        for processor, port in self.op.processors:
            pairs = chain.from_iterable(map(Batch.records, self._pieces(self._spools[port])))
            yield from self._batches(processor(pair) for pair in pairs)
        merger = self.op.merger
        yield from self._batches(merger(*pairs) for pairs in self._visits(left, right))

    def close(self) -> None:
        self._spools.clear()

    def _pieces(self, run: Spool) -> Iterator[Batch]:
        """Returns the run in batches that are small enough to convert to Python objects."""
        return (piece for batch in run for piece in batch.pieces(self.env.batch_bytes // 8))

    def _visits(self, left: Spool, right: Spool) -> _Visits:
        """Returns the merger's arguments, in the order that the iterator visits them."""
        iterator = self.op.iterator
        if isinstance(iterator, Walk):
            return chain.from_iterable(
                product(pairs, others.records())
                for pairs in map(Batch.records, self._pieces(left))
                for others in self._pieces(right)
            )
        lefts, rights = (_groups(self._pieces(run), self.env) for run in (left, right))
        return _walk(lefts, rights, iterator) if iterator else _walk_equal_keys(lefts, rights)

    def _batches(self, results: Iterator[Iterable[Any] | None]) -> Iterator[Batch]:
        """Flattens the results of a user's function into batches."""
        sizer = BatchSizer(self.env.batch_bytes)
        for first in results:
            chunk = chain([first], islice(results, _CALLS_PER_YIELD))
            records = chain.from_iterable(result for result in chunk if result is not None)
            yield from map(Batch.of_records, sizer.drain(records))
            yield Batch.of_records([])


def _check_order(run: Iterable[columns.Column]) -> None:
    """Raises TypeError unless Python's `<` agrees with the order of the sorted keys.

    The kernels can order any two keys, but the user's functions compare keys with `<`.
    """
    last: list[Any] = []
    for column in run:
        # The keys of a native column have one type, which `<` orders as the kernels do.
        ends = column if isinstance(column, list) else [column[0].as_py(), column[-1].as_py()]
        for low, high in pairwise(last + ends):
            try:
                if low is high or low == high or not high < low:
                    continue
            except TypeError:
                pass
            raise TypeError(
                f"merge needs keys that can be ordered, not {low!r:.80} and {high!r:.80}"
            )
        last = ends[-1:]


class _SpooledPairs:
    """The pairs of a key that has too many to hold as objects. They can be read many times."""

    def __init__(self, budget: Budget) -> None:
        self.spool = Spool(budget)

    def __iter__(self) -> Iterator[Pair]:
        return chain.from_iterable(map(Batch.records, self.spool))


def _groups(run: Iterator[Batch], env: Environment) -> Iterator[_Group]:
    """Groups the consecutive pairs of a sorted run by key."""
    # The last group so far, which the next batch may continue.
    last: _Group | None = None
    last_bytes = 0
    for batch in run:
        rows = zip(columns.to_list(keys.encode([batch[KEY]])), batch.records(), strict=True)
        for encoded_key, group in groupby(rows, _first):
            pairs = list(map(_second, group))
            if last is None or last[0] != encoded_key:
                if last:
                    yield last
                last, last_bytes = (encoded_key, pairs), 0
            elif isinstance(earlier := last[1], _SpooledPairs):
                earlier.spool.add(batch.slice(0, len(pairs)))
            else:
                earlier += pairs
                last_bytes += list_size(pairs)
                if last_bytes > env.budget.memory // 16:
                    last = encoded_key, (spooled := _SpooledPairs(env.budget))
                    spooled.spool.add(Batch.of_records(earlier).compact())
    if last:
        yield last


def _combinations(left: _Group, right: _Group) -> _Visits:
    """Returns each pair of one group with each pair of another."""
    lefts, rights = left[1], right[1]
    if type(lefts) is type(rights) is list:
        return product(lefts, rights)
    return chain.from_iterable(zip(repeat(pair), rights) for pair in lefts)


def _walk_equal_keys(lefts: Iterator[_Group], rights: Iterator[_Group]) -> _Visits:
    """Yields every combination of a left and a right pair with equal keys."""
    right = next(rights, None)
    for left in lefts:
        while right and right[0] < left[0]:
            right = next(rights, None)
        if right is None:
            return
        if right[0] == left[0]:
            yield from _combinations(left, right)


def _walk(
    lefts: Iterator[_Group], rights: Iterator[_Group], iterator: Callable[[Any, Any], Any]
) -> _Visits:
    """Yields the combinations under the two current keys, and advances as `iterator` directs."""
    left, right = next(lefts, None), next(rights, None)
    while left and right:
        yield from _combinations(left, right)
        visited = next(iter(left[1]))[0], next(iter(right[1]))[0]
        step = iterator(*visited)
        if not isinstance(step, tuple | list) or len(step) != 2 or not any(step):
            raise ValueError(
                "an iterator must return (advance_left, advance_right), at least one of them true,"
                f" but returned {step!r:.80} for the keys {visited!r:.160}"
            )
        left = next(lefts, None) if step[0] else left
        right = next(rights, None) if step[1] else right
