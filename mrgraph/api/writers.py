"""Implements the `to_*` methods, which write a collection to files."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from mrgraph.api.lazy import Delayed, File
from mrgraph.driver.current import current_engine
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.node import Node, caller_origin
from mrgraph.ir.write import Output, Sink, Write, WriteFiles
from mrgraph.runtime.io import sinks, sources

# A writer returns a Delayed if `compute` is false, and otherwise None.
DelayedWrite = Delayed[None] | None


def write_text(
    source: Node,
    path: File,
    compression: str | None,
    single_file: bool,
    overwrite: bool,
    compute: bool,
) -> DelayedWrite:
    options = _text_options(path, compression, single_file)
    sink = sinks.text.TextSink()
    return write_folder("to_text", source, sink, path, overwrite, compute, **options)


def write_json(
    source: Node,
    path: File,
    compression: str | None,
    single_file: bool,
    overwrite: bool,
    compute: bool,
) -> DelayedWrite:
    options = _text_options(path, compression, single_file)
    sink = sinks.json_sink.JsonSink()
    return write_folder("to_json", source, sink, path, overwrite, compute, **options)


def write_files(source: Node, path: File, overwrite: bool, compute: bool) -> DelayedWrite:
    check_flags(overwrite=overwrite, compute=compute)
    node = WriteFiles(
        inputs=(source,),
        origin=caller_origin("to_files"),
        path=checked_folder(path),
        overwrite=overwrite,
        call=object(),
    )
    return _run_or_delay(node, compute)


def write_parquet(
    source: Node,
    schema: pa.Schema,
    path: File,
    *,
    row_group_size: int | None,
    partition_by: tuple[str, ...],
    compression: str | None,
    single_file: bool,
    overwrite: bool,
    compute: bool,
) -> DelayedWrite:
    if row_group_size is not None and (row_group_size := operator.index(row_group_size)) < 1:
        raise ValueError(f"row_group_size must be 1 or more, not {row_group_size}")
    sink = sinks.parquet.ParquetSink(row_group_size, _codec(compression, sinks.parquet.CODECS))
    _check_single_file(path, single_file)
    sink.check_schema(_stored_schema(schema, partition_by, single_file))
    options = {"partition_by": partition_by, "single_file": single_file}
    return write_folder("to_parquet", source, sink, path, overwrite, compute, schema, **options)


def write_csv(
    source: Node,
    schema: pa.Schema,
    path: File,
    *,
    delimiter: str,
    header: bool,
    quote: bool,
    partition_by: tuple[str, ...],
    compression: str | None,
    single_file: bool,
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
    options = _text_options(path, compression, single_file) | {"partition_by": partition_by}
    sink.check_schema(_stored_schema(schema, partition_by, single_file))
    return write_folder("to_csv", source, sink, path, overwrite, compute, schema, **options)


def _stored_schema(schema: pa.Schema, keys: tuple[str, ...], single_file: bool) -> pa.Schema:
    """Returns the columns that go into the files. Raises unless the others can name folders."""
    if not keys:
        return schema
    if single_file:
        raise ValueError(
            Message(
                Option("partition_by"),
                " writes a folder for each partition, so it cannot go with ",
                Option("single_file", True),
            )
        )
    if len(schema):  # Some Tables' columns are known only when they run.
        sinks.partition_folders.check_partition_keys(schema, keys)
    return pa.schema([field for field in schema if field.name not in keys])


def _codec(compression: str | None, choices: Collection[str]) -> str | None:
    """Returns one of the choices, or None for no compression."""
    name = compression.lower() if isinstance(compression, str) else compression
    if name is None or name == "none":
        return None
    if not (isinstance(name, str) and name in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"compression must be {listed} or None, not {compression!r:.80}")
    return name


def _check_single_file(path: File, single_file: bool) -> None:
    check_flags(single_file=single_file)
    name = os.fsdecode(path)
    if single_file and (os.path.basename(name) in ("", os.curdir, os.pardir) or "://" in name):
        raise ValueError(f"expected the path of a file, not {path!r}")


def _text_options(path: File, compression: str | None, single_file: bool) -> dict[str, Any]:
    """Returns the fields of a `Write` of text. Readers know a file's codec only by its name."""
    codec = _codec(compression, sinks.compression.SUFFIXES)
    _check_single_file(path, single_file)
    if single_file:
        name = os.fsdecode(path)
        named = _codec_in_name(name)
        if compression is not None and codec != named:
            advice = f"end it in {sinks.compression.SUFFIXES[codec]}" if codec else "change it"
            raise ValueError(
                Message(
                    f"readers would take {name!r} for {named or 'plain text'} by its name, which"
                    " contradicts ",
                    Option("compression", compression),
                    f": {advice}",
                )
            )
        codec = named
    return {"compression": codec, "single_file": single_file}


def _codec_in_name(name: str) -> str | None:
    if not sources.compression.is_tar(name):
        with contextlib.suppress(InputError):
            return sources.compression.compression_of(name)
    raise ValueError(
        f"{name!r} is named as a kind of archive that cannot be written; a compressed file's"
        f" name ends in one of {', '.join(sinks.compression.SUFFIXES.values())}"
    )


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
    **options: Any,
) -> DelayedWrite:
    """Collective if `compute` is true. Writes `source` with a sink, or delays the write.

    `options` are further fields of the `Write` node.
    """
    check_flags(compute=compute)
    node = write_node(verb, source, sink, path, overwrite, schema)
    return _run_or_delay(node.replace(**options), compute)


def _run_or_delay(node: Output, compute: bool) -> DelayedWrite:
    if not compute:
        return Delayed(node, lambda _: None)
    current_engine().run([node], node.origin.verb)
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
