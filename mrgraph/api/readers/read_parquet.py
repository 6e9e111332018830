"""Builds the collection that `mr.read_parquet` returns."""

from __future__ import annotations

from collections.abc import Sequence

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    Paths,
    checked_names,
    checked_paths,
    scan_node,
)
from mrgraph.runtime.io.sources.parquet import ParquetSource


def read_parquet(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """Returns a Table of the rows of Parquet files.

    Only the columns and row groups that the job needs are read.
    """
    source = ParquetSource(paths=checked_paths(paths))
    source = source.infer_schema(None if columns is None else checked_names(columns))
    return Table(scan_node("read_parquet", source, include_path, include_position))
