"""Reads text files of numbers that are separated by spaces or tabs, with one row per line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import numbers as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_numbers
from mrgraph.errors import CommandLineOnly, InputError, Message, Option, PythonOnly
from mrgraph.functions.formatted_text import THOUSANDS_MARKS
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import default_column_names
from mrgraph.runtime.io.sources.stream import Block, TextStream, excerpt
from mrgraph.runtime.io.sources.text_table import (
    TextTableSource,
    footer_hint,
    number_hint,
    summary_label,
)

# This pattern is lenient, so that a malformed first row is an error and not taken for a header.
_NUMBER_LIKE = re.compile(r"[\"']?[-+\u2212]?([.,]?\d.*|nan|inf(inity)?)", re.IGNORECASE)
# Matches a spreadsheet error value at the start of a line, where it would look like a comment.
_SPREADSHEET_ERROR = re.compile(rb"^[ \t]*(#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?))", re.MULTILINE)
# Matches a number such as 1 234,5 that has a tab on one side.
_SPACED_NUMBER = re.compile(
    rb"\t%b(?!\S)|^%b\t" % ((rb"[-+]?\d{1,3}(?: \d{3})+(?:[.,]\d*)?",) * 2), re.MULTILINE
)
_SKIP_HINT = Message(
    Option("skip_rows"),
    " skips title lines, ",
    Option("skip_footer"),
    " skips notes below the data, and ",
    Option("comment"),
    " sets what starts a comment",
)
# A budget of this many blocks has room for a second one.
_ROOMY_BUDGET_BLOCKS = 128
# A float64 holds every integer up to this one, but not every larger one.
_MAX_EXACT_INTEGER = 2**53
_MAX_CHECKED_INTEGERS = 100
_LONG_INTEGER = re.compile(rb"(?<!\S)[-+]?\d{16,40}(?!\S)")
# `mrgraph octree` reads a .txt file as numbers, but poses in the "rows" format use .txt too.
_POSE_ROWS_HINT = CommandLineOnly(". If each line is a named pose, pass ", Option("format", "rows"))


class _Head(NamedTuple):
    """What a file's lines reveal, up to and including its first data row."""

    # The names in the header. Without a header, they are the words of the last comment.
    titles: list[str]
    # Whether no header line was found, so that any titles come from a comment.
    is_comment: bool
    title_offset: int
    # The stream offset and field count of the first data row. The count is 0 if there is no row.
    body: int
    width: int
    # The number of tabs in the header or first row if single tabs separate its fields, or else 0.
    tabs: int = 0


