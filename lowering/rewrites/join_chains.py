"""Chains of inner merges as hypergraphs: tables, and the variables that their keys make equal."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mrgraph.ir.expr import Col
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node

_MAX_TABLES = 12


class Table(NamedTuple):
    """An input of a chain. One node may stand in several such places."""

    merge: Merge
    side: int


Column = tuple[Table, str]


class Chain(NamedTuple):
    """The tree of merges that ends in some node, with any filters and projections between them."""

    # Each after those that feed it.
    merges: tuple[Merge, ...]
    tables: tuple[Table, ...]
    equal: tuple[tuple[Column, Column], ...]
    # Those of the node's columns that are a table's, unchanged.
    columns: dict[str, Column]


def find_chains(uses: dict[Node, int]) -> dict[Node, Chain]:
    """The chain that ends in each node. `uses` lists nodes after their inputs."""
    chains: dict[Node, Chain] = {}
    for node in uses:
        parts = [chains.get(source) if uses[source] == 1 else None for source in node.inputs]
        match node, parts:
            case Map(steps=(Filter(),)), [Chain() as chain]:
                chains[node] = chain
            case Map(steps=(Project() as step,)), [Chain() as chain]:
                chains[node] = chain._replace(columns=_projected(chain.columns, step))
            case Merge(how="inner", strategy="auto", partitioner=None, within=None) as merge, _:
                if merge.outputs is not None and merge.keys[0]:
                    chain = _merged(merge, parts)
                    if len(chain.tables) <= _MAX_TABLES:
                        chains[node] = chain
    return chains


def _projected(columns: dict[str, Column], step: Project) -> dict[str, Column]:
    rest = {name: Col(name=name) for name in columns if step.keeps_others}
    made = (rest | dict(step.outputs)).items()
    return {
        new: columns[old.name] for new, old in made if isinstance(old, Col) and old.name in columns
    }


def _merged(merge: Merge, parts: list[Chain | None]) -> Chain:
    left, right = sides = [part or _alone(Table(merge, side)) for side, part in enumerate(parts)]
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


def _alone(table: Table) -> Chain:
    return Chain((), (table,), (), {n: (table, n) for n in table.merge.reads(table.side) or ()})


def axes_of(chain: Chain) -> list[dict[Table, tuple[str, ...]]]:
    """The columns of each variable, by table. Variables of the same tables make one axis."""
    variables: list[list[Column]] = []
    for pair in chain.equal:
        joined = [variable for variable in variables if not set(pair).isdisjoint(variable)]
        variables = [variable for variable in variables if variable not in joined]
        variables.append([*(column for variable in joined for column in variable), *pair])
    axes: dict[frozenset[Table], dict[Table, tuple[str, ...]]] = {}
    for names in map(dict, variables):
        axis = axes.setdefault(frozenset(names), dict.fromkeys(names, ()))
        for table, name in names.items():
            axis[table] += (name,)
    return list(axes.values())


def on_cycles(axes: Iterable[Iterable[Table]]) -> set[Table]:
    """The tables that Graham's reduction leaves: none, unless the chain is cyclic."""
    edges: dict[Table, set[int]] = {}
    for number, tables in enumerate(axes):
        for table in tables:
            edges.setdefault(table, set()).add(number)
    while len(edges) > 1:
        shared = Counter(number for numbers in edges.values() for number in numbers)
        for table, numbers in edges.items():
            linking = {number for number in numbers if shared[number] > 1}
            if any(linking <= theirs for other, theirs in edges.items() if other != table):
                del edges[table]
                break
        else:
            return set(edges)
    return set()
