"""Converts complete CSV rows to columns, and explains the first row that cannot be converted."""

from __future__ import annotations

import codecs
from bisect import bisect_left
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from mrgraph._kernels import csv as kernel
from mrgraph.errors import InputError, Message, Option, PythonOnly
from mrgraph.functions.formatted_text import THOUSANDS_MARKS, advice_for, matches
from mrgraph.runtime.io.sources.csv_dialect import DEFAULT_NULLS, NUMBER, Dialect
from mrgraph.runtime.io.sources.csv_long_fields import (
    LONG_BYTES,
    LongField,
    shorten_fields,
    with_long_values,
)
from mrgraph.runtime.io.sources.dates import parse_dates
from mrgraph.runtime.io.sources.stream import TextStream, excerpt
from mrgraph.runtime.io.sources.text_table import footer_hint, number_hint, summary_label

Types = Mapping[str, pa.DataType]

# The kinds of field that the kernels know.
_OTHER, _INTEGER, _FLOAT = range(3)
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class RowBlock(NamedTuple):
    """A block of complete CSV rows."""

    text: bytes
    # The start of each row in `text`, followed by the end of the last row.
    bounds: NDArray[np.int32]
    # The offset of each row in its `TextStream`, for error messages.
    offsets: NDArray[np.int64]

    def span(self, start: int, stop: int) -> bytes:
        """Returns the text of the rows from `start` up to but not including `stop`."""
        return self.text[self.bounds[start] : self.bounds[stop]]

    def shortened(
        self, dialect: Dialect, kept_whole: Container[int] = ()
    ) -> tuple[RowBlock, list[LongField]]:
        """Returns the rows with their long fields cut short, and those fields."""
        text, bounds, fields = shorten_fields(
            self.text, self.bounds, dialect.delimiter, dialect.quote, kept_whole
        )
        return RowBlock(text, bounds, self.offsets), fields


class _LossyValueError(ValueError):
    """A value would change if it were read as its column's inferred type."""


