"""Reads JSON files: one value per line, one array of records, or values that span lines.

Only JSON Lines can be cut, so one rank reads a file of another format, a block at a time. Each text
is released as soon as the next form of it exists, so that a long record is in memory only twice.
"""

import contextlib
import heapq
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from mrgraph._kernels import json as kernel
from mrgraph.data.batch import Batch
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.json_layout import FirstLine, JsonFormat, is_named_as_lines
from mrgraph.runtime.io.sources.stream import LoneCr, TextStream, excerpt

# Parsed Python objects take about this many times as much memory as their JSON text.
_OBJECT_BYTES_PER_TEXT_BYTE = 6
# The listing looks at this many files, and this many chunks of each, for lines that are arrays.
_INSPECTED_FILES = 8
_INSPECTED_CHUNKS = 4
_BOM = "\ufeff"
_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_CONCATENATED = Option("format", "concatenated")


@frozen
class JsonSource(EncodedSource):
    """The source of `read_json`. A split's `details` are its format, if the listing found that."""

    # The format of all files, or None to infer that of each.
    format: JsonFormat | None = None

    @property
    def lone_cr(self) -> LoneCr:
        # Within a line, JSON allows a CR as white space.
        return "auto"

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_json

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        return _OBJECT_BYTES_PER_TEXT_BYTE * text_bytes

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        listing = super().list_files(files, request)
        if self.format or len(files) == 1:
            return listing
        # Among files that have an array on each line, a file with only one line is no different.
        unnamed = (split for split in listing.splits if not is_named_as_lines(split.path))
        for split in heapq.nlargest(_INSPECTED_FILES, unnamed, key=lambda split: split.weight):
            # The rank that reads a bad file reports it.
            with contextlib.suppress(InputError, OSError):
                head = islice(self.open_head(split.path).chunks(), _INSPECTED_CHUNKS)
                if FirstLine.of(head).is_one_of_many_arrays:
                    splits = tuple(each._replace(details="lines") for each in listing.splits)
                    return listing._replace(splits=splits)
        return listing

    def _format_of(self, part: SplitRange) -> JsonFormat | None:
        """Returns the format of the range's file, or None if it may be "lines" or "array"."""
        if self.format:
            return self.format
        line = FirstLine.of(self.open_head(part.path).chunks())
        if line.is_continued:
            return "array" if line.opens_array else "concatenated"
        if not line.is_lone_array or part.split.details or is_named_as_lines(part.path):
            return "lines"
        return "array" if line.is_array_of_objects else None

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        if part.is_whole or self._format_of(part) == "lines":
            return super().align(part, earlier, own)
        return part._replace(start=part.start and part.split.stop, stop=part.split.stop)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        if part.start >= part.stop:
            return
        stream = self.open(part, request)
        json_format = self._format_of(part) if part.is_whole else "lines"
        if json_format is None:
            request.warnings.setdefault("one array", _describe_lone_array(part.path))
        if json_format == "array":
            blocks = _read_array(stream, FirstLine.of(self.open_head(part.path).chunks()))
        else:
            blocks = (_read_concatenated if json_format == "concatenated" else _read_lines)(stream)
        yield from map(Batch.of_records, blocks)

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        """Counts lines. In the other formats, no range has rows after another that has some."""
        count = 0
        for text, _ in self.open(part, request).blocks():
            lines = list(filter(str.strip, text.decode().split("\n")))
            count += len(lines)
            if b"\r" in text:
                count += sum(len(_values_between_crs(line) or [line]) - 1 for line in lines)
        return count


def _read_lines(stream: TextStream) -> Iterator[list[Any]]:
    """Yields the values of each block of lines."""
    decode = _DECODER.decode
    for text, offset in stream.blocks():
        # `split` does not copy text that has no line ending.
        lines = str(memoryview(text)[: len(text) - text.endswith(b"\n")], "utf-8").split("\n")
        del text
        records = []
        for line in filter(None, lines):
            try:
                records.append(decode(line))
            except (ValueError, RecursionError) as error:
                if line.isspace():
                    continue
                if not (values := _values_between_crs(line)):
                    start = sum(len(earlier.encode()) + 1 for earlier in lines[: lines.index(line)])
                    raise stream.error(offset + start, _describe_bad_line(line, error)) from None
                records += values
        lines, line = [], ""
        yield records


