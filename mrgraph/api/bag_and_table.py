"""The two collections: Bag, of any Python values, and Table, of rows in Arrow columns.

Each converts to the other, so they share this module and neither needs a circular import. Table
inherits all its other methods from `table_verbs.py`.
"""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Generic, Literal, TypeVar

from mrgraph.api.arguments import check_callable, count_argument
from mrgraph.api.collection import Collection
from mrgraph.api.lazy import Delayed, File
from mrgraph.api.merging import merge_bags
from mrgraph.api.schemas import to_table_step
from mrgraph.api.table_verbs import TableVerbs
from mrgraph.api.writers import write_json, write_text
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.ir import map as steps
from mrgraph.ir.aggregates import COUNT_ROWS, Aggregation, Fold, FoldFrom
from mrgraph.ir.arrange import Repartition
from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.group import Group
from mrgraph.ir.merge import How, Strategy
from mrgraph.ir.node import Node, Origin, Partitioner, caller_origin
from mrgraph.ir.results import CollectLocal
from mrgraph.ir.sort import Sort, TopK

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")

_NO_DEFAULT: Any = object()


class Bag(Collection[list[T]], Generic[T]):
    """Records spread over the ranks. Keyed verbs take records that are `(key, value)` pairs.

    Their `partitioner(key, ranks)` returns the rank for a key, in place of its hash.
    """

    def __init__(self, node: Node, *inputs: Collection[Any]) -> None:
        self._node, self._schema, self._names = node, None, None

    def __repr__(self) -> str:
        return f"<Bag from {self._node.origin.verb}>"

    def _value(self, result: list[Batch]) -> list[T]:
        return list(chain.from_iterable(batch.records() for batch in result))

    def _apply(self, step: type[steps.FunctionStep], verb: str, fn: Callable[..., Any]) -> Bag[Any]:
        check_callable(verb, fn)
        return Bag(steps.mapped(self._node, step(origin=caller_origin(verb), fn=fn)))

    def _pairs(self, origin: Origin) -> Node:
        return steps.mapped(self._node, steps.AsPairs(origin=origin))

    def _keyed_by(self, key: Callable[[T], Any], origin: Origin) -> Node:
        return steps.mapped(self._node, steps.KeyBy(origin=origin, fn=key))

    def map(self, fn: Callable[[T], U]) -> Bag[U]:
        """`fn(record)` for each record."""
        return self._apply(steps.Apply, "map", fn)

    def starmap(self, fn: Callable[..., U]) -> Bag[U]:
        """`fn(*record)` for each record."""
        return self._apply(steps.StarApply, "starmap", fn)

    def flat_map(self, fn: Callable[[T], Iterable[U]]) -> Bag[U]:
        """All that `fn(record)` yields, for each record."""
        return self._apply(steps.FlatApply, "flat_map", fn)

    def filter(self, fn: Callable[[T], object]) -> Bag[T]:
        """The records for which `fn` is true. Keeps the partitioning."""
        return self._apply(steps.FilterRecords, "filter", fn)

    def map_values(self: Bag[tuple[K, V]], fn: Callable[[V], U]) -> Bag[tuple[K, U]]:
        """`(key, fn(value))` for each pair. Keeps the partitioning."""
        return self._apply(steps.ApplyValues, "map_values", fn)

    def map_partitions(self, fn: Callable[[Iterator[T]], Iterable[U]]) -> Bag[U]:
        """Calls `fn` once on each rank, with an iterator over the rank's records."""
        check_callable("map_partitions", fn)
        return Bag(
            steps.MapPartitions(inputs=(self._node,), origin=caller_origin("map_partitions"), fn=fn)
        )

    def to_table(self, *names: str, schema: Any = None) -> Table:
        """Tuples, dicts or dataclasses as rows; with one name, plain values too.

        Without `schema`, ranks hold the rows until they have agreed on the types.
        """
        step = to_table_step(names, schema)
        return Table(steps.mapped(self._node, step), self)._with_common_types()

    def combine(
        self: Bag[tuple[K, V]], fn: Callable[[V, V], V], *, partitioner: Partitioner | None = None
    ) -> Bag[tuple[K, V]]:
        """One pair a key. `fn(a, b)` must be associative and commutative."""
        check_callable("combine", fn)
        origin = caller_origin("combine")
        return _combined(self._pairs(origin), Fold(column=VALUE, fn=fn), origin, partitioner)

    def foldby(
        self,
        key: Callable[[T], K],
        binop: Callable[[U, T], U],
        initial: U,
        combine: Callable[[U, U], U],
        *,
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, U]]:
        """Folds the records of each `key(record)` by `binop`, from a copy of `initial`.

        `initial` must be an identity. `combine` joins two partial results.
        """
        check_callable("foldby", key, binop, combine)
        origin = caller_origin("foldby")
        fold = FoldFrom(column=VALUE, binop=binop, initial=[initial], combine=combine)
        return _combined(self._keyed_by(key, origin), fold, origin, partitioner)

    def frequencies(self, *, partitioner: Partitioner | None = None) -> Bag[tuple[T, int]]:
        """`(record, how often it occurs)`."""
        origin = caller_origin("frequencies")
        keys = steps.mapped(self._node, steps.AsKeys(origin=origin))
        return _combined(keys, COUNT_ROWS, origin, partitioner)

    def distinct(self, *, partitioner: Partitioner | None = None) -> Bag[T]:
        """Each record once."""
        origin = caller_origin("distinct")
        keys = _combined(
            steps.mapped(self._node, steps.AsKeys(origin=origin)), None, origin, partitioner
        )
        return Bag(steps.mapped(keys._node, steps.SelectColumn(origin=origin, column=KEY)))

    def reduce(
        self: Bag[tuple[K, V]],
        fn: Callable[[K, list[V]], U],
        *,
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, U]]:
        """`(key, fn(key, values))`. One key's values must fit in memory."""
        check_callable("reduce", fn, partitioner=partitioner)
        origin = caller_origin("reduce")
        pairs = self._pairs(origin)
        return Bag(Group(inputs=(pairs,), origin=origin, fn=fn, partitioner=partitioner))

    def groupby(
        self, key: Callable[[T], K], *, partitioner: Partitioner | None = None
    ) -> Bag[tuple[K, list[T]]]:
        """`(key(record), records)`."""
        check_callable("groupby", key, partitioner=partitioner)
        origin = caller_origin("groupby")
        pairs = self._keyed_by(key, origin)
        return Bag(Group(inputs=(pairs,), origin=origin, partitioner=partitioner))

    def cogroup(
        self: Bag[tuple[K, Any]],
        *others: Bag[tuple[K, Any]],
        partitioner: Partitioner | None = None,
    ) -> Bag[tuple[K, tuple[list[Any], ...]]]:
        """`(key, (its values here, its values in each of the others...))`."""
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
        """`(key, (left, right))`, with None for an absent side; semi and anti give left pairs."""
        origin = caller_origin("merge")
        left, right = self._pairs(origin), pairs_of(other, origin)
        return Bag(merge_bags(left, right, how, strategy, partitioner, origin))

    def repartition(
        self,
        by: Literal["key"] | Callable[[T], Any] | None = None,
        *,
        partitioner: Partitioner | None = None,
    ) -> Bag[T]:
        """Places pairs by their `"key"`, or records by `by(record)`; else evens out the ranks.

        Keyed verbs do not shuffle pairs again that were placed by their key.
        """
        origin = caller_origin("repartition")
        if by is None and partitioner is None:
            return Bag(Repartition(inputs=(self._node,), origin=origin, keys=()))
        key = None if by in (None, "key") else by
        check_callable("repartition", by=key, partitioner=partitioner)
        pairs = self._keyed_by(key, origin) if callable(key) else self._pairs(origin)
        placed = Repartition(inputs=(pairs,), origin=origin, keys=(KEY,), partitioner=partitioner)
        if not callable(key):
            return Bag(placed)
        pick = steps.SelectColumn(origin=origin, column=VALUE, keyed_by_first=_picks_first(key))
        return Bag(steps.mapped(placed, pick))

    def sort(self, key: Callable[[T], Any] | None = None, descending: bool = False) -> Bag[T]:
        """In the order of `sorted`, over all ranks."""
        check_callable("sort", key=key)
        order = (bool(descending),)
        return Bag(
            Sort(
                inputs=(self._node,), origin=caller_origin("sort"), by=(), descending=order, key=key
            )
        )

    def topk(self, k: int, key: Callable[[T], Any] | None = None) -> Bag[T]:
        """The `k` largest records, largest first."""
        check_callable("topk", key=key)
        k, origin = count_argument("k", k), caller_origin("topk")
        return Bag(
            TopK(inputs=(self._node,), origin=origin, by=(), descending=(True,), key=key, k=k)
        )

    def count(self) -> Delayed[int]:
        """The number of records."""
        return _whole(self._node, COUNT_ROWS, caller_origin("count"), 0)

    def sum(self) -> Delayed[Any]:
        """The sum of the records; 0 for none. Integers stay exact."""
        return self._fold(operator.add, "sum", 0)

    def min(self, key: Callable[[T], Any] | None = None) -> Delayed[T]:
        """The least record. Computing it raises ValueError if there is none."""
        return self._fold(functools.partial(builtins.min, key=key) if key else builtins.min, "min")

    def max(self, key: Callable[[T], Any] | None = None) -> Delayed[T]:
        """The greatest record. Computing it raises ValueError if there is none."""
        return self._fold(functools.partial(builtins.max, key=key) if key else builtins.max, "max")

    def fold(
        self,
        fn: Callable[[Any, T], Any],
        combine: Callable[[Any, Any], Any] | None = None,
        initial: Any = _NO_DEFAULT,
    ) -> Delayed[Any]:
        """All records under an associative and commutative `fn(a, b)`.

        With `initial`, an identity, and `combine`, it folds as `foldby` does. Without `initial`, an
        empty Bag raises.
        """
        check_callable("fold", fn, combine=combine)
        if initial is _NO_DEFAULT:
            if combine is not None:
                raise TypeError("fold takes combine= only together with initial=")
            return self._fold(fn, "fold")
        origin = caller_origin("fold")
        fold = FoldFrom(column=ITEM, binop=fn, initial=[initial], combine=combine or fn)
        return _whole(steps.mapped(self._node, steps.AsItems(origin=origin)), fold, origin, initial)

    def _fold(self, fn: Callable[..., Any], verb: str, default: Any = _NO_DEFAULT) -> Delayed[Any]:
        origin = caller_origin(verb)
        items = steps.mapped(self._node, steps.AsItems(origin=origin))
        return _whole(items, Fold(column=ITEM, fn=fn), origin, default)

    def to_text(self, path: File, *, overwrite: bool = False, compute: bool = True) -> Any:
        """Collective. Writes `str(record)` lines to a new folder; lazily, if not `compute`."""
        return write_text(self._node, path, overwrite, compute)

    def to_json(self, path: File, *, overwrite: bool = False, compute: bool = True) -> Any:
        """Collective. Writes JSON Lines to a new folder; lazily, if not `compute`."""
        return write_json(self._node, path, overwrite, compute)


