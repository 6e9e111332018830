"""Formats the outline of a logical graph or a physical plan as text, for `explain`."""

from collections.abc import Iterable

from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.outline import Outline
from mrgraph.report.units import counted, duration, prediction, printable, size


def cost_terms(outline: Outline, superstep: int) -> list[str]:
    """Formats a superstep's cost in BSP's terms: w is the work, and h is the bytes moved."""
    cost, functions = outline.costs[superstep], outline.unknown_work(superstep)
    work = [] if functions else [f"w = {duration(cost.work)}"]
    return [*work, f"h = {size(cost.bytes)}", prediction(cost.seconds, functions)]


def outline_text(outline: Outline) -> str:
    """Returns one line for each operator, and a further line for each fused step or detail."""
    lines, superstep = [], None
    if outline.ranks:
        total = prediction(sum(cost.seconds for cost in outline.costs), outline.unknown_work())
        steps = counted(len(outline.costs), "superstep")
        lines.append(f"{steps} on {counted(outline.ranks, 'rank')}, {total}")
    width = len(f"#{len(outline.vertices) - 1}") + (2 if outline.ranks else 0)
    for number, vertex in enumerate(outline.vertices):
        if vertex.superstep is not None and vertex.superstep != superstep:
            superstep = vertex.superstep
            lines += ["", f"superstep {superstep + 1}: {', '.join(cost_terms(outline, superstep))}"]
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
