"""Builds the collection that `mr.read_files` returns."""

from __future__ import annotations

from mrgraph.api.bag_and_table import Bag
from mrgraph.api.readers.common import (
    Paths,
    checked_paths,
    scan_node,
)
from mrgraph.runtime.io.sources.files import PathSource


def read_files(paths: Paths) -> Bag[str]:
    """The absolute paths of files, shared among the ranks by size, for a reader of your own."""
    return Bag(scan_node("read_files", PathSource(paths=checked_paths(paths))))
