"""The two collections: Bag holds any Python values, and Table holds rows in Arrow columns.

Each converts to the other, so they share this module to avoid a circular import. Table inherits all
its methods except `to_bag` from `table_verbs.py`.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Generic, Literal, TypeVar

from mrgraph.api.arguments import check_callable, count_argument
from mrgraph.api.collection import Collection
from mrgraph.api.lazy import Delayed, File
from mrgraph.api.merging import merge_bags
from mrgraph.api.own_frames import hides_own_frames
from mrgraph.api.schemas import to_table_step
from mrgraph.api.table_verbs import TableVerbs
from mrgraph.api.writers import write_files, write_json, write_text
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.errors import FailedRecord
from mrgraph.ir import map as steps
from mrgraph.ir.aggregates import COUNT_ROWS, Aggregation, Fold, FoldFrom
from mrgraph.ir.arrange import Repartition
from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.group import Group
from mrgraph.ir.merge import How, Strategy
from mrgraph.ir.node import Node, Origin, Partitioner, caller_origin
from mrgraph.ir.persist import Side
from mrgraph.ir.results import CollectLocal
from mrgraph.ir.sort import Sort, TopK
from mrgraph.lazy_imports import gc_paused

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")

_NO_DEFAULT: Any = object()


class Bag(Collection[list[T]], Generic[T]):
    """A lazy collection of Python values, called records, that is partitioned over the ranks.

    Methods that work by key, such as `combine`, `reduce` and `merge`, expect `(key, value)` pairs.
    Where a method takes a `partitioner`, `partitioner(key, ranks)` returns the rank for a key,
    which the key's hash decides otherwise.
    """

    def __init__(self, node: Node, *inputs: Collection[Any]) -> None:
        self._node, self._schema, self._names = node, None, None

    def __repr__(self) -> str:
        return f"<Bag from {self._node.origin.verb}>"

    def _value(self, result: list[Batch]) -> list[T]:
        with gc_paused():
            return list(chain.from_iterable(batch.records() for batch in result))

    def _map_with(
        self, step: type[steps.FunctionStep], verb: str, fn: Callable[..., Any]
    ) -> Bag[Any]:
        check_callable(verb, fn)
        return Bag(steps.mapped(self._node, step(origin=caller_origin(verb), fn=fn)))

    def _pairs(self, origin: Origin) -> Node:
        """Returns a node that splits this Bag's pairs into the columns KEY and VALUE."""
        return steps.mapped(self._node, steps.AsPairs(origin=origin))

    def _keyed_by(self, key: Callable[[T], Any], origin: Origin) -> Node:
        """Returns a node with `key(record)` in the column KEY and the record in VALUE."""
        return steps.mapped(self._node, steps.KeyBy(origin=origin, fn=key))

    def map(self, fn: Callable[[T], U]) -> Bag[U]:
        """Returns a Bag of `fn(record)` for each record."""
        return self._map_with(steps.Apply, "map", fn)

    def try_map(self, fn: Callable[[T], U], retries: int = 0) -> tuple[Bag[U], Bag[FailedRecord]]:
        """Returns a Bag of `fn(record)` where that succeeds, and a Bag of the failures.

        A record fails once `fn` has raised an Exception for it `1 + retries` times. A run that
        needs only one of the two Bags keeps the other, so that `fn` runs once for both.
        """
        check_callable("try_map", fn)
        origin = caller_origin("try_map")
        step = steps.TryApply(origin=origin, fn=fn, retries=count_argument("retries", retries))
        outcomes = steps.mapped(self._node, step)
        results, failures = (
            steps.mapped(outcomes, steps.PickOutcomes(origin=origin, failed=failed, side=side))
            for failed, side in zip((False, True), Side.pair(), strict=True)
        )
        return Bag(results), Bag(failures)

    def starmap(self, fn: Callable[..., U]) -> Bag[U]:
        """Returns a Bag of `fn(*record)` for each record."""
        return self._map_with(steps.StarApply, "starmap", fn)

    def flat_map(self, fn: Callable[[T], Iterable[U]]) -> Bag[U]:
        """Calls `fn` on each record, and returns a Bag of all the items that the calls yield."""
        return self._map_with(steps.FlatApply, "flat_map", fn)

    def filter(self, fn: Callable[[T], object]) -> Bag[T]:
        """Returns the records for which `fn(record)` is true. The partitioning is preserved."""
        return self._map_with(steps.FilterRecords, "filter", fn)

    def map_values(self: Bag[tuple[K, V]], fn: Callable[[V], U]) -> Bag[tuple[K, U]]:
        """Returns `(key, fn(value))` for each pair. The partitioning is preserved."""
        return self._map_with(steps.ApplyValues, "map_values", fn)

    def map_partitions(self, fn: Callable[[Iterator[T]], Iterable[U]]) -> Bag[U]:
        """Returns a Bag of what `fn` yields for each rank's records.

        `fn` is called once on each rank, with an iterator over the records of that rank.
        """
        check_callable("map_partitions", fn)
        return Bag(
            steps.MapPartitions(inputs=(self._node,), origin=caller_origin("map_partitions"), fn=fn)
        )

    def to_table(self, *names: str, schema: Any = None) -> Table:
        """Converts tuples, dicts or dataclasses to the rows of a Table with the columns `names`.

        With a single name, the records may also be plain values. Without `schema`, the types are
        inferred, and the ranks buffer their rows until they have agreed on them.
        """
        step = to_table_step(names, schema)
        return Table(steps.mapped(self._node, step), self)._with_common_types()

    def combine(
        self: Bag[tuple[K, V]], fn: Callable[[V, V], V], *, partitioner: Partitioner | None = None
    ) -> Bag[tuple[K, V]]:
        """Merges the values of each key with `fn(a, b)`, and returns one pair per key.

        `fn` must be associative and commutative.
        """
        check_callable("combine", fn)
        origin = caller_origin("combine")
        return _combine_by_key(self._pairs(origin), Fold(column=VALUE, fn=fn), origin, partitioner)

    def foldby(
        self,
        key: Callable[[T], K],
        binop: Callable[[U, T], U],
        initial: U,
        combine: Callable[[U, U], U],
        *,
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, U]]:
        """Folds the records that share a `key(record)`, and returns `(key, state)` pairs.

        Each state starts as a copy of `initial`, and `binop(state, record)` adds a record to it.
        `combine(a, b)` merges two partial states. A key may have several partial states, so
        `initial` must be an identity, as 0 is for a sum.
        """
        check_callable("foldby", key, binop, combine)
        origin = caller_origin("foldby")
        fold = FoldFrom(column=VALUE, binop=binop, initial=[initial], combine=combine)
        return _combine_by_key(self._keyed_by(key, origin), fold, origin, partitioner)

    def frequencies(self, *, partitioner: Partitioner | None = None) -> Bag[tuple[T, int]]:
        """Returns a `(record, count)` pair for each distinct record."""
        origin = caller_origin("frequencies")
        keys = steps.mapped(self._node, steps.AsKeys(origin=origin))
        return _combine_by_key(keys, COUNT_ROWS, origin, partitioner)

    def distinct(self, *, partitioner: Partitioner | None = None) -> Bag[T]:
        """Returns the records without duplicates."""
        origin = caller_origin("distinct")
        keys = _combine_by_key(
            steps.mapped(self._node, steps.AsKeys(origin=origin)), None, origin, partitioner
        )
        return Bag(steps.mapped(keys._node, steps.SelectColumn(origin=origin, column=KEY)))

    def reduce(
        self: Bag[tuple[K, V]],
        fn: Callable[[K, list[V]], U],
        *,
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, U]]:
        """Returns `(key, fn(key, values))` for each key, where `values` lists all its values.

        The values of any one key must fit in memory.
        """
        check_callable("reduce", fn, partitioner=partitioner)
        origin = caller_origin("reduce")
        pairs = self._pairs(origin)
        return Bag(Group(inputs=(pairs,), origin=origin, fn=fn, partitioner=partitioner))

    def groupby(
        self, key: Callable[[T], K], *, partitioner: Partitioner | None = None
    ) -> Bag[tuple[K, list[T]]]:
        """Groups the records by `key(record)`, and returns `(key, list of records)` pairs."""
        check_callable("groupby", key, partitioner=partitioner)
        origin = caller_origin("groupby")
        pairs = self._keyed_by(key, origin)
        return Bag(Group(inputs=(pairs,), origin=origin, partitioner=partitioner))

    def cogroup(
        self: Bag[tuple[K, Any]],
        *others: Bag[tuple[K, Any]],
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, tuple[list[Any], ...]]]:
        """Groups several Bags of pairs by key, and returns `(key, (values, values, ...))` pairs.

        The tuple has one list of values for this Bag, followed by one for each of `others`.
        """
        check_callable("cogroup", partitioner=partitioner)
        origin = caller_origin("cogroup")
        inputs = tuple(pairs_of(bag, origin) for bag in (self, *others))
        return Bag(Group(inputs=inputs, origin=origin, cogroup=True, partitioner=partitioner))

    def merge(
        self: Bag[tuple[K, Any]],
        other: Bag[tuple[K, Any]],
        how: How = "inner",
        *,
        strategy: Strategy = "auto",
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, Any]]:
        """Joins two Bags of pairs on their keys, and returns `(key, (left, right))` pairs.

        In a left, right or outer join, None stands for a missing side. A semi or anti join returns
        the unchanged pairs of this Bag that have a match, or that have none.
        """
        origin = caller_origin("merge")
        left, right = self._pairs(origin), pairs_of(other, origin)
        return Bag(merge_bags(left, right, how, strategy, partitioner, origin))

    def repartition(
        self,
        by: Literal["key"] | Callable[[T], Any] | None = None,
        *,
        partitioner: Partitioner | None = None,
    ) -> Bag[T]:
        """Redistributes the records over the ranks.

        `by="key"` partitions pairs by their key, so that later methods that work by key need not
        shuffle them again. A function partitions records by `by(record)`. With no arguments, each
        rank gets an equal share.
        """
        origin = caller_origin("repartition")
        if by is None and partitioner is None:
            return Bag(Repartition(inputs=(self._node,), origin=origin, keys=()))
        key = None if by in (None, "key") else by
        check_callable("repartition", by=key, partitioner=partitioner)
        pairs = self._keyed_by(key, origin) if callable(key) else self._pairs(origin)
        shuffled = Repartition(inputs=(pairs,), origin=origin, keys=(KEY,), partitioner=partitioner)
        if not callable(key):
            return Bag(shuffled)
        select = steps.SelectColumn(
            origin=origin, column=VALUE, keyed_by_first=_returns_first_item(key)
        )
        return Bag(steps.mapped(shuffled, select))

    def sort(self, key: Callable[[T], Any] | None = None, descending: bool = False) -> Bag[T]:
        """Sorts the records across all ranks, comparing them or their `key` as `sorted` does."""
        check_callable("sort", key=key)
        order = (bool(descending),)
        return Bag(
            Sort(
                inputs=(self._node,), origin=caller_origin("sort"), by=(), descending=order, key=key
            )
        )

    def topk(self, k: int, key: Callable[[T], Any] | None = None) -> Bag[T]:
        """Returns the `k` largest records, largest first. With `key`, it compares `key(record)`."""
        check_callable("topk", key=key)
        k, origin = count_argument("k", k), caller_origin("topk")
        return Bag(
            TopK(inputs=(self._node,), origin=origin, by=(), descending=(True,), key=key, k=k)
        )

    def count(self) -> Delayed[int]:
        """Returns the number of records, as a lazy value."""
        return _aggregate_all(self._node, COUNT_ROWS, caller_origin("count"), 0)

    def sum(self) -> Delayed[Any]:
        """Returns the sum of the records, as a lazy value.

        Integers are summed exactly, and the sum of an empty Bag is 0.
        """
        return self._fold(operator.add, "sum", 0)

    def min(self, key: Callable[[T], Any] | None = None) -> Delayed[T]:
        """Returns the smallest record, as a lazy value.

        With `key`, it compares `key(record)`. Computing it raises ValueError if the Bag is empty.
        """
        return self._fold(builtins.min, "min", key=key)

    def max(self, key: Callable[[T], Any] | None = None) -> Delayed[T]:
        """Returns the largest record, as a lazy value.

        With `key`, it compares `key(record)`. Computing it raises ValueError if the Bag is empty.
        """
        return self._fold(builtins.max, "max", key=key)

    def fold(
        self,
        fn: Callable[[Any, T], Any],
        combine: Callable[[Any, Any], Any] | None = None,
        initial: Any = _NO_DEFAULT,
    ) -> Delayed[Any]:
        """Folds all records into one lazy value with an associative and commutative `fn(a, b)`.

        With `initial`, which must be an identity, it works as `foldby` does: `fn(state, record)`
        adds a record, and `combine`, which defaults to `fn`, merges two states. Without `initial`,
        computing the value raises ValueError if the Bag is empty.
        """
        check_callable("fold", fn, combine=combine)
        if initial is _NO_DEFAULT:
            if combine is not None:
                raise TypeError("fold takes combine= only together with initial=")
            return self._fold(fn, "fold")
        origin = caller_origin("fold")
        fold = FoldFrom(column=ITEM, binop=fn, initial=[initial], combine=combine or fn)
        return _aggregate_all(
            steps.mapped(self._node, steps.AsItems(origin=origin)), fold, origin, initial
        )

    def _fold(
        self, fn: Callable[..., Any], verb: str, default: Any = _NO_DEFAULT, key: Any = None
    ) -> Delayed[Any]:
        origin = caller_origin(verb)
        items = steps.mapped(self._node, steps.AsItems(origin=origin))
        return _aggregate_all(items, Fold(column=ITEM, fn=fn, key=key), origin, default)

    @hides_own_frames
    def to_text(
        self,
        path: File,
        *,
        compression: str | None = None,
        single_file: bool = False,
        overwrite: bool = False,
        compute: bool = True,
    ) -> Any:
        """Collective. Writes `str(record)` as one line per record to files in a new folder.

        `compression` is "gzip", "bz2", "zstd" or "lz4". With `single_file=True`, `path` is one
        file, which is compressed if its name says so. `overwrite=True` replaces an earlier output.
        With `compute=False`, this returns a lazy value that writes when it is computed.
        """
        return write_text(self._node, path, compression, single_file, overwrite, compute)

    @hides_own_frames
    def to_json(
        self,
        path: File,
        *,
        compression: str | None = None,
        single_file: bool = False,
        overwrite: bool = False,
        compute: bool = True,
    ) -> Any:
        """Collective. Writes the records as JSON Lines files in a new folder.

        The options are those of `to_text`.
        """
        return write_json(self._node, path, compression, single_file, overwrite, compute)

    @hides_own_frames
    def to_files(self, path: File, *, overwrite: bool = False, compute: bool = True) -> Any:
        """Collective. Writes a file for each `(name, text or bytes)` record, in a new folder.

        A name is a relative path, which may have subfolders. Each must be unique. `overwrite` and
        `compute` are as in `to_text`.
        """
        return write_files(self._node, path, overwrite, compute)


