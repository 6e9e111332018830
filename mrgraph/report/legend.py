"""The badges of an overview's marks, and its legend, which explains only what the picture has."""

from collections.abc import Collection, Sequence

from mrgraph.report.captions import Captions
from mrgraph.report.labels import LEFT_ALIGNED, cell, font, table, wrapped
from mrgraph.report.marks import Badge
from mrgraph.report.overview import Overview
from mrgraph.report.palette import INK, MUTED

_WIDTH = 60
_MAX_LEFT_OUT = 12
_NATIVE = "#ffffff", "#1e7a3c"
# Each badge's text color, its fill and its meaning.
_BADGES: dict[Badge, tuple[str, str, str]] = {
    "compiled": (*_NATIVE, "Your function ran as machine code."),
    "partly compiled": (INK, "#a8dcb6", "One of the step's functions ran as machine code."),
    "compilable": (INK, "#a8dcb6", "May be compiled, if the run is long enough."),
    "kernel": (*_NATIVE, "A native kernel replaces your function."),
    "Python": (INK, "#f7dd72", "The interpreter runs your function."),
}


def badge(name: Badge) -> str:
    color, fill, _ = _BADGES[name]
    return table([[cell(font(name, 9, color), f'BGCOLOR="{fill}"')]], padding=2)


def legend(overview: Overview, captions: Captions, badges: Collection[Badge]) -> str:
    rows = [
        [cell(badge(name), 'ALIGN="RIGHT"'), cell(font(meaning, 9, MUTED), LEFT_ALIGNED)]
        for name, (_, _, meaning) in _BADGES.items()
        if name in badges
    ]
    rows += [
        [cell(font(wrapped(note, 12, _WIDTH), 9, MUTED), f'COLSPAN="2" {LEFT_ALIGNED}')]
        for note in _notes(overview, captions, bool(badges))
    ]
    return table(rows, padding=2)


def _notes(overview: Overview, captions: Captions, has_badges: bool) -> Sequence[str]:
    notes = [f"{'Unmarked steps' if has_badges else 'These steps'} call no Python of yours."]
    if any(step.part.kind in ("Project", "Filter") for step in overview.steps):
        notes.append("Expressions on columns always run in native kernels.")
    if overview.outline.ranks == 1:
        notes.append("On one rank no rows move. More ranks may need more shuffles.")
    elif len(overview.boxes) > 1:
        notes.append("Orange arrows carry rows between ranks.")
    if captions.may_broadcast:
        notes.append("A merge may broadcast a small side instead of shuffling.")
    if any(len(box) > 1 for box in overview.boxes):
        notes.append("Supersteps that only measure or send rows share a box.")
    if overview.left_out:
        places = (f"{call.verb} ({captions.place(call)})" for call in overview.left_out)
        calls = list(dict.fromkeys(places))
        more = f" and {len(calls) - _MAX_LEFT_OUT:,} more" * (len(calls) > _MAX_LEFT_OUT)
        notes.append(
            f"Folded into other steps, or not needed: {', '.join(calls[:_MAX_LEFT_OUT])}{more}."
        )
    return notes
