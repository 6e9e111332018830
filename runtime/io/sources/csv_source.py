"""CSV files: a kernel finds the rows, and Arrow parses them.

After a line end a file is either between rows or inside quotes. A range's summary tells the state
at its end for both states at its start, so the summaries of earlier ranges give the state at a cut.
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
from mrgraph.runtime.io.sources.base import HEAD_BYTES, numbered_names
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.stream import MAX_RECORD_BYTES, TextStream, decimal_hint, shown

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
# Stands for no quote: UTF-8 never has this byte.
_NO_BYTE = -1

# Whether a part ends inside quotes if it starts outside them, and if it starts inside.
QuoteStates = tuple[bool, bool]


class Rows(NamedTuple):
    """Whole rows, end to end."""

    text: bytes
    # Where each begins in `text`, and then where the last ends.
    bounds: NDArray[np.int32]
    # Where each begins in the file's stream.
    offsets: NDArray[np.int64]

    def span(self, start: int, stop: int) -> bytes:
        return self.text[self.bounds[start] : self.bounds[stop]]


class Head(NamedTuple):
    """A file's first row, which is its header if it has one; no fields if the file has no rows."""

    fields: list[str]
    offset: int
    body: int


@frozen
class CsvSource(EncodedSource):
    # A name for each field of a row, also for those that give no column.
    fields: tuple[str, ...] = ()
    delimiter: str = ","
    quote: str | None = '"'
    decimal: str = "."
    skip_rows: int = 0
    header: bool = True
    # The user named the columns, so a header's names do not count.
    renamed: bool = False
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

    def _scan(
        self, text: bytes, quoted: bool = False
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], bool, int]:
        quote = ord(self.quote) if self.quote else _NO_BYTE
        return kernel.csv_rows(text, ord(self.delimiter), quote, quoted)

    def summarize(self, part: SplitRange, request: ScanRequest) -> QuoteStates:
        part = super().align(part, (), None)
        quote = (self.quote or "").encode()
        states = (False, True)
        for text, _ in self.open(part, request).blocks(
            skip=0 if part.start else self.body_offset(part.path)
        ):
            if quote in text:
                after = {state: self._scan(text, state)[2] for state in set(states)}
                states = (after[states[0]], after[states[1]])
        return states

    def align(
        self, part: SplitRange, earlier: Sequence[QuoteStates], own: QuoteStates | None
    ) -> SplitRange:
        part, quoted = super().align(part, earlier, own), False
        for states in earlier:
            quoted = states[quoted]
        if quoted:
            part = part._replace(start=self._end_of_row(part, part.start))
        if own and own[quoted]:
            part = part._replace(stop=self._end_of_row(part, part.stop))
        return part

    def _end_of_row(self, part: SplitRange, position: int) -> int:
        """Where the row ends that is inside quotes at `position`.

        It gives up well past the size limit, as the row's own reader is sure to refuse it.
        """
        with open(part.path, "rb") as file:
            limit = file.seek(position) + 2 * MAX_RECORD_BYTES
            while position <= limit and (text := file.read(HEAD_BYTES)):
                text += file.readline(MAX_RECORD_BYTES)
                bounds = self._scan(text, quoted=True)[0]
                if len(bounds) > 1:
                    return position + int(bounds[1])
                position += len(text)
        return position

    def rows(self, stream: TextStream, skip: int, keep_empty: bool = False) -> Iterator[Rows]:
        for text, offset in stream.blocks(lambda text: int(self._scan(text)[0][-1]), skip):
            text = text if text.endswith(b"\n") else text + b"\n"
            bounds, empty, _, stray = self._scan(text)
            if stray >= 0:
                reason = (
                    f"the quote that opens {shown(text[stray:])} is not closed at a field's end"
                )
                raise stream.error(
                    offset + stray,
                    Message(f"{reason}; ", Option("quote", None), " reads quotes as text"),
                )
            offsets = bounds[:-1].astype(np.int64) + offset
            if keep_empty and len(empty):
                # A blank line is a row only where rows have one field.
                mark = self.delimiter.encode() if len(self.column_names or ()) > 1 else b""
                empty = empty[[mark not in text[bounds[n] : bounds[n + 1]] for n in empty]]
            if len(empty):
                kept, lengths = np.ones(len(offsets), bool), np.diff(bounds)
                kept[empty] = False
                text = np.frombuffer(text, np.uint8)[np.repeat(kept, lengths)].tobytes()
                bounds = np.cumsum(np.append(np.int32(0), lengths[kept]), dtype=np.int32)
                offsets = offsets[kept]
            if len(offsets):
                yield Rows(text, bounds, offsets)

    def read_head(self, path: str) -> Head:
        stream, skip = self.head(path), 0
        for line, offset in islice(stream.lines(), self.skip_rows):
            skip = offset + len(line)
        rows = next(self.rows(stream, skip), None)
        if rows is None:
            return Head([], skip, skip)
        first, offset = rows.span(0, 1), int(rows.offsets[0])
        return Head(self.split(first), offset, offset + len(first) if self.header else skip)

    def body_offset(self, path: str) -> int:
        return self.read_head(path).body

    def split(self, row: bytes) -> list[str]:
        """One row's fields, as text."""
        most = row.count(self.delimiter.encode()) + 1
        table = self.parse_text(row, None, {f"f{number}": pa.string() for number in range(most)})
        return [(to_list(column.chunk(0))[0] or "").strip() for column in table.columns]

    def parse_text(
        self, text: bytes, names: Sequence[str] | None, types: Mapping[str, pa.DataType]
    ) -> pa.Table:
        """The columns in `types`; all, inferred, if it is empty. Unnamed fields are f0, f1..."""
        return pyarrow.csv.read_csv(
            # Arrow drops a leading BOM. Give it one, so that it takes none from a value.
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
                null_values=MISSING if self.nulls is None else self.nulls,
                strings_can_be_null=self.nulls is not None,
                quoted_strings_can_be_null=self.nulls is None,
                decimal_point=self.decimal,
            ),
        )

    def parse(
        self,
        stream: TextStream,
        rows: Rows,
        names: Sequence[str],
        types: Mapping[str, pa.DataType],
    ) -> pa.Table:
        def fails(text: bytes, types: Mapping[str, pa.DataType]) -> bool:
            try:
                self.parse_text(text, names, types)
            except pa.ArrowInvalid:
                return True
            return False

        try:
            return self.parse_text(rows.text, names, types)
        except pa.ArrowInvalid:
            numbers = range(len(rows.offsets))
            bad = bisect_left(numbers, True, key=lambda last: fails(rows.span(0, last + 1), types))
        row, offset = rows.span(bad, bad + 1), int(rows.offsets[bad])
        fields = self.split(row)
        if len(fields) != len(names):
            raise stream.error(
                offset,
                Message(
                    f"expected {len(names)} fields, but {shown(row.rstrip())} has {len(fields)};"
                    " if title lines come before the header pass ",
                    Option("skip_rows"),
                    f", and if fields are not separated by {self.delimiter!r} pass ",
                    Option("delimiter"),
                ),
            )
        name = next(name for name, type in types.items() if fails(row, {name: type}))
        value = shown(fields[names.index(name)])
        if types[name] == pa.null():
            raise stream.error(
                offset, Message(f"{value} is in a column with no name; pass ", Option("columns"))
            )
        reason = f"column {name!r} is read as {types[name]}, which {value} is not"
        hint = decimal_hint(fields[names.index(name)], self.decimal)
        if hint and pa.types.is_floating(types[name]):
            raise stream.error(offset, Message(reason, "; ", hint))
        advice = PythonOnly(
            "; set its type, as in ",
            Option("types", {name: "string"}),
            ", or list what marks a missing value in ",
            Option("nulls"),
        )
        raise stream.error(offset, Message(reason, advice))

    def names_in(self, path: str, head: Head) -> list[str]:
        """A name for each of a file's fields. A header may give the columns in any order."""
        expected = list(self.fields)
        if not self.header or self.renamed:
            return expected
        names = header_names(head.fields)
        if sorted(names) != sorted(expected):
            reason = f"the header has {names}, but the first file's has {expected}"
            raise self.head(path).error(head.offset, reason)
        return names

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, head = self.open(part, request), self.read_head(part.path)
        if not head.fields and self.header:
            return
        names = self.names_in(part.path, head)
        # Columns with no name and no values are left out, so they must stay empty.
        types = {name: pa.null() for name in names if name not in (self.column_names or ())}
        types |= dict(zip(request.schema.names, request.schema.types, strict=True))
        types = types or {names[0]: pa.string()}
        for rows in self.rows(stream, 0 if part.start else head.body, self.keep_empty_rows):
            for batch in self.parse(stream, rows, names, types).to_batches():
                yield Batch.from_arrow(batch).select(request.schema.names)

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        skip = 0 if part.start else self.body_offset(part.path)
        blocks = self.rows(self.open(part, request), skip, self.keep_empty_rows)
        return sum(len(rows.offsets) for rows in blocks)


def header_names(fields: Sequence[str]) -> list[str]:
    return [field or name for field, name in zip(fields, numbered_names(len(fields)), strict=True)]
