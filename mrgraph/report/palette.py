"""The colors of pictures. Each family of operations has its own."""

from typing import NamedTuple

# The colors of ordinary text, secondary text and faint lines.
INK, MUTED, FAINT = "#1f2933", "#616e7c", "#b0b8c1"
SUPERSTEP_STYLE = {
    "label": "",
    "style": "rounded,filled",
    "color": "#d5dae0",
    "fillcolor": "#f6f7f9",
}


class Colors(NamedTuple):
    fill: str
    line: str


DATA = Colors("#ffffff", "#52606d")
MAP = Colors("#dcecfb", "#2f74b5")
COMBINE = Colors("#dcf3e1", "#2f8a4c")
REDUCE = Colors("#ebe3fa", "#7352b8")
MERGE = Colors("#fde3ea", "#bd4468")
EXCHANGE = Colors("#ffe8c2", "#cf7a0a")
_BY_VERB = {
    "map": MAP,
    "combine": COMBINE,
    "group": REDUCE,
    "sort": REDUCE,
    "space": REDUCE,
    "window": REDUCE,
    "window_aggregate": REDUCE,
    "merge": MERGE,
    "asof": MERGE,
    "general_merge": MERGE,
}


def colors_of(verb: str) -> Colors:
    """Returns the colors for the `verb` of a vertex."""
    return _BY_VERB.get(verb, DATA)
