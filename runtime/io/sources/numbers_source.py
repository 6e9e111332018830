"""Numbers between blanks, a row a line."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mrgraph._kernels import numbers as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_numbers
from mrgraph.errors import CommandLineOnly, InputError, Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import numbered_names
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.paths import files_of
from mrgraph.runtime.io.sources.stream import Block, TextStream, decimal_hint, shown

# Generous, so that a faulty first row is an error and is never taken for a header.
_LIKE_A_NUMBER = re.compile(r"[\"']?[-+\u2212]?([.,]?\d.*|nan|inf(inity)?)", re.IGNORECASE)
_ERROR_CELL = re.compile(rb"^[ \t]*(#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?))", re.MULTILINE)
_SKIP_HINT = Message(
    Option("skip_rows"),
    " passes over title lines, and ",
    Option("comment"),
    " sets what starts a comment",
)
# `mrgraph octree` reads a .txt file as numbers, but the "rows" format of poses has that ending too.
_POSE_ROWS_HINT = CommandLineOnly(". If each line is a named pose, pass ", Option("format", "rows"))


class _Head(NamedTuple):
    # The names in a header, or in a comment that stands for one.
    titles: list[str]
    is_comment: bool
    title_offset: int
    # The first row's offset and number of fields; no fields if there is no row.
    body: int
    width: int
    # The tabs in the header or first row, if each of its fields follows the last after just one.
    tabs: int = 0


@frozen
class NumbersSource(EncodedSource):
    # The name of each leading field of a line; None skips one.
    fields: tuple[str | None, ...] = ()
    comment: str = "#"
    decimal: str = "."
    skip_rows: int = 0

    def infer_schema(self) -> Self:
        """Returns the source with its columns. By default the first file with any gives them."""
        fields = self.fields
        if not fields:
            heads = map(self.read_head, files_of(self.paths))
            head = next((head for head in heads if head.width or head.titles), None)
            if head is None:
                raise InputError(
                    Message(
                        "the files hold no numbers to count columns in; pass ", Option("columns")
                    )
                )
            named = head.titles and not head.is_comment and head.width in (0, len(head.titles))
            fields = tuple(head.titles if named else numbered_names(head.width))
        schema = pa.schema([(name, pa.float64()) for name in fields if name is not None])
        return self.with_schema(schema, fields=fields)

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_numbers

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        return rows * 8 * len(request.schema)

    def body_offset(self, path: str) -> int:
        return self.read_head(path).body

    def read_head(self, path: str) -> _Head:
        stream, marks = self.head(path), self.comment
        head = _Head([], True, 0, 0, 0)
        for number, (text, offset) in enumerate(stream.lines()):
            self._refuse_hidden_rows(stream, text, offset)
            head = head._replace(body=offset + len(text))
            if number < self.skip_rows:
                continue
            fields = self._fields(text.decode())
            if fields and head.is_comment and text.decode().strip(" \n").split("\t") == fields:
                head = head._replace(tabs=len(fields) - 1)
            if not fields:
                words = text.decode().strip().lstrip(marks).split()
                if words and head.is_comment:
                    head = head._replace(titles=words, title_offset=offset)
            elif head.is_comment and not any(map(_LIKE_A_NUMBER.fullmatch, fields)):
                titles = [field.strip("\"'") for field in fields]
                head = head._replace(titles=titles, is_comment=False, title_offset=offset)
            else:
                return head._replace(body=offset, width=len(fields))
        return head

    def _fields(self, line: str) -> list[str]:
        for mark in self.comment:
            line = line.partition(mark)[0]
        return re.findall("[^ \t\n]+", line)

    def _places(self, path: str, head: _Head) -> dict[str, int]:
        """Each column's field: the one that a header names, else the one at its own place."""
        places = {name: place for place, name in enumerate(self.fields) if name is not None}
        if not head.width or (head.is_comment and len(head.titles) != head.width):
            return places
        folded = [title.casefold() for title in head.titles]
        named = {
            name: head.titles.index(name) if name in head.titles else folded.index(name.casefold())
            for name in places
            if name.casefold() in folded
        }
        if named.items() <= places.items():
            return places
        if len(set(named.values())) == len(places) and len(head.titles) == head.width:
            return named
        raise self.head(path).error(
            head.title_offset,
            Message(
                f"the header {shown(' '.join(head.titles))} does not show which of "
                f"{head.width} fields are {list(places)}; pass its names as ",
                Option("columns"),
                ", or pass over it with ",
                Option("skip_rows"),
            ),
        )

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, head = self.open(part, request), self.read_head(part.path)
        places = self._places(part.path, head)
        wanted = np.zeros(max(places.values()) + 1, bool)
        wanted[list(places.values())] = True
        names = sorted(places, key=places.__getitem__)
        marks = self.comment.encode()
        for text, offset in stream.blocks(skip=0 if part.start else head.body):
            self._refuse_hidden_rows(stream, text, offset)
            if head.tabs >= len(wanted):
                self._refuse_empty_cells(stream, Block(text, offset), head.tabs, len(wanted))
            text = text if text.endswith(b"\n") else text + b"\n"
            columns, rows, stop = kernel.parse(text, wanted, self.decimal, marks)
            if stop < len(text):
                on_first_line = not part.start and not offset and b"\n" not in text[:stop]
                may_be_poses = on_first_line and part.path.endswith(".txt")
                reason = self._explain(text, stop, len(wanted), may_be_poses)
                raise stream.error(offset + stop, reason)
            parsed = dict(zip(names, columns, strict=True))
            yield Batch({n: from_numbers(parsed[n][:rows]) for n in request.schema.names}, rows)

    def _explain(self, text: bytes, stop: int, needed: int, may_be_poses: bool) -> str:
        start, end = text.rfind(b"\n", 0, stop) + 1, text.index(b"\n", stop)
        line, rest = text[start:end].decode(), self._fields(text[stop:end].decode())
        if not rest:
            found = len(self._fields(line))
            return Message(
                f"expected {needed} numbers, but {shown(line)} has {found}; ", _SKIP_HINT
            )
        field = rest[0]
        hint: str
        if ";" in field or "," in field:
            hint = Message(
                "read_csv reads fields between commas or, with ",
                Option("delimiter", ";"),
                ", semicolons",
            )
        else:
            hint = Message(Option("columns"), " picks the fields to read, ", _SKIP_HINT)
        hint = decimal_hint(field, self.decimal) or hint
        message = Message(f"{shown(field)} is not a number; ", hint)
        return Message(message, _POSE_ROWS_HINT) if may_be_poses else message

    def _refuse_hidden_rows(self, stream: TextStream, text: bytes, offset: int) -> None:
        """Rows that would pass for the extra fields of another, or for comments."""
        stream.refuse_lone_cr(Block(text, offset))
        if "#" in self.comment and b"#" in text and (cell := _ERROR_CELL.search(text)):
            reason = f"{shown(cell[1])} is a spreadsheet's error, and not a number"
            raise stream.error(offset + cell.start(), reason)

    def _refuse_empty_cells(self, stream: TextStream, block: Block, tabs: int, needed: int) -> None:
        """In a table of tabs, extra fields would slide into the place of an empty one."""
        text, offset = block
        if not (text.startswith(b"\t") or b"\n\t" in text or b"\t\t" in text):
            return
        for line in re.finditer(rb"^(?:[^\t\n]+\t){0,%d}\t.*" % (needed - 1), text, re.MULTILINE):
            if line[0].count(b"\t") == tabs and self._fields(line[0].decode()):
                raise stream.error(offset + line.start(), f"{shown(line[0])} has an empty field")
