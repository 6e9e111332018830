"""The state that the lowering rules share while they turn one graph into physical operators.

Rules ask the planner for a partitioned input, so that an existing partitioning or shuffle is
reused.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from mrgraph.ir.node import Origin, Partitioner
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Layout, Op, Partitioning


class Planner:
    """Gives rules the planning context, and builds the operators that several rules can share."""

    def __init__(self, context: PlanningContext) -> None:
        self.context = context
        # Each output folder of the graph, with the origin of the call that writes it.
        self.outputs: dict[str, Origin] = {}
        self._ops_by_key: dict[Hashable, Op] = {}

    def memoized(self, key: Hashable, build: Callable[[], Op]) -> Op:
        """Returns the operator for `key`. Only the first request for a key calls `build`."""
        if key not in self._ops_by_key:
            self._ops_by_key[key] = build()
        return self._ops_by_key[key]

    def partitioned(
        self, op: Op, keys: tuple[str, ...], partitioner: Partitioner | None, origin: Origin
    ) -> Op:
        """Returns `op`'s rows partitioned by exactly these keys and this partitioner.

        A shuffle is added only if `op` may be partitioned differently, and equal requests share it.
        If the partitioning matches but may be broken at run time, the shuffle moves rows only in
        that case.
        """
        current = op.layout.partitioning
        if current is None or current.keys != keys or current.partitioner is not partitioner:
            unless_broken_by: frozenset[Op] = frozenset()
        elif not (unless_broken_by := current.unless_broken_by):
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
        """Returns `op`'s rows with equal keys on the same rank.

        If no partitioner is given, an existing partitioning on a subset of the keys is enough.
        """
        current = op.layout.partitioning
        if current and partitioner is None and set(current.keys) <= set(keys):
            return self.partitioned(op, current.keys, current.partitioner, origin)
        return self.partitioned(op, keys, partitioner, origin)
