"""Builds the parts of Graphviz's HTML-like labels.

Text that comes from users must always pass through `escape` or `wrapped`.
"""

import html
import textwrap
from collections.abc import Iterable

from mrgraph.report.units import printable

LEFT_ALIGNED = 'ALIGN="LEFT" BALIGN="LEFT"'
_LINE_WIDTH, _MAX_LINES = 44, 4


def escape(text: str) -> str:
    r"""Escapes text for a label. Graphviz expands sequences such as `\N` even in HTML labels."""
    return html.escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")


def wrapped(text: str, max_lines: int = _MAX_LINES, width: int = _LINE_WIDTH) -> str:
    """Escapes text and wraps it to a few lines, dropping whatever does not fit."""
    lines = textwrap.wrap(printable(text), width, max_lines=max_lines, placeholder=" ...")
    # Graphviz rejects an element that has no text.
    return "<BR/>".join(map(escape, lines)) or " "


def font(markup: str, points: int, color: str) -> str:
    return f'<FONT POINT-SIZE="{points}" COLOR="{color}">{markup}</FONT>'


def cell(markup: str, attributes: str = "") -> str:
    return f"<TD {attributes}>{markup}</TD>"


def table(rows: Iterable[Iterable[str]], spacing: int = 0, padding: int = 1) -> str:
    body = "".join(f"<TR>{''.join(cells)}</TR>" for cells in rows)
    return f'<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="{padding}">{body}</TABLE>'


def stacked(rows: Iterable[str]) -> str:
    """Stacks lines in a table. With only line breaks, lines of different sizes would touch."""
    return table([cell(row)] for row in rows)
