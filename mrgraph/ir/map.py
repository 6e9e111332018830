"""Maps: steps that turn rows into rows on the rank where they are."""

from collections.abc import Callable
from typing import Any, Literal

import pyarrow as pa

from mrgraph.functions.values import check_condition
from mrgraph.ir.expr import Col, Expr
from mrgraph.ir.expr_analysis import type_of
from mrgraph.ir.node import Node, Origin, frozen, function_name

Names = tuple[str, ...] | None


@frozen
class Step:
    """One verb of a map. It keeps its own origin when maps are fused."""

    origin: Origin

    def label(self) -> str:
        return self.origin.verb

    def columns(self, names: Names) -> Names:
        return None

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        """See `Node.output_schema`."""
        return None


@frozen
class Map(Node):
    """Steps run in turn on each batch."""

    steps: tuple[Step, ...]

    def label(self) -> str:
        return "\n".join(step.label() for step in self.steps)

    def columns(self, *inputs: Names) -> Names:
        names = inputs[0]
        for step in self.steps:
            names = step.columns(names)
        return names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        schema = inputs[0]
        for step in self.steps:
            schema = step.output_schema(schema)
        return schema

    def reveals_order(self, seen: bool) -> bool:
        return seen


def mapped(source: Node, *steps: Step) -> Node:
    """One node a step, as rewrites expect until maps are fused."""
    for step in steps:
        source = Map(inputs=(source,), origin=step.origin, steps=(step,))
    return source


@frozen
class MapPartitions(Node):
    """A function from an iterator over a rank's records to an iterable."""

    fn: Callable[..., Any]

    def label(self) -> str:
        return f"map_partitions {function_name(self.fn)}"


@frozen
class FunctionStep(Step):
    """A step that calls a user's function."""

    fn: Callable[..., Any]

    def label(self) -> str:
        return f"{self.origin.verb} {function_name(self.fn)}"


class Apply(FunctionStep):
    """record -> fn(record)"""


class StarApply(FunctionStep):
    """record -> fn(*record)"""


class FlatApply(FunctionStep):
    """record -> each of fn(record)"""


class FilterRecords(FunctionStep):
    """The records for which fn(record) is true."""


class ApplyValues(FunctionStep):
    """(key, value) -> (key, fn(value))"""


class KeyBy(FunctionStep):
    """record -> (fn(record), record)"""

    def label(self) -> str:
        return f"key by {function_name(self.fn)}"


class SplitWords(Step):
    """A kernel for `flat_map(str.split)`."""

    def label(self) -> str:
        return "split words (kernel)"


class AsPairs(Step):
    """Puts (key, value) records in the columns KEY and VALUE."""

    def label(self) -> str:
        return "as pairs"


class AsItems(Step):
    """Puts records in the one column ITEM, native if they allow."""

    def label(self) -> str:
        return "as records"


class AsKeys(Step):
    """Puts records in the one column KEY."""

    def label(self) -> str:
        return "as keys"


@frozen
class SelectColumn(Step):
    """One column's values become the records."""

    column: str
    # Each record's first member is the key that it was partitioned by.
    keyed_by_first: bool = False

    def label(self) -> str:
        return f"{self.column}s"


@frozen
class ToTable(Step):
    """Tuples or dicts become rows; so do plain values, if there is one name."""

    names: tuple[str, ...]
    schema: Any

    def columns(self, names: Names) -> Names:
        return self.names

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        return self.schema


class ToBag(Step):
    """Rows become named tuples."""


@frozen
class Project(Step):
    """Computes columns, all from the input row. With `keeps_rest`, the others stay in place."""

    outputs: tuple[tuple[str, Expr], ...]
    keeps_others: bool

    def label(self) -> str:
        shown = (
            name if isinstance(expr, Col) and expr.name == name else f"{name} = {expr}"
            for name, expr in self.outputs
        )
        return f"{'assign' if self.keeps_others else 'select'} {', '.join(shown)}"

    def columns(self, names: Names) -> Names:
        made = tuple(name for name, _ in self.outputs)
        if not self.keeps_others:
            return made
        return None if names is None else tuple(dict.fromkeys(names + made))

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        if schema is None:
            return None
        kept = {field.name: field.type for field in schema} if self.keeps_others else {}
        return pa.schema(kept | {name: type_of(expr, schema) for name, expr in self.outputs})


def selection(names: tuple[str, ...], origin: Origin) -> Project:
    outputs = tuple((name, Col(name=name)) for name in names)
    return Project(origin=origin, outputs=outputs, keeps_others=False)


@frozen
class Rename(Step):
    """Renames columns of a Table whose other columns are unknown."""

    pairs: tuple[tuple[str, str], ...]

    def label(self) -> str:
        return "rename " + ", ".join(f"{old} to {new}" for old, new in self.pairs)


@frozen
class Filter(Step):
    """The rows for which an expression is true."""

    condition: Expr

    def label(self) -> str:
        return f"filter {self.condition}"

    def columns(self, names: Names) -> Names:
        return names

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        if schema is not None:
            check_condition(type_of(self.condition, schema))
        return schema


@frozen
class ApplyBatches(FunctionStep):
    """batch -> fn(batch)"""

    format: Literal["numpy", "arrow"]
    schema: Any

    def columns(self, names: Names) -> Names:
        return None if self.schema is None else tuple(self.schema.names)

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        return self.schema


@frozen
class CastToSchema(Step):
    """Puts columns in a schema's order, and casts them to its types."""

    schema: Any

    def label(self) -> str:
        return "cast to common types"

    def columns(self, names: Names) -> Names:
        return tuple(self.schema.names)

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        return self.schema
