"""A lazy collection of rows in named Arrow columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import pyarrow as pa

from mrgraph.api.bag import Bag, How, Strategy
from mrgraph.api.collection import Collection, check_callable, count_argument, persisted_node
from mrgraph.api.lazy import Delayed, File
from mrgraph.api.schemas import as_schema, check_format, names_argument
from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.driver.dry_run import dry_run
from mrgraph.ir import map as steps
from mrgraph.ir.aggregates import Aggregation, Count
from mrgraph.ir.arrange import Repartition, Unify
from mrgraph.ir.combine import CombineAll
from mrgraph.ir.expr import Col, Expr, as_expr, columns_of
from mrgraph.ir.group import ReduceTable
from mrgraph.ir.node import Node, Origin, Partitioner, caller_origin
from mrgraph.ir.persist import PersistedHandle
from mrgraph.ir.results import CollectLocal
from mrgraph.ir.sort import Sort, TopK

By = str | Sequence[str]
Format = Literal["numpy", "arrow"]


class Table(Collection[pa.Table]):
    """Rows spread over the ranks.

    A `schema` argument is a `pyarrow.Schema`, or a dict from names to Arrow, NumPy or Python types.
    A `partitioner(key, ranks)` gets a tuple if there are several key columns.
    """

    def __init__(
        self, node: Node, schema: pa.Schema | None, names: tuple[str, ...] | None = None
    ) -> None:
        self._node = node
        self._schema = schema
        self._names = names if schema is None else tuple(schema.names)

    @property
    def schema(self) -> pa.Schema | None:
        """The columns' names and types; None after a function that declared no schema."""
        return self._schema

    @property
    def columns(self) -> list[str] | None:
        """The columns' names, if they are known before the run."""
        return None if self._names is None else list(self._names)

    def __repr__(self) -> str:
        known = tables.describe(self._schema) if self._schema else ", ".join(self._names or ["..."])
        return f"<Table ({known}) from {self._node.origin.verb}>"

    def _column_types(self) -> dict[str, str]:
        if self._schema is None:
            return dict.fromkeys(self._names or (), "known at run time")
        return {field.name: str(field.type) for field in self._schema}

    def _like(self, node: Node) -> Self:
        return type(self)(node, self._schema, self._names)

    def _held(self, handle: PersistedHandle, origin: Origin) -> Self:
        schema = self._schema or handle.info.schema
        names = tuple(schema.names) if schema else self._names
        return type(self)(persisted_node(handle, origin, names), schema, names)

    def _value(self, result: list[Batch]) -> pa.Table:
        untyped = [(name, pa.null()) for name in self._names or ()]
        return tables.to_table(result, self._schema or pa.schema(untyped))

    def _require(self, names: Iterable[str], verb: str) -> None:
        for name in names if self._names is not None else ():
            if name not in (self._names or ()):
                raise KeyError(f"{verb}: there is no column {name!r}; there are {self.columns}")

    def _keys(self, by: By, verb: str) -> tuple[str, ...]:
        keys = names_argument(by, verb)
        self._require(keys, verb)
        return keys

    def _project(self, verb: str, outputs: dict[str, Expr], keeps_others: bool) -> Table:
        for expr in outputs.values():
            self._require(sorted(columns_of(expr)), verb)
        pairs = tuple(outputs.items())
        step = steps.Project(origin=caller_origin(verb), outputs=pairs, keeps_others=keeps_others)
        return derive(steps.mapped(self._node, step), self)

    def select(self, *names: By, **expressions: Any) -> Table:
        """Only the named columns, and then the computed ones."""
        kept = [
            name for some in names for name in ([some] if isinstance(some, str | Expr) else some)
        ]
        kept = [name.name if isinstance(name, Col) else name for name in kept]
        names_argument([*kept, *expressions], "select")
        outputs: dict[str, Expr] = {name: Col(name=name) for name in kept}
        outputs |= {name: as_expr(value) for name, value in expressions.items()}
        return self._project("select", outputs, keeps_others=False)

    def assign(self, /, **expressions: Any) -> Table:
        """Adds or replaces columns, in turn: an expression may use those before it."""
        table = self
        for name, value in expressions.items():
            table = table._project("assign", {name: as_expr(value)}, keeps_others=True)
        return table

    def rename(self, columns: Mapping[str, str] | None = None, /, **more: str) -> Table:
        """Renames columns, given as `{"old": "new"}` or `old="new"`."""
        renames: dict[str, Any] = {**(columns or {}), **more}
        if isinstance(renames.get("columns"), Mapping):
            renames |= renames.pop("columns")
        self._require(renames, "rename")
        if self._names is None:
            step = steps.Rename(origin=caller_origin("rename"), pairs=tuple(renames.items()))
            return Table(steps.mapped(self._node, step), None)
        names = names_argument([renames.get(name, name) for name in self._names], "rename")
        outputs = {new: Col(name=old) for new, old in zip(names, self._names, strict=True)}
        return self._project("rename", dict(outputs), keeps_others=False)

    def filter(self, condition: Expr) -> Table:
        """The rows for which the expression is true (not false or null). Keeps the partitioning."""
        if not isinstance(condition, Expr):
            raise TypeError(
                f"filter takes an expression like mr.col('x') > 0, not {condition!r:.80}"
            )
        self._require(sorted(columns_of(condition)), "filter")
        step = steps.Filter(origin=caller_origin("filter"), condition=condition)
        return derive(steps.mapped(self._node, step), self)

    def map_batches(
        self, fn: Callable[[Any], Any], *, format: Format = "numpy", schema: Any = None
    ) -> Table:
        """`fn` gets a dict of read-only arrays, or a `pyarrow.RecordBatch`, and returns either.

        It may return any number of rows, and is never called on none.
        """
        check_callable("map_batches", fn)
        schema, origin = as_schema(schema), caller_origin("map_batches")
        step = steps.ApplyBatches(origin=origin, fn=fn, format=check_format(format), schema=schema)
        return Table(steps.mapped(self._node, step), schema)

    def to_bag(self) -> Bag[Any]:
        """The rows as named tuples."""
        return Bag(steps.mapped(self._node, steps.ToBag(origin=caller_origin("to_bag"))))

    def combine(
        self, by: By, *, partitioner: Partitioner | None = None, **aggregates: Aggregation
    ) -> Table:
        """One row for each distinct `by`, with the named aggregates."""
        from mrgraph.api.combining import combine_table

        return combine_table(self, self._keys(by, "combine"), aggregates, partitioner, "combine")

    def distinct(self, *, partitioner: Partitioner | None = None) -> Table:
        """Each row once."""
        from mrgraph.api.combining import combine_table

        return combine_table(self, self._names, {}, partitioner, "distinct")

    def aggregate(self, /, **aggregates: Aggregation) -> Delayed[dict[str, Any]]:
        """The named aggregates over all rows, as a dict."""
        from mrgraph.api.combining import aggregate_table

        return aggregate_table(self, aggregates)

    def count(self) -> Delayed[int]:
        """The number of rows."""
        origin, counted = caller_origin("count"), (("count", Count(column=None)),)
        node = CombineAll(inputs=(self._node,), origin=origin, aggregates=counted, tabular=True)
        return Delayed(
            CollectLocal(inputs=(node,), origin=origin),
            lambda batches: sum(sum(Batch.of_records(b["count"]).records()) for b in batches),
        )

    def reduce(
        self,
        by: By,
        fn: Callable[[Any], Any],
        *,
        format: Format = "numpy",
        schema: Any = None,
        partitioner: Partitioner | None = None,
    ) -> Table:
        """`fn` gets each group as a batch, as in `map_batches`. One group must fit in memory."""
        check_callable("reduce", fn, partitioner=partitioner)
        node = ReduceTable(
            inputs=(self._node,),
            origin=caller_origin("reduce"),
            by=self._keys(by, "reduce"),
            fn=fn,
            format=check_format(format),
            schema=as_schema(schema),
            partitioner=partitioner,
        )
        return _declared_or_unified(node, node.schema, None)

    def merge(
        self,
        other: Table,
        on: By | None = None,
        how: How = "inner",
        *,
        left_on: By | None = None,
        right_on: By | None = None,
        suffixes: tuple[str, str] = ("", "_right"),
        strategy: Strategy = "auto",
        within: Any = None,
        buckets: int | None = None,
        where: Expr | None = None,
        partitioner: Partitioner | None = None,
    ) -> Table:
        """Joins on equal keys, as SQL does: null keys match nothing.

        `within=d` matches `|left - right| <= d` on the last key, with ranges cut by a histogram of
        `buckets` bars. `where` is a further condition over the suffixed columns.
        """
        from mrgraph.api.merging import merge_tables

        return merge_tables(
            self,
            other,
            on=on,
            left_on=left_on,
            right_on=right_on,
            how=how,
            suffixes=suffixes,
            strategy=strategy,
            within=within,
            buckets=buckets,
            where=where,
            partitioner=partitioner,
        )

    def repartition(self, by: By | None = None, *, partitioner: Partitioner | None = None) -> Table:
        """Places rows by the columns `by`, so keyed verbs need not; else evens out the ranks."""
        check_callable("repartition", partitioner=partitioner)
        if by is None and partitioner:
            raise TypeError("repartition needs by= to go with partitioner=")
        keys, origin = (
            () if by is None else self._keys(by, "repartition"),
            caller_origin("repartition"),
        )
        return self._like(
            Repartition(inputs=(self._node,), origin=origin, keys=keys, partitioner=partitioner)
        )

    def sort(self, by: By, descending: bool | Sequence[bool] = False) -> Table:
        """In order over all ranks, nulls last. `descending` is one flag, or one for each column."""
        keys = self._keys(by, "sort")
        order = _directions(descending, keys)
        return self._like(
            Sort(inputs=(self._node,), origin=caller_origin("sort"), by=keys, descending=order)
        )

    def topk(self, k: int, by: By, descending: bool | Sequence[bool] = True) -> Table:
        """The first `k` rows of `sort(by, descending)`: by default, the largest."""
        keys, k, origin = self._keys(by, "topk"), count_argument("k", k), caller_origin("topk")
        order = _directions(descending, keys)
        return self._like(TopK(inputs=(self._node,), origin=origin, by=keys, descending=order, k=k))

    def to_parquet(self, path: File, *, overwrite: bool = False, compute: bool = True) -> Any:
        """Collective. Writes Parquet files to a new folder; lazily, if not `compute`."""
        from mrgraph.api.writers import write_parquet

        return write_parquet(self, path, overwrite, compute)

    def to_csv(
        self,
        path: File,
        *,
        delimiter: str = ",",
        header: bool = True,
        quote: bool = True,
        overwrite: bool = False,
        compute: bool = True,
    ) -> Any:
        """Collective. Writes CSV files to a new folder; lazily, if not `compute`.

        With `quote=False` values stand as they are, and one with a delimiter or line end raises.
        """
        from mrgraph.api.writers import write_csv

        return write_csv(self, path, delimiter, header, quote, overwrite, compute)


