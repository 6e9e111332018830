"""The logical node for an as-of merge, and the rules for its keys and its output columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import pyarrow as pa

from mrgraph.ir.map import Names
from mrgraph.ir.merge import LEFT, RIGHT, SIDES, Output, schema_of
from mrgraph.ir.merge_keys import TEMPORAL_FAMILIES, band_distance, check_comparable, family
from mrgraph.ir.node import frozen
from mrgraph.ir.ordered import OrderKeeping

Direction = Literal["backward", "forward", "nearest"]


@frozen
class MergeAsof(OrderKeeping):
    """Joins each left row to the right row of its group that is closest to it in one direction."""

    # The left and the right column that give the distance.
    on: tuple[str, str]
    # The columns that must be equal. They have the same names on both sides.
    by: tuple[str, ...]
    direction: Direction
    tolerance: Any
    suffixes: tuple[str, str]
    # Whether the columns were given by `on=`, so that only the left one is an output.
    shares_on: bool
    # None if a side's column names are unknown. The outputs are then derived at run time.
    outputs: tuple[Output, ...] | None = None

    def label(self) -> str:
        text = f"{self.direction} as-of merge on {' and '.join(dict.fromkeys(self.on))}"
        text += f" by {', '.join(self.by)}" * bool(self.by)
        return text if self.tolerance is None else f"{text} within {self.tolerance}"

    def columns(self, *inputs: Names) -> Names:
        return None if self.outputs is None else tuple(name for name, _, _ in self.outputs)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        if self.outputs is None or any(schema is None for schema in inputs):
            return None
        self.check_keys(inputs)
        return schema_of(self.outputs, inputs)

    def check_keys(self, schemas: Sequence[pa.Schema]) -> None:
        """Raises TypeError unless the sides' keys can be compared, and the tolerance fits them."""
        for names in (self.on, *((name, name) for name in self.by)):
            check_comparable(*(schemas[side].field(names[side]) for side in SIDES))
        for field in (schemas[side].field(self.on[side]) for side in SIDES):
            kind, subject = family(field.type), f"merge_asof: {field.name!r} is {field.type}"
            if kind not in ("null", "number", *TEMPORAL_FAMILIES):
                raise TypeError(f"{subject}, but on= needs numbers, dates or times")
            try:
                if self.tolerance is not None and kind != "null":
                    band_distance(self.tolerance, field.name, field.type)
            except TypeError:
                expected = "a number" if kind == "number" else "a datetime.timedelta"
                raise TypeError(
                    f"{subject}, so tolerance= must be {expected}, not {self.tolerance!r}"
                ) from None

    def reads_order(self, port: int) -> bool:
        return port == RIGHT

    def with_outputs(self, left: Sequence[str], right: Sequence[str]) -> MergeAsof:
        """Returns a copy with `outputs` derived from the input columns."""
        shared = (*self.by, *self.on * self.shares_on)
        right = [name for name in right if name not in shared]
        clashing = set(left).intersection(right)
        outputs = tuple(
            (name + self.suffixes[side] * (name in clashing), side, name)
            for side, names in enumerate((left, right))
            for name in names
        )
        names = [name for name, _, _ in outputs]
        if len(set(names)) < len(names):
            twice = sorted({name for name in names if names.count(name) > 1})
            raise ValueError(
                f"merge_asof: with the suffixes {self.suffixes}, the result would have {twice}"
                " twice"
            )
        return self.replace(outputs=outputs)

    def names_from(self, side: int) -> dict[str, str]:
        """Maps each known output column that comes from one side to its name there."""
        return {name: source for name, its_side, source in self.outputs or () if its_side == side}

    def narrowed(self, kept: tuple[str, ...]) -> MergeAsof:
        """Returns the node with only the columns `kept` as its outputs."""
        return self.replace(outputs=tuple(o for o in self.outputs or () if o[0] in kept))

    def required_columns(self, side: int) -> Names:
        """Returns the columns that the merge needs from one side, or None if it needs all."""
        if self.outputs is None:
            return None
        return tuple(dict.fromkeys((*self.by, self.on[side], *self.names_from(side).values())))

    def filterable_columns(self, side: int) -> dict[str, str]:
        """Maps each column that may be filtered before the merge to its name on one side."""
        return self.names_from(LEFT) if side == LEFT else {}
