"""Nodes that move, join or thin out rows without looking into them."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from mrgraph.ir.node import Node, SameColumns, frozen


@frozen
class Repartition(SameColumns):
    """Equal keys to one rank; with no keys, equal shares in the present order."""

    keys: tuple[str, ...]
    partitioner: Callable[[Any, int], int] | None = None

    def label(self) -> str:
        return f"repartition by {', '.join(self.keys)}" if self.keys else "repartition evenly"

    def reveals_order(self, seen: bool) -> bool:
        return seen and not self.keys


@frozen
class Concat(Node):
    """The inputs' rows, one input after another. Tables have the same columns, in one order."""

    # False where nothing downstream can see the order, and rows may stay where they are.
    in_order: bool = True

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return inputs[0]

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return inputs[0] if all(inputs) else None

    def reveals_order(self, seen: bool) -> bool:
        return seen


@frozen
class Sample(SameColumns):
    """Keeps each row by a draw that depends on the seed and the row's position alone."""

    fraction: float
    seed: int | None
    # Without a seed, an object of its own: two such samples are never one node.
    identity: object = None

    def label(self) -> str:
        return f"sample {self.fraction:g}"


@frozen
class Unify(SameColumns):
    """Gives each column one type on all ranks, where batches had theirs inferred from values."""

    def label(self) -> str:
        return "unify types"

    def reveals_order(self, seen: bool) -> bool:
        return seen
