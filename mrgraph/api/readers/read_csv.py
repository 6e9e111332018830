"""Builds the collection that `mr.read_csv` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from mrgraph.api.bag_and_table import Table
from mrgraph.api.formatted_columns import FormattedColumn
from mrgraph.api.readers.common import (
    Errors,
    OnError,
    Paths,
    at_least,
    checked_decimal,
    checked_names,
    decoding_options,
    file_options,
    scan_node,
)
from mrgraph.data import nested
from mrgraph.data.decoding import decoded_type
from mrgraph.errors import Message, Option
from mrgraph.functions.constants import MAX_DIGITS, arrow_type
from mrgraph.ir.map import CastToSchema, mapped
from mrgraph.runtime.io.sources.csv_schema import infer_schema
from mrgraph.runtime.io.sources.csv_source import CsvSource
from mrgraph.runtime.io.sources.dates import type_of_format
from mrgraph.runtime.io.sources.hive import FolderKeys
from mrgraph.runtime.io.sources.schema_files import schema_files
from mrgraph.runtime.io.sources.text_table import checked_thousands


def read_csv(
    paths: Paths,
    *,
    types: Any = None,
    delimiter: str | None = None,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    skip_rows: int = 0,
    skip_footer: int = 0,
    decimal: str = ".",
    thousands: str | None = None,
    date_format: str | Mapping[str, str] | None = None,
    quote: str | None = '"',
    nulls: Sequence[str] | None = None,
    keep_empty_rows: bool = False,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Table:
    """Returns a Table of the rows of CSV files.

    `types` is one type for all columns, or a dict of types for some of them. The other types are
    inferred from the first megabyte. Without `delimiter`, each file may have commas, semicolons,
    tabs or vertical bars.

    The first `skip_rows` lines of each file are skipped. The next line is the header, unless
    `header` is False. If `columns` gives the names, there is no header unless `header` is True. The
    last `skip_footer` lines that have values are skipped too.

    `thousands` is the mark between groups of digits, as in 1,234.5. `date_format` is a format of
    `datetime.strptime` for the columns that match it, or a dict of formats by column.

    `nulls` lists the unquoted values that mean null. By default, a text column has no nulls, and in
    other columns an empty field, NA, N/A and NULL are null.

    `include_path` and `include_position` add the columns `path` and `position`. Pass a string
    instead of True to choose the column's name.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    separator = "," if delimiter is None else delimiter
    for option, char in ("delimiter", separator), ("quote", '"' if quote is None else quote):
        if not (isinstance(char, str) and len(char) == 1 and char.isascii()) or char in "\0\r\n":
            raise ValueError(
                f"{option} must be one ASCII character other than NUL, CR or LF, not {char!r}"
            )
    if separator == quote:
        raise ValueError("delimiter and quote must differ")
    if header not in (None, True, False) or isinstance(header, int) != isinstance(header, bool):
        raise ValueError(
            Message(
                f"header must be True or False, not {header!r}; use ",
                Option("skip_rows"),
                " to skip lines",
            )
        )
    source = CsvSource(
        fields=checked_names(columns) if columns is not None else (),
        has_explicit_names=columns is not None,
        header=columns is None if header is None else header,
        delimiter=separator,
        quote=quote,
        detects_delimiter=delimiter is None,
        decimal=checked_decimal(decimal),
        detects_decimal=delimiter is None and decimal == "." and thousands is None,
        thousands=checked_thousands(thousands, decimal),
        skip_footer=at_least(0, "skip_footer", skip_footer),
        skip_rows=at_least(0, "skip_rows", skip_rows),
        nulls=None if nulls is None else (nulls,) if isinstance(nulls, str) else tuple(nulls),
        keep_empty_rows=keep_empty_rows,
        **decoding_options(encoding, errors),
        **file_options(paths, on_error),
    )
    if types is None or isinstance(types, Mapping | pa.Schema):
        pairs = (
            zip(types.names, types.types, strict=True) if isinstance(types, pa.Schema) else types
        )
        wanted = {name: decoded_type(arrow_type(t)) for name, t in dict(pairs or {}).items()}
        types = {name: _parsed_type(f"column {name!r}", type) for name, type in wanted.items()}
    else:
        wanted = decoded_type(arrow_type(types))
        types = _parsed_type("a column", wanted)
    formats = {} if date_format is None else date_format
    for format in formats.values() if isinstance(formats, Mapping) else [formats]:
        type_of_format(format)
    keys = FolderKeys.find(source.paths, source.skips_bad_files)
    infer = partial(
        infer_schema,
        source,
        types=types,
        date_formats=formats,
        header_given=header is not None,
        other_names=keys.values,
    )
    files = schema_files(source, keys.files, lambda some: infer(some)[0], columns is None)
    source, samples = infer(files)
    keys = keys.without_bad_files(source, types if isinstance(types, Mapping) else ())
    if isinstance(types, Mapping):
        key_types = types
    else:
        key_types = dict.fromkeys(keys.values, types) if types == pa.string() else {}
    with_keys = keys.add_to(source, key_types)
    table = Table(scan_node("read_csv", with_keys, include_path, include_position))
    if wanted != types:
        by_name = wanted if isinstance(wanted, dict) else dict.fromkeys(source.fields, wanted)
        schema = pa.schema((f.name, by_name.get(f.name, f.type)) for f in table._schema or ())
        cast = CastToSchema(origin=table._node.origin, schema=schema)
        table = table._like(mapped(table._node, cast))
    table._formatted = {name: FormattedColumn(name, *sample) for name, sample in samples.items()}
    return table


def _parsed_type(subject: str, type: pa.DataType) -> pa.DataType:
    """Returns the type, or a wider one if Arrow cannot parse it. Raises if there is none."""
    stored = nested.storage_type(type)
    if pa.types.is_decimal(stored) and stored.precision <= MAX_DIGITS:
        return pa.decimal128(stored.precision, stored.scale)
    if pa.types.is_nested(stored) or pa.types.is_interval(stored) or pa.types.is_decimal(stored):
        raise TypeError(f"read_csv: {subject} cannot be read as {type}: read it as str")
    return pa.float64() if pa.types.is_float16(stored) else stored
