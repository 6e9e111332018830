"""Implements the `to_*` methods, which write a collection to a folder of part files."""

from __future__ import annotations

import operator
import os

import pyarrow as pa

from mrgraph.api.lazy import Delayed, File
from mrgraph.driver.current import current_engine
from mrgraph.ir.node import Node, caller_origin
from mrgraph.ir.write import Sink, Write
from mrgraph.runtime.io import sinks

# A writer returns a Delayed if `compute` is false, and otherwise None.
DelayedWrite = Delayed[None] | None


def write_text(source: Node, path: File, overwrite: bool, compute: bool) -> DelayedWrite:
    return write_folder("to_text", source, sinks.text.TextSink(), path, overwrite, compute)


def write_json(source: Node, path: File, overwrite: bool, compute: bool) -> DelayedWrite:
    return write_folder("to_json", source, sinks.json_sink.JsonSink(), path, overwrite, compute)


def write_parquet(
    source: Node,
    schema: pa.Schema,
    path: File,
    row_group_size: int | None,
    overwrite: bool,
    compute: bool,
) -> DelayedWrite:
    if row_group_size is not None and (row_group_size := operator.index(row_group_size)) < 1:
        raise ValueError(f"row_group_size must be 1 or more, not {row_group_size}")
    sink = sinks.parquet.ParquetSink(row_group_size)
    sink.check_schema(schema)
    return write_folder("to_parquet", source, sink, path, overwrite, compute, schema)


def write_csv(
    source: Node,
    schema: pa.Schema,
    path: File,
    delimiter: str,
    header: bool,
    quote: bool,
    overwrite: bool,
    compute: bool,
) -> DelayedWrite:
    is_ascii_char = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
    if not is_ascii_char or delimiter.isalnum() or delimiter in '\0\r\n"+-.':
        raise ValueError(
            "delimiter must be one ASCII character other than a quote, a line ending, a letter or"
            f" part of a number, not {delimiter!r}"
        )
    check_flags(header=header, quote=quote)
    sink = sinks.csv_sink.CsvSink(delimiter, header, quote)
    sink.check_schema(schema)
    return write_folder("to_csv", source, sink, path, overwrite, compute, schema)


def checked_folder(path: File) -> str:
    """Returns the absolute path of a folder. Raises if the path is empty or is a URL."""
    if not (name := os.fsdecode(path)) or "://" in name:
        raise ValueError(f"expected the path of a folder, not {path!r}")
    # The path is not normalised, because `link/..` need not be the folder that holds the link.
    return os.path.join(os.getcwd(), os.path.expanduser(name)).rstrip(os.sep) or os.sep


def write_folder(
    verb: str,
    source: Node,
    sink: Sink,
    path: File,
    overwrite: bool,
    compute: bool,
    schema: pa.Schema | None = None,
) -> DelayedWrite:
    """Collective if `compute` is true. Writes `source` to a folder, or delays the write."""
    check_flags(compute=compute)
    node = write_node(verb, source, sink, path, overwrite, schema)
    if not compute:
        return Delayed(node, lambda _: None)
    current_engine().run([node], verb)
    return None


def write_node(
    verb: str, source: Node, sink: Sink, path: File, overwrite: bool, schema: pa.Schema | None
) -> Write:
    """Returns the node that writes `source` to a folder. Its result is the id of the run."""
    check_flags(overwrite=overwrite)
    return Write(
        inputs=(source,),
        origin=caller_origin(verb),
        sink=sink,
        path=checked_folder(path),
        overwrite=overwrite,
        schema=schema,
        call=object(),
    )


def check_flags(**flags: bool) -> None:
    """Raises unless each flag is a boolean, so that `overwrite="false"` cannot delete a folder."""
    for name, flag in flags.items():
        if flag not in (True, False):
            raise TypeError(f"{name} must be True or False, not {flag!r:.80}")
