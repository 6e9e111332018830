"""Builds HTML and SVG from nested calls. All content that is not already `Markup` is escaped."""

import html
from collections.abc import Iterable

from mrgraph.report.units import printable


class Markup(str):
    """Text that is safe to put in a page without escaping."""


def _escaped(content: object) -> str:
    return content if isinstance(content, Markup) else html.escape(printable(str(content)))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Returns an element with the given children and attributes.

    The keyword `class_` gives the attribute `class`, and `text_anchor` gives `text-anchor`.
    """
    attribute_text = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{attribute_text}>{''.join(map(_escaped, children))}</{name}>")


def table(header: Iterable[object], rows: Iterable[Iterable[object]], class_: str = "") -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("thead", head), tag("tbody", *body), class_=class_)


def text_block(text: str) -> Markup:
    """Returns preformatted text. Its line breaks are kept, not escaped."""
    return tag("pre", Markup("\n".join(map(_escaped, text.split("\n")))))
