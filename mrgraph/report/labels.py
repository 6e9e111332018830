"""Pieces of Graphviz's HTML-like labels. Users' text enters through `escape` or `wrapped` only."""

import html
import textwrap
from collections.abc import Iterable

from mrgraph.report.units import printable

INK, MUTED, FAINT = "#1f2933", "#616e7c", "#b0b8c1"
_LINE_WIDTH, _MOST_LINES = 44, 4


def escape(text: str) -> str:
    r"""Graphviz expands `\N` and the like even in an HTML label."""
    return html.escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")


def wrapped(text: str) -> str:
    lines = textwrap.wrap(printable(text), _LINE_WIDTH, max_lines=_MOST_LINES, placeholder=" ...")
    # Graphviz refuses an element with no text.
    return "<BR/>".join(map(escape, lines)) or " "


def font(markup: str, points: int, color: str) -> str:
    return f'<FONT POINT-SIZE="{points}" COLOR="{color}">{markup}</FONT>'


def cell(markup: str, attributes: str = "") -> str:
    return f"<TD {attributes}>{markup}</TD>"


def table(rows: Iterable[Iterable[str]], spacing: int = 0, padding: int = 1) -> str:
    body = "".join(f"<TR>{''.join(cells)}</TR>" for cells in rows)
    return f'<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="{padding}">{body}</TABLE>'


def stacked(rows: Iterable[str]) -> str:
    """Lines of different sizes would touch if they were only separated by breaks."""
    return table([cell(row)] for row in rows)
