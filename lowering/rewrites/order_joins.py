"""Reorders a tree of inner merges, so that the results on the way are small.

Each merge must link one table with one other, so that the tables form a tree too and any order of
its links will do. The written order stays unless sizes are known and another is clearly better.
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
_WORTHWHILE = 0.7
# The share of rows that a filter on a boolean column is expected to keep.
_COLUMN_SELECTIVITY = 0.5

# A table's number in its tree, and a name there.
_Column = tuple[int, str]


class _Link(NamedTuple):
    merge: Merge
    keys: tuple[tuple[_Column, ...], ...]

    @property
    def tables(self) -> list[int]:
        return [keys[0][0] for keys in self.keys]


class _Tree(NamedTuple):
    tables: tuple[Node, ...]
    # In the order written.
    links: tuple[_Link, ...]
    columns: dict[str, _Column]


def order_joins(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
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
            whole = [max(sizes[table].rows, 1) for table in tree.tables]
            rows = [n * sources[table][1] for n, table in zip(whole, tree.tables, strict=True)]
            links, cost = _order(tree.links, rows, whole, greedy=True)
            if cost < _WORTHWHILE * _order(tree.links, rows, whole, greedy=False)[1]:
                node = _build([rebuilt[table] for table in tree.tables], links, tree.columns)
        rebuilt[original] = node
        return node

    return transform(sinks, reorder)


def _find_trees(uses: dict[Node, int]) -> dict[Node, _Tree]:
    """The largest trees of three or more tables, by their last node."""
    trees: dict[Node, _Tree] = {}
    for node in uses:
        parts = [trees.get(source) if uses[source] == 1 else None for source in node.inputs]
        if tree := _extended(node, parts):
            trees[node] = tree
            for source in node.inputs:
                if uses[source] == 1:
                    trees.pop(source, None)
    return {node: tree for node, tree in trees.items() if len(tree.links) > 1}


def _extended(node: Node, parts: list[_Tree | None]) -> _Tree | None:
    match node, parts:
        case Map(steps=(Project(outputs=outputs, keeps_others=False),)), [_Tree() as tree]:
            picked = {new: tree.columns[old.name] for new, old in outputs if isinstance(old, Col)}
            return tree._replace(columns=picked) if len(picked) == len(outputs) else None
        case Merge(how="inner", strategy="auto", partitioner=None, within=None, where=None), _:
            return _merged(node, parts)
    return None


def _merged(merge: Merge, parts: list[_Tree | None]) -> _Tree | None:
    tables: list[Node] = []
    links: list[_Link] = []
    sides = []
    for side, part in enumerate(parts):
        names, first = merge.reads(side) or (), len(tables)
        part = part or _Tree((merge.inputs[side],), (), {name: (0, name) for name in names})
        tables += part.tables
        links += [
            link._replace(keys=tuple(tuple((t + first, n) for t, n in ks) for ks in link.keys))
            for link in part.links
        ]
        sides.append({new: (table + first, name) for new, (table, name) in part.columns.items()})
    if not merge.outputs or len(tables) > _MAX_TABLES:
        return None
    keys = tuple(
        tuple(map(side.__getitem__, ks)) for side, ks in zip(sides, merge.keys, strict=True)
    )
    if any(len({table for table, _ in side}) != 1 for side in keys):
        return None
    columns = {name: sides[side][old] for name, side, old in merge.outputs}
    return _Tree(tuple(tables), (*links, _Link(merge, keys)), columns)


def _unfiltered(node: Node) -> tuple[Node, float]:
    """What a table is before its last filters, and a guess at the share that they keep."""
    share = 1.0
    while isinstance(node, Map) and isinstance(step := node.steps[0], Project | Filter):
        for term in conjuncts(step.condition) if isinstance(step, Filter) else ():
            share *= term.definition.selectivity if isinstance(term, Call) else _COLUMN_SELECTIVITY
        node = node.inputs[0]
    return node, share


def _order(
    links: Sequence[_Link], rows: list[float], whole: list[float], *, greedy: bool
) -> tuple[list[_Link], float]:
    """The links as written or smallest result first, and the rows of all results but the last."""
    groups = [{table} for table in range(len(rows))]

    def distinct_keys(link: _Link) -> float:
        """The smaller table's keys are taken to be unique, and to lack some of the other's."""
        small, large = sorted(whole[table] for table in link.tables)
        return min(2 * small, large)

    def result_rows(link: _Link) -> float:
        joined = set().union(*(groups[table] for table in link.tables))
        inside = [other for other in links if joined.issuperset(other.tables)]
        return math.prod(rows[t] for t in joined) / math.prod(map(distinct_keys, inside))

    waiting, ordered, cost = list(links), [], 0.0
    while waiting:
        link = min(waiting, key=result_rows) if greedy else waiting[0]
        waiting.remove(link)
        ordered.append(link)
        cost += result_rows(link) if waiting else 0
        joined = set().union(*(groups[table] for table in link.tables))
        groups = [joined if table in joined else group for table, group in enumerate(groups)]
    return ordered, cost


def _build(tables: list[Node], links: list[_Link], results: dict[str, _Column]) -> Node:
    columns = dict.fromkeys(results.values()) | {c: None for k in links for s in k.keys for c in s}
    # For each table, the node that has its columns so far, and their names there.
    parts = [
        (table, {column: column[1] for column in columns if column[0] == number})
        for number, table in enumerate(tables)
    ]
    for done, link in enumerate(links, 1):
        sides = [parts[table] for table in link.tables]
        places = {c: (side, name) for side in (0, 1) for c, name in sides[side][1].items()}
        needed = {*results.values(), *(c for k in links[done:] for keys in k.keys for c in keys)}
        made = results if done == len(links) else _named([c for c in places if c in needed])
        merge = link.merge.replace(
            inputs=tuple(node for node, _ in sides),
            keys=tuple(tuple(places[column][1] for column in keys) for keys in link.keys),
            outputs=tuple((name, *places[column]) for name, column in made.items()),
            shares_keys=False,
        )
        joined = merge, {column: name for name, column in made.items()}
        parts = [joined if any(part is side for side in sides) else part for part in parts]
    return parts[0][0]


def _named(columns: list[_Column]) -> dict[str, _Column]:
    named: dict[str, _Column] = {}
    for column in columns:
        name = column[1]
        while name in named:
            name += "'"
        named[name] = column
    return named
