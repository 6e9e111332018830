"""Reads CSV files. A kernel finds the row boundaries, and Arrow parses the rows.

A quoted field may contain line endings, so a range that starts at a line may start either between
rows or inside quotes. Each range's summary gives the quote state at its end for both possible
states at its start. Chaining the summaries of the earlier ranges gives the true state at a cut.
"""

from __future__ import annotations

import codecs
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from mrgraph._kernels import text as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import to_list
from mrgraph.errors import Message, Option, PythonOnly
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import HEAD_BYTES, default_column_names
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.stream import MAX_RECORD_BYTES, TextStream, decimal_hint, excerpt

# The values that are read as null in non-string columns, unless the user passes `nulls`.
DEFAULT_NULLS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
# The kernel's quote character when quoting is off. It is the byte 0xFF, which UTF-8 never uses.
_NO_QUOTE = -1

# Whether a range ends inside quotes: first if it starts outside quotes, then if it starts inside.
QuoteStates = tuple[bool, bool]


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


class Head(NamedTuple):
    """A file's first row after any skipped lines. It is the header if the file has one."""

    # The row's values. The list is empty if the file has no rows.
    fields: list[str]
    # The stream offsets of this row and of the start of the data rows.
    offset: int
    body: int


@frozen
class CsvSource(EncodedSource):
    """The source of `read_csv`. `csv_schema.infer_schema` fills in its `fields` and `schema`."""

    # The name of every field of a row, including fields that do not become columns.
    fields: tuple[str, ...] = ()
    delimiter: str = ","
    quote: str | None = '"'
    decimal: str = "."
    skip_rows: int = 0
    header: bool = True
    # Whether the user named the columns, in which case the names in a header are ignored.
    has_explicit_names: bool = False
    nulls: tuple[str, ...] | None = None
    keep_empty_rows: bool = False

    @property
    def fold_crlf(self) -> bool:
        return False

    @property
    def needs_earlier_ranges(self) -> bool:
        return self.quote is not None

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_csv

    def _find_rows(
        self, text: bytes, quoted: bool = False
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], bool, int]:
        """Finds the rows in the text. See `kernel.csv_rows` for the result."""
        quote = ord(self.quote) if self.quote else _NO_QUOTE
        return kernel.csv_rows(text, ord(self.delimiter), quote, quoted)

    def summarize(self, part: SplitRange, request: ScanRequest) -> QuoteStates:
        part = super().align(part, (), None)
        quote = (self.quote or "").encode()
        states = (False, True)
        for text, _ in self.open(part, request).blocks(
            skip=0 if part.start else self.body_offset(part.path)
        ):
            if quote in text:
                after = {state: self._find_rows(text, state)[2] for state in set(states)}
                states = (after[states[0]], after[states[1]])
        return states

    def align(
        self, part: SplitRange, earlier: Sequence[QuoteStates], own: QuoteStates | None
    ) -> SplitRange:
        """Aligns the range to lines, and moves an end that is inside quotes to its row's end."""
        part, quoted = super().align(part, earlier, own), False
        for states in earlier:
            quoted = states[quoted]
        if quoted:
            part = part._replace(start=self._end_of_row(part, part.start))
        if own and own[quoted]:
            part = part._replace(stop=self._end_of_row(part, part.stop))
        return part

    def _end_of_row(self, part: SplitRange, position: int) -> int:
        """Returns the file position after the row that is inside quotes at `position`.

        The search stops well past the record size limit, because the rank that reads such a long
        row is certain to reject it.
        """
        with open(part.path, "rb") as file:
            limit = file.seek(position) + 2 * MAX_RECORD_BYTES
            while position <= limit and (text := file.read(HEAD_BYTES)):
                text += file.readline(MAX_RECORD_BYTES)
                bounds = self._find_rows(text, quoted=True)[0]
                if len(bounds) > 1:
                    return position + int(bounds[1])
                position += len(text)
        return position

    def rows(self, stream: TextStream, skip: int, keep_empty: bool = False) -> Iterator[RowBlock]:
        """Yields blocks of complete rows, starting at the stream offset `skip`.

        Rows whose fields are all blank are dropped, unless `keep_empty` is set.
        """
        for text, offset in stream.blocks(lambda text: int(self._find_rows(text)[0][-1]), skip):
            text = text if text.endswith(b"\n") else text + b"\n"
            bounds, empty, _, bad_quote = self._find_rows(text)
            if bad_quote >= 0:
                reason = (
                    f"the quote that opens {excerpt(text[bad_quote:])} is not closed"
                    " at the end of a field"
                )
                raise stream.error(
                    offset + bad_quote,
                    Message(f"{reason}; ", Option("quote", None), " reads quotes as text"),
                )
            offsets = bounds[:-1].astype(np.int64) + offset
            if keep_empty and len(empty):
                # A line without a delimiter is still dropped, unless the table has only one column.
                delimiter = self.delimiter.encode() if len(self.column_names or ()) > 1 else b""
                empty = empty[[delimiter not in text[bounds[n] : bounds[n + 1]] for n in empty]]
            if len(empty):
                kept, lengths = np.ones(len(offsets), bool), np.diff(bounds)
                kept[empty] = False
                text = np.frombuffer(text, np.uint8)[np.repeat(kept, lengths)].tobytes()
                bounds = np.cumsum(np.append(np.int32(0), lengths[kept]), dtype=np.int32)
                offsets = offsets[kept]
            if len(offsets):
                yield RowBlock(text, bounds, offsets)

    def read_head(self, path: str) -> Head:
        """Reads the first row that follows the `skip_rows` title lines."""
        stream, skip = self.open_head(path), 0
        for line, offset in islice(stream.lines(), self.skip_rows):
            skip = offset + len(line)
        rows = next(self.rows(stream, skip), None)
        if rows is None:
            return Head([], skip, skip)
        first, offset = rows.span(0, 1), int(rows.offsets[0])
        return Head(self.split_fields(first), offset, offset + len(first) if self.header else skip)

    def body_offset(self, path: str) -> int:
        return self.read_head(path).body

    def split_fields(self, row: bytes) -> list[str]:
        """Returns the fields of one row as strings, without surrounding whitespace."""
        max_fields = row.count(self.delimiter.encode()) + 1
        table = self.parse_text(
            row, None, {f"f{number}": pa.string() for number in range(max_fields)}
        )
        return [(to_list(column.chunk(0))[0] or "").strip() for column in table.columns]

    def parse_text(
        self, text: bytes, names: Sequence[str] | None, types: Mapping[str, pa.DataType]
    ) -> pa.Table:
        """Parses complete rows with Arrow, and returns the columns that are named in `types`.

        If `types` is empty, all columns are returned with inferred types. If `names` is None, all
        columns are returned, and are named f0, f1 and so on.
        """
        return pyarrow.csv.read_csv(
            # Arrow drops a leading BOM. Adding one protects a BOM at the start of the first value.
            pa.BufferReader(codecs.BOM_UTF8 + text),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(text) + 8,
                column_names=names,
                autogenerate_column_names=names is None,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types) if names else [],
                null_values=DEFAULT_NULLS if self.nulls is None else self.nulls,
                strings_can_be_null=self.nulls is not None,
                quoted_strings_can_be_null=self.nulls is None,
                decimal_point=self.decimal,
            ),
        )

    def parse(
        self,
        stream: TextStream,
        rows: RowBlock,
        names: Sequence[str],
        types: Mapping[str, pa.DataType],
    ) -> pa.Table:
        """Parses a block of rows, or raises an error with the line and cause of the first bad row.

        Arrow's error does not locate the row, so a binary search over prefixes of the block finds
        it.
        """

        def fails(text: bytes, types: Mapping[str, pa.DataType]) -> bool:
            try:
                self.parse_text(text, names, types)
            except pa.ArrowInvalid:
                return True
            return False

        try:
            return self.parse_text(rows.text, names, types)
        except pa.ArrowInvalid:
            row_numbers = range(len(rows.offsets))
            bad_row = bisect_left(
                row_numbers, True, key=lambda last: fails(rows.span(0, last + 1), types)
            )
        row, offset = rows.span(bad_row, bad_row + 1), int(rows.offsets[bad_row])
        fields = self.split_fields(row)
        if len(fields) != len(names):
            raise stream.error(
                offset,
                Message(
                    f"expected {len(names)} fields, but {excerpt(row.rstrip())} has {len(fields)};"
                    " if title lines come before the header, pass ",
                    Option("skip_rows"),
                    f", and if fields are not separated by {self.delimiter!r}, pass ",
                    Option("delimiter"),
                ),
            )
        name = next(name for name, type in types.items() if fails(row, {name: type}))
        value = excerpt(fields[names.index(name)])
        if types[name] == pa.null():
            raise stream.error(
                offset, Message(f"{value} is in a column with no name; pass ", Option("columns"))
            )
        reason = f"column {name!r} is read as {types[name]}, but {value} is not of that type"
        hint = decimal_hint(fields[names.index(name)], self.decimal)
        if hint and pa.types.is_floating(types[name]):
            raise stream.error(offset, Message(reason, "; ", hint))
        advice = PythonOnly(
            "; set its type, as in ",
            Option("types", {name: "string"}),
            ", or list the markers of missing values in ",
            Option("nulls"),
        )
        raise stream.error(offset, Message(reason, advice))

    def field_names(self, path: str, head: Head) -> list[str]:
        """Returns the field names in one file's order. Headers may differ in column order."""
        expected = list(self.fields)
        if not self.header or self.has_explicit_names:
            return expected
        names = header_names(head.fields)
        if sorted(names) != sorted(expected):
            reason = f"the header has {names}, but the first file's header has {expected}"
            raise self.open_head(path).error(head.offset, reason)
        return names

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, head = self.open(part, request), self.read_head(part.path)
        if not head.fields and self.header:
            return
        names = self.field_names(part.path, head)
        # Unnamed columns that were empty in the sample are not in the schema. Parsing them as nulls
        # raises an error if they have a value after all.
        types = {name: pa.null() for name in names if name not in (self.column_names or ())}
        types |= dict(zip(request.schema.names, request.schema.types, strict=True))
        # An empty mapping would make Arrow parse every column.
        types = types or {names[0]: pa.string()}
        for rows in self.rows(stream, 0 if part.start else head.body, self.keep_empty_rows):
            for batch in self.parse(stream, rows, names, types).to_batches():
                yield Batch.from_arrow(batch).select(request.schema.names)

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        skip = 0 if part.start else self.body_offset(part.path)
        blocks = self.rows(self.open(part, request), skip, self.keep_empty_rows)
        return sum(len(rows.offsets) for rows in blocks)


def header_names(fields: Sequence[str]) -> list[str]:
    """Returns a header's column names, with a default name for each empty field."""
    return [
        field or name for field, name in zip(fields, default_column_names(len(fields)), strict=True)
    ]
