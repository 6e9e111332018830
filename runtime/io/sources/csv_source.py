"""Reads CSV files. A kernel finds the row boundaries, and Arrow parses the rows.

A quoted field may contain line endings, so a range that starts at a line may start either between
rows or inside quotes. Each range's summary gives the quote state at its end for both possible
states at its start. Chaining the summaries of the earlier ranges gives the true state at a cut.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.batch import Batch, concat
from mrgraph.errors import Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import HEAD_BYTES, default_column_names
from mrgraph.runtime.io.sources.csv_dialect import (
    DELIMITERS,
    Dialect,
    decimal_mark,
    possible_delimiters,
)
from mrgraph.runtime.io.sources.csv_long_fields import LONG_BYTES
from mrgraph.runtime.io.sources.csv_parser import RowBlock, RowParser, Types
from mrgraph.runtime.io.sources.stream import (
    ANY_LINE_ENDING,
    MAX_RECORD_BYTES,
    Block,
    TextStream,
    excerpt,
)
from mrgraph.runtime.io.sources.text_table import TextTableSource

# Excel takes the delimiter from such a first line.
_DELIMITER_LINE = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t| ]*(?:\r\n?|\n)', re.IGNORECASE)
_OUTPUT_NAME = re.compile(r"part(-\d{5,}){1,2}\.csv(\.\w+)?")
_LINE_WITH_CR = re.compile(rb'(?:[^"\r\n]|"[^"]*+")*+\r')

# Whether a range ends inside quotes: first if it starts outside quotes, then if it starts inside.
QuoteStates = tuple[bool, bool]


class Head(NamedTuple):
    """A file's first row after any skipped lines. It is the header if the file has one."""

    dialect: Dialect
    # The row's values. The list is empty if the file has no rows.
    fields: list[str]
    # The stream offsets of this row and of the start of the data rows.
    offset: int
    body: int


