"""Reducing: a function sees all the values of a key at once."""

from collections.abc import Callable
from typing import Any, Literal

import pyarrow as pa

from mrgraph.ir.node import Node, frozen


@frozen
class Group(Node):
    """Over Bags in KEY and VALUE columns.

    Gives `(key, fn(key, values))`, or `(key, values)` with no function. A cogroup gives
    `(key, (values of each input...))`.
    """

    fn: Callable[[Any, list[Any]], Any] | None = None
    cogroup: bool = False
    partitioner: Callable[[Any, int], int] | None = None

    def reveals_order(self, seen: bool) -> bool:
        return False


@frozen
class ReduceTable(Node):
    """`fn` gets each group as a batch, key columns included, and returns a batch."""

    by: tuple[str, ...]
    fn: Callable[[Any], Any]
    format: Literal["numpy", "arrow"]
    schema: Any
    partitioner: Callable[[Any, int], int] | None = None

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if self.schema is None else tuple(self.schema.names)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return self.schema

    def reveals_order(self, seen: bool) -> bool:
        return False
