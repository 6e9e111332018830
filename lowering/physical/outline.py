"""A graph or a plan as plain data, for text, pictures and run records.

An outline holds no function and no data, so keeping one keeps nothing else alive.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.node import Node, post_order
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import GridLink, Op
from mrgraph.lowering.physical.plan import Plan


class Vertex(NamedTuple):
    label: str
    # The node's or operator's class name, and the name of its verb's module.
    kind: str
    verb: str
    inputs: tuple[int, ...]
    place: str
    superstep: int | None = None
    # An exchange's purpose.
    exchange: str | None = None
    links: tuple[GridLink, ...] = ()


class Outline(NamedTuple):
    # Each after its inputs. In a plan, the index is the operator's number.
    vertices: tuple[Vertex, ...]
    # Plans only.
    ranks: int | None = None
    costs: tuple[StepCost, ...] = ()


def _kind(vertex: Node | Op) -> tuple[str, str]:
    return vertex.kind, type(vertex).__module__.rpartition(".")[2]


def outline_graph(sinks: Sequence[Node]) -> Outline:
    numbers = {node: number for number, node in enumerate(post_order(sinks))}
    return Outline(
        tuple(
            Vertex(node.label(), *_kind(node), tuple(map(numbers.__getitem__, node.inputs)), place)
            for node in numbers
            for place in [node.origin.place]
        )
    )


def outline_plan(plan: Plan) -> Outline:
    numbers = {op: number for number, op in enumerate(plan.ops())}
    vertices = tuple(
        Vertex(
            op.label(),
            *_kind(op),
            inputs=tuple(numbers[source] for source in plan.inputs[op]),
            place=op.origin.place,
            superstep=number,
            exchange=op.purpose if isinstance(op, Exchange) else None,
            links=op.grid_links(),
        )
        for number, superstep in enumerate(plan.supersteps)
        for op in superstep.ops
    )
    return Outline(vertices, plan.ranks, tuple(step.cost for step in plan.supersteps))


def statistics_operators(outline: Outline) -> set[int]:
    """Surveys, and the operators that only ask or answer them: all that is off the data's path."""
    vertices = outline.vertices
    consumers: list[list[int]] = [[] for _ in vertices]
    for number, vertex in enumerate(vertices):
        for source in vertex.inputs:
            consumers[source].append(number)
    surveys = {number for number, vertex in enumerate(vertices) if vertex.exchange == "statistics"}

    def aside(number: int) -> bool:
        vertex = vertices[number]
        data = [source for source in vertex.inputs if source not in surveys]
        if not consumers[number]:
            return bool(vertex.inputs) and not data
        # Rows may end in an operator that stores or sums them, and it then only reports.
        last_reader = any(len(consumers[source]) == 1 for source in data)
        return surveys.issuperset(consumers[number]) and not last_reader and vertex.kind != "Store"

    return surveys | set(filter(aside, range(len(vertices))))
