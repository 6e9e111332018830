"""Logical nodes for windows, which give each row a value that depends on the rows of its group."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa

from mrgraph.data import categories
from mrgraph.data.keys import check_key_type
from mrgraph.functions import notation, windows
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.map import Names, Project, Step
from mrgraph.ir.node import Node, frozen
from mrgraph.ir.ordered import OrderKeeping, describe_order


@frozen
class WindowFunction:
    """A call of `row_number`, or of `shift`, `cum_sum` or `rolling_mean` on a column."""

    name: str
    column: str = ""
    # The argument of `shift` and `rolling_mean`.
    rows: int | None = None

    def label(self) -> str:
        column = [notation.format_column(self.column)]
        return windows.format_call(self.name, column, [self.rows] * (self.rows is not None)).text

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.name == "row_number" else (self.column,)

    def result_type(self, schema: pa.Schema) -> pa.DataType:
        if not self.columns:
            return pa.int64()
        type = schema.field(self.column).type
        if (result := windows.result_type(self.name, type)) is None:
            raise TypeError(f"cannot compute {self.label()}: the column has the type {type}")
        return result


@frozen
class WindowStep(Step):
    """Adds columns to rows that are in a window's order. All are computed from the input."""

    outputs: tuple[tuple[str, WindowFunction], ...]

    def label(self) -> str:
        return "\n".join(f"{name} = {function.label()}" for name, function in self.outputs)

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        if schema is None:
            return None
        types = dict(zip(schema.names, schema.types, strict=True))
        return pa.schema(types | {name: f.result_type(schema) for name, f in self.outputs})


def describe_window(by: tuple[str, ...], order: tuple[tuple[str, bool], ...]) -> str:
    """Returns the first line of a window's plan label."""
    return ("window by " + ", ".join(by) if by else "window over all rows") + describe_order(order)


def _columns_read(step: WindowStep | Project) -> set[str]:
    if isinstance(step, WindowStep):
        return {name for _, function in step.outputs for name in function.columns}
    return {name for _, expr in step.outputs for name in columns_of(expr)}


@frozen
class Window(OrderKeeping):
    """Applies steps to the rows of each group, in an order in which ties stay as they are.

    The steps share one sort. Each adds or replaces columns, and keeps the others. None replaces a
    key.
    """

    by: tuple[str, ...]
    # The order within a group, as (column, descending) pairs.
    order: tuple[tuple[str, bool], ...]
    steps: tuple[WindowStep | Project, ...]
    # The output columns. If they are unknown, they are the input's and those of the steps.
    outputs: Names

    def label(self) -> str:
        return "\n".join([describe_window(self.by, self.order), *(s.label() for s in self.steps)])

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.by, *(name for name, _ in self.order))

    @property
    def computed(self) -> tuple[str, ...]:
        """The columns that the steps add or replace."""
        return tuple(dict.fromkeys(name for step in self.steps for name, _ in step.outputs))

    def columns(self, *inputs: Names) -> Names:
        return self.outputs

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        if (schema := inputs[0]) is None or self.outputs is None:
            return None
        for name in self.keys:
            check_key_type(schema.field(name), "over")
            categories.check_order(schema.field(name).type, f"over: column {name!r}")
        for step in self.steps:
            schema = step.output_schema(schema)
        assert schema is not None
        return pa.schema(map(schema.field, self.outputs))

    def reads_order(self, port: int) -> bool:
        return True

    def narrowed(self, kept: tuple[str, ...]) -> Window:
        """Returns the node without the work that the columns `kept` do not need."""
        steps, needed = [], set(kept)
        for step in reversed(self.steps):
            if outputs := tuple(output for output in step.outputs if output[0] in needed):
                steps.append(replace(step, outputs=outputs))  # type: ignore[arg-type]
                needed = needed.difference(dict(outputs)) | _columns_read(steps[-1])
        if not steps:
            return self.replace(by=(), order=(), steps=(), outputs=kept)
        return self.replace(steps=tuple(reversed(steps)), outputs=kept)

    def inputs_for(self, names: Collection[str]) -> tuple[str, ...]:
        """Returns the input columns that the steps need, and that the columns `names` come from."""
        needed = set(names)
        for step in reversed(self.steps):
            needed = needed.difference(dict(step.outputs)) | _columns_read(step)
        return tuple(sorted(needed.union(self.keys)))

    def required_columns(self, port: int) -> Names:
        """Returns the columns that the node needs from an input, or None if it needs all."""
        return None if self.outputs is None else self.inputs_for(self.outputs)

    def filterable_columns(self, port: int) -> dict[str, str]:
        """Maps each column that may be filtered before the node to its name in an input.

        A filter on the keys drops whole groups, and so changes no other row's window.
        """
        return {name: name for name in self.by if name not in self.computed}


@frozen
class WindowAggregate(Node):
    """Gives each row of the first input the aggregates of its group, and keeps the rows' order.

    The second input has one row for each group, with the keys and the columns `aggregates`. A null
    key matches a null key. With no keys, all rows are in one group.
    """

    by: tuple[str, ...]
    aggregates: tuple[str, ...]
    # The output columns. If they are unknown, they are the first input's and the aggregates.
    outputs: Names

    def label(self) -> str:
        return f"{describe_window(self.by, ())}\n{', '.join(self.aggregates)}"

    def columns(self, *inputs: Names) -> Names:
        return self.outputs

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        rows, groups = inputs
        if rows is None or groups is None or self.outputs is None:
            return None
        return pa.schema((groups if n in self.aggregates else rows).field(n) for n in self.outputs)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters

    def narrowed(self, kept: tuple[str, ...]) -> WindowAggregate:
        aggregates = tuple(name for name in self.aggregates if name in kept)
        return self.replace(aggregates=aggregates, outputs=kept)

    def required_columns(self, port: int) -> Names:
        if port == 1:
            return (*self.by, *self.aggregates)
        if self.outputs is None:
            return None
        passed = (name for name in self.outputs if name not in self.aggregates)
        return tuple(dict.fromkeys((*passed, *(self.by if self.aggregates else ()))))

    def filterable_columns(self, port: int) -> dict[str, str]:
        return {name: name for name in self.by}
