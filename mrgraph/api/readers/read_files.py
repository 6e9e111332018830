"""Builds the collection that `mr.read_files` returns."""

from __future__ import annotations

from mrgraph.api.bag_and_table import Bag
from mrgraph.api.readers.common import (
    OnError,
    Paths,
    file_options,
    scan_node,
)
from mrgraph.runtime.io.sources.files import PathSource


def read_files(paths: Paths, *, on_error: OnError = "raise") -> Bag[str]:
    """Returns a Bag of the absolute paths of files, for use with your own reading function.

    The paths are divided among the ranks according to the sizes of the files.

    With `on_error="skip"`, a file that cannot be opened is left out, and listed in
    `mr.last_run().skipped`.
    """
    return Bag(scan_node("read_files", PathSource(**file_options(paths, on_error))))
