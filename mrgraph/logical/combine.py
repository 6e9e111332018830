"""Combining: one row a key, made without ever holding a key's values together."""

from collections.abc import Callable
from typing import Any

from mrgraph.logical.aggregates import Aggregation
from mrgraph.logical.node import Node, frozen


@frozen
class Combine(Node):
    """Gives the key columns, then one column an aggregate. With no aggregates, distinct keys."""

    # None: every column, for `distinct` on a Table whose columns are unknown.
    keys: tuple[str, ...] | None
    aggregates: tuple[tuple[str, Aggregation], ...]
    tabular: bool
    partitioner: Callable[[Any, int], int] | None = None

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not self.tabular or self.keys is None:
            return None
        return self.keys + tuple(name for name, _ in self.aggregates)

    def reveals_order(self, seen: bool) -> bool:
        return False


@frozen
class CombineAll(Node):
    """One row for the whole collection, the same on every rank. None if no batch came at all."""

    aggregates: tuple[tuple[str, Aggregation], ...]
    tabular: bool

    def reveals_order(self, seen: bool) -> bool:
        return False
