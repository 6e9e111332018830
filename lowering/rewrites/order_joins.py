"""Reorders a tree of inner merges, so that the intermediate results are small.

Each merge's keys must connect exactly two tables. The join graph is then a tree, and its edges can
be joined in any order. The order as written is kept unless the table sizes are known and a greedy
order is clearly cheaper.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.expr import Call, Col
from mrgraph.ir.expr_analysis import conjuncts
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, count_uses, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rules.registry import lower_nodes

_MAX_TABLES = 16
# A new order is used only if it costs less than this fraction of the order as written.
_MAX_COST_RATIO = 0.7
# The assumed selectivity of a filter on a boolean column.
_COLUMN_SELECTIVITY = 0.5

# A table's position in its tree, and the name of one of its columns.
_Column = tuple[int, str]


class _Edge(NamedTuple):
    """An edge of the join graph: a merge, and its (left, right) keys as columns of two tables."""

    merge: Merge
    keys: tuple[tuple[_Column, ...], ...]

    @property
    def tables(self) -> list[int]:
        return [keys[0][0] for keys in self.keys]


class _Tree(NamedTuple):
    """The join graph of the merges that end in one node."""

    tables: tuple[Node, ...]
    # The edges, in the order in which the merges were written.
    edges: tuple[_Edge, ...]
    # The source of each output column.
    columns: dict[str, _Column]


def order_joins(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Returns the sinks, with each tree of merges reordered if that is clearly cheaper."""
    uses = count_uses(sinks)
    if sum(isinstance(node, Merge) for node in uses) < 2:
        return sinks
    trees = _find_trees(uses)
    if not trees:
        return sinks
    sources = {table: _unfiltered(table) for tree in trees.values() for table in tree.tables}
    ops = lower_nodes([source for source, _ in sources.values()], context)
    sizes = {table: op.size for table, op in zip(sources, ops, strict=True)}
    rebuilt: dict[Node, Node] = {}

    def reorder(node: Node, original: Node) -> Node:
        tree = trees.get(original)
        if tree and all(sizes[table].bounded for table in tree.tables):
            unfiltered_rows = [max(sizes[table].rows, 1) for table in tree.tables]
            rows = [
                n * sources[table][1] for n, table in zip(unfiltered_rows, tree.tables, strict=True)
            ]
            edges, cost = _order(tree.edges, rows, unfiltered_rows, greedy=True)
            if cost < _MAX_COST_RATIO * _order(tree.edges, rows, unfiltered_rows, greedy=False)[1]:
                node = _build([rebuilt[table] for table in tree.tables], edges, tree.columns)
        rebuilt[original] = node
        return node

    return transform(sinks, reorder)


def _find_trees(uses: dict[Node, int]) -> dict[Node, _Tree]:
    """Returns the maximal trees of three or more tables, by their last node."""
    trees: dict[Node, _Tree] = {}
    for node in uses:
        parts = [trees.get(source) if uses[source] == 1 else None for source in node.inputs]
        if tree := _extended(node, parts):
            trees[node] = tree
            for source in node.inputs:
                if uses[source] == 1:
                    trees.pop(source, None)
    return {node: tree for node, tree in trees.items() if len(tree.edges) > 1}


def _extended(node: Node, parts: list[_Tree | None]) -> _Tree | None:
    """Returns the tree that ends in `node`, given those of its inputs, or None if there is none."""
    match node, parts:
        case Map(steps=(Project(outputs=outputs, keeps_others=False),)), [_Tree() as tree]:
            selected = {new: tree.columns[old.name] for new, old in outputs if isinstance(old, Col)}
            return tree._replace(columns=selected) if len(selected) == len(outputs) else None
        case Merge(how="inner", strategy="auto", partitioner=None, within=None, where=None), _:
            return _merged(node, parts)
    return None


