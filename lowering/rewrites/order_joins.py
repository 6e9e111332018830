"""Reorders a tree of inner merges, so that the intermediate results are small.

Any two sets of tables that have equal columns can be joined, whether or not a merge named those two
columns together. The order as written is kept unless the table sizes are known and a greedy order
is clearly cheaper.
"""

import contextlib
from collections.abc import Sequence
from itertools import combinations

from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, count_uses, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.cardinality import (
    Estimate,
    Key,
    estimate_nodes,
    filter_selectivity,
    joined_keys,
    key_domain,
)
from mrgraph.lowering.rewrites.join_graph import (
    Column,
    JoinGraph,
    Pairing,
    build_joins,
    find_join_graphs,
)
from mrgraph.lowering.rewrites.lineage import Schemas

# A new order is used only if it costs less than this fraction of the order as written.
_MAX_COST_RATIO = 0.7


def order_joins(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Returns the sinks, with each tree of merges reordered if that is clearly cheaper."""
    uses = count_uses(sinks)
    if sum(isinstance(node, Merge) for node in uses) < 2 or not (graphs := find_join_graphs(uses)):
        return sinks
    estimates = estimate_nodes(sinks, context)
    rebuilt: dict[Node, Node] = {}
    schemas = Schemas()

    def reorder(node: Node, original: Node) -> Node:
        graph = graphs.get(original)
        if graph and all(estimates[table].is_informed for table in graph.tables):
            greedy, written = (_Joins(graph, [estimates[t] for t in graph.tables]) for _ in "ab")
            while len(greedy.rows) > 1:
                greedy.join(min(greedy.candidates(), key=greedy.result_rows))
            for _, pairing in graph.merges:
                written.join(pairing)
            if greedy.cost < _MAX_COST_RATIO * written.cost:
                tables = [rebuilt[table] for table in graph.tables]
                # Two keys that can be compared with a third, such as one of nulls, may still clash.
                with contextlib.suppress(TypeError):
                    schemas(reordered := build_joins(graph, tables, greedy.order))
                    node = reordered
        rebuilt[original] = node
        return node

    return transform(sinks, reorder)


class _Joins:
    """The estimated sizes as a graph's tables are joined, one pair of sets at a time."""

    def __init__(self, graph: JoinGraph, tables: Sequence[Estimate]) -> None:
        self._graph = graph
        self._keys: dict[Column, Key] = {
            (table, name): tables[table].key(name)
            for equal in graph.classes
            for table, name in equal
        }
        # The rows of each set of tables that has been joined so far.
        self.rows = {frozenset({number}): table.rows for number, table in enumerate(tables)}
        self.order: list[Pairing] = []
        # The total rows of the intermediate results.
        self.cost = 0.0

    def candidates(self) -> list[Pairing]:
        return [pair for pair in combinations(self.rows, 2) if self._graph.keys_between(pair)]

    def result_rows(self, pairing: Pairing) -> float:
        left, right = pairing
        pairs = [(self._keys[a], self._keys[b]) for a, b in self._graph.keys_between(pairing)]
        rows = self.rows[left] * self.rows[right] / key_domain(pairs)
        for residual in self._graph.residuals:
            tables = residual.tables
            if tables <= left | right and not (tables <= left or tables <= right):
                rows *= filter_selectivity(residual.step)
        return rows

    def join(self, pairing: Pairing) -> None:
        rows, joined = self.result_rows(pairing), pairing[0] | pairing[1]
        for one, other in self._graph.keys_between(pairing):
            key = joined_keys(self._keys[one], self._keys[other])
            equal = next(equal for equal in self._graph.classes if one in equal)
            self._keys.update((column, key) for column in equal if column[0] in joined)
        self.rows = {tables: n for tables, n in self.rows.items() if tables not in pairing}
        self.cost += rows if self.rows else 0
        self.rows[joined] = rows
        self.order.append(pairing)
