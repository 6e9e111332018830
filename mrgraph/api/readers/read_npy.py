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
    """Returns a Table of the rows of NumPy .npy files.

    For a 2-D array, `columns` gives either one name per column, or a single name for a vector
    column that holds each whole row. By default there is one column, named `value`. A structured
    array gives one column per field.
    """
    source = NpySource(paths=checked_paths(paths))
    source = source.infer_schema(None if columns is None else checked_names(columns))
    return Table(scan_node("read_npy", source, include_path, include_position))
