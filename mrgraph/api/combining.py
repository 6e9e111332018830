"""Checks the arguments of a Table's combining verbs, and builds their nodes."""

from collections.abc import Mapping
from typing import Any

from mrgraph.api.collection import check_callable
from mrgraph.api.lazy import Delayed
from mrgraph.api.table import Table, derive
from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.ir.aggregates import Aggregation, Count, Custom, Nunique
from mrgraph.ir.arrange import Unify
from mrgraph.ir.combine import Aggregates, Combine, CombineAll
from mrgraph.ir.node import Partitioner, caller_origin
from mrgraph.ir.results import CollectLocal


def combine_table(
    table: Table,
    keys: tuple[str, ...] | None,
    aggregates: Mapping[str, Aggregation],
    partitioner: Partitioner | None,
    verb: str,
) -> Table:
    check_callable(verb, partitioner=partitioner)
    if clashes := [name for name in aggregates if name in (keys or ())]:
        raise ValueError(f"{verb}: {clashes[0]!r} names both a key and an aggregate")
    node = Combine(
        inputs=(table._node,),
        origin=caller_origin(verb),
        keys=keys,
        aggregates=_checked(table, aggregates, verb),
        tabular=True,
        partitioner=partitioner,
    )
    typed = derive(node, table)
    if any(isinstance(aggregate, Custom) for aggregate in aggregates.values()):
        return Table(Unify(inputs=(node,), origin=node.origin), None, typed._names)
    return typed


def aggregate_table(table: Table, aggregates: Mapping[str, Aggregation]) -> Delayed[dict[str, Any]]:
    if not aggregates:
        raise TypeError("aggregate needs one or more aggregates, such as total=mr.sum('x')")
    checked, origin = _checked(table, aggregates, "aggregate"), caller_origin("aggregate")
    node = CombineAll(inputs=(table._node,), origin=origin, aggregates=checked, tabular=True)
    derive(node, table)  # Raises for a column of the wrong type.

    def finish(batches: list[Batch]) -> dict[str, Any]:
        for batch in batches:
            if batch.rows:
                return {name: columns.to_list(batch[name])[0] for name, _ in checked}
        return {name: 0 if isinstance(a, Count | Nunique) else None for name, a in checked}

    return Delayed(CollectLocal(inputs=(node,), origin=origin), finish)


def _checked(table: Table, aggregates: Mapping[str, Aggregation], verb: str) -> Aggregates:
    for name, aggregate in aggregates.items():
        if not isinstance(aggregate, Aggregation):
            raise TypeError(
                f"{verb}: {name}= takes an aggregate such as mr.sum('x'), not {aggregate!r:.80}"
            )
    table._require((a.column for a in aggregates.values() if a.column is not None), verb)
    return tuple(aggregates.items())
