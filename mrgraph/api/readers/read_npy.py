"""Builds the collection that `mr.read_npy` returns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    OnError,
    Paths,
    checked_names,
    file_options,
    scan_node,
)
from mrgraph.runtime.io.sources.npy import NpySource
from mrgraph.runtime.io.sources.schema_files import schema_files


def read_npy(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Table:
    """Returns a Table of the rows of NumPy .npy files.

    For a 2-D array, `columns` gives either one name per column, or a single name for a vector
    column that holds each whole row. By default there is one column, named `value`. A structured
    array gives one column per field.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    source = NpySource(**file_options(paths, on_error))
    infer = partial(source.infer_schema, names=None if columns is None else checked_names(columns))
    source = infer(schema_files(source, source.files(), infer))
    return Table(scan_node("read_npy", source, include_path, include_position))
