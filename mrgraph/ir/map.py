"""Logical nodes for maps, which transform rows without moving them between ranks.

A `Map` node holds a sequence of steps. It starts with one step, and a rewrite later fuses
consecutive maps into one node. ITEM, KEY and VALUE are the columns of a Bag's batches.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import pyarrow as pa

from mrgraph.ir.expr import Col, Expr
from mrgraph.ir.expr_analysis import check_predicate, type_of
from mrgraph.ir.node import Node, Origin, frozen, function_name
from mrgraph.ir.persist import Side

Names = tuple[str, ...] | None


@frozen
class Step:
    """One operation of a map. It has its own origin, which it keeps when maps are fused."""

    origin: Origin

    def label(self) -> str:
        return self.origin.verb

    def columns(self, names: Names) -> Names:
        """Returns the output column names, as `Node.columns` does."""
        return None

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        """Returns the output schema, as `Node.output_schema` does."""
        return None


@frozen
class Map(Node):
    """Applies its steps, in order, to each batch."""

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

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters


def mapped(source: Node, *steps: Step) -> Node:
    """Returns `source` followed by one `Map` per step, as rewrites expect before maps are fused."""
    for step in steps:
        source = Map(inputs=(source,), origin=step.origin, steps=(step,))
    return source


@frozen
class MapPartitions(Node):
    """Calls `fn` on an iterator over each rank's records, and produces the items it returns."""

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
    """Replaces each record with `fn(record)`."""


class StarApply(FunctionStep):
    """Replaces each record with `fn(*record)`."""


class FlatApply(FunctionStep):
    """Replaces each record with the items of `fn(record)`."""


class FilterRecords(FunctionStep):
    """Keeps the records for which `fn(record)` is true."""


class ApplyValues(FunctionStep):
    """Replaces each `(key, value)` with `(key, fn(value))`."""


class KeyBy(FunctionStep):
    """Replaces each record with `(fn(record), record)`."""

    def label(self) -> str:
        return f"key by {function_name(self.fn)}"


@frozen
class TryApply(FunctionStep):
    """Replaces each record with its *outcome*: `fn(record)`, or else a `FailedOutcome`.

    A record fails once `fn` has raised an Exception for it `1 + retries` times.
    """

    retries: int


@frozen
class PickOutcomes(Step):
    """Takes one side of some outcomes: the failures if `failed`, or else the results."""

    failed: bool
    # With this, a run keeps the other side of the step's input for later runs. It must therefore be
    # None in a run that gives the step only some of the outcomes.
    side: Side | None = None

    def label(self) -> str:
        return "failures" if self.failed else "results"


# The steps whose functions take one record, and may be compiled.
COMPILED_STEPS = (Apply, StarApply, FlatApply, FilterRecords, ApplyValues, KeyBy)


class SplitWords(Step):
    """Does the work of `flat_map(str.split)` in a native kernel."""

    def label(self) -> str:
        return "split words (kernel)"


class AsPairs(Step):
    """Splits `(key, value)` records into the columns KEY and VALUE."""

    def label(self) -> str:
        return "as pairs"


class AsItems(Step):
    """Puts the records in the single column ITEM, as an Arrow array if their types allow it."""

    def label(self) -> str:
        return "as records"


class AsKeys(Step):
    """Puts the records in the single column KEY."""

    def label(self) -> str:
        return "as keys"


@frozen
class SelectColumn(Step):
    """Makes the values of one column the records of a Bag."""

    column: str
    # This is True if the first item of each record is the key that it was partitioned by.
    keyed_by_first: bool = False

    def label(self) -> str:
        return f"{self.column}s"


@frozen
class ToTable(Step):
    """Converts tuples, dicts or dataclasses to rows. With one name, plain values work too."""

    names: tuple[str, ...]
    schema: Any

    def columns(self, names: Names) -> Names:
        return self.names

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        return self.schema


class ToBag(Step):
    """Converts rows to named tuples."""


@frozen
class Project(Step):
    """Computes output columns, all from the input row rather than from each other.

    With `keeps_others`, the remaining input columns are kept in their positions.
    """

    outputs: tuple[tuple[str, Expr], ...]
    keeps_others: bool

    def label(self) -> str:
        return f"{'assign' if self.keeps_others else 'select'} {describe_outputs(self.outputs)}"

    def columns(self, names: Names) -> Names:
        output_names = tuple(name for name, _ in self.outputs)
        if not self.keeps_others:
            return output_names
        return None if names is None else tuple(dict.fromkeys(names + output_names))

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        if schema is None:
            return None
        kept_types = {field.name: field.type for field in schema} if self.keeps_others else {}
        return pa.schema(kept_types | {name: type_of(expr, schema) for name, expr in self.outputs})


def describe_outputs(outputs: Iterable[tuple[str, Expr]]) -> str:
    return ", ".join(
        [n if isinstance(e, Col) and e.name == n else f"{n} = {e}" for n, e in outputs]
    )


def selection(names: tuple[str, ...], origin: Origin) -> Project:
    """Returns a step that keeps only the named columns, in that order."""
    outputs = tuple((name, Col(name=name)) for name in names)
    return Project(origin=origin, outputs=outputs, keeps_others=False)


@frozen
class Rename(Step):
    """Renames columns of a Table whose full list of columns is unknown before the run."""

    pairs: tuple[tuple[str, str], ...]

    def label(self) -> str:
        return "rename " + ", ".join(f"{old} to {new}" for old, new in self.pairs)


@frozen
class Filter(Step):
    """Keeps the rows for which an expression is true."""

    condition: Expr
    # The share of the rows that it keeps, if the planner has sampled them.
    selectivity: float | None = None

    def label(self) -> str:
        return f"filter {self.condition}"

    def columns(self, names: Names) -> Names:
        return names

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        if schema is not None:
            check_predicate(self.condition, schema)
        return schema


class ReturnsBatches(FunctionStep):
    """A step whose function returns or yields batches of a Table, which have `schema` if given."""

    schema: Any

    @property
    def infers_types(self) -> bool:
        """Whether its output may have to wait until the ranks know the column types."""
        return self.schema is None

    def columns(self, names: Names) -> Names:
        return None if self.schema is None else tuple(self.schema.names)

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        return self.schema


@frozen
class ApplyBatches(ReturnsBatches):
    """Replaces each batch of a Table with the batches of `fn(batch)`."""

    format: Literal["numpy", "arrow"]
    schema: Any


@frozen
class ApplyItems(ReturnsBatches):
    """Replaces each record of a Bag with the batches of `fn(record)`."""

    schema: Any
    # Whether `fn` also gets the names in `schema`, as the argument `columns`.
    takes_columns: bool = False
    # The declared columns that column pruning has taken out of `schema`.
    pruned: tuple[str, ...] = ()
    # Whether the batches go to a journal with the types that they have. Its reader unifies those.
    defers_types: bool = False

    @property
    def infers_types(self) -> bool:
        return self.schema is None and not self.defers_types

    def label(self) -> str:
        columns = f", columns {', '.join(self.schema.names)}" if self.pruned else ""
        return super().label() + columns


@frozen
class CastToSchema(Step):
    """Puts the columns in a schema's order, and casts them to its types."""

    schema: Any

    def label(self) -> str:
        return "cast to common types"

    def columns(self, names: Names) -> Names:
        return tuple(self.schema.names)

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        return self.schema
