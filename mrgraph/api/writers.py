"""Collections written to folders of part files."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pyarrow as pa

from mrgraph.api.lazy import Delayed, File
from mrgraph.data.batch import Batch
from mrgraph.driver.current import current_engine
from mrgraph.ir import write
from mrgraph.ir.node import Node, caller_origin

if TYPE_CHECKING:
    from mrgraph.api.table import Table

Pending = Delayed[None] | None


def write_text(source: Node, path: File, overwrite: bool, compute: bool) -> Pending:
    return write_folder("to_text", source, write.Text(), path, overwrite, compute)


def write_json(source: Node, path: File, overwrite: bool, compute: bool) -> Pending:
    return write_folder("to_json", source, write.Json(), path, overwrite, compute)


def write_parquet(table: Table, path: File, overwrite: bool, compute: bool) -> Pending:
    import pyarrow.parquet as pq

    schema = presumed_schema(table)
    try:
        pq.ParquetWriter(pa.MockOutputStream(), schema).close()
    except pa.ArrowNotImplementedError as error:
        raise TypeError(f"to_parquet: {error}") from None
    format = write.Parquet()
    return write_folder("to_parquet", table._node, format, path, overwrite, compute, schema)


def write_csv(
    table: Table,
    path: File,
    delimiter: str,
    header: bool,
    quote: bool,
    overwrite: bool,
    compute: bool,
) -> Pending:
    from mrgraph.runtime.io.sinks.csv_sink import header_of, lines_of

    is_mark = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
    if not is_mark or delimiter.isalnum() or delimiter in '\0\r\n"+-.':
        raise ValueError(
            "delimiter must be one ASCII character that is no quote, line end, letter or part of"
            f" a number, not {delimiter!r}"
        )
    _check_flags(header=header, quote=quote)
    format = write.Csv(delimiter=delimiter, header=header, quote=quote)
    schema = presumed_schema(table)
    # Names and types that cannot be written raise now.
    header_of(Batch.empty(schema), format)
    lines_of(Batch.empty(schema), format)
    return write_folder("to_csv", table._node, format, path, overwrite, compute, schema)


def presumed_schema(table: Table) -> pa.Schema:
    return table.schema or pa.schema([(name, pa.null()) for name in table.columns or ()])


def folder_argument(path: File) -> str:
    if not (name := os.fsdecode(path)) or "://" in name:
        raise ValueError(f"expected the path of a folder, not {path!r}")
    # Not normalised: `link/..` is not the folder that holds the link.
    return os.path.join(os.getcwd(), os.path.expanduser(name)).rstrip(os.sep) or os.sep


def write_folder(
    verb: str,
    source: Node,
    format: write.Format,
    path: File,
    overwrite: bool,
    compute: bool,
    schema: pa.Schema | None = None,
) -> Pending:
    _check_flags(overwrite=overwrite, compute=compute)
    sink = write.Write(
        inputs=(source,),
        origin=caller_origin(verb),
        format=format,
        path=folder_argument(path),
        overwrite=overwrite,
        schema=schema,
        call=object(),
    )
    if not compute:
        return Delayed(sink, lambda _: None)
    current_engine().run([sink], verb)
    return None


def _check_flags(**flags: bool) -> None:
    """The text "false" must not delete a folder."""
    for name, flag in flags.items():
        if flag not in (True, False):
            raise TypeError(f"{name} is True or False, not {flag!r:.80}")