@frozen
class CsvSource(TextTableSource):
    """The source of `read_csv`. `csv_schema.infer_schema` fills in what the files reveal."""

    # The name of every field of a row, including fields that do not become columns.
    fields: tuple[str, ...] = ()
    # With `detects_delimiter`, each file has its own delimiter, and this is the first file's.
    delimiter: str = ","
    detects_delimiter: bool = False
    # With this, `decimal` is the mark only of files with semicolons whose numbers do not show one.
    detects_decimal: bool = False
    quote: str | None = '"'
    header: bool = True
    # Whether the user named the columns, in which case the names in a header are ignored.
    has_explicit_names: bool = False
    nulls: tuple[str, ...] | None = None
    keep_empty_rows: bool = False
    # These two are as in `RowParser`.
    date_formats: tuple[tuple[str, str], ...] = ()
    inferred: tuple[str, ...] = ()
    # Each pair is a column's name and a value whose point may be decimal or separate thousands.
    unclear_points: tuple[tuple[str, str], ...] = ()

    @property
    def fold_crlf(self) -> bool:
        return False

    @property
    def needs_earlier_ranges(self) -> bool:
        return self.quote is not None

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_csv

    def is_blank(self, line: bytes) -> bool:
        return not line.replace(b'""', b"").strip(self._blank_bytes)

    @cached_property
    def _blank_bytes(self) -> bytes:
        return f" \r\n{DELIMITERS}{self.delimiter}".encode()

    def summarize(self, part: SplitRange, request: ScanRequest) -> QuoteStates:
        part, head = super().align(part, (), None), self.read_head(part.path)
        quote = (self.quote or "").encode()
        states = (False, True)
        for text, _ in self.open(part, request).blocks(skip=0 if part.start else head.body):
            if quote in text:
                after = {state: head.dialect.find_rows(text, state)[2] for state in set(states)}
                states = (after[states[0]], after[states[1]])
        return states

    def align(
        self, part: SplitRange, earlier: Sequence[QuoteStates], own: QuoteStates | None
    ) -> SplitRange:
        """Aligns the range to lines, and moves an end that is inside quotes to its row's end."""
        part, quoted = super().align(part, earlier, own), False
        for states in earlier:
            quoted = states[quoted]
        ends_quoted = own and own[quoted]
        if quoted:
            part = part._replace(start=self._end_of_row(part, part.start))
        if ends_quoted:
            part = part._replace(stop=self._end_of_row(part, part.stop))
        return self.with_whole_footer(part) if quoted or ends_quoted else part

    def _end_of_row(self, part: SplitRange, position: int) -> int:
        """Returns the file position after the row that is inside quotes at `position`.

        The search stops well past the record size limit, because the rank that reads such a long
        row is certain to reject it.
        """
        dialect, end = self.read_head(part.path).dialect, position
        undecoded = replace(
            self.open_head(part.path), encoding="utf-8", errors="strict", validate=False
        )
        for text, offset in replace(undecoded, start=position, stop=part.split.stop).blocks():
            bounds = dialect.find_rows(_terminated(text), quoted=True)[0]
            if len(bounds) > 1:
                return position + offset + min(int(bounds[1]), len(text))
            end += len(text)
            if offset > 2 * MAX_RECORD_BYTES:
                break
        return end

    def read_head(self, path: str) -> Head:
        """Reads the first row that follows the `skip_rows` title lines."""
        stream, buffer = self.open_head(path), io.BytesIO()
        # The lengths of the complete lines that have been read, and of those that were searched.
        complete = searched = 0
        for chunk in stream.chunks():
            if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
                complete = buffer.tell() + end
            buffer.write(chunk)
            # For linear time, the text is searched again only after it has doubled. A long line is
            # read to its end only if the lines before it have no row.
            is_in_long_line = buffer.tell() - complete > LONG_BYTES
            if complete > max(2 * searched, 0 if is_in_long_line else self.small_split_weight):
                lines = stream.validated(Block(buffer.getvalue()[:complete], 0)).text
                if (head := self._find_head(stream, lines)).fields:
                    return head
                searched = complete
            if buffer.tell() - complete > MAX_RECORD_BYTES:
                raise stream.record_too_long_error(complete)
        lines = stream.validated(Block(buffer.getvalue(), 0)).text
        return self._find_head(stream, lines, is_whole=True)

    def body_offset(self, path: str) -> int:
        return self.read_head(path).body

    def _find_head(self, stream: TextStream, text: bytes, is_whole: bool = False) -> Head:
        """Finds the first row in the lines at the start of a file."""
        text = _terminated(text)
        # The line that names the delimiter is the first of any title lines.
        named = _DELIMITER_LINE.match(text)
        skip = named.end() if named else 0
        if self.skip_rows:
            last_title = next(
                islice(ANY_LINE_ENDING.finditer(text), self.skip_rows - 1, None), None
            )
            skip = last_title.end() if last_title else len(text)
        text = text[skip:]
        delimiter = self.delimiter
        if self.detects_delimiter:
            delimiter = named[1].decode() if named else self._find_delimiter(stream, text, skip)
        # A spreadsheet that saves an output again writes CRLF.
        is_output = _has_output_name(stream.path) and not _LINE_WITH_CR.match(text)
        decimal = self.decimal
        if self.detects_decimal:
            may_vary = delimiter == ";" and not is_output
            decimal = (decimal_mark(text[:HEAD_BYTES]) or decimal) if may_vary else "."
        dialect = Dialect(delimiter, self.quote, decimal, is_output)
        bounds, empty, _, bad_quote = dialect.find_rows(text)
        first = next((row for row, number in enumerate(empty) if row != number), len(empty))
        if first == len(bounds) - 1:
            if is_whole and bad_quote >= 0:
                raise stream.error(skip + bad_quote, _unclosed_quote(text[bad_quote:]))
            return Head(dialect, [], skip, skip)
        start, stop = bounds[first : first + 2].tolist()
        if 0 <= bad_quote < stop:
            raise stream.error(skip + bad_quote, _unclosed_quote(text[bad_quote:]))
        row = text[start:stop] if self.header else dialect.shortened_row(text, start, stop)
        fields = dialect.split_fields(row)
        return Head(dialect, fields, skip + start, skip + stop if self.header else skip)

    def _find_delimiter(self, stream: TextStream, text: bytes, offset: int) -> str:
        """Returns the delimiter that gives the expected fields, or else the one that fits best."""
        matching = self._delimiters_with_fields(text)
        first = next(matching, None)
        # The names in a header settle the matter, but a count of fields may fit by accident.
        if first and (self.uses_header_names or not any(matching)):
            return first
        delimiters = possible_delimiters(text, self.quote, len(self.fields) if first else None)
        if len(delimiters) == 1:
            return delimiters[0]
        if self.delimiter != "," and self.delimiter in delimiters:
            return self.delimiter
        *others, last = sorted(delimiters, key=",".__eq__)
        hints = [part for other in others for part in (Option("delimiter", other), " or ")]
        reason = f"the fields may be separated by any of {delimiters}; pass "
        raise stream.error(offset, Message(reason, *hints, Option("delimiter", last)))

    def _delimiters_with_fields(self, text: bytes) -> Iterator[str]:
        """Yields the delimiters with which the first row has the table's fields, if it has any."""
        # Any row is one field, by a delimiter that is not in it.
        others = (d for d in DELIMITERS if d != self.delimiter and len(self.fields) > 1)
        for delimiter in chain(self.delimiter, (d for d in others if d.encode() in text)):
            rows = Dialect(delimiter, self.quote).first_rows(text, 1)
            if not rows or self._names_of(rows[0]):
                yield delimiter

    @property
    def uses_header_names(self) -> bool:
        return self.header and not self.has_explicit_names

    def _names_of(self, first_row: list[str]) -> tuple[str, ...] | None:
        """Returns the field names in a file's order, or None if its first row has other fields."""
        if not self.uses_header_names:
            return self.fields if len(first_row) == len(self.fields) else None
        names = header_names(first_row)
        return names if names == self.fields or sorted(names) == sorted(self.fields) else None

    def parser(self, path: str, head: Head) -> RowParser:
        """Returns the parser of one file. Headers may differ in column order."""
        names = self._names_of(head.fields)
        if names is None and self.uses_header_names:
            found, expected = list(header_names(head.fields)), list(self.fields)
            reason = f"the header has {found}, but the first file's header has {expected}"
            raise self.open_head(path).error(head.offset, reason)
        options = self.nulls, self.thousands, self.date_formats, self.inferred
        return RowParser(head.dialect, names or self.fields, *options)

    def rows(self, stream: TextStream, head: Head, is_last: bool = True) -> Iterator[RowBlock]:
        """Yields blocks of complete data rows. `is_last` says that the range ends its file."""
        blocks = stream.blocks(
            lambda text: int(head.dialect.find_rows(text)[0][-1]), 0 if stream.start else head.body
        )
        return self._rows_of(
            stream, head.dialect, self.without_footer(blocks) if is_last else blocks
        )

    def _rows_of(
        self, stream: TextStream, dialect: Dialect, blocks: Iterable[Block]
    ) -> Iterator[RowBlock]:
        """Yields the rows of each block. Those whose fields are all blank are normally dropped."""
        for text, offset in blocks:
            text = _terminated(text)
            bounds, empty, _, bad_quote = dialect.find_rows(text)
            if bad_quote >= 0:
                raise stream.error(offset + bad_quote, _unclosed_quote(text[bad_quote:]))
            offsets = bounds[:-1] + np.int64(offset)
            if len(empty) and (self.keep_empty_rows or dialect.is_output):
                # A line without a delimiter is still dropped, unless the table has only one column.
                width = len(self.column_names or self.fields)
                delimiter = dialect.delimiter.encode() if width > 1 else b""
                empty = empty[[delimiter not in text[bounds[n] : bounds[n + 1]] for n in empty]]
            if len(empty):
                kept, lengths = np.ones(len(offsets), bool), np.diff(bounds)
                kept[empty] = False
                text = _kept_rows(text, bounds, kept)
                bounds = np.cumsum(np.append(np.int32(0), lengths[kept]), dtype=np.int32)
                offsets = offsets[kept]
            if len(offsets):
                yield RowBlock(text, bounds, offsets)

    def _types(self, request: ScanRequest) -> Types:
        """Returns the types of the fields that must be converted."""
        # Unnamed columns that were empty in the sample are not in the schema. Parsing them as nulls
        # raises an error if they have a value after all.
        types = dict.fromkeys(sorted({*self.fields} - set(self.column_names or ())), pa.null())
        types |= dict(zip(request.schema.names, request.schema.types, strict=True))
        # An empty mapping would make Arrow parse every column.
        return types or {self.fields[0]: pa.string()}

    def _last_row(self, rows: RowBlock, dialect: Dialect) -> bytes:
        """Returns the last row that has values, or nothing."""
        bounds = (rows.bounds[row : row + 2] for row in reversed(range(len(rows.offsets))))
        texts = (dialect.shortened_row(rows.text, *row.tolist()) for row in bounds)
        return next((text for text in texts if not self.is_blank(text)), b"")

    def _check_last_row(self, row: bytes, head: Head, path: str, request: ScanRequest) -> None:
        # `to_csv` writes no totals.
        if not head.dialect.is_output:
            self.check_last_row(head.dialect.split_fields(row), path, request)

    def _check_points(self, request: ScanRequest) -> None:
        """Asks for a warning if the job reads a column whose points may separate thousands."""
        for name, value in self.unclear_points:
            if name in request.schema.names:
                message = Message(
                    f"{self.name}: column {name!r} has {value!r}, which is read as a fraction;"
                    " pass ",
                    Option("thousands", "."),
                    " and ",
                    Option("decimal", ","),
                    " if points separate thousands, otherwise pass ",
                    Option("delimiter", ";"),
                )
                request.warnings.setdefault("unclear points", message)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, head = self.open(part, request), self.read_head(part.path)
        if not head.fields and self.header:
            return
        parser, types = self.parser(part.path, head), self._types(request)
        is_last, last_row = part.stop == part.split.stop, b""
        for rows in self.rows(stream, head, is_last):
            last_row = self._last_row(rows, head.dialect) or last_row
            for batch in parser.parse(stream, rows, types).to_batches():
                yield Batch.from_arrow(batch).select(request.schema.names)
        if is_last:
            self._check_last_row(last_row, head, part.path, request)
            self._check_points(request)

    def read_together(
        self, parts: Sequence[SplitRange], request: ScanRequest
    ) -> tuple[Batch, list[int]]:
        """Reads each file once, and calls Arrow once for all the files that have equal parsers."""
        counts = [0] * len(parts)
        groups: dict[RowParser, list[tuple[int, TextStream, RowBlock]]] = {}
        # Most files start with the same header line, which then says all about how to read them.
        known: dict[tuple[bytes, bool], tuple[Head, RowParser]] = {}
        for number, part in enumerate(parts):
            stream, text = self.read_whole(part, request)
            first_line = text[: text.find(b"\n") + 1]
            key = first_line, _has_output_name(part.path)
            if key in known:
                head, parser = known[key]
            else:
                head = self._find_head(stream, text, is_whole=True)
                if not head.fields and self.header:
                    continue
                parser = self.parser(part.path, head)
                rows_matter = self.detects_decimal and head.dialect.delimiter == ";"
                if first_line and head.body == len(first_line) and self.header and not rows_matter:
                    known[key] = head, parser
            body = [Block(text[head.body :], head.body)] if head.body < len(text) else []
            for rows in self._rows_of(stream, head.dialect, self.without_footer(body)):
                groups.setdefault(parser, []).append((number, stream, rows))
                counts[number] += len(rows.offsets)
                self._check_last_row(self._last_row(rows, head.dialect), head, part.path, request)
        self._check_points(request)
        types, batches = self._types(request), [Batch.empty(request.schema)]
        for parser, files in groups.items():
            try:
                tables = [parser.convert(b"".join(rows.text for _, _, rows in files), types)]
            except ValueError:
                tables = [parser.parse(stream, rows, types) for _, stream, rows in files]
            parsed = (Batch.from_arrow(b) for table in tables for b in table.to_batches())
            batches += (batch.select(request.schema.names) for batch in parsed)
        batch = concat(batches)
        if len(groups) > 1:
            numbers = [number for files in groups.values() for number, _, _ in files]
            file_of_row = np.repeat(numbers, [counts[number] for number in numbers])
            batch = batch.take(np.argsort(file_of_row, kind="stable").astype(np.uint32))
        return batch, counts

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        stream, head = self.open(part, request), self.read_head(part.path)
        return sum(len(r.offsets) for r in self.rows(stream, head, part.stop == part.split.stop))


