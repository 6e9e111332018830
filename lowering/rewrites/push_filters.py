"""Moves the terms of Table filters towards the sources, and into the readers.

Only terms that cannot raise move: any other might meet a row that a merge or an earlier filter
would have dropped. No term passes a node that something else reads too.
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

# Keeps planning linear, however long a chain of filters is.
_MAX_MOVING = 32


class _Term(NamedTuple):
    condition: Expr
    origin: Origin


def push_filters(sinks: Sequence[Node]) -> Sequence[Node]:
    uses = count_uses(sinks)
    if not any(map(_filter_of, uses)):
        return sinks
    # The terms that each reader wants of a node; and those that stop at a port, or after a node.
    asked: dict[Node, list[list[_Term]]] = defaultdict(list)
    before: dict[Node, list[list[_Term]]] = {}
    after: dict[Node, list[_Term]] = {}
    for node in reversed(uses):
        arrived = asked[node][0] if uses[node] == 1 and asked[node] else []
        passed, after[node] = _pass_through(node, arrived)
        before[node] = []
        for source, terms in zip(node.inputs, passed, strict=True):
            asked[source].append(terms)
            before[node].append(terms if uses[source] > 1 else [])

    def rebuild(node: Node, original: Node) -> Node:
        if any(before[original]):
            node = node.replace(inputs=tuple(map(_filtered, node.inputs, before[original])))
        if _filter_of(node):
            node = node.inputs[0]
        elif isinstance(node, Scan) and node.source.uses_predicate:
            wishes = asked[original]
            if len(wishes) == uses[original] and all(wishes):
                either = functools.reduce(operator.or_, map(_all_of, wishes))
                node = node.replace(predicate=either)
        return _filtered(node, after[original])

    return transform(sinks, rebuild)


def _filter_of(node: Node) -> Filter | None:
    step = node.steps[0] if isinstance(node, Map) else None
    return step if isinstance(step, Filter) else None


def _pass_through(node: Node, terms: list[_Term]) -> tuple[list[list[_Term]], list[_Term]]:
    """The terms for each input, and those that stay."""
    if step := _filter_of(node):
        moving: list[_Term] = []
        staying: list[_Term] = []
        for condition in conjuncts(step.condition):
            moves = len(moving) + len(terms) < _MAX_MOVING and _cannot_raise(condition)
            (moving if moves else staying).append(_Term(condition, step.origin))
        return [moving + terms], staying
    passed: list[list[_Term]] = [[] for _ in node.inputs]
    staying = []
    for term in terms:
        names = columns_of(term.condition)
        sources = {port: _sources(node, port, names) for port in range(len(node.inputs))}
        ports = [port for port, found in sources.items() if names and len(found) == len(names)]
        for port in ports:
            passed[port].append(term._replace(condition=substitute(term.condition, sources[port])))
        if not ports:
            staying.append(term)
    return passed, staying


def _sources(node: Node, port: int, names: frozenset[str]) -> Mapping[str, Expr]:
    """Those of the node's columns that can as well be tested on one input, as they are there."""
    same = {name: Col(name=name) for name in names}
    match node:
        case Map(steps=(Project(outputs=outputs, keeps_others=keeps_others),)):
            made = (same if keeps_others else {}) | dict(outputs)
            return {name: made[name] for name in names if isinstance(made.get(name), Col)}
        case Combine(tabular=True, keys=keys):
            return {name: same[name] for name in names if keys is None or name in keys}
        case Merge(outputs=outputs) if outputs and not node.keeps_unmatched(LEFT + RIGHT - port):
            return {n: Col(name=old) for n, side, old in outputs if side == port and n in names}
        case Sort() if not isinstance(node, TopK):
            return same
        case Repartition(keys=keys) if keys:
            return same
        case Concat():
            return same
    return {}


def _cannot_raise(condition: Expr) -> bool:
    parts = count_uses([condition])
    return not any(part.definition.can_raise for part in parts if isinstance(part, Call))


def _all_of(terms: Sequence[_Term]) -> Expr:
    return functools.reduce(operator.and_, (term.condition for term in terms))


def _filtered(node: Node, terms: Sequence[_Term]) -> Node:
    for origin, together in groupby(terms, lambda term: term.origin):
        node = mapped(node, Filter(origin=origin, condition=_all_of(list(together))))
    return node
