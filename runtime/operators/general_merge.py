"""The general merge on one rank: processors first, then a walk over two sorted runs."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, pairwise, product
from typing import Any

from mrgraph.data import columns, keys
from mrgraph.data.batch import KEY, Batch
from mrgraph.ir.general_merge import Pair, Walk
from mrgraph.lowering.rules import general_merge as physical
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator

# A key's encoding, and the pairs under it.
_Group = tuple[bytes, list[Pair]]
_Visits = Iterator[tuple[Pair, Pair]]

# Calls that yield nothing must still let this rank join the rounds.
_CALLS_BETWEEN_PAUSES = 4096
_first, _second = operator.itemgetter(0), operator.itemgetter(1)


class Select(Operator[physical.Select]):
    @functools.cached_property
    def _readers(self) -> list[int]:
        return [number for number in range(self.env.ranks) if self.env.rank in self._reads(number)]

    def _reads(self, merger: int) -> set[int]:
        ranks = self.env.ranks
        chosen = self.op.selector(merger, ranks, ranks)
        try:
            left, right = ({*map(operator.index, ids)} for ids in chosen)
            if all(0 <= number < ranks for number in left | right):
                return (left, right)[self.op.side]
        except (TypeError, ValueError):
            pass
        raise ValueError(
            f"a selector must return two lists of partition numbers from 0 to {ranks - 1},"
            f" but gave {chosen!r:.80} for merger {merger}"
        )

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        return [batch.addressed(self._readers)] if self._readers else ()


class FirstKeys(Operator[physical.FirstKeys]):
    def __init__(self, op: physical.FirstKeys, env: Environment) -> None:
        super().__init__(op, env)
        self._found: dict[int, Any] = {}

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows and port not in self._found:
            (self._found[port],) = columns.to_list(batch[KEY][:1])
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records(list(self._found.values()))]


class GeneralMerge(Operator[physical.GeneralMerge]):
    def __init__(self, op: physical.GeneralMerge, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in op.inputs]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            self._spools[port].add(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        left, right, surveyed = self._spools[:3]
        firsts = [key for batch in surveyed for key in batch.records()]
        _check_order([sorted(firsts, key=keys.encode_value)])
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
        """Small enough to be turned into Python objects."""
        return (piece for batch in run for piece in batch.pieces(self.env.batch_bytes // 8))

    def _visits(self, left: Spool, right: Spool) -> _Visits:
        iterator = self.op.iterator
        if isinstance(iterator, Walk):
            return chain.from_iterable(
                product(pairs, others.records())
                for pairs in map(Batch.records, self._pieces(left))
                for others in self._pieces(right)
            )
        lefts, rights = _groups(self._pieces(left)), _groups(self._pieces(right))
        return _walk(lefts, rights, iterator) if iterator else _walk_equal_keys(lefts, rights)

    def _batches(self, results: Iterator[Iterable[Any] | None]) -> Iterator[Batch]:
        sizer = BatchSizer(self.env.batch_bytes)
        for first in results:
            some = chain([first], islice(results, _CALLS_BETWEEN_PAUSES))
            records = chain.from_iterable(made for made in some if made is not None)
            yield from map(Batch.of_records, sizer.drain(records))
            yield Batch.of_records([])


def _check_order(run: Iterable[columns.Column]) -> None:
    """The kernels order any two keys. The users' functions go by `<`, so that must agree."""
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


def _groups(run: Iterator[Batch]) -> Iterator[_Group]:
    rows = chain.from_iterable(
        zip(columns.to_list(keys.encode([batch[KEY]])), batch.records(), strict=True)
        for batch in run
    )
    return ((code, list(map(_second, group))) for code, group in groupby(rows, _first))


def _walk_equal_keys(lefts: Iterator[_Group], rights: Iterator[_Group]) -> _Visits:
    right = next(rights, None)
    for code, pairs in lefts:
        while right and right[0] < code:
            right = next(rights, None)
        if right is None:
            return
        if right[0] == code:
            yield from product(pairs, right[1])


def _walk(
    lefts: Iterator[_Group], rights: Iterator[_Group], iterator: Callable[[Any, Any], Any]
) -> _Visits:
    left, right = next(lefts, None), next(rights, None)
    while left and right:
        yield from product(left[1], right[1])
        visited = left[1][0][0], right[1][0][0]
        step = iterator(*visited)
        if not isinstance(step, tuple | list) or len(step) != 2 or not any(step):
            raise ValueError(
                "an iterator must return (advance_left, advance_right), at least one of them true,"
                f" but gave {step!r:.80} for the keys {visited!r:.160}"
            )
        left = next(lefts, None) if step[0] else left
        right = next(rights, None) if step[1] else right
