"""Aggregates one side of an inner merge in part, where an aggregation of its columns follows.

Rows that agree in every column but the aggregated ones match the same rows and end in the same
group, so one row of partial results can stand for them all. The rewrite applies where a sample
shows that each batch would shrink, because its keys are few or come in runs.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mrgraph.functions.values import is_numeric
from mrgraph.ir.aggregates import Aggregation, Builtin
from mrgraph.ir.combine import Combine, PartialCombine
from mrgraph.ir.expr import Col, Expr
from mrgraph.ir.map import Map, Project, mapped
from mrgraph.ir.merge import SIDES, Merge
from mrgraph.ir.node import Node, columns_by_node, count_uses, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.cardinality import Estimate, estimate_nodes
from mrgraph.lowering.rewrites.lineage import Schemas, copied_columns

MIN_SIDE_ROWS = 100_000
_MAX_FEW_GROUPS = 4096
_MIN_RUN_LENGTH = 2
# The aggregate that finishes each partial one. A mean is split into a sum and a count.
_FINISHED_BY = {"count": "sum", "sum": "sum", "min": "min", "max": "max"}


class _Route(NamedTuple):
    """The way from an aggregation down to the side that is aggregated first."""

    # The input to take at each node, starting with the one that feeds the aggregation.
    ports: tuple[int, ...]
    # The side's columns that are needed as they are, and its name for each aggregated column.
    keys: tuple[str, ...]
    values: Mapping[str, str]


def combine_before_joins(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    uses = count_uses(sinks)
    combines = [node for node in uses if isinstance(node, Combine) and node.tabular and node.keys]
    if not combines or not context.samples:
        return sinks
    estimates, schemas = estimate_nodes(sinks, context), Schemas()
    routes: dict[Node, _Route | None] = {
        node: _find_route(node, uses, estimates) for node in combines if _can_split(node, schemas)
    }

    def rebuild(node: Node, original: Node) -> Node:
        route = routes.get(original)
        return _split(node, route) if route and isinstance(node, Combine) else node

    return transform(sinks, rebuild) if any(routes.values()) else sinks


def _can_split(combine: Combine, schemas: Schemas) -> bool:
    schema = schemas(combine.inputs[0])
    return schema is not None and all(
        isinstance(aggregate, Builtin)
        and (
            aggregate.function in _FINISHED_BY
            or (aggregate.function == "mean" and is_numeric(schema.field(aggregate.column)))
        )
        for _, aggregate in combine.aggregates
    )


def _find_route(
    combine: Combine, uses: Mapping[Node, int], estimates: Mapping[Node, Estimate]
) -> _Route | None:
    """Follows the aggregated columns down through merges, to the lowest side that would shrink."""
    values = {name: name for _, aggregate in combine.aggregates for name in aggregate.columns}
    node, keys, best = combine.inputs[0], [*(combine.keys or ())], None
    ports: tuple[int, ...] = ()
    while uses[node] == 1:
        match node:
            case Map(steps=(Project(keeps_others=False) as step,)):
                names = copied_columns(step, dict(step.outputs))
                if len(names) < len(step.outputs):
                    break
                port = 0
            case Merge(how="inner", within=None, where=None, outputs=outputs) if outputs:
                port = max(SIDES, key=lambda side: estimates[node.inputs[side]].rows)
                names = {new: old for new, side, old in outputs if side == port}
            case _:
                break
        if not names.keys() >= set(values.values()):
            break
        values = {name: names[current] for name, current in values.items()}
        keys = [names[key] for key in keys if key in names]
        is_side = isinstance(node, Merge)
        keys += node.keys[port] if isinstance(node, Merge) else ()
        node, ports = node.inputs[port], (*ports, port)
        distinct_keys = tuple(dict.fromkeys(keys))
        if is_side and _would_shrink(estimates[node], distinct_keys):
            best = _Route(ports, distinct_keys, values)
    return best


def _would_shrink(side: Estimate, names: Sequence[str]) -> bool:
    keys = list(map(side.key, names))
    are_few = math.prod(key.distinct for key in keys) <= _MAX_FEW_GROUPS
    has_runs = len(keys) == 1 and keys[0].run_length >= _MIN_RUN_LENGTH
    return side.rows >= MIN_SIDE_ROWS and (are_few or has_runs)


def _split(combine: Combine, route: _Route) -> Node:
    """Returns the aggregation of partial results that are computed at the end of the route."""
    chain = [combine.inputs[0]]
    for port in route.ports:
        chain.append(chain[-1].inputs[port])
    # With more primes than any column there has, the new names cannot be taken.
    columns = columns_by_node([combine])
    taken = [name for node in (combine, *chain) for name in columns[node] or ()]
    primes = max((name.count("'") + 1 for name in taken if name.startswith("partial ")), default=0)
    inputs: dict[str, Expr] = {name: Col(name=name) for name in route.keys}
    partials: dict[str, Aggregation] = {}
    finals: dict[str, Aggregation] = {}
    results: dict[str, Expr] = {name: Col(name=name) for name in combine.keys or ()}

    def finished(function: str, column: str | None, as_float: bool = False) -> Expr:
        name = f"partial {function}{' of floats' * as_float}({column or ''})"
        name += "'" * primes
        if column is not None:
            inputs[name] = Col(name=column).cast(float) if as_float else Col(name=column)
        partials[name] = Builtin(function=function, column=None if column is None else name)
        finals[name] = Builtin(function=_FINISHED_BY[function], column=name)
        return Col(name=name)

    for name, aggregate in combine.aggregates:
        assert isinstance(aggregate, Builtin)
        column = None if aggregate.column is None else route.values[str(aggregate.column)]
        if aggregate.function == "mean":
            results[name] = finished("sum", column, as_float=True) / finished("count", column)
        else:
            results[name] = finished(aggregate.function, column)

    def projected(node: Node, outputs: Mapping[str, Expr]) -> Node:
        pairs = tuple(outputs.items())
        return mapped(node, Project(origin=combine.origin, outputs=pairs, keeps_others=False))

    node: Node = PartialCombine(
        inputs=(projected(chain.pop(), inputs),),
        origin=combine.origin,
        keys=route.keys,
        aggregates=tuple(partials.items()),
    )
    available = set(route.keys)
    for consumer, port in zip(reversed(chain), reversed(route.ports), strict=True):
        if isinstance(consumer, Merge):
            kept = [o for o in consumer.outputs or () if o[1] != port or o[2] in available]
            sides = (node, consumer.inputs[1]) if port == 0 else (consumer.inputs[0], node)
            outputs = (*kept, *((name, port, name) for name in partials))
            node, available = consumer.replace(inputs=sides, outputs=outputs), {o[0] for o in kept}
        else:
            assert isinstance(consumer, Map) and isinstance(consumer.steps[0], Project)
            step = consumer.steps[0]
            copied = copied_columns(step, dict(step.outputs))
            names = {new: old for new, old in copied.items() if old in available}
            carried = {
                new: Col(name=old) for new, old in (names | {n: n for n in partials}).items()
            }
            node, available = projected(node, carried), set(names)
    return projected(combine.replace(inputs=(node,), aggregates=tuple(finals.items())), results)