def header_names(fields: Sequence[str]) -> tuple[str, ...]:
    """Returns a header's column names, with a default name for each empty field."""
    if all(fields):
        return tuple(fields)
    defaults = default_column_names(len(fields))
    return tuple(field or name for field, name in zip(fields, defaults, strict=True))


def _has_output_name(path: str) -> bool:
    """Returns whether the file is named as `to_csv` names its parts. It may be compressed since."""
    return _OUTPUT_NAME.fullmatch(path, path.rfind(os.sep) + 1) is not None


def _kept_rows(text: bytes, bounds: NDArray[np.int32], kept: NDArray[np.bool_]) -> bytes:
    """Returns the text of the rows for which `kept` is true."""
    if len(text) <= LONG_BYTES:
        return np.frombuffer(text, np.uint8)[np.repeat(kept, np.diff(bounds))].tobytes()
    # This is slower for many short runs of rows, but it makes only one copy.
    runs = bounds[np.flatnonzero(np.diff(kept, prepend=False, append=False))].reshape(-1, 2)
    return b"".join(memoryview(text)[start:stop] for start, stop in runs)


def _terminated(text: bytes) -> bytes:
    """Returns the text with an LF at its end, without which the kernel sees no last row."""
    return text if text.endswith(b"\n") else text + b"\n"


def _unclosed_quote(text: bytes) -> Message:
    reason = f"the quote that opens {excerpt(text)} is not closed at the end of a field; "
    return Message(reason, Option("quote", None), " reads quotes as text")
