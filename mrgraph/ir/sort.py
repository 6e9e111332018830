"""Ordering a whole collection."""

from collections.abc import Callable
from typing import Any

from mrgraph.ir.node import SameColumns, frozen


@frozen
class Sort(SameColumns):
    """A Table by its columns `by`, nulls last. A Bag has no `by`, and goes by `key` as `sorted`."""

    by: tuple[str, ...]
    # One flag a column; one in all for a Bag.
    descending: tuple[bool, ...]
    key: Callable[[Any], Any] | None = None

    def reveals_order(self, seen: bool) -> bool:
        return False


@frozen
class TopK(Sort):
    """The first `k` rows of that order."""

    k: int
