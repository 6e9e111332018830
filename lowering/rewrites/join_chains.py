"""Finds chains of inner merges, and analyses them as hypergraphs for `grid_cycles`.

A *chain* is a tree of inner equi-joins, with any filters and projections between them. Its *tables*
are its leaf inputs. A *variable* is a set of columns that the join keys make equal.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mrgraph.ir.expr import Col
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node

_MAX_TABLES = 12


class JoinInput(NamedTuple):
    """One side of one merge. It identifies a table, since one node may feed several merges."""

    merge: Merge
    side: int


Column = tuple[JoinInput, str]


class Chain(NamedTuple):
    """The tree of merges that ends in one node."""

    # Each merge comes after the merges that feed it.
    merges: tuple[Merge, ...]
    tables: tuple[JoinInput, ...]
    # The pairs of columns that the join keys make equal.
    equal: tuple[tuple[Column, Column], ...]
    # The last node's columns that come unchanged from a table, by output name.
    columns: dict[str, Column]


def find_chains(uses: dict[Node, int]) -> dict[Node, Chain]:
    """Returns the chain that ends in each node. `uses` must list nodes after their inputs."""
    chains: dict[Node, Chain] = {}
    for node in uses:
        input_chains = [chains.get(source) if uses[source] == 1 else None for source in node.inputs]
        match node, input_chains:
            case Map(steps=(Filter(),)), [Chain() as chain]:
                chains[node] = chain
            case Map(steps=(Project() as step,)), [Chain() as chain]:
                chains[node] = chain._replace(columns=_projected(chain.columns, step))
            case Merge(how="inner", strategy="auto", partitioner=None, within=None) as merge, _:
                if merge.outputs is not None and merge.keys[0]:
                    chain = _merged(merge, input_chains)
                    if len(chain.tables) <= _MAX_TABLES:
                        chains[node] = chain
    return chains


def _projected(columns: dict[str, Column], step: Project) -> dict[str, Column]:
    """Returns the table columns that pass unchanged through a projection, by their new names."""
    rest = {name: Col(name=name) for name in columns if step.keeps_others}
    outputs = (rest | dict(step.outputs)).items()
    return {
        new: columns[old.name]
        for new, old in outputs
        if isinstance(old, Col) and old.name in columns
    }


def _merged(merge: Merge, input_chains: list[Chain | None]) -> Chain:
    """Returns the chain that ends in `merge`, given the chain, if any, of each of its inputs."""
    left, right = sides = [
        part or _leaf_chain(JoinInput(merge, side)) for side, part in enumerate(input_chains)
    ]
    equal = tuple(
        (left.columns[one], right.columns[other])
        for one, other in zip(*merge.keys, strict=True)
        if one in left.columns and other in right.columns
    )
    return Chain(
        (*left.merges, *right.merges, merge),
        left.tables + right.tables,
        left.equal + right.equal + equal,
        {
            new: sides[side].columns[old]
            for new, side, old in merge.outputs or ()
            if old in sides[side].columns
        },
    )


def _leaf_chain(table: JoinInput) -> Chain:
    """Returns the chain of a single table."""
    return Chain(
        (), (table,), (), {n: (table, n) for n in table.merge.required_columns(table.side) or ()}
    )


def grid_axes(chain: Chain) -> list[dict[JoinInput, tuple[str, ...]]]:
    """Returns each grid axis as its key columns by table.

    Each variable has an axis, but variables that span the same tables share one.
    """
    variables: list[list[Column]] = []
    for pair in chain.equal:
        joined = [variable for variable in variables if not set(pair).isdisjoint(variable)]
        variables = [variable for variable in variables if variable not in joined]
        variables.append([*(column for variable in joined for column in variable), *pair])
    axes: dict[frozenset[JoinInput], dict[JoinInput, tuple[str, ...]]] = {}
    for names in map(dict, variables):
        axis = axes.setdefault(frozenset(names), dict.fromkeys(names, ()))
        for table, name in names.items():
            axis[table] += (name,)
    return list(axes.values())


def tables_on_cycles(axes: Iterable[Iterable[JoinInput]]) -> set[JoinInput]:
    """Returns the tables left by the GYO (Graham) reduction: none, unless the chain is cyclic."""
    edges: dict[JoinInput, set[int]] = {}
    for number, tables in enumerate(axes):
        for table in tables:
            edges.setdefault(table, set()).add(number)
    while len(edges) > 1:
        shared = Counter(number for table_axes in edges.values() for number in table_axes)
        for table, table_axes in edges.items():
            linking = {number for number in table_axes if shared[number] > 1}
            if any(linking <= other_axes for other, other_axes in edges.items() if other != table):
                del edges[table]
                break
        else:
            return set(edges)
    return set()
