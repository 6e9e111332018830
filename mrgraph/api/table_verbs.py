"""The methods of Table. The class itself is in `bag_and_table.py`, which says why."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import pyarrow as pa

from mrgraph.api.arguments import check_callable, count_argument, require_columns
from mrgraph.api.collection import Collection
from mrgraph.api.combining import aggregate_table, combine_node
from mrgraph.api.lazy import Delayed, File
from mrgraph.api.merging import merge_tables
from mrgraph.api.schemas import By, as_schema, check_format, names_argument
from mrgraph.api.writers import write_csv, write_parquet
from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.ir import map as steps
from mrgraph.ir.aggregates import COUNT_ROWS, Aggregation, Custom
from mrgraph.ir.arrange import Repartition, Unify
from mrgraph.ir.combine import CombineAll
from mrgraph.ir.expr import Col, Expr, as_expr
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.group import ReduceTable
from mrgraph.ir.merge import How, Strategy
from mrgraph.ir.node import Origin, Partitioner, caller_origin
from mrgraph.ir.persist import Persisted, PersistedHandle
from mrgraph.ir.results import CollectLocal
from mrgraph.ir.sort import Sort, TopK

Format = Literal["numpy", "arrow"]


class TableVerbs(Collection[pa.Table]):
    """All of Table's methods but `to_bag`."""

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

    def _with_common_types(self) -> Self:
        """Has the ranks agree on column types, if each infers its own from Python values."""
        if self._schema:
            return self
        return self._like(Unify(inputs=(self._node,), origin=self._node.origin))

    def _persisted(self, handle: PersistedHandle, origin: Origin) -> Self:
        schema = self._schema or handle.info.schema
        names = tuple(schema.names) if schema else self._names
        node = Persisted(
            origin=origin, handle=handle, name=handle.info.name, names=names, schema=schema
        )
        return type(self)(node)

    def _schema_to_write(self) -> pa.Schema:
        return self._schema or pa.schema([(name, pa.null()) for name in self._names or ()])

    def _value(self, result: list[Batch]) -> pa.Table:
        return tables.to_table(result, self._schema_to_write())

    def _require(self, names: Iterable[str], verb: str) -> None:
        require_columns(self._names, names, verb)

    def _keys(self, by: By, verb: str) -> tuple[str, ...]:
        keys = names_argument(by, verb)
        self._require(keys, verb)
        return keys

    def _project(self, verb: str, outputs: dict[str, Expr], keeps_others: bool) -> Self:
        for expr in outputs.values():
            self._require(sorted(columns_of(expr)), verb)
        pairs = tuple(outputs.items())
        step = steps.Project(origin=caller_origin(verb), outputs=pairs, keeps_others=keeps_others)
        return self._like(steps.mapped(self._node, step))

    def select(self, *names: By, **expressions: Any) -> Self:
        """Only the named columns, and then the computed ones."""
        kept = [
            name for some in names for name in ([some] if isinstance(some, str | Expr) else some)
        ]
        kept = [name.name if isinstance(name, Col) else name for name in kept]
        names_argument([*kept, *expressions], "select")
        outputs: dict[str, Expr] = {name: Col(name=name) for name in kept}
        outputs |= {name: as_expr(value) for name, value in expressions.items()}
        return self._project("select", outputs, keeps_others=False)

    def assign(self, /, **expressions: Any) -> Self:
        """Adds or replaces columns, in turn: an expression may use those before it."""
        table = self
        for name, value in expressions.items():
            table = table._project("assign", {name: as_expr(value)}, keeps_others=True)
        return table

    def rename(self, columns: Mapping[str, str] | None = None, /, **more: str) -> Self:
        """Renames columns, given as `{"old": "new"}` or `old="new"`."""
        renames: dict[str, Any] = {**(columns or {}), **more}
        if isinstance(renames.get("columns"), Mapping):
            renames |= renames.pop("columns")
        self._require(renames, "rename")
        if self._names is None:
            step = steps.Rename(origin=caller_origin("rename"), pairs=tuple(renames.items()))
            return self._like(steps.mapped(self._node, step))
        names = names_argument([renames.get(name, name) for name in self._names], "rename")
        outputs = {new: Col(name=old) for new, old in zip(names, self._names, strict=True)}
        return self._project("rename", dict(outputs), keeps_others=False)

    def filter(self, condition: Expr) -> Self:
        """The rows for which the expression is true (not false or null). Keeps the partitioning."""
        if not isinstance(condition, Expr):
            raise TypeError(
                f"filter takes an expression like mr.col('x') > 0, not {condition!r:.80}"
            )
        self._require(sorted(columns_of(condition)), "filter")
        step = steps.Filter(origin=caller_origin("filter"), condition=condition)
        return self._like(steps.mapped(self._node, step))

    def map_batches(
        self, fn: Callable[[Any], Any], *, format: Format = "numpy", schema: Any = None
    ) -> Self:
        """`fn` gets a dict of read-only arrays, or a `pyarrow.RecordBatch`, and returns either.

        It may return any number of rows, and is never called on none.
        """
        check_callable("map_batches", fn)
        schema, origin = as_schema(schema), caller_origin("map_batches")
        step = steps.ApplyBatches(origin=origin, fn=fn, format=check_format(format), schema=schema)
        return self._like(steps.mapped(self._node, step))

    def combine(
        self, by: By, *, partitioner: Partitioner | None = None, **aggregates: Aggregation
    ) -> Self:
        """One row for each distinct `by`, with the named aggregates."""
        node = combine_node(self, self._keys(by, "combine"), aggregates, partitioner, "combine")
        table = self._like(node)
        has_custom = any(isinstance(aggregate, Custom) for aggregate in aggregates.values())
        return table._with_common_types() if has_custom else table

    def distinct(self, *, partitioner: Partitioner | None = None) -> Self:
        """Each row once."""
        return self._like(combine_node(self, self._names, {}, partitioner, "distinct"))

    def aggregate(self, /, **aggregates: Aggregation) -> Delayed[dict[str, Any]]:
        """The named aggregates over all rows, as a dict."""
        return aggregate_table(self, aggregates)

    def count(self) -> Delayed[int]:
        """The number of rows."""
        origin, counted = caller_origin("count"), (("count", COUNT_ROWS),)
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
    ) -> Self:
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
        return self._like(node)._with_common_types()

    def merge(
        self,
        other: Self,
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
    ) -> Self:
        """Joins on equal keys, as SQL does: null keys match nothing.

        `within=d` matches `|left - right| <= d` on the last key, with ranges cut by a histogram of
        `buckets` bars. `where` is a further condition over the suffixed columns.
        """
        if not isinstance(other, TableVerbs):
            raise TypeError(f"a Table merges with a Table, not with {type(other).__name__}")
        node = merge_tables(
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
        return type(self)(node, self, other)

    def repartition(self, by: By | None = None, *, partitioner: Partitioner | None = None) -> Self:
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

    def sort(self, by: By, descending: bool | Sequence[bool] = False) -> Self:
        """In order over all ranks, nulls last. `descending` is one flag, or one for each column."""
        keys = self._keys(by, "sort")
        order = _directions(descending, keys)
        return self._like(
            Sort(inputs=(self._node,), origin=caller_origin("sort"), by=keys, descending=order)
        )

    def topk(self, k: int, by: By, descending: bool | Sequence[bool] = True) -> Self:
        """The first `k` rows of `sort(by, descending)`: by default, the largest."""
        keys, k, origin = self._keys(by, "topk"), count_argument("k", k), caller_origin("topk")
        order = _directions(descending, keys)
        return self._like(TopK(inputs=(self._node,), origin=origin, by=keys, descending=order, k=k))

    def to_parquet(self, path: File, *, overwrite: bool = False, compute: bool = True) -> Any:
        """Collective. Writes Parquet files to a new folder; lazily, if not `compute`."""
        return write_parquet(self._node, self._schema_to_write(), path, overwrite, compute)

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
        schema = self._schema_to_write()
        return write_csv(self._node, schema, path, delimiter, header, quote, overwrite, compute)


def _directions(descending: bool | Sequence[bool], keys: tuple[str, ...]) -> tuple[bool, ...]:
    flags = descending if isinstance(descending, Sequence) else [descending] * len(keys)
    if len(flags) != len(keys):
        raise ValueError(f"descending has {len(flags)} flags for {len(keys)} columns")
    return tuple(map(bool, flags))
