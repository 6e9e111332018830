"""Logical nodes that aggregate rows incrementally, without holding a key's values together.

In both nodes, `tabular` is True for a Table and False for a Bag.
"""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from mrgraph.ir.aggregates import Aggregation
from mrgraph.ir.expr_analysis import type_of
from mrgraph.ir.node import Node, frozen

# Each pair is the name of an output column and the aggregate that computes it.
Aggregates = tuple[tuple[str, Aggregation], ...]


def describe(verb: str, keys: tuple[str, ...] | None, aggregates: Aggregates, tabular: bool) -> str:
    """Returns the plan label of an aggregation."""
    if not tabular:
        return " ".join([verb, *(aggregate.label() for _, aggregate in aggregates)])
    heading = f"{verb} by {', '.join(keys)}" if keys else verb
    return "\n".join([heading, *(f"{name} = {a.label()}" for name, a in aggregates)])


def _combined_schema(
    schema: pa.Schema | None, keys: tuple[str, ...] | None, aggregates: Aggregates
) -> pa.Schema | None:
    """Returns the schema of the keys and aggregates, or None if only a run can determine it.

    A user-defined aggregate has no known type, but the other aggregates are still type-checked.
    """
    if schema is None:
        return None
    types = {name: schema.field(name).type for name in (schema.names if keys is None else keys)}
    for name, aggregate in aggregates:
        argument_types = (
            schema.field(x).type if isinstance(x, str) else type_of(x, schema)
            for x in aggregate.arguments
        )
        types[name] = aggregate.result_type(*argument_types)
    return None if any(type is None for type in types.values()) else pa.schema(types)


@frozen
class Combine(Node):
    """Produces one row per key, with the key columns followed by one column per aggregate.

    With no aggregates, it produces the distinct keys.
    """

    # None means all columns. It is used for `distinct` on a Table whose columns are unknown.
    keys: tuple[str, ...] | None
    aggregates: Aggregates
    tabular: bool
    partitioner: Callable[[Any, int], int] | None = None

    def label(self) -> str:
        return describe(self.origin.verb, self.keys, self.aggregates, self.tabular)

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not self.tabular or self.keys is None:
            return None
        return self.keys + tuple(name for name, _ in self.aggregates)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return _combined_schema(inputs[0], self.keys, self.aggregates)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class CombineAll(Node):
    """Aggregates all rows into one row, which every rank gets. An empty input gives no row."""

    aggregates: Aggregates
    tabular: bool

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return _combined_schema(inputs[0], (), self.aggregates)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class PartialCombine(Node):
    """Aggregates some of the rows that share a key, so the result may have a key many times.

    Only the planner adds this node, for a Table.
    """

    keys: tuple[str, ...]
    aggregates: Aggregates

    def label(self) -> str:
        return describe("combine ahead of the merge", self.keys, self.aggregates, True)

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.keys + tuple(name for name, _ in self.aggregates)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return _combined_schema(inputs[0], self.keys, self.aggregates)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False
