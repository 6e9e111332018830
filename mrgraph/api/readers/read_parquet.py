"""Builds the collection that `mr.read_parquet` returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    OnError,
    Paths,
    checked_names,
    file_options,
    scan_node,
)
from mrgraph.functions.constants import arrow_type
from mrgraph.runtime.io.sources.hive import FolderKeys
from mrgraph.runtime.io.sources.parquet import ParquetSource
from mrgraph.runtime.io.sources.parquet_schema import infer_schema, recorded_keys
from mrgraph.runtime.io.sources.schema_files import schema_files


def read_parquet(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    types: Mapping[str, Any] | pa.Schema | None = None,
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Table:
    """Returns a Table of the rows of Parquet files.

    Only the columns and row groups that the job needs are read. Folders named `key=value` below the
    paths give further columns.

    `types` is a dict of types for some columns. Each file's values are cast to them, and a file
    that lacks such a column gives nulls.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    if isinstance(types, pa.Schema):
        types = dict(zip(types.names, types.types, strict=True))
    if not isinstance(types, Mapping | None):
        raise TypeError(f"types must be a dict of types by column name, not {types!r:.80}")
    types = {name: arrow_type(type) for name, type in (types or {}).items()}
    names = None if columns is None else checked_names(columns)
    untyped = ParquetSource(explicit=tuple(sorted(types)), **file_options(paths, on_error))
    keys = FolderKeys.find(untyped.paths, untyped.skips_bad_files)

    def infer(files: Iterable[str]) -> ParquetSource:
        return untyped.with_schema(infer_schema(list(files), names, types, optional=keys.values))

    files = list(schema_files(untyped, keys.files, infer))
    inner = infer(files)
    keys = keys.without_bad_files(inner, [*types, *(names or ())])
    source = keys.add_to(inner, types, names, recorded_keys(files) if keys.values else None)
    return Table(scan_node("read_parquet", source, include_path, include_position))
