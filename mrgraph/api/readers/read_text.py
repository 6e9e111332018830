"""Builds the collection that `mr.read_text` returns."""

from __future__ import annotations

from typing import Any

from mrgraph.api.bag_and_table import Bag
from mrgraph.api.readers.common import (
    Errors,
    OnError,
    Paths,
    at_least,
    decoding_options,
    file_options,
    scan_node,
)
from mrgraph.errors import Message, Option
from mrgraph.runtime.io.sources.text import TextSource


def read_text(
    paths: Paths,
    *,
    delimiter: str = "\n",
    lines_per_record: int = 1,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Bag[Any]:
    """Returns a Bag of the lines of text files, without their line endings.

    `paths` is a file, a folder, a glob or a list of these. A record ends at each `delimiter`, or
    consists of `lines_per_record` lines. CRLF is read as LF, unless the delimiter contains a CR.
    `encoding` and `errors` have the same meaning as in `open`.

    With `include_path` or `include_position`, each record becomes the tuple `(record, path,
    position)`, without any part that was not requested.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    if not isinstance(delimiter, str) or not delimiter:
        raise ValueError(f"delimiter must be a non-empty string, not {delimiter!r}")
    lines = at_least(1, "lines_per_record", lines_per_record)
    if lines > 1 and delimiter != "\n":
        raise ValueError(
            Message("pass ", Option("delimiter"), " or ", Option("lines_per_record"), ", not both")
        )
    source = TextSource(
        delimiter=delimiter,
        lines_per_record=lines,
        **decoding_options(encoding, errors),
        **file_options(paths, on_error),
    )
    return Bag(scan_node("read_text", source, include_path, include_position))
