"""Finds and replaces the constants of a graph that `structure_digest` leaves out.

They are the parts of expressions, and parameters such as the duration of a band join.
"""

import dataclasses
import datetime
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from mrgraph.ir.arrange import Concat, Sample, Unify
from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.ir.identity import parameter_names
from mrgraph.ir.map import Map, MapPartitions
from mrgraph.ir.node import Node, fold_graph, post_order
from mrgraph.ir.persist import Persisted
from mrgraph.ir.scan import Scan
from mrgraph.ir.sources import FromLocal, FromLocalTable

_NOT_SHUFFLING = (Map, MapPartitions, Sample, Unify, Concat)


def constants_by_node(sinks: Sequence[Node]) -> dict[Node, list[Any]]:
    """Returns the constants that must be the same on all ranks, for each node that has some.

    Maps over a rank's own rows are left out, since their constants may be that rank's own too.
    """
    own = nodes_with_own_rows(sinks)
    shared = (n for n in post_order(sinks) if n not in own and not isinstance(n, Scan))
    return {node: values for node in shared if (values := _constants_of(node))}


def nodes_with_own_rows(sinks: Sequence[Node]) -> set[Node]:
    """Returns the nodes whose rows come from each rank's own data, with no shuffle since."""
    own: set[Node] = set()
    for node in post_order(sinks):
        if (
            isinstance(node, FromLocal | FromLocalTable)
            or (isinstance(node, Persisted) and node.handle.has_own_rows)
            or (isinstance(node, _NOT_SHUFFLING) and own.issuperset(node.inputs))
        ):
            own.add(node)
    return own


def with_constants(node: Node, constants: Sequence[Any]) -> Node:
    """Returns the node with other constants, which are in the order of `constants_by_node`."""
    remaining = iter(constants)
    replaced: Node = _replaced(node, lambda _: next(remaining))
    return replaced


def _constants_of(node: Node) -> list[Any]:
    constants = []

    def collect(value: Any) -> Any:
        constants.append(value)
        return value

    _replaced(node, collect)
    return constants


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Calls `replace` on each constant under `value`. Parts that do not change are not copied."""
    if isinstance(value, Expr):
        return fold_graph([value], lambda *parts: _replaced_part(replace, *parts))[value]
    if isinstance(value, datetime.timedelta | Decimal):
        return replace(value)
    if type(value) is tuple:
        members = tuple(_replaced(member, replace) for member in value)
        return value if all(map(operator.is_, members, value)) else members
    cls: type = type(value)
    fields = {name: getattr(value, name) for name in parameter_names(cls) or ()}
    return _with_fields(value, **{name: _replaced(old, replace) for name, old in fields.items()})


def _replaced_part(replace: Callable[[Any], Any], part: Expr, *arguments: Expr) -> Any:
    if isinstance(part, Lit):
        return _with_fields(part, value=replace(part.value))
    if isinstance(part, Col):
        return _with_fields(part, name=replace(part.name))
    assert isinstance(part, Call)
    # The values of `isin` often come from a set, and their order does not matter.
    options = tuple(sorted(part.options, key=repr)) if part.function == "isin" else part.options
    function, new_options = replace(part.function), replace(options)
    if new_options is options and all(map(operator.is_, arguments, part.arguments)):
        return part
    return dataclasses.replace(part, function=function, arguments=arguments, options=new_options)


def _with_fields(value: Any, /, **fields: Any) -> Any:
    changes = {name: new for name, new in fields.items() if new is not getattr(value, name)}
    return dataclasses.replace(value, **changes) if changes else value