class Table(TableVerbs):
    """Rows in named Arrow columns, spread over the ranks.

    A `schema` argument is a `pyarrow.Schema`, or a dict from names to Arrow, NumPy or Python types.
    A `partitioner(key, ranks)` gets a tuple if there are several key columns.
    """

    def to_bag(self) -> Bag[Any]:
        """The rows as named tuples."""
        return Bag(steps.mapped(self._node, steps.ToBag(origin=caller_origin("to_bag"))))


def pairs_of(bag: Bag[Any], origin: Origin) -> Node:
    """A verb's argument, as a node with the columns KEY and VALUE."""
    if not isinstance(bag, Bag):
        raise TypeError(f"{origin.verb} expects a Bag of pairs, not {type(bag).__name__}")
    return bag._pairs(origin)


def _combined(
    source: Node, value: Aggregation | None, origin: Origin, partitioner: Partitioner | None
) -> Bag[Any]:
    check_callable(origin.verb, partitioner=partitioner)
    return Bag(
        Combine(
            inputs=(source,),
            origin=origin,
            keys=(KEY,),
            aggregates=((VALUE, value),) if value else (),
            tabular=False,
            partitioner=partitioner,
        )
    )


def _whole(source: Node, value: Aggregation, origin: Origin, default: Any) -> Delayed[Any]:
    def finish(batches: list[Batch]) -> Any:
        for batch in batches:
            if batch.rows:
                return batch.records()[0]
        if default is _NO_DEFAULT:
            raise ValueError(f"{origin.verb} of an empty Bag (made at {origin.place})")
        return default

    node = CombineAll(inputs=(source,), origin=origin, aggregates=((ITEM, value),), tabular=False)
    return Delayed(CollectLocal(inputs=(node,), origin=origin), finish)


def _picks_first(fn: Callable[[Any], Any]) -> bool:
    """Whether `fn` is `lambda pair: pair[0]` or `itemgetter(0)`."""
    if isinstance(fn, operator.itemgetter):
        return fn.__reduce__()[1] == (0,)
    code, model = getattr(fn, "__code__", None), (lambda pair: pair[0]).__code__
    return bool(code and (code.co_code, code.co_consts) == (model.co_code, model.co_consts))
