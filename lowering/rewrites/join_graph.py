"""Describes a tree of inner merges as tables and equal columns, and builds it in any order."""

from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.expr import Col
from mrgraph.ir.expr_analysis import can_raise, columns_of, substitute
from mrgraph.ir.map import Filter, Map, Project, mapped
from mrgraph.ir.merge import SIDES, Merge
from mrgraph.ir.node import Node
from mrgraph.lowering.rewrites.lineage import Schemas

_MAX_TABLES = 16

# A table's position in its graph, and the name of one of its columns.
Column = tuple[int, str]
# The positions of the tables on each side of one merge.
Pairing = tuple[frozenset[int], frozenset[int]]


class Residual(NamedTuple):
    """A filter between two merges, and the source of each column that it reads."""

    step: Filter
    columns: dict[str, Column]

    @property
    def tables(self) -> frozenset[int]:
        return frozenset(table for table, _ in self.columns.values())


class JoinGraph(NamedTuple):
    """The inner merges that end in one node."""

    tables: tuple[Node, ...]
    # The sets of columns that the keys make equal. None has two columns of one table.
    classes: tuple[tuple[Column, ...], ...]
    # The merges as they were written, each after those that feed it.
    merges: tuple[tuple[Merge, Pairing], ...]
    residuals: tuple[Residual, ...]
    # The source of each output column.
    columns: dict[str, Column]

    def shifted(self, offset: int) -> "JoinGraph":
        """Returns the graph with its tables numbered from `offset`."""

        def moved(columns: dict[str, Column]) -> dict[str, Column]:
            return {new: (table + offset, old) for new, (table, old) in columns.items()}

        return JoinGraph(
            self.tables,
            tuple(tuple((t + offset, name) for t, name in equal) for equal in self.classes),
            tuple(
                (merge, (frozenset(t + offset for t in a), frozenset(t + offset for t in b)))
                for merge, (a, b) in self.merges
            ),
            tuple(Residual(step, moved(columns)) for step, columns in self.residuals),
            moved(self.columns),
        )

    def keys_between(self, pairing: Pairing) -> list[tuple[Column, Column]]:
        """Returns a pair of columns for each class that has some on both sides."""
        found = (
            [next((column for column in equal if column[0] in side), None) for side in pairing]
            for equal in self.classes
        )
        return [(left, right) for left, right in found if left and right]


def find_join_graphs(uses: dict[Node, int]) -> dict[Node, JoinGraph]:
    """Returns the largest graphs of three or more tables, by their last node."""
    graphs: dict[Node, JoinGraph] = {}
    schemas = Schemas()
    for node in uses:
        parts = [graphs.get(source) if uses[source] == 1 else None for source in node.inputs]
        if graph := _extended(node, parts, schemas):
            graphs[node] = graph
            for source in node.inputs:
                if uses[source] == 1:
                    graphs.pop(source, None)
    return {node: graph for node, graph in graphs.items() if len(graph.tables) > 2}


def _extended(node: Node, parts: list[JoinGraph | None], schemas: Schemas) -> JoinGraph | None:
    """Returns the graph that ends in `node`, given those of its inputs, if there is one."""
    match node, parts:
        case Map(steps=(Project(outputs=outputs, keeps_others=False),)), [JoinGraph() as graph]:
            kept = {new: graph.columns[old.name] for new, old in outputs if isinstance(old, Col)}
            return graph._replace(columns=kept) if kept and len(kept) == len(outputs) else None
        case Map(steps=(Filter() as step,)), [JoinGraph() as graph]:
            if can_raise(step.condition, lambda: schemas(node)):
                return None
            columns = {name: graph.columns[name] for name in sorted(columns_of(step.condition))}
            return graph._replace(residuals=(*graph.residuals, Residual(step, columns)))
        case Merge(how="inner", strategy="auto", partitioner=None, within=None, where=None), _:
            return _merged(node, parts) if node.outputs else None
    return None


