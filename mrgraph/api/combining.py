"""Checks the arguments of `Table.combine`, `aggregate` and the like, and builds their nodes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mrgraph.api.aggregates import checked_quantile
from mrgraph.api.arguments import check_callable, require_columns
from mrgraph.api.collection import Collection, check_step
from mrgraph.api.lazy import Delayed
from mrgraph.data.batch import Batch
from mrgraph.data.python_values import to_values
from mrgraph.ir.aggregates import Aggregation
from mrgraph.ir.combine import Aggregates, Combine, CombineAll
from mrgraph.ir.describe import Describe
from mrgraph.ir.node import Node, Origin, Partitioner, caller_origin
from mrgraph.ir.results import CollectLocal


def aggregation_origin(verb: str, keys: Sequence[str], aggregates: Mapping[str, Any]) -> Origin:
    """Returns an origin with the aggregates as they are written, since rewrites rename them."""
    lines = [f"by {', '.join(keys)}" * bool(keys)]
    lines += [f"{n} = {a.label()}" for n, a in aggregates.items() if isinstance(a, Aggregation)]
    return caller_origin(verb, "\n".join(line.replace("\n", r"\n") for line in lines))


def combine_node(
    table: Collection[Any],
    keys: tuple[str, ...] | None,
    aggregates: Mapping[str, Aggregation],
    partitioner: Partitioner | None,
    origin: Origin,
) -> Node:
    """Returns the node that aggregates a Table by `keys`, or by all columns if `keys` is None."""
    verb = origin.verb
    check_callable(verb, partitioner=partitioner)
    if clashes := [name for name in aggregates if name in (keys or ())]:
        raise ValueError(f"{verb}: {clashes[0]!r} names both a key and an aggregate")
    return Combine(
        inputs=(table._node,),
        origin=origin,
        keys=keys,
        aggregates=_check_aggregates(table, aggregates, verb),
        tabular=True,
        partitioner=partitioner,
    )


def aggregate_table(
    table: Collection[Any], aggregates: Mapping[str, Aggregation]
) -> Delayed[dict[str, Any]]:
    """Returns a lazy dict of the aggregates over all rows of a Table."""
    if not aggregates:
        raise TypeError("aggregate needs one or more aggregates, such as total=mr.sum('x')")
    checked = _check_aggregates(table, aggregates, "aggregate")
    origin = aggregation_origin("aggregate", (), aggregates)
    node = CombineAll(inputs=(table._node,), origin=origin, aggregates=checked, tabular=True)
    check_step(node, table)  # This raises for a column of the wrong type.

    def finish(batches: list[Batch]) -> dict[str, Any]:
        for batch in batches:
            if batch.rows:
                return {name: to_values(name, batch[name])[0] for name, _ in checked}
        return {name: a.empty_result for name, a in checked}

    return Delayed(CollectLocal(inputs=(node,), origin=origin), finish)


def describe_node(table: Collection[Any], percentiles: float | Sequence[float] | None) -> Node:
    """Returns the node that summarizes every column of a Table."""
    if not isinstance(percentiles, Iterable):
        percentiles = () if percentiles is None else (percentiles,)
    distinct = tuple(sorted({checked_quantile(q) for q in percentiles}))
    return Describe(inputs=(table._node,), origin=caller_origin("describe"), percentiles=distinct)


def _check_aggregates(
    table: Collection[Any], aggregates: Mapping[str, Aggregation], verb: str
) -> Aggregates:
    """Checks the aggregates and their column names, and returns `(name, aggregate)` pairs."""
    for name, aggregate in aggregates.items():
        if not isinstance(aggregate, Aggregation):
            raise TypeError(
                f"{verb}: {name}= takes an aggregate such as mr.sum('x'), not {aggregate!r:.80}"
            )
    names = (name for aggregate in aggregates.values() for name in aggregate.columns)
    require_columns(table._names, names, verb)
    return tuple(aggregates.items())
