"""The methods of Table.

The class Table itself is in `bag_and_table.py`, because Table and Bag refer to each other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa

from mrgraph.api.arguments import check_callable, count_argument, require_columns
from mrgraph.api.asof_merging import merge_asof_node
from mrgraph.api.collection import Collection
from mrgraph.api.combining import aggregate_table, aggregation_origin, combine_node, describe_node
from mrgraph.api.lazy import Delayed, File
from mrgraph.api.merging import merge_tables
from mrgraph.api.own_frames import hides_own_frames
from mrgraph.api.reshaping import drop_step, explode_step
from mrgraph.api.schemas import By, Format, as_schema, batch_function, names_argument
from mrgraph.api.windowing import assign_windows, filter_windows, select_windows
from mrgraph.api.writers import write_csv, write_parquet
from mrgraph.data import categories, tables
from mrgraph.data.batch import Batch
from mrgraph.data.keys import check_key_type
from mrgraph.ir import map as steps
from mrgraph.ir.aggregates import COUNT_ROWS, Aggregation, Custom
from mrgraph.ir.arrange import Repartition, Unify
from mrgraph.ir.asof import Direction
from mrgraph.ir.combine import CombineAll
from mrgraph.ir.expr import Col, Expr, as_expr
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.group import ReduceTable
from mrgraph.ir.merge import How, Strategy
from mrgraph.ir.node import Origin, Partitioner, caller_origin
from mrgraph.ir.persist import Persisted, PersistedHandle
from mrgraph.ir.results import CollectLocal
from mrgraph.ir.sort import Sort, TopK
from mrgraph.ir.window_expr import has_windows

# A plan shows up to this many assignments as a step each. Every step takes time for every column,
# so more of them share a step wherever they do not depend on each other.
_MAX_SEPARATE_ASSIGNMENTS = 16


class TableVerbs(Collection[pa.Table]):
    """The base class of Table, with all its methods except `to_bag`."""

    @property
    def schema(self) -> pa.Schema | None:
        """The names and types of the columns, or None if they are known only at run time.

        That is the case after a user's function for which no `schema` was declared.
        """
        return self._schema and tables.user_schema(self._schema)

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns, or None if they are known only at run time."""
        return None if self._names is None else list(self._names)

    def __repr__(self) -> str:
        description = (
            tables.describe(self._schema) if self._schema else ", ".join(self._names or ["..."])
        )
        return f"<Table ({description}) from {self._node.origin.verb}>"

    def _column_types(self) -> dict[str, str]:
        if self._schema is None:
            return dict.fromkeys(self._names or (), "known at run time")
        return {field.name: str(field.type) for field in self._schema}

    def _with_common_types(self) -> Self:
        """Makes the ranks agree on the column types, if each infers them from Python values."""
        if self._schema:
            return self
        return self._like(Unify(inputs=(self._node,), origin=self._node.origin))

    def _persisted(self, handle: PersistedHandle, origin: Origin) -> Self:
        # The run may have filled in a null type from another rank.
        schema = handle.info.schema or self._schema
        names = tuple(schema.names) if schema else self._names
        node = Persisted(
            origin=origin, handle=handle, name=handle.info.name, names=names, schema=schema
        )
        return type(self)(node)

    def _schema_to_write(self) -> pa.Schema:
        return self._schema or pa.schema([(name, pa.null()) for name in self._names or ()])

    def _value(self, result: list[Batch]) -> pa.Table:
        return tables.to_table(result, self._schema_to_write())

    def _require_columns(self, names: Iterable[str], verb: str) -> None:
        require_columns(self._names, names, verb)

    def _key_columns(self, by: By, verb: str) -> tuple[str, ...]:
        """Returns a user's `by` argument as a tuple of names, and checks that the columns exist."""
        keys = names_argument(by, verb)
        self._require_columns(keys, verb)
        self._check_key_types(keys, verb)
        return keys

    def _check_key_types(self, names: Iterable[str], verb: str) -> None:
        if self._schema:
            for name in names:
                check_key_type(self._schema.field(name), verb)

    def _sort_columns(self, by: By, verb: str) -> tuple[str, ...]:
        keys = self._key_columns(by, verb)
        if self._schema:
            for name in keys:
                categories.check_order(self._schema.field(name).type, f"{verb}: column {name!r}")
        return keys

    def _declared_schema(self, schema: Any) -> pa.Schema | None:
        """Converts a function's `schema` argument.

        An ordered dictionary type lists no categories, so it takes those of the input's column.
        """
        declared = as_schema(schema)
        if declared is None or self._schema is None:
            return declared
        inputs = {f.name: f for f in self._schema if categories.are_in(f.type)}
        return pa.schema(
            inputs[f.name] if f.name in inputs and _is_declaration_of(f, inputs[f.name]) else f
            for f in declared
        )

    def _project(self, origin: Origin, outputs: dict[str, Expr], keeps_others: bool) -> Self:
        used = (name for expr in outputs.values() for name in sorted(columns_of(expr)))
        self._require_columns(used, origin.verb)
        pairs = tuple(outputs.items())
        step = steps.Project(origin=origin, outputs=pairs, keeps_others=keeps_others)
        return self._like(steps.mapped(self._node, step))

    def select(self, *names: By, **expressions: Any) -> Self:
        """Returns a Table with only the named columns, followed by the computed `expressions`."""
        selected = [
            name
            for argument in names
            for name in ([argument] if isinstance(argument, str | Expr) else argument)
        ]
        selected = [name.name if isinstance(name, Col) else name for name in selected]
        names_argument([*selected, *expressions], "select")
        outputs: dict[str, Expr] = {name: Col(name=name) for name in selected}
        outputs |= {name: as_expr(value) for name, value in expressions.items()}
        if has_windows(outputs.values()):
            return select_windows(self, outputs)
        return self._project(caller_origin("select"), outputs, keeps_others=False)

    def assign(self, /, **expressions: Any) -> Self:
        """Returns a Table in which each keyword argument adds or replaces a column.

        The expressions are evaluated in order, so each may use the columns assigned before it.
        """
        expressions = {name: as_expr(value) for name, value in expressions.items()}
        if has_windows(expressions.values()):
            return assign_windows(self, expressions)
        table, shares_steps = self, len(expressions) > _MAX_SEPARATE_ASSIGNMENTS
        origin = caller_origin("assign")
        outputs: dict[str, Expr] = {}
        for name, expr in expressions.items():
            if outputs and not (shares_steps and outputs.keys().isdisjoint(columns_of(expr))):
                table, outputs = table._project(origin, outputs, keeps_others=True), {}
            outputs[name] = expr
        return table._project(origin, outputs, keeps_others=True) if outputs else table

    def rename(self, columns: Mapping[str, str] | None = None, /, **more: str) -> Self:
        """Returns a Table with renamed columns, given as `{"old": "new"}` or as `old="new"`."""
        renames: dict[str, Any] = {**(columns or {}), **more}
        if isinstance(renames.get("columns"), Mapping):
            renames |= renames.pop("columns")
        self._require_columns(renames, "rename")
        origin = caller_origin("rename", ", ".join(f"{a} to {b}" for a, b in renames.items()))
        if self._names is None:
            step = steps.Rename(origin=origin, pairs=tuple(renames.items()))
            return self._like(steps.mapped(self._node, step))
        names = names_argument([renames.get(name, name) for name in self._names], "rename")
        outputs = {new: Col(name=old) for new, old in zip(names, self._names, strict=True)}
        return self._project(origin, dict(outputs), keeps_others=False)

    def drop(self, *columns: By, strict: bool = True) -> Self:
        """Returns a Table without the named columns. Each must exist, unless `strict` is false."""
        return self._like(steps.mapped(self._node, drop_step(self._names, columns, strict)))

    def explode(
        self, columns: By, *more_columns: str, empty_as_null: bool = False, keep_nulls: bool = True
    ) -> Self:
        """Returns a row for each element of a list or vector column, with the others repeated.

        Several columns are exploded together, and their lists must have equal lengths. An empty
        list gives a row with a null if `empty_as_null`, and a null list does if `keep_nulls`.
        """
        step = explode_step(self._names, (columns, *more_columns), empty_as_null, keep_nulls)
        return self._like(steps.mapped(self._node, step))

    def filter(self, condition: Expr) -> Self:
        """Returns the rows for which `condition` is true, rather than false or null.

        The partitioning is preserved.
        """
        if not isinstance(condition, Expr):
            raise TypeError(
                f"filter takes an expression like mr.col('x') > 0, not {condition!r:.80}"
            )
        if has_windows([condition]):
            return filter_windows(self, condition)
        self._require_columns(sorted(columns_of(condition)), "filter")
        step = steps.Filter(origin=caller_origin("filter"), condition=condition)
        return self._like(steps.mapped(self._node, step))

    def map_batches(
        self, fn: Callable[[Any], Any], *, format: Format = "numpy", schema: Any = None
    ) -> Self:
        """Calls `fn` on each batch of rows, and returns a Table of the results.

        `fn` receives a dict of read-only NumPy arrays, a `pyarrow.RecordBatch` with
        `format="arrow"`, or a DataFrame with `format="pandas"`, and may return any of these. It may
        return any number of rows, or yield several batches, and is never called on an empty batch.
        `schema` declares the columns that it returns.
        """
        check_callable("map_batches", fn)
        schema, origin = self._declared_schema(schema), caller_origin("map_batches")
        fn, format = batch_function(fn, format)
        step = steps.ApplyBatches(origin=origin, fn=fn, format=format, schema=schema)
        return self._like(steps.mapped(self._node, step))

    def combine(
        self, by: By, *, partitioner: Partitioner | None = None, **aggregates: Aggregation
    ) -> Self:
        """Groups the rows by the columns `by`, and returns one row of aggregates per group.

        Each keyword argument names an output column, as in `combine("city", total=mr.sum("x"))`.
        """
        keys = self._key_columns(by, "combine")
        origin = aggregation_origin("combine", keys, aggregates)
        table = self._like(combine_node(self, keys, aggregates, partitioner, origin))
        has_custom = any(isinstance(aggregate, Custom) for aggregate in aggregates.values())
        return table._with_common_types() if has_custom else table

    def distinct(self, *, partitioner: Partitioner | None = None) -> Self:
        """Returns the rows without duplicates."""
        self._check_key_types(self._names or (), "distinct")
        origin = caller_origin("distinct")
        return self._like(combine_node(self, self._names, {}, partitioner, origin))

    def aggregate(self, /, **aggregates: Aggregation) -> Delayed[dict[str, Any]]:
        """Returns a lazy dict of aggregates over all rows, as in `aggregate(n=mr.count())`."""
        return aggregate_table(self, aggregates)

    def count(self) -> Delayed[int]:
        """Returns the number of rows, as a lazy value."""
        origin, aggregates = caller_origin("count"), (("count", COUNT_ROWS),)
        node = CombineAll(inputs=(self._node,), origin=origin, aggregates=aggregates, tabular=True)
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
        batched: bool = False,
        order_by: By | None = None,
        descending: bool | Sequence[bool] = False,
    ) -> Self:
        """Groups the rows by the columns `by`, and returns a Table of what `fn` gives for each.

        `fn` receives a whole group as one batch and returns a batch, as in `map_batches`. Any one
        group must fit in memory. With `batched`, `fn` receives several whole groups at a time, one
        after another, which is faster if the groups are small and `fn` is vectorized. With
        `order_by` and `descending`, each group's rows come in the order that `sort` would give.
        """
        check_callable("reduce", fn, partitioner=partitioner)
        fn, format = batch_function(fn, format)
        if descending and order_by is None:
            raise TypeError("reduce needs order_by= to go with descending=")
        order = () if order_by is None else self._sort_columns(order_by, "reduce")
        node = ReduceTable(
            inputs=(self._node,),
            origin=caller_origin("reduce"),
            by=self._key_columns(by, "reduce"),
            fn=fn,
            format=format,
            schema=self._declared_schema(schema),
            partitioner=partitioner,
            batched=bool(batched),
            order=tuple(zip(order, _descending_flags(descending, order), strict=True)),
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
        """Joins two Tables on equal keys. As in SQL, null keys match nothing.

        The keys are `on`, or `left_on` and `right_on`. `within=d` makes it a band join, in which
        the last key matches if `abs(left - right) <= d`, and `buckets` is the number of histogram
        buckets from which its key ranges are chosen. `where` is an additional condition, which
        refers to the columns by their names with `suffixes` applied.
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

    def merge_asof(
        self,
        other: Self,
        on: str | None = None,
        *,
        by: By | None = None,
        direction: Direction = "backward",
        tolerance: Any = None,
        left_on: str | None = None,
        right_on: str | None = None,
        suffixes: tuple[str, str] = ("", "_right"),
    ) -> Self:
        """Joins each row to the row of `other` whose `on` is closest, among those with equal `by`.

        `direction` looks at or before it, at or after it, or both ways, and `tolerance` limits the
        distance. All rows are kept in their order, with nulls where there is no match. Neither
        Table needs to be sorted.
        """
        if not isinstance(other, TableVerbs):
            raise TypeError(f"a Table merges with a Table, not with {type(other).__name__}")
        node = merge_asof_node(
            self, other, on, left_on, right_on, by, direction, tolerance, suffixes
        )
        return type(self)(node, self, other)

    def repartition(self, by: By | None = None, *, partitioner: Partitioner | None = None) -> Self:
        """Redistributes the rows over the ranks.

        With `by`, it partitions the rows by those columns, so that later methods with the same keys
        need not shuffle them again. Without `by`, each rank gets an equal share.
        """
        check_callable("repartition", partitioner=partitioner)
        if by is None and partitioner:
            raise TypeError("repartition needs by= to go with partitioner=")
        keys, origin = (
            () if by is None else self._key_columns(by, "repartition"),
            caller_origin("repartition"),
        )
        return self._like(
            Repartition(inputs=(self._node,), origin=origin, keys=keys, partitioner=partitioner)
        )

    def sort(self, by: By, descending: bool | Sequence[bool] = False) -> Self:
        """Sorts the rows across all ranks by the columns `by`, with nulls last.

        `descending` is one flag for all the columns, or a sequence with one flag per column.
        """
        keys = self._sort_columns(by, "sort")
        order = _descending_flags(descending, keys)
        return self._like(
            Sort(inputs=(self._node,), origin=caller_origin("sort"), by=keys, descending=order)
        )

    def topk(
        self, k: int, by: By, descending: bool | Sequence[bool] = True, *, per: By | None = None
    ) -> Self:
        """Returns the first `k` rows of `sort(by, descending)`, by default the largest.

        With `per`, it returns the first `k` rows of each group of those columns.
        """
        keys, k, origin = (
            self._sort_columns(by, "topk"),
            count_argument("k", k),
            caller_origin("topk"),
        )
        order = _descending_flags(descending, keys)
        node = TopK(inputs=(self._node,), origin=origin, by=keys, descending=order, k=k)
        return self._like(node if per is None else node.replace(per=self._key_columns(per, "topk")))

    def describe(self, percentiles: float | Sequence[float] | None = (0.25, 0.5, 0.75)) -> Self:
        """Returns a Table of summary statistics, with a row for each and a column for each column.

        The column `statistic` names the rows: `count`, `null_count`, `mean`, `std`, `min`, the
        `percentiles` as `mr.quantile` computes them, and `max`.
        """
        return self._like(describe_node(self, percentiles))

    @hides_own_frames
    def to_parquet(
        self,
        path: File,
        *,
        partition_by: By | None = None,
        compression: str | None = "snappy",
        single_file: bool = False,
        row_group_size: int | None = None,
        overwrite: bool = False,
        compute: bool = True,
    ) -> Any:
        """Collective. Writes the rows as Parquet files in a new folder.

        `partition_by` names columns that become `key=value` folders. `compression` is "snappy",
        "zstd", "gzip", "brotli", "lz4" or None. With `single_file=True`, `path` is one file.

        `overwrite=True` replaces an earlier output. With `compute=False`, this returns a lazy value
        that writes when it is computed. `row_group_size` is the most rows in a row group, which a
        rank keeps in memory until it is full.
        """
        return write_parquet(
            self._node,
            self._schema_to_write(),
            path,
            row_group_size=row_group_size,
            partition_by=self._partition_keys(partition_by),
            compression=compression,
            single_file=single_file,
            overwrite=overwrite,
            compute=compute,
        )

    @hides_own_frames
    def to_csv(
        self,
        path: File,
        *,
        delimiter: str = ",",
        header: bool = True,
        quote: bool = True,
        partition_by: By | None = None,
        compression: str | None = None,
        single_file: bool = False,
        overwrite: bool = False,
        compute: bool = True,
    ) -> Any:
        """Collective. Writes the rows as CSV files in a new folder.

        With `quote=False`, values are never quoted, and one that contains the delimiter or a line
        break is an error. `compression` is "gzip", "bz2", "zstd" or "lz4", and a single file is
        compressed if its name says so. The other options are as in `to_parquet`.
        """
        return write_csv(
            self._node,
            self._schema_to_write(),
            path,
            delimiter=delimiter,
            header=header,
            quote=quote,
            partition_by=self._partition_keys(partition_by),
            compression=compression,
            single_file=single_file,
            overwrite=overwrite,
            compute=compute,
        )

    def _partition_keys(self, partition_by: By | None) -> tuple[str, ...]:
        if partition_by is None or (isinstance(partition_by, list | tuple) and not partition_by):
            return ()
        return self._key_columns(partition_by, "partition_by")


def _is_declaration_of(declared: pa.Field, column: pa.Field) -> bool:
    plain = categories.value_type
    return categories.are_in(declared.type) and bool(plain(declared.type) == plain(column.type))


def _descending_flags(descending: bool | Sequence[bool], keys: tuple[str, ...]) -> tuple[bool, ...]:
    """Returns one `descending` flag per key column."""
    flags = descending if isinstance(descending, Sequence) else [descending] * len(keys)
    if len(flags) != len(keys):
        raise ValueError(f"descending has {len(flags)} flags for {len(keys)} columns")
    return tuple(map(bool, flags))
