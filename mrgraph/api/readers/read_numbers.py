"""Builds the collection that `mr.read_numbers` returns."""

from __future__ import annotations

from collections.abc import Sequence

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    Errors,
    Paths,
    at_least,
    checked_decimal,
    checked_names,
    checked_paths,
    decoding_options,
    scan_node,
)
from mrgraph.runtime.io.sources.numbers_source import NumbersSource


def read_numbers(
    paths: Paths,
    *,
    columns: Sequence[str | None] | None = None,
    comment: str | None = "#",
    skip_rows: int = 0,
    decimal: str = ".",
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """Columns of float64, from lines of numbers between spaces or tabs.

    `columns` names the leading fields of a line (None skips one), and the rest are ignored. A first
    line without numbers is a header: if it has all the names, in any letter case, it says which
    fields they are. Each character of `comment` starts a comment. Blank lines are skipped.
    """
    marks = comment or ""
    if not marks.isascii() or any(c.isalnum() or c.isspace() or c in "+-.," for c in marks):
        raise ValueError(f"comment must be punctuation that no number has, not {comment!r}")
    source = NumbersSource(
        fields=checked_names(columns, gaps=True) if columns is not None else (),
        comment=marks,
        decimal=checked_decimal(decimal),
        skip_rows=at_least(0, "skip_rows", skip_rows),
        **decoding_options(encoding, errors),
        paths=checked_paths(paths),
    ).infer_schema()
    return Table(scan_node("read_numbers", source, include_path, include_position))