class Table(TableVerbs):
    """A lazy collection of rows in named Arrow columns that is partitioned over the ranks.

    A `schema` argument is a `pyarrow.Schema`, or a dict from names to Arrow, NumPy or Python types.
    A `partitioner(key, ranks)` returns the rank for a key, and receives the key as a tuple if there
    are several key columns.
    """

    def to_bag(self) -> Bag[Any]:
        """Returns a Bag of the rows, as named tuples."""
        return Bag(steps.mapped(self._node, steps.ToBag(origin=caller_origin("to_bag"))))


def pairs_of(bag: Bag[Any], origin: Origin) -> Node:
    """Checks that a user's argument is a Bag, and returns it as a node with KEY and VALUE."""
    if not isinstance(bag, Bag):
        raise TypeError(f"{origin.verb} expects a Bag of pairs, not {type(bag).__name__}")
    return bag._pairs(origin)


def _combine_by_key(
    source: Node, aggregate: Aggregation | None, origin: Origin, partitioner: Partitioner | None
) -> Bag[Any]:
    """Returns a Bag of `(key, aggregate)` pairs, or just the KEY column with no aggregate."""
    check_callable(origin.verb, partitioner=partitioner)
    return Bag(
        Combine(
            inputs=(source,),
            origin=origin,
            keys=(KEY,),
            aggregates=((VALUE, aggregate),) if aggregate else (),
            tabular=False,
            partitioner=partitioner,
        )
    )


def _aggregate_all(
    source: Node, aggregate: Aggregation, origin: Origin, default: Any
) -> Delayed[Any]:
    """Returns the aggregate of all records as a lazy value, which is `default` for no records."""

    def finish(batches: list[Batch]) -> Any:
        for batch in batches:
            if batch.rows:
                return batch.records()[0]
        if default is _NO_DEFAULT:
            raise ValueError(f"{origin.verb} of an empty Bag (made at {origin.place})")
        return default

    node = CombineAll(
        inputs=(source,), origin=origin, aggregates=((ITEM, aggregate),), tabular=False
    )
    return Delayed(CollectLocal(inputs=(node,), origin=origin), finish)


def _returns_first_item(fn: Callable[[Any], Any]) -> bool:
    """Returns whether `fn` is `lambda pair: pair[0]` or `itemgetter(0)`."""
    if isinstance(fn, operator.itemgetter):
        return fn.__reduce__()[1] == (0,)
    code, expected = getattr(fn, "__code__", None), (lambda pair: pair[0]).__code__
    return bool(code and (code.co_code, code.co_consts) == (expected.co_code, expected.co_consts))