class RowParser(NamedTuple):
    """Parses the rows of a file. Files that have equal parsers can be parsed together."""

    dialect: Dialect
    # The names of the fields, in this file's order.
    names: tuple[str, ...]
    nulls: tuple[str, ...] | None
    thousands: str | None
    # Each pair is a column's name and the format of its dates.
    date_formats: tuple[tuple[str, str], ...]
    # The columns whose types were inferred. A type that the user chose may alter values.
    inferred: tuple[str, ...]

    @property
    def null_markers(self) -> tuple[str, ...]:
        return DEFAULT_NULLS if self.nulls is None else self.nulls

    def parse(self, stream: TextStream, rows: RowBlock, types: Types) -> pa.Table:
        """Parses a block of rows. An error gives the line and the cause of the first bad row."""
        if len(rows.text) <= LONG_BYTES:
            return self._parse_with_arrow(stream, rows, types)
        column_types = (types.get(name, pa.string()) for name in self.names)
        not_text = {n for n, type in enumerate(column_types) if type not in _TEXT_TYPES}
        rows, fields = rows.shortened(self.dialect, kept_whole=not_text)
        table = self._parse_with_arrow(stream, rows, types)
        for position in {field.position for field in fields}:
            if (name := self.names[position]) in types:
                column = with_long_values(
                    table[name], [f for f in fields if f.position == position]
                )
                table = table.set_column(table.schema.get_field_index(name), name, column)
        return table

    def _parse_with_arrow(self, stream: TextStream, rows: RowBlock, types: Types) -> pa.Table:
        """Arrow's error does not locate a bad row, so a binary search over prefixes finds it."""
        try:
            return self.convert(rows.text, types)
        except ValueError:
            numbers = range(len(rows.offsets))
            bad = bisect_left(
                numbers, True, key=lambda n: bool(self._error(rows.span(0, n + 1), types))
            )
        raise self._explain(stream, rows.span(bad, bad + 1), int(rows.offsets[bad]), types)

    def convert(self, text: bytes, types: Types) -> pa.Table:
        """Returns the columns that are named in `types`. Raises ValueError if a row is bad."""
        if self.lossy_columns(text, {n: types[n] for n in self.inferred if n in types}):
            raise _LossyValueError
        text = self._without_thousands(text, types)
        formats = {
            name: format
            for name, format in self.date_formats
            if types.get(name, pa.string()) != pa.string()
        }
        table = self._read(text, {**types, **dict.fromkeys(formats, pa.string())}, self.nulls)
        for name, format in formats.items():
            column = table[name].combine_chunks()
            dates = parse_dates(column, format, types[name], ("", *self.null_markers))
            table = table.set_column(table.schema.get_field_index(name), name, dates)
        if self.dialect.is_output and self.nulls is None and self.dialect.quote:
            # Arrow has one list of nulls for all columns, so text needs a pass of its own.
            texts = {n: t for n, t in types.items() if t in _TEXT_TYPES and _has_empty(table[n])}
            again = self._read(text, texts, ("",)) if texts else {}
            for name in texts:
                table = table.set_column(table.schema.get_field_index(name), name, again[name])
        return table

    def infer_types(self, text: bytes) -> Types:
        """Returns the types that Arrow infers."""
        text = self._without_thousands(text, dict.fromkeys(self.names, pa.float64()))
        return {field.name: field.type for field in self._read(text, {}, self.nulls).schema}

    def lossy_columns(self, text: bytes, types: Types) -> list[str]:
        """Returns the columns that have a code, or an integer that their type would round."""
        kinds = self._kinds(types)
        if not any(kinds):
            return []
        text = self._without_thousands(text, types)
        positions = kernel.lossy_values(text, *self.dialect.codes, kinds)
        return [name for name, at in zip(self.names, positions, strict=True) if at >= 0]

    def without_marks(self, value: str) -> str:
        """Returns one value without the marks between its groups of digits."""
        if self.thousands is None:
            return value
        marks, row = list(THOUSANDS_MARKS[self.thousands]), f"{value}\n".encode()
        return kernel.without_thousands(row, 0, 0, bytes([_FLOAT]), marks).decode().strip()

    def _kinds(self, types: Types) -> bytes:
        def kind(type: pa.DataType | None) -> int:
            if type is None:
                return _OTHER
            if pa.types.is_floating(type) or pa.types.is_decimal(type):
                return _FLOAT
            return _INTEGER if pa.types.is_integer(type) else _OTHER

        return bytes(kind(types.get(name)) for name in self.names)

    def _without_thousands(self, text: bytes, types: Types) -> bytes:
        if self.thousands is None:
            return text
        marks = list(THOUSANDS_MARKS[self.thousands])
        return kernel.without_thousands(text, *self.dialect.codes, self._kinds(types), marks)

    def _read(self, text: bytes, types: Types, nulls: tuple[str, ...] | None) -> pa.Table:
        """Calls Arrow's reader. If `types` is empty, it returns all columns with inferred types."""
        if nulls is not None and self.dialect.quote == '"' and b'""' in text:
            text = self._without_null_row_marks(text, types)
        return pyarrow.csv.read_csv(
            # Arrow drops a leading BOM. Adding one protects a BOM at the start of the first value.
            pa.BufferReader(codecs.BOM_UTF8 + text if text.startswith(codecs.BOM_UTF8) else text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 8, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=DEFAULT_NULLS if nulls is None else nulls,
                strings_can_be_null=nulls is not None,
                quoted_strings_can_be_null=nulls is None,
                decimal_point=self.dialect.decimal,
            ),
        )

    def _without_null_row_marks(self, text: bytes, types: Types) -> bytes:
        """Removes the `""` that keeps a row of nulls from being blank, unless it is a text value.

        With `nulls`, Arrow takes no quoted field for a null.
        """
        bounds, delimiter = self.dialect.find_rows(text)[0], self.dialect.delimiter.encode()
        pieces, start = [], 0
        for row in np.flatnonzero(np.diff(bounds) <= len(self.names) + len(b'""\r')):
            line = text[bounds[row] : bounds[row + 1]]
            field = line.find(b'""')
            is_marked = line.strip(delimiter + b"\r\n") == b'""' and field < len(self.names)
            if is_marked and types.get(self.names[field]) not in _TEXT_TYPES:
                pieces.append(text[start : bounds[row] + field])
                start = bounds[row] + field + 2
        return b"".join([*pieces, text[start:]])

    def _error(self, text: bytes, types: Types) -> ValueError | None:
        try:
            self.convert(text, types)
        except ValueError as error:
            return error
        return None

    def _explain(self, stream: TextStream, row: bytes, offset: int, types: Types) -> InputError:
        """Returns the error for a row that cannot be converted."""
        fields = self.dialect.split_fields(row)
        label = summary_label(fields)
        if len(fields) != len(self.names):
            reason = f"expected {len(self.names)} fields, but {excerpt(row.rstrip())} has"
            hint = Message(
                "if title lines come before the header, pass ",
                Option("skip_rows"),
                ", if notes follow the data, pass ",
                Option("skip_footer"),
                f", and if fields are not separated by {self.dialect.delimiter!r}, pass ",
                Option("delimiter"),
            )
            return stream.error(offset, Message(f"{reason} {len(fields)}; ", hint))
        errors = ((name, self._error(row, {name: type})) for name, type in types.items())
        name, error = next((name, error) for name, error in errors if error)
        type, field = types[name], fields[self.names.index(name)]
        if type == pa.null():
            reason = f"{excerpt(field)} is in a column with no name; pass "
            return stream.error(offset, Message(reason, Option("columns")))
        reason = f"column {name!r} is read as {type}, but {excerpt(field)}"
        if isinstance(error, _LossyValueError):
            hint = Message(
                "keep it as text with ",
                Option("types", {name: "string"}),
                ", or accept the change with ",
                Option("types", {name: "int64" if pa.types.is_integer(type) else "float64"}),
            )
            return stream.error(offset, Message(f"{reason} would change as a number; ", hint))
        format = dict(self.date_formats).get(name)
        if format and matches(field, format):
            reason += " is outside that type's range or precision; pass other "
            return stream.error(offset, Message(reason, Option("types")))
        reason += f" does not match {format!r}" if format else " is not of that type"
        if field == label:
            return stream.error(offset, Message(reason, "; ", footer_hint(field)))
        return stream.error(offset, Message(reason, self._value_hint(name, type, field)))

    def _value_hint(self, name: str, type: pa.DataType, field: str) -> Message:
        """Returns the end of the message for a value that is not of its column's type."""
        is_number = any(self._kinds({name: type}))
        if is_number and (hint := number_hint(field, self.dialect.decimal)):
            if not pa.types.is_integer(type) or not NUMBER.fullmatch(field):
                return Message("; ", hint)
            as_float = PythonOnly("; a fraction needs ", Option("types", {name: "float64"}))
            return Message("; ", hint, as_float)
        advice = advice_for([field]) if pa.types.is_temporal(type) else None
        if advice and pa.types.is_temporal(advice.type):
            return Message("; if that day exists, pass ", advice.options)
        is_fraction = is_number and NUMBER.fullmatch(field) and not field.lstrip("+-").isdigit()
        types = Option("types", {name: "float64" if is_fraction else "string"})
        return Message(
            "; ",
            PythonOnly("set its type, as in ", types, ", or "),
            "list the markers of missing values in ",
            Option("nulls"),
        )


def _has_empty(column: pa.ChunkedArray) -> bool:
    """Returns whether a column of text has a value of length 0."""
    dtype = np.int32 if column.type in (pa.string(), pa.binary()) else np.int64
    offsets = (np.frombuffer(chunk.buffers()[1], dtype, len(chunk) + 1) for chunk in column.chunks)
    return any((ends[1:] == ends[:-1]).any() for ends in offsets)