def _values_between_crs(line: str) -> list[Any] | None:
    """Returns the values between a line's CRs, or None if they are not JSON.

    Joining files can mix CR and LF endings, and can put a byte order mark at the start of a line.
    """
    with contextlib.suppress(ValueError, RecursionError):
        if "\r" in line or line.startswith(_BOM):
            pieces = filter(str.strip, line.split("\r"))
            return [_DECODER.decode(piece.removeprefix(_BOM)) for piece in pieces]
    return None


def _read_array(stream: TextStream, first: FirstLine) -> Iterator[list[Any]]:
    """Yields the elements of the file's array. Each block is parsed as an array of its own."""
    if not first.start:
        return
    if not first.opens_array:
        advice = Message("the file does not start with '[', so leave out ", Option("format"))
        raise stream.error(first.offset, advice)
    body = end = first.offset + 1
    blocks = stream.blocks(lambda text: kernel.complete_length(text, True), body)
    for data, offset in blocks:
        is_last, end = not data.endswith(b","), offset + len(data)
        text = str(memoryview(data)[: len(data) - (not is_last)], "utf-8")
        del data
        text = "".join(["[", text, "" if is_last else "]"])
        try:
            records = _DECODER.decode(text)
            if not records and not (is_last and offset == body):
                raise json.JSONDecodeError("Expecting value", text, len(text) - 1)
        except (ValueError, RecursionError) as error:
            position = getattr(error, "pos", 1)
            if not _NOT_SPACE.search(text, position):
                break
            shown = text[position:] if is_last else f"{text[position:-1]},"
            reason = f"the array is not JSON at {_first_line(shown)} ({_cause(error)})"
            raise stream.error(offset + len(text[1:position].encode()), reason) from None
        del text
        yield records
        if is_last:
            for data, offset in blocks:
                if rest := data.lstrip():
                    reason = f"{_first_line(rest.decode())} follows the end of the array; "
                    advice = Message(_CONCATENATED, " reads each array as one record")
                    raise stream.error(offset + len(data) - len(rest), Message(reason, advice))
            return
    raise stream.error(end - 1, "the file ends before its array is closed, so it may be truncated")


def _read_concatenated(stream: TextStream) -> Iterator[list[Any]]:
    """Yields values that follow one another, each on any number of lines."""
    for data, offset in stream.blocks(lambda text: kernel.complete_length(text, False)):
        text, records, end = data.decode(), [], 0
        del data
        while match := _NOT_SPACE.search(text, end):
            try:
                record, end = _DECODER.raw_decode(text, match.start())
                # Without this check, 007 would be three numbers.
                if text[end - 1] not in '}]"' and _NOT_SPACE.match(text, end):
                    raise json.JSONDecodeError("Extra data", text, end)
            except (ValueError, RecursionError) as error:
                start, position = match.start(), getattr(error, "pos", match.start())
                line = stream.line_at(offset + len(text[:start].encode()))
                place = f"at {_first_line(text[position:])}"
                if not _NOT_SPACE.search(text, position):
                    place, position = "when the file ends", len(text.rstrip())
                reason = f"the value that starts on line {line} is not JSON {place}"
                offset += len(text[:position].encode())
                raise stream.error(offset, f"{reason} ({_cause(error)})") from None
            records.append(record)
        del text
        yield records


def _first_line(text: str) -> str:
    return excerpt(text[:100].partition("\n")[0])


def _cause(error: Exception) -> str:
    """Returns the parser's message, without its position in the block."""
    return error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)


def _describe_bad_line(line: str, error: Exception) -> str:
    """Returns the error message for a line that could not be parsed."""
    if not isinstance(error, json.JSONDecodeError):
        return f"cannot read {excerpt(line)}: {error}"
    return Message(
        f"{excerpt(line)} is not JSON ({_cause(error)}, column {error.colno}); the file is read as"
        " one value per line, and if values span or share lines, pass ",
        _CONCATENATED,
    )


def _describe_lone_array(path: str) -> str:
    return Message(
        f"{path} is one line with an array, which is read as one record; pass ",
        Option("format", "array"),
        " to read its elements, or ",
        Option("format", "lines"),
        " to keep it whole",
    )
