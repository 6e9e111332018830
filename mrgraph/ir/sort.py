"""Logical nodes that sort a whole collection across the ranks."""

from collections.abc import Callable
from typing import Any

from mrgraph.ir.node import SameColumns, frozen
from mrgraph.ir.ordered import OrderReading


@frozen
class Sort(SameColumns):
    """Sorts a Table by the columns `by`, with nulls last, or a Bag by `key`, as `sorted` does.

    For a Bag, `by` is empty.
    """

    by: tuple[str, ...]
    # A Table has one flag per column of `by`, and a Bag has a single flag.
    descending: tuple[bool, ...]
    key: Callable[[Any], Any] | None = None

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class TopK(Sort, OrderReading):
    """Keeps only the first `k` rows of the sorted order, or of each group of the columns `per`."""

    k: int
    per: tuple[str, ...] = ()

    def reads_order(self, port: int) -> bool:
        return bool(self.per)
