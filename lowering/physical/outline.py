"""Outlines: descriptions of a graph or a plan as plain data, for text, pictures and run records.

An outline refers to no user function and no rows, so keeping one does not keep them in memory.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from mrgraph.ir.map import FunctionStep, Step
from mrgraph.ir.node import Node, Origin, post_order
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import GridLink, Op
from mrgraph.lowering.physical.plan import Plan
from mrgraph.lowering.physical.unknown_work import unknown_work


class Part(NamedTuple):
    """One step of a map, or the whole of any other operator. The field names are stored too."""

    label: str
    kind: str
    # The index in `Outline.calls` of the call that it belongs to.
    call: int
    # Whether it calls Python code of the user's.
    calls_python: bool
    # The indexes of its functions among those that the compiler is given.
    functions: tuple[int, ...]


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
    parts: tuple[Part, ...] = ()


class Outline(NamedTuple):
    """The vertices of a logical graph or a physical plan."""

    # Each vertex comes after its inputs. In a plan, a vertex's index is the operator's number.
    vertices: tuple[Vertex, ...]
    # Only a plan has a number of ranks and a predicted cost for each superstep.
    ranks: int | None = None
    costs: tuple[StepCost, ...] = ()
    # The user's calls that built a plan's graph, including those that no operator belongs to. The
    # records of release 0.1.0 have no calls, and their vertices have no parts.
    calls: tuple[Origin, ...] = ()

    def unknown_work(self, superstep: int | None = None) -> tuple[str, ...]:
        """Returns the functions on which the time of a superstep, or of the plan, depends."""
        vertices = (v for v in self.vertices if superstep in (None, v.superstep))
        return tuple(dict.fromkeys(name for vertex in vertices for name in vertex.unknown_work))


def _module_name(vertex: Node | Op) -> str:
    return type(vertex).__module__.rpartition(".")[2]


def outline_graph(sinks: Sequence[Node]) -> Outline:
    numbers = {node: number for number, node in enumerate(post_order(sinks))}
    return Outline(
        tuple(
            Vertex(
                node.label(),
                node.kind,
                _module_name(node),
                tuple(map(numbers.__getitem__, node.inputs)),
                place,
            )
            for node in numbers
            for place in [node.origin.place]
        )
    )


def outline_plan(plan: Plan, written: Sequence[Node], functions: Iterable[Hashable]) -> Outline:
    """Returns the outline of the plan of a graph, whose sinks before any rewrite are `written`.

    `functions` has `(id(function), origin)` for each function that the compiler is given.
    """
    # Two calls on one line have equal origins, so origins are told apart by identity.
    calls = list({id(node.origin): node.origin for node in post_order(written)}.values())
    call_numbers = {id(origin): number for number, origin in enumerate(calls)}
    function_numbers = {key: number for number, key in enumerate(functions)}

    def part(of: Op | Step, kind: str, calls_python: bool, own: Sequence[object]) -> Part:
        origin = of.origin
        if (call := call_numbers.setdefault(id(origin), len(calls))) == len(calls):
            calls.append(origin)
        keys = [(id(fn), origin) for fn in own] if own and function_numbers else ()
        found = [function_numbers[key] for key in keys if key in function_numbers] if keys else ()
        return Part(of.label(), kind, call, calls_python, tuple(found))

    numbers: dict[Op, int] = {}
    vertices = []
    for superstep, (ops, _) in enumerate(plan.supersteps):
        for op in ops:
            numbers[op], unknown, parts = len(numbers), unknown_work(op), []
            for step in op.fused_steps():
                own = [step.fn] if isinstance(step, FunctionStep) else []
                parts.append(part(step, type(step).__name__, bool(own), own))
            parts = parts or [part(op, op.kind, bool(unknown), op.fold_functions())]
            vertices.append(
                Vertex(
                    "\n".join([each.label for each in parts]),
                    op.kind,
                    _module_name(op),
                    tuple([numbers[source] for source in plan.inputs[op]]),
                    op.origin.place,
                    superstep,
                    op.purpose if isinstance(op, Exchange) else None,
                    op.grid_links(),
                    unknown,
                    tuple(parts),
                )
            )
    costs = tuple(step.cost for step in plan.supersteps)
    return Outline(tuple(vertices), plan.ranks, costs, tuple(calls))
