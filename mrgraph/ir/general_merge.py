"""The logical node for the general merge (Map-Reduce-Merge).

The user's functions choose which partitions each rank reads, and how to step through their keys.
"""

import enum
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from mrgraph.ir.node import Node, frozen, function_name


class Walk(enum.Enum):
    """The built-in alternatives to a user's key iterator."""

    NESTED_LOOP = "nested loop"


Pair: TypeAlias = tuple[Any, Any]
Merger: TypeAlias = Callable[[Pair, Pair], Iterable[Any] | None]
Processor: TypeAlias = Callable[[Pair], Iterable[Any] | None]
Selector: TypeAlias = Callable[[int, int, int], tuple[Iterable[int], Iterable[int]]]
KeyIterator: TypeAlias = Callable[[Any, Any], tuple[bool, bool]] | Walk


@frozen
class GeneralMerge(Node):
    """A merge of two Bags in KEY and VALUE columns. `mrgraph.merge` documents the functions."""

    merger: Merger
    selector: Selector | None
    processors: tuple[Processor | None, Processor | None]
    iterator: KeyIterator | None

    def label(self) -> str:
        return f"merge with {function_name(self.merger)}"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False
