"""Builds the collection that `mr.read_json` returns."""

from __future__ import annotations

from typing import Any

from mrgraph.api.bag_and_table import Bag
from mrgraph.api.readers.common import (
    Errors,
    Paths,
    checked_paths,
    decoding_options,
    scan_node,
)
from mrgraph.runtime.io.sources.json_source import JsonSource


def read_json(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Bag[Any]:
    """Returns a Bag of the values in JSON Lines files, one per line. Blank lines are skipped."""
    source = JsonSource(**decoding_options(encoding, errors), paths=checked_paths(paths))
    return Bag(scan_node("read_json", source, include_path, include_position))
