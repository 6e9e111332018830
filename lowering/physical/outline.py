"""Outlines: descriptions of a graph or a plan as plain data, for text, pictures and run records.

An outline refers to no user function and no rows, so keeping one does not keep them in memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.node import Node, post_order
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import GridLink, Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.unknown_work import unknown_work


class Vertex(NamedTuple):
    """One logical node or physical operator. The field names are keys in stored run records."""

    label: str
    # The class name of the node or operator, and the name of the module that defines the class,
    # such as "map" or "sort".
    kind: str
    verb: str
    # The indexes of its inputs in `Outline.vertices`.
    inputs: tuple[int, ...]
    # The file and line of the user's call that created it.
    place: str
    superstep: int | None = None
    # The purpose of an exchange, or None for any other vertex.
    exchange: str | None = None
    links: tuple[GridLink, ...] = ()
    # The names of the Python functions that it calls, whose time the predicted costs leave out.
    unknown_work: tuple[str, ...] = ()


class Outline(NamedTuple):
    """The vertices of a logical graph or a physical plan."""

    # Each vertex comes after its inputs. In a plan, a vertex's index is the operator's number.
    vertices: tuple[Vertex, ...]
    # Only a plan has a number of ranks and a predicted cost for each superstep.
    ranks: int | None = None
    costs: tuple[StepCost, ...] = ()

    def unknown_work(self, superstep: int | None = None) -> tuple[str, ...]:
        """Returns the functions on which the time of a superstep, or of the plan, depends."""
        vertices = (v for v in self.vertices if superstep in (None, v.superstep))
        return tuple(dict.fromkeys(name for vertex in vertices for name in vertex.unknown_work))


def _kind_and_verb(vertex: Node | Op) -> tuple[str, str]:
    return vertex.kind, type(vertex).__module__.rpartition(".")[2]


def outline_graph(sinks: Sequence[Node]) -> Outline:
    numbers = {node: number for number, node in enumerate(post_order(sinks))}
    return Outline(
        tuple(
            Vertex(
                node.label(),
                *_kind_and_verb(node),
                tuple(map(numbers.__getitem__, node.inputs)),
                place,
            )
            for node in numbers
            for place in [node.origin.place]
        )
    )


def outline_plan(plan: Plan) -> Outline:
    numbers = {op: number for number, op in enumerate(plan.ops())}
    vertices = tuple(
        Vertex(
            op.label(),
            *_kind_and_verb(op),
            inputs=tuple(numbers[source] for source in plan.inputs[op]),
            place=op.origin.place,
            superstep=number,
            exchange=op.purpose if isinstance(op, Exchange) else None,
            links=op.grid_links(),
            unknown_work=unknown_work(op),
        )
        for number, superstep in enumerate(plan.supersteps)
        for op in superstep.ops
    )
    return Outline(vertices, plan.ranks, tuple(step.cost for step in plan.supersteps))


def statistics_operators(outline: Outline) -> set[int]:
    """Returns the indexes of the vertices that handle only runtime statistics, and no data.

    These are the statistics exchanges, and the operators that exist only to feed or to read them.
    """
    vertices = outline.vertices
    consumers: list[list[int]] = [[] for _ in vertices]
    for number, vertex in enumerate(vertices):
        for source in vertex.inputs:
            consumers[source].append(number)
    exchanges = {
        number for number, vertex in enumerate(vertices) if vertex.exchange == "statistics"
    }

    def is_statistics_only(number: int) -> bool:
        vertex = vertices[number]
        data_inputs = [source for source in vertex.inputs if source not in exchanges]
        if not consumers[number]:
            return bool(vertex.inputs) and not data_inputs
        # An operator that stores or sums rows may output only statistics. It is still on the data
        # path, because the rows end there.
        is_sole_reader = any(len(consumers[source]) == 1 for source in data_inputs)
        return (
            exchanges.issuperset(consumers[number])
            and not is_sole_reader
            and vertex.kind != "Store"
        )

    return exchanges | set(filter(is_statistics_only, range(len(vertices))))
