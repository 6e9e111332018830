"""Builds the collection that `mr.read_npy` returns."""

from __future__ import annotations

from collections.abc import Sequence

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    Paths,
    checked_names,
    checked_paths,
    scan_node,
)
from mrgraph.runtime.io.sources.npy import NpySource


def read_npy(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """The rows of NumPy .npy files.

    `columns` has a name for each column of a 2-D array, or one name for a vector column of them
    all. By default the one column is `value`. A structured array gives a column for each field.
    """
    source = NpySource(paths=checked_paths(paths))
    source = source.infer_schema(None if columns is None else checked_names(columns))
    return Table(scan_node("read_npy", source, include_path, include_position))