@frozen
class NumbersSource(TextTableSource):
    """The source of `read_numbers`. Every column is float64."""

    # The column names of a line's leading fields. A field whose name is None is skipped.
    fields: tuple[str | None, ...] = ()
    comment: str = "#"

    def infer_schema(self, files: Iterable[str]) -> Self:
        """Returns a copy with its schema. By default the first non-empty file gives the columns."""
        fields = self.fields
        if not fields:
            heads = map(self.read_head, files)
            head = next((head for head in heads if head.width or head.titles), None)
            if head is None:
                raise InputError(
                    Message(
                        "the files have no rows to infer the columns from; pass ", Option("columns")
                    )
                )
            has_header = head.titles and not head.is_comment and head.width in (0, len(head.titles))
            fields = tuple(head.titles if has_header else default_column_names(head.width))
        schema = pa.schema([(name, pa.float64()) for name in fields if name is not None])
        return self.with_schema(schema, fields=fields)

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_numbers

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        return rows * 8 * len(request.schema)

    def body_offset(self, path: str) -> int:
        return self.read_head(path).body

    def read_head(self, path: str) -> _Head:
        """Reads a file's title lines, comments and header, up to its first data row."""
        stream = self.open_head(path)
        return self._find_head(stream, stream.lines())

    def _find_head(self, stream: TextStream, lines: Iterable[Block]) -> _Head:
        head, comment_marks = _Head([], True, 0, 0, 0), self.comment
        for number, (text, offset) in enumerate(lines):
            self._reject_hidden_rows(stream, text, offset)
            head = head._replace(body=offset + len(text))
            if number < self.skip_rows:
                continue
            fields = self._split_fields(text.decode())
            if fields and head.is_comment and text.decode().strip(" \n").split("\t") == fields:
                head = head._replace(tabs=len(fields) - 1)
            if not fields:
                words = text.decode().strip().lstrip(comment_marks).split()
                if words and head.is_comment:
                    head = head._replace(titles=words, title_offset=offset)
            elif head.is_comment and not any(map(_NUMBER_LIKE.fullmatch, fields)):
                titles = [field.strip("\"'") for field in fields]
                head = head._replace(titles=titles, is_comment=False, title_offset=offset)
            else:
                return head._replace(body=offset, width=len(fields))
        return head

    def is_blank(self, line: bytes) -> bool:
        return line.lstrip()[:1] in self.comment.encode()

    def _split_fields(self, line: str) -> list[str]:
        """Returns the fields of a line, without any comment."""
        for mark in self.comment:
            line = line.partition(mark)[0]
        return re.findall("[^ \t\n]+", line)

    def _field_indices(self, path: str, head: _Head) -> dict[str, int]:
        """Returns the index of each column's field in one file.

        Columns are matched by name if the header has all their names. They are matched by position
        if the header does not contradict that. Any other header is an error.
        """
        indices = {name: index for index, name in enumerate(self.fields) if name is not None}
        if not head.width or (head.is_comment and len(head.titles) != head.width):
            return indices
        folded = [title.casefold() for title in head.titles]
        by_name = {
            name: head.titles.index(name) if name in head.titles else folded.index(name.casefold())
            for name in indices
            if name.casefold() in folded
        }
        if by_name.items() <= indices.items():
            return indices
        if len(set(by_name.values())) == len(indices) and len(head.titles) == head.width:
            return by_name
        raise self.open_head(path).error(
            head.title_offset,
            Message(
                f"the header {excerpt(' '.join(head.titles))} does not show which of "
                f"{head.width} fields are {list(indices)}; pass its names as ",
                Option("columns"),
                ", or skip it with ",
                Option("skip_rows"),
            ),
        )

    def open(self, part: SplitRange, request: ScanRequest) -> TextStream:
        """Reads two blocks at a time if the budget has room.

        Numbers parse so fast that the fixed cost of each batch would otherwise show.
        """
        stream = super().open(part, request)
        has_room = request.memory >= _ROOMY_BUDGET_BLOCKS * request.block
        return replace(stream, block=2 * request.block) if has_room else stream

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, head = self.open(part, request), self.read_head(part.path)
        blocks = stream.blocks(skip=0 if part.start else head.body)
        for parsed, rows in self._parse(part, stream, head, blocks, request):
            yield Batch({name: from_numbers(parsed[name]) for name in request.schema.names}, rows)

    def read_together(
        self, parts: Sequence[SplitRange], request: ScanRequest
    ) -> tuple[Batch, list[int]]:
        counts = [0] * len(parts)
        pieces = {name: [np.empty(0)] for name in request.schema.names}
        for number, part in enumerate(parts):
            stream, text = self.read_whole(part, request)
            lines = (Block(line[0], line.start()) for line in re.finditer(rb".*\n|.+", text))
            head = self._find_head(stream, lines)
            body = [Block(text[head.body :], head.body)]
            for parsed, rows in self._parse(part, stream, head, body, request):
                counts[number] += rows
                for name, column in pieces.items():
                    column.append(parsed[name])
        joined = {name: from_numbers(np.concatenate(column)) for name, column in pieces.items()}
        return Batch(dict(joined), sum(counts)), counts

    def _parse(
        self,
        part: SplitRange,
        stream: TextStream,
        head: _Head,
        blocks: Iterable[Block],
        request: ScanRequest,
    ) -> Iterator[tuple[dict[str, NDArray[np.float64]], int]]:
        """Yields the columns and the number of rows of each block of a range."""
        indices = self._field_indices(part.path, head)
        field_mask = np.zeros(max(indices.values()) + 1, bool)
        field_mask[list(indices.values())] = True
        names = sorted(indices, key=indices.__getitem__)
        comment_marks = self.comment.encode()
        is_last, last_row = part.stop == part.split.stop, b""
        for text, offset in self.without_footer(blocks) if is_last else blocks:
            self._reject_hidden_rows(stream, text, offset)
            if head.tabs >= len(field_mask):
                self._reject_empty_fields(stream, Block(text, offset), head.tabs, len(field_mask))
            self._reject_spaced_numbers(stream, text, offset)
            text = self._without_thousands(text if text.endswith(b"\n") else text + b"\n")
            columns, rows, stop = kernel.parse(text, field_mask, self.decimal, comment_marks)
            if stop < len(text):
                on_first_line = not part.start and not offset and b"\n" not in text[:stop]
                may_be_poses = on_first_line and part.path.endswith(".txt")
                reason = self._describe_bad_line(text, stop, len(field_mask), may_be_poses)
                raise stream.error(offset + stop, reason)
            if rows:
                last_row = self._last_row(text)
                parsed = {name: column[:rows] for name, column in zip(names, columns, strict=True)}
                _check_long_integers(parsed, text, part.path, request)
                yield parsed, rows
        if is_last:
            self.check_last_row(self._split_fields(last_row.decode()), part.path, request)

    def _last_row(self, text: bytes) -> bytes:
        """Returns the last line that has values. There must be one."""
        end = len(text) - 1
        while self.is_blank(line := text[(start := text.rfind(b"\n", 0, end) + 1) : end]) and start:
            end = start - 1
        return line

    def _without_thousands(self, text: bytes) -> bytes:
        """Removes the marks between groups of digits, and pads each number to its old length."""
        if self.thousands is None:
            return text
        mark, number = self._grouped_number
        return number.sub(lambda match: mark.sub(b"", match[0]).rjust(len(match[0])), text)

    @cached_property
    def _grouped_number(self) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
        """The patterns of a thousands mark, and of the whole part of a number that has one."""
        typed = THOUSANDS_MARKS[self.thousands or ","].replace(" ", "")
        mark = b"(?:%b)" % b"|".join(re.escape(character.encode()) for character in typed)
        number = rb"(?<!\S)[-+]?[1-9]\d{0,2}(?:%b\d{2,3})*%b\d{3}(?!\d)" % (mark, mark)
        return re.compile(mark), re.compile(number)

    def _describe_bad_line(
        self, text: bytes, stop: int, min_fields: int, may_be_poses: bool
    ) -> str:
        """Returns the error message for the line in which the kernel stopped, at offset `stop`."""
        start, end = text.rfind(b"\n", 0, stop) + 1, text.index(b"\n", stop)
        line, rest = text[start:end].decode(), self._split_fields(text[stop:end].decode())
        if not rest:
            field_count = len(self._split_fields(line))
            return Message(
                f"expected {min_fields} numbers, but {excerpt(line)} has {field_count}; ",
                _SKIP_HINT,
            )
        field = rest[0]
        if ";" in field or "," in field:
            hint = Message(
                "for fields that are separated by commas or semicolons, ",
                PythonOnly("use read_csv"),
                CommandLineOnly("pass ", Option("format", "csv")),
            )
        else:
            hint = Message(Option("columns"), " picks the fields to read, ", _SKIP_HINT)
        if field == summary_label(self._split_fields(line)):
            hint = footer_hint(field)
        hint = number_hint(field, self.decimal) or hint
        message = Message(f"{excerpt(field)} is not a number; ", hint)
        return Message(message, _POSE_ROWS_HINT) if may_be_poses else message

    def _reject_hidden_rows(self, stream: TextStream, text: bytes, offset: int) -> None:
        """Raises if a row starts with a spreadsheet error such as #N/A, which is no comment."""
        if "#" in self.comment and b"#" in text and (cell := _SPREADSHEET_ERROR.search(text)):
            reason = f"{excerpt(cell[1])} is a spreadsheet error value, not a number"
            raise stream.error(offset + cell.start(), reason)

    def _reject_spaced_numbers(self, stream: TextStream, text: bytes, offset: int) -> None:
        """Raises if plain spaces group the digits of a tab-separated number, and so split it."""
        if self.thousands == " " and (number := _SPACED_NUMBER.search(text)):
            reason = "would be split at its spaces; read_csv reads such numbers between tabs"
            raise stream.error(offset + number.start(), f"{excerpt(number[0].strip())} {reason}")

    def _reject_empty_fields(
        self, stream: TextStream, block: Block, tabs: int, min_fields: int
    ) -> None:
        """Raises if one of the first `min_fields` fields of a tab-separated row is empty.

        The kernel treats consecutive tabs as one separator, so later fields would shift into the
        gap.
        """
        text, offset = block
        if not (text.startswith(b"\t") or b"\n\t" in text or b"\t\t" in text):
            return
        for line in re.finditer(
            rb"^(?:[^\t\n]+\t){0,%d}\t.*" % (min_fields - 1), text, re.MULTILINE
        ):
            if line[0].count(b"\t") == tabs and self._split_fields(line[0].decode()):
                raise stream.error(offset + line.start(), f"{excerpt(line[0])} has an empty field")


def _check_long_integers(
    columns: dict[str, NDArray[np.float64]], text: bytes, path: str, request: ScanRequest
) -> None:
    """Asks for a warning if a column holds integers, such as identifiers, that were rounded.

    Such integers fill their column, so a look at the last row finds them at no cost to other files.
    """
    for name, column in columns.items():
        if abs(column[-1]) < _MAX_EXACT_INTEGER or name not in request.schema.names:
            continue
        for match in islice(_LONG_INTEGER.finditer(text), _MAX_CHECKED_INTEGERS):
            if (exact := int(match[0])) != float(exact) and float(exact) in column:
                message = (
                    f"{path}: column {name!r} has integers such as {exact}, which float64 rounds;"
                    " read_csv keeps them exact"
                )
                request.warnings.setdefault("long integers", message)
                return
