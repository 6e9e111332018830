"""The HTML that a notebook displays for a Bag or a Table."""

from collections.abc import Mapping

from mrgraph.lowering.physical.outline import Outline
from mrgraph.report.markup import Markup, table, tag, text_block
from mrgraph.report.picture import Picture, inline_svg
from mrgraph.report.text import outline_text


def collection_html(
    kind: str, column_types: Mapping[str, str], picture: Picture, logical: Outline
) -> str:
    """Returns a collection's column types and its picture as HTML.

    The logical graph, as text, stands in for a picture that cannot be drawn.
    """
    columns = table(["column", "type"], column_types.items()) if column_types else Markup()
    plan = inline_svg(picture) or text_block(outline_text(logical))
    return tag(
        "div",
        tag("p", tag("b", kind), ": lazy until computed"),
        tag("div", columns, plan, style="display:flex;gap:2em;align-items:flex-start"),
    )
