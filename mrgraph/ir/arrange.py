"""Logical nodes that repartition, concatenate or sample rows, or unify their column types."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from mrgraph.ir.node import Node, SameColumns, frozen


@frozen
class Repartition(SameColumns):
    """Sends rows with equal keys to the same rank.

    With no keys, it gives each rank an equal share of the rows and preserves their order.
    """

    keys: tuple[str, ...]
    partitioner: Callable[[Any, int], int] | None = None

    def label(self) -> str:
        return f"repartition by {', '.join(self.keys)}" if self.keys else "repartition evenly"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters and not self.keys


@frozen
class Concat(Node):
    """Concatenates the rows of its inputs. Tables must have the same columns in the same order."""

    # This is False if no later node depends on the row order, so rows can stay on their ranks.
    in_order: bool = True

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return inputs[0]

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return inputs[0] if all(inputs) else None

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters


@frozen
class Sample(SameColumns):
    """Keeps each row at random. The draw depends only on the seed and the row's position."""

    fraction: float
    seed: int | None
    # Without a seed, this is a unique object, so that two such samples are never merged into one
    # node.
    identity: object = None

    def label(self) -> str:
        return f"sample {self.fraction:g}"


@frozen
class Unify(SameColumns):
    """Gives each column the same type on all ranks, after types were inferred batch by batch."""

    def label(self) -> str:
        return "unify types"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters
