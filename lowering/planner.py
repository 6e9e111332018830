"""Logical nodes to physical operators, by one rule a node type."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import singledispatch

from mrgraph.logical.node import Node, Origin, fold_graph, namesake_module
from mrgraph.lowering.facts import Facts
from mrgraph.lowering.physical import Layout, Op, Partitioner, Partitioning
from mrgraph.lowering.rules.exchange import Exchange


class Planner:
    """What a rule may ask for."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        # The folders that the graph writes, and the verbs that write them.
        self.outputs: dict[str, Origin] = {}
        self._made: dict[Hashable, Op] = {}

    def lower(self, sinks: Sequence[Node]) -> tuple[Op, ...]:
        def visit(node: Node, *inputs: Op) -> Op:
            namesake_module(node, "mrgraph.lowering.rules")
            return lower_node(node, self, *inputs)

        ops = fold_graph(sinks, visit)
        return tuple(ops[sink] for sink in sinks)

    def once(self, request: Hashable, make: Callable[[], Op]) -> Op:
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
            unless: frozenset[Op] = frozenset()
        elif not (unless := present.unless):
            return op
        return self.once(
            (Exchange, op, keys, id(partitioner)),
            lambda: Exchange(
                inputs=(op,),
                origin=origin,
                layout=Layout(Partitioning(keys, partitioner)),
                size=op.size,
                route="key",
                only_if_scattered=unless,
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


@singledispatch
def lower_node(node: Node, planner: Planner, *inputs: Op) -> Op:
    """The operator that gives a node's rows. Rules register in `lowering.rules`."""
    raise NotImplementedError(f"no rule lowers {type(node).__name__}")
