"""Formats the outline of a logical graph or a physical plan as text, for `explain`."""

from collections.abc import Iterable

from mrgraph.ir.node import Origin
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.outline import Outline
from mrgraph.report.units import counted, duration, printable, size


def cost_text(cost: StepCost) -> str:
    """Formats a superstep's cost in BSP's terms: w is the work, and h is the bytes moved."""
    return f"w = {duration(cost.work)}, h = {size(cost.bytes)}, predicted {duration(cost.seconds)}"


def outline_text(outline: Outline) -> str:
    """Returns one line for each operator, and a further line for each fused step or detail."""
    lines, superstep = [], None
    if outline.ranks:
        total = duration(sum(cost.seconds for cost in outline.costs))
        steps = counted(len(outline.costs), "superstep")
        lines.append(f"{steps} on {counted(outline.ranks, 'rank')}, predicted {total}")
    width = len(f"#{len(outline.vertices) - 1}") + (2 if outline.ranks else 0)
    for number, vertex in enumerate(outline.vertices):
        if vertex.superstep is not None and vertex.superstep != superstep:
            superstep = vertex.superstep
            lines += ["", f"superstep {superstep + 1}: {cost_text(outline.costs[superstep])}"]
        first, *rest = map(printable, vertex.label.split("\n"))
        sources = "  <- " + ", ".join(f"#{n}" for n in vertex.inputs) if vertex.inputs else ""
        lines.append(f"{f'#{number}':>{width}} {first}{sources}")
        lines += [f"{'|':>{width}} {line}" for line in rest]
    return "\n".join(lines)


def obstacles_text(obstacles: Iterable[tuple[Origin, str, str]]) -> str:
    """Returns a paragraph for the end of a plan, from the name and reason of each function."""
    lines = (f"  {origin.verb} {name}: {reason}" for origin, name, reason in obstacles)
    listed = "\n".join(dict.fromkeys(map(printable, lines)))
    return f"\n\nfunctions that cannot be compiled:\n{listed}" if listed else ""