def _merged(merge: Merge, parts: list[_Tree | None]) -> _Tree | None:
    """Combines the trees of a merge's inputs, or returns None if the merge cannot be reordered."""
    tables: list[Node] = []
    edges: list[_Edge] = []
    sides = []
    for side, part in enumerate(parts):
        names, first = merge.required_columns(side) or (), len(tables)
        part = part or _Tree((merge.inputs[side],), (), {name: (0, name) for name in names})
        tables += part.tables
        edges += [
            edge._replace(
                keys=tuple(tuple((t + first, n) for t, n in side_keys) for side_keys in edge.keys)
            )
            for edge in part.edges
        ]
        sides.append({new: (table + first, name) for new, (table, name) in part.columns.items()})
    if not merge.outputs or len(tables) > _MAX_TABLES:
        return None
    keys = tuple(
        tuple(map(side.__getitem__, side_keys))
        for side, side_keys in zip(sides, merge.keys, strict=True)
    )
    if any(len({table for table, _ in side}) != 1 for side in keys):
        return None
    columns = {name: sides[side][old] for name, side, old in merge.outputs}
    return _Tree(tuple(tables), (*edges, _Edge(merge, keys)), columns)


def _unfiltered(node: Node) -> tuple[Node, float]:
    """Returns the node before any trailing filters and projections, and their selectivity."""
    selectivity = 1.0
    while isinstance(node, Map) and isinstance(step := node.steps[0], Project | Filter):
        for term in conjuncts(step.condition) if isinstance(step, Filter) else ():
            selectivity *= (
                term.definition.selectivity if isinstance(term, Call) else _COLUMN_SELECTIVITY
            )
        node = node.inputs[0]
    return node, selectivity


def _order(
    edges: Sequence[_Edge], rows: list[float], unfiltered_rows: list[float], *, greedy: bool
) -> tuple[list[_Edge], float]:
    """Returns an order of the edges, and its cost: the total rows of the intermediate results.

    A `greedy` order takes the smallest result first. Otherwise the edges stay as written. `rows`
    and `unfiltered_rows` have each table's size after and before its filters.
    """
    components = [{table} for table in range(len(rows))]

    def distinct_keys(edge: _Edge) -> float:
        """Assumes that the smaller table's keys are unique, and lack some of the other's."""
        small, large = sorted(unfiltered_rows[table] for table in edge.tables)
        return min(2 * small, large)

    def result_rows(edge: _Edge) -> float:
        joined = set().union(*(components[table] for table in edge.tables))
        inside = [other for other in edges if joined.issuperset(other.tables)]
        return math.prod(rows[t] for t in joined) / math.prod(map(distinct_keys, inside))

    remaining, ordered, cost = list(edges), [], 0.0
    while remaining:
        edge = min(remaining, key=result_rows) if greedy else remaining[0]
        remaining.remove(edge)
        ordered.append(edge)
        cost += result_rows(edge) if remaining else 0
        joined = set().union(*(components[table] for table in edge.tables))
        components = [
            joined if table in joined else component for table, component in enumerate(components)
        ]
    return ordered, cost


def _build(tables: list[Node], edges: list[_Edge], results: dict[str, _Column]) -> Node:
    """Builds the merges in the order of `edges`. The last one outputs the columns in `results`."""
    columns = dict.fromkeys(results.values()) | {c: None for e in edges for s in e.keys for c in s}
    # For each table, the latest node that has its columns, and their names in that node.
    parts = [
        (table, {column: column[1] for column in columns if column[0] == number})
        for number, table in enumerate(tables)
    ]
    for done, edge in enumerate(edges, 1):
        sides = [parts[table] for table in edge.tables]
        locations = {c: (side, name) for side in (0, 1) for c, name in sides[side][1].items()}
        needed = {*results.values(), *(c for e in edges[done:] for keys in e.keys for c in keys)}
        outputs = (
            results if done == len(edges) else _unique_names([c for c in locations if c in needed])
        )
        merge = edge.merge.replace(
            inputs=tuple(node for node, _ in sides),
            keys=tuple(tuple(locations[column][1] for column in keys) for keys in edge.keys),
            outputs=tuple((name, *locations[column]) for name, column in outputs.items()),
            shares_keys=False,
        )
        joined = merge, {column: name for name, column in outputs.items()}
        parts = [joined if any(part is side for side in sides) else part for part in parts]
    return parts[0][0]


def _unique_names(columns: list[_Column]) -> dict[str, _Column]:
    """Gives each column a unique name, by appending primes to a name that is already taken."""
    named: dict[str, _Column] = {}
    for column in columns:
        name = column[1]
        while name in named:
            name += "'"
        named[name] = column
    return named
