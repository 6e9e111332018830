"""Builds the collection that `mr.read_json` returns."""

from __future__ import annotations

from typing import Any, get_args

from mrgraph.api.bag_and_table import Bag
from mrgraph.api.readers.common import (
    Errors,
    OnError,
    Paths,
    decoding_options,
    file_options,
    scan_node,
)
from mrgraph.runtime.io.sources.json_layout import JsonFormat
from mrgraph.runtime.io.sources.json_source import JsonSource


def read_json(
    paths: Paths,
    *,
    format: JsonFormat | None = None,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Bag[Any]:
    """Returns a Bag of the records in JSON files.

    `format` is "lines" for a value on each line, "array" for the elements of one array, or
    "concatenated" for values that may span or share lines. By default it is inferred for each file.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    if format is not None and format not in get_args(JsonFormat):
        raise ValueError(f"format must be one of {get_args(JsonFormat)} or None, not {format!r}")
    source = JsonSource(
        format=format, **decoding_options(encoding, errors), **file_options(paths, on_error)
    )
    return Bag(scan_node("read_json", source, include_path, include_position))
