"""An outline as text."""

from mrgraph.lowering.outline import Outline


def outline_text(outline: Outline) -> str:
    lines, superstep = [], None
    for number, vertex in enumerate(outline.vertices):
        if vertex.superstep != superstep and vertex.superstep is not None:
            superstep = vertex.superstep
            cost = outline.costs[superstep]
            lines.append(
                f"superstep {superstep + 1}: w={cost.work:.3g} s, h={cost.bytes:,.0f} B,"
                f" predicted {cost.seconds:.3g} s"
            )
        sources = " <- " + ", ".join(f"#{n}" for n in vertex.inputs) if vertex.inputs else ""
        lines.append(f"  #{number} {vertex.label.replace(chr(10), ' | ')}{sources}")
    return "\n".join(lines)
