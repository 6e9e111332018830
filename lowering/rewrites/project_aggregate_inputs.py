"""A rewrite that computes the expressions of aggregates in a projection ahead of them.

It runs first, so that later rewrites and the operators see only aggregates of plain columns.
"""

from collections.abc import Sequence

from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.expr import Col, Expr
from mrgraph.ir.map import Project, mapped
from mrgraph.ir.node import Node, post_order, transform


def project_aggregate_inputs(sinks: Sequence[Node]) -> Sequence[Node]:
    if not any(map(_has_expressions, post_order(sinks))):
        return sinks
    return transform(sinks, lambda node, _: _projected(node) if _has_expressions(node) else node)


def _has_expressions(node: Node) -> bool:
    return isinstance(node, Combine | CombineAll) and any(
        isinstance(argument, Expr) for _, a in node.aggregates for argument in a.arguments
    )


def _projected(node: Node) -> Node:
    """Returns the aggregation over a projection of its keys and its aggregates' arguments.

    A computed column is named after the aggregate. The text of its expression would not do, because
    a constant such as the present time may differ between ranks.
    """
    assert isinstance(node, Combine | CombineAll)
    keys = node.keys or () if isinstance(node, Combine) else ()
    plain = [x for _, a in node.aggregates for x in a.arguments if isinstance(x, str)]
    outputs: dict[str, Expr] = {name: Col(name=name) for name in (*keys, *plain)}
    names_by_id: dict[int, str] = {}

    def column_for(argument: str | Expr, name: str) -> str:
        if isinstance(argument, str):
            return argument
        if id(argument) not in names_by_id:
            while name in outputs:
                name += "'"
            names_by_id[id(argument)], outputs[name] = name, argument
        return names_by_id[id(argument)]

    aggregates = tuple(
        (name, a.with_arguments(*(column_for(x, f"input of {name}") for x in a.arguments)))
        for name, a in node.aggregates
    )
    step = Project(origin=node.origin, outputs=tuple(outputs.items()), keeps_others=False)
    return node.replace(inputs=(mapped(node.inputs[0], step),), aggregates=aggregates)
