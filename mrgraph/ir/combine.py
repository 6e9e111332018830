"""Combining: one row a key, made without ever holding a key's values together."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from mrgraph.ir.aggregates import Aggregation
from mrgraph.ir.node import Node, frozen

Aggregates = tuple[tuple[str, Aggregation], ...]


def describe(verb: str, keys: tuple[str, ...] | None, aggregates: Aggregates, tabular: bool) -> str:
    if not tabular:
        return " ".join([verb, *(aggregate.label() for _, aggregate in aggregates)])
    heading = f"{verb} by {', '.join(keys)}" if keys else verb
    return "\n".join([heading, *(f"{name} = {a.label()}" for name, a in aggregates)])


def _combined_schema(
    schema: pa.Schema | None, keys: tuple[str, ...] | None, aggregates: Aggregates
) -> pa.Schema | None:
    """Returns None if a user's aggregate decides a type, but checks the other aggregates first."""
    if schema is None:
        return None
    types = {name: schema.field(name).type for name in (schema.names if keys is None else keys)}
    for name, aggregate in aggregates:
        column_type = pa.null() if aggregate.column is None else schema.field(aggregate.column).type
        types[name] = aggregate.result_type(column_type)
    return None if any(type is None for type in types.values()) else pa.schema(types)


@frozen
class Combine(Node):
    """Gives the key columns, then one column an aggregate. With no aggregates, distinct keys."""

    # None: every column, for `distinct` on a Table whose columns are unknown.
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

    def reveals_order(self, seen: bool) -> bool:
        return False


@frozen
class CombineAll(Node):
    """One row for the whole collection, the same on every rank; none if it has no rows."""

    aggregates: Aggregates
    tabular: bool

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return _combined_schema(inputs[0], (), self.aggregates)

    def reveals_order(self, seen: bool) -> bool:
        return False
