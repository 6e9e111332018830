"""Predicate pushdown, which moves Table filters towards the sources and into the scans.

Each filter is split at its `&` operators into predicates, which move separately. Only predicates
that cannot raise are moved, because any other might fail on a row that a merge or an earlier filter
would have dropped. No predicate moves past a node that has more than one consumer.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from mrgraph.ir.arrange import Concat, Repartition
from mrgraph.ir.combine import Combine
from mrgraph.ir.expr import Call, Col, Expr
from mrgraph.ir.expr_analysis import columns_of, conjuncts, substitute
from mrgraph.ir.map import Filter, Map, Project, mapped
from mrgraph.ir.merge import LEFT, RIGHT, Merge
from mrgraph.ir.node import Node, Origin, count_uses, transform
from mrgraph.ir.scan import Scan
from mrgraph.ir.sort import Sort, TopK

# This limit keeps planning time linear, however long a chain of filters is.
_MAX_PUSHED_PREDICATES = 32


class _Predicate(NamedTuple):
    """One conjunct of a filter's condition, with the origin of that filter."""

    condition: Expr
    origin: Origin


def push_filters(sinks: Sequence[Node]) -> Sequence[Node]:
    """Returns the graph with each predicate applied as early as possible.

    A scan that uses predicates also gets the disjunction of its consumers' predicates, if every
    consumer has some. The filters still follow the scan, because it need not apply them exactly.
    """
    uses = count_uses(sinks)
    if not any(map(_filter_of, uses)):
        return sinks
    # The predicates that each of a node's consumers pushes towards the node.
    requested: dict[Node, list[list[_Predicate]]] = defaultdict(list)
    # The predicates that stop before each port of a node, and those that stop after the node.
    filters_before: dict[Node, list[list[_Predicate]]] = {}
    filters_after: dict[Node, list[_Predicate]] = {}
    for node in reversed(uses):
        incoming = requested[node][0] if uses[node] == 1 and requested[node] else []
        passed, filters_after[node] = _pass_through(node, incoming)
        filters_before[node] = []
        for source, predicates in zip(node.inputs, passed, strict=True):
            requested[source].append(predicates)
            filters_before[node].append(predicates if uses[source] > 1 else [])

    def rebuild(node: Node, original: Node) -> Node:
        if any(filters_before[original]):
            node = node.replace(
                inputs=tuple(map(_add_filters, node.inputs, filters_before[original]))
            )
        if _filter_of(node):
            node = node.inputs[0]
        elif isinstance(node, Scan) and node.source.uses_predicate:
            per_consumer = requested[original]
            if len(per_consumer) == uses[original] and all(per_consumer):
                disjunction = functools.reduce(operator.or_, map(_conjunction, per_consumer))
                node = node.replace(predicate=disjunction)
        return _add_filters(node, filters_after[original])

    return transform(sinks, rebuild)


def _filter_of(node: Node) -> Filter | None:
    step = node.steps[0] if isinstance(node, Map) else None
    return step if isinstance(step, Filter) else None


def _pass_through(
    node: Node, predicates: list[_Predicate]
) -> tuple[list[list[_Predicate]], list[_Predicate]]:
    """Returns the predicates to push to each input, and those that must stay after the node."""
    if step := _filter_of(node):
        pushed: list[_Predicate] = []
        remaining: list[_Predicate] = []
        for condition in conjuncts(step.condition):
            below_limit = len(pushed) + len(predicates) < _MAX_PUSHED_PREDICATES
            can_push = below_limit and _cannot_raise(condition)
            (pushed if can_push else remaining).append(_Predicate(condition, step.origin))
        return [pushed + predicates], remaining
    passed: list[list[_Predicate]] = [[] for _ in node.inputs]
    remaining = []
    for predicate in predicates:
        names = columns_of(predicate.condition)
        equivalents_by_port = {
            port: _input_equivalents(node, port, names) for port in range(len(node.inputs))
        }
        ports = [
            port
            for port, equivalents in equivalents_by_port.items()
            if names and len(equivalents) == len(names)
        ]
        for port in ports:
            condition = substitute(predicate.condition, equivalents_by_port[port])
            passed[port].append(predicate._replace(condition=condition))
        if not ports:
            remaining.append(predicate)
    return passed, remaining


def _input_equivalents(node: Node, port: int, names: frozenset[str]) -> Mapping[str, Expr]:
    """Maps each of `names` that can be filtered before the node to its column in one input."""
    unchanged = {name: Col(name=name) for name in names}
    match node:
        case Map(steps=(Project(outputs=outputs, keeps_others=keeps_others),)):
            projected = (unchanged if keeps_others else {}) | dict(outputs)
            return {name: projected[name] for name in names if isinstance(projected.get(name), Col)}
        case Combine(tabular=True, keys=keys):
            return {name: unchanged[name] for name in names if keys is None or name in keys}
        case Merge(outputs=outputs) if outputs and not node.keeps_unmatched(LEFT + RIGHT - port):
            return {n: Col(name=old) for n, side, old in outputs if side == port and n in names}
        case Sort() if not isinstance(node, TopK):
            return unchanged
        case Repartition(keys=keys) if keys:
            return unchanged
        case Concat():
            return unchanged
    return {}


def _cannot_raise(condition: Expr) -> bool:
    parts = count_uses([condition])
    return not any(part.definition.can_raise for part in parts if isinstance(part, Call))


def _conjunction(predicates: Sequence[_Predicate]) -> Expr:
    return functools.reduce(operator.and_, (predicate.condition for predicate in predicates))


def _add_filters(node: Node, predicates: Sequence[_Predicate]) -> Node:
    """Returns the node followed by one filter for each run of predicates with the same origin."""
    for origin, group in groupby(predicates, lambda predicate: predicate.origin):
        node = mapped(node, Filter(origin=origin, condition=_conjunction(list(group))))
    return node
