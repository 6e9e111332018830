"""Predicate pushdown, which moves Table filters towards the sources and into the scans.

Each filter is split at its `&` operators into predicates, which move separately. Only predicates
that cannot raise are moved, because any other might fail on a row that a merge or an earlier filter
would have dropped. No predicate moves past a node that has more than one consumer.

A predicate on a merge's key goes to both sides. One that reads both sides stays after the merge,
and each side gets whatever the predicate implies about that side's own columns.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from mrgraph.ir.combine import Combine, PartialCombine
from mrgraph.ir.expr import Call, Col, Expr, call
from mrgraph.ir.expr_analysis import can_raise, columns_of, conjuncts, substitute
from mrgraph.ir.map import Filter, Map, mapped
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, Origin, count_uses, post_order, transform
from mrgraph.ir.scan import Scan
from mrgraph.ir.window import Window, WindowAggregate
from mrgraph.lowering.rewrites.lineage import Schemas, equal_key_columns, filterable_columns

# This limit keeps planning time linear, however long a chain of filters is.
_MAX_PUSHED_PREDICATES = 32
_GROUPING = Combine | PartialCombine | Window | WindowAggregate
# These functions give equal results for equal keys, such as 0.0 and -0.0.
_COMPARING = frozenset(("==", "!=", "<", "<=", ">", ">=", "isin", "is_null", "&", "|", "invert"))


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
    schemas = Schemas()
    # The predicates that each of a node's consumers pushes towards the node.
    requested: dict[Node, list[list[_Predicate]]] = defaultdict(list)
    # The predicates that stop before each port of a node, and those that stop after the node.
    filters_before: dict[Node, list[list[_Predicate]]] = {}
    filters_after: dict[Node, list[_Predicate]] = {}
    for node in reversed(uses):
        incoming = requested[node][0] if uses[node] == 1 and requested[node] else []
        passed, filters_after[node] = _pass_through(node, incoming, schemas)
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
        # Unfinished rows are known by their numbers, which skipping rows would change.
        elif isinstance(node, Scan) and node.source.uses_predicate and node.unfinished is None:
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
    node: Node, predicates: list[_Predicate], schemas: Schemas
) -> tuple[list[list[_Predicate]], list[_Predicate]]:
    """Returns the predicates to push to each input, and those that must stay after the node."""
    if step := _filter_of(node):
        pushed: list[_Predicate] = []
        remaining: list[_Predicate] = []
        for condition in conjuncts(step.condition):
            below_limit = len(pushed) + len(predicates) < _MAX_PUSHED_PREDICATES
            can_push = below_limit and not can_raise(condition, lambda: schemas(node))
            (pushed if can_push else remaining).append(_Predicate(condition, step.origin))
        return [pushed + predicates], remaining
    passed: list[list[_Predicate]] = [[] for _ in node.inputs]
    remaining = []
    for predicate in predicates:
        names, is_applied = columns_of(predicate.condition), False
        if isinstance(node, _GROUPING) and _may_split_groups(predicate.condition, schemas(node)):
            remaining.append(predicate)
            continue
        for port, requests in enumerate(passed):
            columns = filterable_columns(node, port, names)
            if names and len(columns) == len(names):
                requests.append(
                    predicate._replace(condition=_renamed(predicate.condition, columns))
                )
                is_applied = True
            elif isinstance(node, Merge) and len(requests) < _MAX_PUSHED_PREDICATES:
                columns = {**_equal_keys(node, port, names, schemas), **columns}
                if (implied := _implied(predicate.condition, columns.keys())) is not None:
                    requests.append(predicate._replace(condition=_renamed(implied, columns)))
        if not is_applied:
            remaining.append(predicate)
    return passed, remaining


def _may_split_groups(condition: Expr, schema: pa.Schema | None) -> bool:
    """Returns whether the condition could tell apart two rows whose keys are equal."""
    calls = (part for part in post_order([condition]) if isinstance(part, Call))
    if all(part.function in _COMPARING for part in calls):
        return False
    return schema is None or any(
        _has_distinct_equals(schema.field(name).type) for name in columns_of(condition)
    )


def _has_distinct_equals(type: pa.DataType) -> bool:
    """Returns whether equal values of the type may differ, as a float's two zeros do."""
    return bool(pa.types.is_floating(type) or type.num_fields)


def _renamed(condition: Expr, names: Mapping[str, str]) -> Expr:
    return substitute(condition, {new: Col(name=old) for new, old in names.items()})


def _equal_keys(
    merge: Merge, port: int, names: Collection[str], schemas: Schemas
) -> Mapping[str, str]:
    """Returns `equal_key_columns`, for the keys whose equal values no condition can tell apart."""
    if not (partners := equal_key_columns(merge, port, names)):
        return {}
    output, side = schemas(merge), schemas(merge.inputs[port])
    if output is None or side is None:
        return {}
    return {
        new: old
        for new, old in partners.items()
        if (type := side.field(old).type) == output.field(new).type
        and not _has_distinct_equals(type)
    }


def _implied(condition: Expr, names: Collection[str]) -> Expr | None:
    """Returns a condition on only these columns that every row passing `condition` meets, if any.

    For example, `(a & x) | (b & y)` implies `a | b`.
    """

    def operands(part: Expr) -> tuple[Expr, ...]:
        return part.arguments if isinstance(part, Call) and part.function in ("&", "|") else ()

    implied: dict[Expr, Expr | None] = {}
    for part in post_order([condition], operands):
        if not (isinstance(part, Call) and operands(part)):
            read = columns_of(part)
            implied[part] = part if read and read.issubset(names) else None
            continue
        known = [term for operand in part.arguments if (term := implied[operand]) is not None]
        if len(known) == len(part.arguments):
            implied[part] = call(part.function, *known)
        else:
            implied[part] = known[0] if known and part.function == "&" else None
    return implied[condition]


def _conjunction(predicates: Sequence[_Predicate]) -> Expr:
    return functools.reduce(operator.and_, (predicate.condition for predicate in predicates))


def _add_filters(node: Node, predicates: Sequence[_Predicate]) -> Node:
    """Returns the node followed by one filter for each run of predicates with the same origin."""
    for origin, group in groupby(predicates, lambda predicate: predicate.origin):
        node = mapped(node, Filter(origin=origin, condition=_conjunction(list(group))))
    return node
