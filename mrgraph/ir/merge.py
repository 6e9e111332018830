"""The logical node for a join of two Tables or two Bags, and the rules for its output columns."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import pyarrow as pa

from mrgraph.data.tables import common_schema
from mrgraph.ir.expr import Expr
from mrgraph.ir.expr_analysis import check_predicate, columns_of
from mrgraph.ir.merge_keys import band_distance, check_comparable
from mrgraph.ir.node import Node, frozen

How = Literal["inner", "left", "right", "outer", "semi", "anti"]
Strategy = Literal["auto", "sort", "hash", "broadcast"]

SIDES = LEFT, RIGHT = 0, 1
SIDE_NAMES = ("left", "right")
# The side of an outer merge's `on=` column, whose value comes from whichever row is present.
EITHER = 2

# (output name, side, input name). It is a plain tuple, so that equal merges compare equal.
Output = tuple[str, int, str]


@frozen
class Merge(Node):
    """A join of the (left, right) inputs. Bags have KEY and VALUE columns, and no `outputs`."""

    # Whether the inputs are Tables rather than Bags.
    tabular: bool
    # Each side's key columns, paired by position. There may be none if there is a `where`.
    keys: tuple[tuple[str, ...], tuple[str, ...]]
    how: How = "inner"
    strategy: Strategy = "auto"
    partitioner: Callable[[Any, int], int] | None = None
    # For a band join, the greatest distance at which the last pair of keys still matches.
    within: Any = None
    # The number of histogram buckets that route a band join. None selects the default.
    buckets: int | None = None
    # The residual condition. It reads the columns in `where_inputs`, which need not be outputs.
    where: Expr | None = None
    where_inputs: tuple[Output, ...] = ()
    # None if a side's column names are unknown. The outputs are then derived at run time from
    # `suffixes` and `shares_keys`.
    outputs: tuple[Output, ...] | None = None
    suffixes: tuple[str, str] = ("", "_right")
    # Whether the keys were given by `on=`, so that each pair of equal keys is one output column.
    shares_keys: bool = False
    # The size of the result, if the planner has an estimate from samples.
    expected_rows: float | None = None

    def label(self) -> str:
        pairs = [a if a == b else f"{a} = {b}" for a, b in zip(*self.keys, strict=True)]
        text = "merge" if self.how == "inner" else f"{self.how} merge"
        if self.within is not None:
            pairs[-1] = f"|{self.keys[LEFT][-1]} - {self.keys[RIGHT][-1]}| <= {self.within}"
        if pairs:
            text += f" on {', '.join(pairs)}"
        return text if self.where is None else f"{text} where {self.where}"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if self.outputs is None else tuple(name for name, _, _ in self.outputs)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        if self.outputs is None or any(schema is None for schema in inputs):
            return None
        self.check_keys(inputs)
        if self.where is not None:
            check_predicate(self.where, schema_of(self.where_inputs, inputs))
        return schema_of(self.outputs, inputs)

    def check_keys(self, schemas: Sequence[pa.Schema]) -> None:
        """Raises TypeError unless the two sides' keys can be compared, and `within` fits them."""
        left, right = ([schemas[side].field(name) for name in self.keys[side]] for side in SIDES)
        for pair in zip(left, right, strict=True):
            check_comparable(*pair)
        for field in (left[-1], right[-1]) if self.within is not None else ():
            if not pa.types.is_null(field.type):
                band_distance(self.within, left[-1].name, field.type)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False

    def equality_keys(self, side: int) -> tuple[str, ...]:
        """Returns the equality keys: all of a side's keys except the last one of a band join."""
        return self.keys[side] if self.within is None else self.keys[side][:-1]

    def keeps_unmatched(self, side: int) -> bool:
        """Returns whether this side is preserved: its unmatched rows are in the result."""
        return self.how in (("left", "outer", "anti"), ("right", "outer"))[side]

    def emits_by_match(self, side: int) -> bool:
        """Returns whether this side's rows are emitted according to whether they matched.

        That holds for a preserved side, and for the left side of a semi join.
        """
        return self.keeps_unmatched(side) or (side == LEFT and self.how == "semi")

    @property
    def emits_pairs(self) -> bool:
        """Whether the result has matching pairs of rows, rather than left rows only."""
        return self.how not in ("semi", "anti")

    def required_columns(self, side: int) -> tuple[str, ...] | None:
        """Returns the columns that the merge needs from one side, or None if it needs all."""
        if self.outputs is None:
            return None
        used = (name for _, s, name in self.outputs + self.where_inputs if s in (side, EITHER))
        return tuple(dict.fromkeys((*self.keys[side], *used)))

    def with_outputs(self, left: Sequence[str], right: Sequence[str]) -> "Merge":
        """Returns a copy with `outputs` and `where_inputs` derived from the input columns."""
        shared = self.equality_keys(LEFT) if self.shares_keys else ()
        clashing = set(left).intersection(right).difference(shared)
        key_side = {"right": RIGHT, "outer": EITHER}.get(self.how, LEFT)
        paired = [
            (name + self.suffixes[side] * (name in clashing), side, name)
            for side, names in enumerate((left, right))
            for name in names
            if side == LEFT or name not in shared
        ]
        paired = [(new, key_side if old in shared else side, old) for new, side, old in paired]
        names = [name for name, _, _ in paired]
        if len(set(names)) < len(names) and (self.emits_pairs or self.where is not None):
            twice = sorted({name for name in names if names.count(name) > 1})
            raise ValueError(
                f"merge: with the suffixes {self.suffixes}, the result would have {twice} twice"
            )
        where_columns = frozenset() if self.where is None else columns_of(self.where)
        if unknown := sorted(where_columns.difference(names)):
            raise KeyError(f"merge: there is no column {unknown[0]!r}; there are {names}")
        outputs = paired if self.emits_pairs else [(name, LEFT, name) for name in left]
        where_inputs = tuple(column for column in paired if column[0] in where_columns)
        return self.replace(outputs=tuple(outputs), where_inputs=where_inputs)


def schema_of(outputs: Sequence[Output], schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Returns the types of some of a merge's columns, given the schemas of its two inputs."""

    def column_type(side: int, name: str) -> pa.DataType:
        if side != EITHER:
            return schemas[side].field(name).type
        return common_schema([pa.schema([schema.field(name)]) for schema in schemas])[0].type

    return pa.schema([(name, column_type(side, source)) for name, side, source in outputs])
