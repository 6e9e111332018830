"""Builds the collection that `mr.read_numbers` returns."""

from __future__ import annotations

from collections.abc import Sequence

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    Errors,
    OnError,
    Paths,
    at_least,
    checked_decimal,
    checked_names,
    decoding_options,
    file_options,
    scan_node,
)
from mrgraph.runtime.io.sources.numbers_source import NumbersSource
from mrgraph.runtime.io.sources.schema_files import schema_files
from mrgraph.runtime.io.sources.text_table import checked_thousands


def read_numbers(
    paths: Paths,
    *,
    columns: Sequence[str | None] | None = None,
    comment: str | None = "#",
    skip_rows: int = 0,
    skip_footer: int = 0,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Table:
    """Returns a Table of float64 columns, from lines of numbers separated by spaces or tabs.

    `columns` names the leading fields of each line. None skips a field, and any further fields are
    ignored. A first line without numbers is a header. If the header contains all the names in
    `columns`, in any letter case, the fields are selected by name instead of by position.

    Each character of `comment` starts a comment. Blank lines are skipped. The other options are as
    in `read_csv`.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    comment_chars = comment or ""
    if not comment_chars.isascii() or any(
        c.isalnum() or c.isspace() or c in "+-.," for c in comment_chars
    ):
        raise ValueError(
            f"comment must be punctuation that cannot occur in a number, not {comment!r}"
        )
    source = NumbersSource(
        fields=checked_names(columns, allow_none=True) if columns is not None else (),
        comment=comment_chars,
        decimal=checked_decimal(decimal),
        thousands=checked_thousands(thousands, decimal),
        skip_footer=at_least(0, "skip_footer", skip_footer),
        skip_rows=at_least(0, "skip_rows", skip_rows),
        **decoding_options(encoding, errors),
        **file_options(paths, on_error),
    )
    files = () if source.fields else schema_files(source, source.files(), source.infer_schema)
    source = source.infer_schema(files)
    return Table(scan_node("read_numbers", source, include_path, include_position))
