"""Logical nodes that group rows by key, so that a function sees all of a key's values at once."""

from collections.abc import Callable
from typing import Any, Literal

import pyarrow as pa

from mrgraph.ir.node import Node, frozen
from mrgraph.ir.ordered import OrderReading


@frozen
class Group(Node):
    """Groups Bags that have the columns KEY and VALUE.

    It produces `(key, fn(key, values))`, or `(key, values)` if there is no function. A cogroup
    produces `(key, (values, values, ...))`, with one list per input.
    """

    fn: Callable[[Any, list[Any]], Any] | None = None
    cogroup: bool = False
    partitioner: Callable[[Any, int], int] | None = None

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class ReduceTable(OrderReading):
    """Calls `fn`, from a batch to a batch, on each group of a Table, key columns included."""

    by: tuple[str, ...]
    fn: Callable[[Any], Any]
    format: Literal["numpy", "arrow"]
    schema: Any
    partitioner: Callable[[Any, int], int] | None = None
    # Whether one call may get several whole groups.
    batched: bool = False
    # The order of each group's rows, as (column, descending) pairs. Ties keep their input order.
    order: tuple[tuple[str, bool], ...] = ()

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if self.schema is None else tuple(self.schema.names)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return self.schema

    def reads_order(self, port: int) -> bool:
        return bool(self.order)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False