def derive(node: Node, *inputs: Table) -> Table:
    """The Table of a node that calls no user's function. Type errors raise here."""
    schemas = [table._schema for table in inputs]
    schema = None if any(schema is None for schema in schemas) else dry_run(node, schemas)
    return Table(node, schema, node.columns(*(table._names for table in inputs)))


def table_from_bag(source: Node, names: Sequence[Any], schema: Any) -> Table:
    schema = as_schema(schema)
    if len(names) == 1 and not isinstance(names[0], str):
        names = names[0]
    names = names_argument(names or (schema.names if schema else ()), "to_table")
    if schema and set(names) != set(schema.names):
        raise ValueError(
            f"to_table: the names are {list(names)}, but the schema has {schema.names}"
        )
    schema = schema and pa.schema([schema.field(name) for name in names])
    step = steps.ToTable(origin=caller_origin("to_table"), names=tuple(names), schema=schema)
    return _declared_or_unified(steps.mapped(source, step), schema, tuple(names))


def _declared_or_unified(
    node: Node, schema: pa.Schema | None, names: tuple[str, ...] | None
) -> Table:
    return Table(node if schema else Unify(inputs=(node,), origin=node.origin), schema, names)


def _directions(descending: bool | Sequence[bool], keys: tuple[str, ...]) -> tuple[bool, ...]:
    flags = descending if isinstance(descending, Sequence) else [descending] * len(keys)
    if len(flags) != len(keys):
        raise ValueError(f"descending has {len(flags)} flags for {len(keys)} columns")
    return tuple(map(bool, flags))