def _merged(merge: Merge, parts: list[JoinGraph | None]) -> JoinGraph | None:
    """Combines the graphs of a merge's inputs, or returns None if they cannot be reordered."""
    left, right = (part or _single_table(merge, side) for side, part in enumerate(parts))
    right = right.shifted(len(left.tables))
    tables, classes = left.tables + right.tables, [*left.classes, *right.classes]
    for one, other in zip(*merge.keys, strict=True):
        pair = left.columns[one], right.columns[other]
        touched = [equal for equal in classes if not set(pair).isdisjoint(equal)]
        joined = tuple(sorted({*pair, *(column for equal in touched for column in equal)}))
        if len(dict(joined)) < len(joined):
            return None
        classes = [*(equal for equal in classes if equal not in touched), joined]
    if len(tables) > _MAX_TABLES:
        return None
    pairing = frozenset(range(len(left.tables))), frozenset(range(len(left.tables), len(tables)))
    return JoinGraph(
        tables,
        tuple(classes),
        (*left.merges, *right.merges, (merge, pairing)),
        left.residuals + right.residuals,
        {new: (left, right)[side].columns[old] for new, side, old in merge.outputs or ()},
    )


def _single_table(merge: Merge, side: int) -> JoinGraph:
    columns = {name: (0, name) for name in merge.required_columns(side) or ()}
    return JoinGraph((merge.inputs[side],), (), (), (), columns)


def build_joins(graph: JoinGraph, tables: Sequence[Node], order: Sequence[Pairing]) -> Node:
    """Joins `tables`, which stand for those of the graph, in the given order.

    Each residual filter follows the first merge that has all its columns.
    """
    names = _unique_names(graph)
    # For each set of joined tables, its node and the names that their columns have there.
    parts = {
        frozenset({number}): (table, {c: c[1] for c in names if c[0] == number})
        for number, table in enumerate(tables)
    }
    waiting = list(graph.residuals)
    for done, pairing in enumerate(order, 1):
        sides, joined = [parts.pop(side) for side in pairing], pairing[0] | pairing[1]
        needed = {*graph.columns.values(), *(c for r in waiting for c in r.columns.values())}
        needed.update(c for later in order[done:] for key in graph.keys_between(later) for c in key)
        keys = graph.keys_between(pairing)
        outputs = {
            column: (names[column], side, name)
            for side in SIDES
            for column, name in sides[side][1].items()
            if column in needed
        }
        node: Node = _written_merge(graph, keys[0]).replace(
            inputs=tuple(node for node, _ in sides),
            keys=tuple(tuple(sides[side][1][key[side]] for key in keys) for side in SIDES),
            outputs=tuple(outputs.values()),
            shares_keys=False,
        )
        for step, columns in (residual for residual in waiting if residual.tables <= joined):
            renamed = {name: Col(name=names[column]) for name, column in columns.items()}
            condition = substitute(step.condition, renamed)
            node = mapped(node, Filter(origin=step.origin, condition=condition))
        waiting = [residual for residual in waiting if not residual.tables <= joined]
        parts[joined] = node, {column: names[column] for column in outputs}
    ((node, _),) = parts.values()
    results = tuple((new, Col(name=names[column])) for new, column in graph.columns.items())
    return mapped(node, Project(origin=node.origin, outputs=results, keeps_others=False))


def _written_merge(graph: JoinGraph, key: tuple[Column, Column]) -> Merge:
    """Returns the merge that first brought the tables of two columns together."""
    tables = {table for table, _ in key}
    return next(merge for merge, (left, right) in graph.merges if tables <= left | right)


def _unique_names(graph: JoinGraph) -> dict[Column, str]:
    """Gives each column a unique name, by appending primes to a name that is already taken."""
    columns = [*graph.columns.values(), *(column for equal in graph.classes for column in equal)]
    columns += [column for residual in graph.residuals for column in residual.columns.values()]
    names: dict[Column, str] = {}
    taken: set[str] = set()
    for column in dict.fromkeys(columns):
        name = column[1]
        while name in taken:
            name += "'"
        taken.add(name)
        names[column] = name
    return names
