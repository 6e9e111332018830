"""Logical nodes to physical operators, by one rule a node type."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from mrgraph.ir.node import Origin, Partitioner
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Layout, Op, Partitioning


class Planner:
    """What a rule may ask for."""

    def __init__(self, context: PlanningContext) -> None:
        self.context = context
        # The folders that the graph writes, and the verbs that write them.
        self.outputs: dict[str, Origin] = {}
        self._made: dict[Hashable, Op] = {}

    def memoized(self, request: Hashable, make: Callable[[], Op]) -> Op:
        """One operator for all the rules that make the same request."""
        if request not in self._made:
            self._made[request] = make()
        return self._made[request]

    def partitioned(
        self, op: Op, keys: tuple[str, ...], partitioner: Partitioner | None, origin: Origin
    ) -> Op:
        """`op`'s rows partitioned exactly so: shuffled only on a mismatch, and only once."""
        present = op.layout.partitioning
        if present is None or present.keys != keys or present.partitioner is not partitioner:
            unless_broken_by: frozenset[Op] = frozenset()
        elif not (unless_broken_by := present.unless_broken_by):
            return op
        return self.memoized(
            (Exchange, op, keys, id(partitioner)),
            lambda: Exchange(
                inputs=(op,),
                origin=origin,
                layout=Layout(Partitioning(keys, partitioner)),
                size=op.size,
                route="key",
                only_if_broken_by=unless_broken_by,
            ),
        )

    def grouped(
        self, op: Op, keys: tuple[str, ...], partitioner: Partitioner | None, origin: Origin
    ) -> Op:
        """`op`'s rows with equal keys together. A partitioning on some of the keys will do."""
        present = op.layout.partitioning
        if present and partitioner is None and set(present.keys) <= set(keys):
            return self.partitioned(op, present.keys, present.partitioner, origin)
        return self.partitioned(op, keys, partitioner, origin)
