"""Reads a byte range of a text file as UTF-8, in blocks of complete records.

All text sources read through `TextStream`. It decompresses and decodes the file, and builds error
messages that name the file and the line. A *chunk* is the result of one read, and may end anywhere.
A *block* ends at a record boundary.
"""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import IO, Literal, NamedTuple, TypeAlias

from mrgraph._kernels import text as kernel
from mrgraph.errors import InputError, Message, Option, PythonOnly
from mrgraph.runtime.io.sources.compression import (
    compression_of as compression_of,
    decompressed_chunks,
)

# What a CR that no LF follows means. With "auto", it ends a line only in a file that has no LF.
LoneCr: TypeAlias = Literal["text", "newline", "auto"]

ANY_LINE_ENDING = re.compile(rb"\r\n?|\n")
MAX_RECORD_BYTES = 1 << 30
# A block and an unfinished record must together fit in one Arrow string column.
_MAX_BLOCK_BYTES = 1 << 26

# How much of the end of a chunk is searched for a line ending before the chunk is read.
_PEEK_BYTES = 1 << 10
# How much is read at a time in a search for a line ending.
_SEARCH_BYTES = 1 << 16


def excerpt(text: bytes | str) -> str:
    """Returns the start of the text in quotes, short enough for an error message."""
    start = text[:60] if isinstance(text, str) else text[:60].decode(errors="replace")
    return repr(start) + ("..." if len(text) > 60 else "")


def decimal_hint(field: str, decimal: str) -> str | None:
    """Returns advice if the field is a number with the other decimal mark, and otherwise None."""
    other = "," if decimal == "." else "."
    if re.fullmatch(rf"\s*[-+]?\d*[{other}]\d+([eEdD][-+]?\d+)?\s*", field):
        return Message(f"if {other!r} is the decimal mark, pass ", Option("decimal", other))
    return None


def complete_lines_length(text: bytes) -> int:
    """Returns the length of the complete lines at the start of the text."""
    return text.rfind(b"\n") + 1


def _complete_lines_length_with_cr(text: bytes) -> int:
    end = complete_lines_length(text)
    return text.rfind(b"\r", end) + 1 or end


class Block(NamedTuple):
    """A piece of UTF-8 text from a stream."""

    text: bytes
    # The stream offset of the first byte.
    offset: int


class _PendingText:
    """Text that has been read, but not yet yielded as a block.

    BytesIO shares its buffer with the `bytes` that it is made from and that it returns, and resizes
    it in place. So a record of any length is in memory only once.
    """

    def __init__(self, offset: int) -> None:
        self.offset = offset
        self._buffer = io.BytesIO()

    def __len__(self) -> int:
        return self._buffer.tell()

    @property
    def text(self) -> bytes:
        return self._buffer.getvalue()

    def append(self, text: bytes | memoryview) -> None:
        if isinstance(text, bytes) and not len(self):
            self._buffer = io.BytesIO(text)
            self._buffer.seek(0, io.SEEK_END)
        else:
            self._buffer.write(text)

    def take(self, length: int) -> Block:
        """Removes the first `length` bytes, and returns them."""
        rest = self.text[length:]
        self._buffer.truncate(length)
        block = Block(self.text, self.offset)
        self.offset, self._buffer = self.offset + length, io.BytesIO()
        self.append(rest)
        return block


@dataclass(frozen=True)
class TextStream:
    """The text of a file, or of one byte range of a file.

    A *stream offset* counts bytes from the start of the range, after decompression, conversion to
    UTF-8, removal of a byte order mark (BOM) and any CRLF folding. It is not a position in the
    file.
    """

    path: str
    encoding: str
    errors: str
    # The number of bytes to read at a time.
    block: int
    # Whether CRLF, and a lone CR that ends a line, are read as LF.
    fold_crlf: bool = True
    # The range, as positions in the file. A compressed file is always read whole.
    start: int = 0
    stop: int | None = None
    # Whether invalid UTF-8 is an error. A reader that builds no strings may turn this off.
    validate: bool = True
    lone_cr: LoneCr = "text"
    # Whether to read past `stop` to the end of a line. A log may have been listed in the middle of
    # a line that its writer has completed since.
    finishes_line: bool = False
    # Opens a member of an archive, which is always read whole. `path` then only names it.
    open_member: Callable[[], IO[bytes]] | None = None
    # This is called whenever a BOM is removed or CRLF is folded, before that text is yielded.
    on_edit: Callable[[], None] = lambda: None

    @cached_property
    def cr_ends_line(self) -> bool:
        """Whether a lone CR ends a line of this file. Finding out may read up to its first LF."""
        if self.lone_cr != "auto":
            return self.lone_cr == "newline"
        has_cr = False
        # Invalid bytes are left for the reader of their range to report.
        errors = "replace" if self._needs_decoding else "strict"
        whole = TextStream(
            self.path, self.encoding, errors, _SEARCH_BYTES, open_member=self.open_member
        )
        for chunk in whole._utf8_chunks():
            if b"\n" in chunk:
                return False
            has_cr = has_cr or b"\r" in chunk
        return has_cr

    @property
    def _keeps_cr_endings(self) -> bool:
        """Whether lines in the stream's text may end with a CR."""
        return not self.fold_crlf and self.cr_ends_line

    def blocks(
        self, complete_length: Callable[[bytes], int] = complete_lines_length, skip: int = 0
    ) -> Iterator[Block]:
        """Yields the text from the stream offset `skip` onwards, in non-empty blocks.

        `complete_length(text)` must return the length of the complete records at the start of
        `text`. Only the last block may end with an incomplete record. The stream neither copies a
        long record nor keeps a reference to it, so the reader can free it at any time.
        """
        of_lines = complete_length is complete_lines_length
        if of_lines and self._keeps_cr_endings:
            complete_length = _complete_lines_length_with_cr
        pending = _PendingText(skip)
        searched_bytes = 0
        for chunk in self.chunks():
            chunk, skip = chunk[skip:], max(skip - len(chunk), 0)
            if of_lines:
                # The end of a line can be found without the text before it.
                end = complete_length(chunk)
                if end and len(pending) > self.block and not self._keeps_cr_endings:
                    # A long line gets a block of its own.
                    first = chunk.index(b"\n") + 1
                    pending.append(memoryview(chunk)[:first])
                    yield self.validated(pending.take(len(pending)))
                    chunk, end = chunk[first:], end - first
                if end:
                    pending.append(chunk if end == len(chunk) else memoryview(chunk)[:end])
                    yield self.validated(pending.take(len(pending)))
                pending.append(chunk[end:])
            else:
                pending.append(chunk)
                # For linear time, an unfinished record is searched again only after it has grown
                # by a quarter.
                if len(pending) < min(searched_bytes * 5 // 4, MAX_RECORD_BYTES):
                    continue
                if end := complete_length(pending.text):
                    yield self.validated(pending.take(end))
                searched_bytes = len(pending)
            if len(pending) > MAX_RECORD_BYTES:
                raise self.record_too_long_error(pending.offset)
        if end := complete_length(pending.text):
            yield self.validated(pending.take(end))
        if len(pending):
            yield self.validated(pending.take(len(pending)))

    def lines(self) -> Iterator[Block]:
        """Yields each line with its ending. This is slow, and is meant for the start of a file."""
        ending = ANY_LINE_ENDING if self._keeps_cr_endings else re.compile(b"\n")
        for text, offset in self.blocks():
            start = 0
            while start < len(text):
                end = match.end() if (match := ending.search(text, start)) else len(text)
                yield Block(text[start:end], offset + start)
                start = end

    def line_at(self, offset: int) -> int:
        """Returns the file's line number, from 1, at a stream offset. It rereads the file."""
        before = replace(self, start=0, stop=self.start, finishes_line=False)
        line = 1 + sum(
            map(self._count_lines, _with_whole_crlf(before._raw_chunks()) if self.start else ())
        )
        chunks = self.chunks()
        while offset > 0 and (chunk := next(chunks, None)) is not None:
            line += self._count_lines(chunk[:offset])
            offset -= len(chunk)
        return line

    def _count_lines(self, text: bytes) -> int:
        """Returns the number of line endings in text that does not end within a CRLF."""
        lone_crs = text.count(b"\r") - text.count(b"\r\n")
        return text.count(b"\n") + (lone_crs if lone_crs and self.cr_ends_line else 0)

    def error(self, offset: int, reason: str) -> InputError:
        """Returns an error that names the file and the line at a stream offset."""
        return InputError(Message(f"{self.path}, line {self.line_at(offset)}: ", reason))

    def reject_lone_cr(self, block: Block) -> None:
        """Raises if the block contains a CR. The stream must have folded CRLF to LF."""
        if (index := block.text.find(b"\r")) >= 0:
            reason = "a line ends with a lone CR; save the file with LF or CRLF line endings"
            raise self.error(block.offset + index, reason)

    def record_too_long_error(self, offset: int) -> InputError:
        """Returns the error for a record at `offset` that exceeds the size limit."""
        reason = f"a record is longer than the limit of {MAX_RECORD_BYTES:,} bytes"
        return self.error(offset, f"{reason}; check the file's line endings, delimiter and quotes")

    def _decoding_error(self, line: int, cause: str) -> InputError:
        return InputError(
            Message(
                f"{self.path}, line {line}: the text is not {self.encoding} ({cause}); name the"
                " file's encoding with ",
                Option("encoding"),
                PythonOnly(", or pass ", Option("errors", "replace")),
            )
        )

    @property
    def _needs_decoding(self) -> bool:
        """Whether the bytes must go through a Python codec. Strict UTF-8 is only validated."""
        return (self.encoding, self.errors) != ("utf-8", "strict")

    def validated(self, block: Block) -> Block:
        """Returns the block, after validating its UTF-8 if that is required."""
        if self._needs_decoding or not self.validate:
            return block
        if (valid := kernel.valid_utf8_length(block.text)) < len(block.text):
            line = self.line_at(block.offset + valid)
            raise self._decoding_error(line, f"byte {block.text[valid]:#04x}")
        return block

    def chunks(self) -> Iterator[bytes]:
        """Yields the stream's text in chunks, which are not validated. None ends within a CRLF."""
        chunks = self._utf8_chunks()
        chunks = _without_bom(chunks, self.on_edit) if self.start == 0 else chunks
        for chunk in _with_whole_crlf(chunks):
            if self.fold_crlf and b"\r" in chunk:
                self.on_edit()
                chunk = kernel.crlf_to_lf(chunk)
                # One LF settles "auto" without a look at the rest of the file.
                if not (self.lone_cr == "auto" and b"\n" in chunk) and self.cr_ends_line:
                    chunk = chunk.replace(b"\r", b"\n")
            yield chunk

    def _utf8_chunks(self) -> Iterator[bytes]:
        return self._decoded_chunks() if self._needs_decoding else self._raw_chunks()

    def _decoded_chunks(self) -> Iterator[bytes]:
        """Yields the chunks converted from the file's encoding to UTF-8."""
        decoder = codecs.getincrementaldecoder(self.encoding)(self.errors)
        lines = crs = 0
        for chunk in chain(self._raw_chunks(), [b""]):
            state = decoder.getstate()
            try:
                text = decoder.decode(chunk, final=not chunk).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    # Count the lines before the bad byte. `error.object` ends where the chunk does,
                    # but may start elsewhere.
                    decoder.setstate(state)
                    valid_bytes = max(len(chunk) - len(error.object) + error.start, 0)
                    decoder.errors = "replace"
                    valid = decoder.decode(chunk[:valid_bytes])
                    lines, crs = lines + valid.count("\n"), crs + valid.count("\r")
                cause = getattr(error, "reason", str(error))
                line = self.line_at(0) + (lines if lines or self.lone_cr == "text" else crs)
                raise self._decoding_error(line, cause) from None
            lines += kernel.count_records(text, b"\n", 1)[0]
            crs += 0 if lines else text.count(b"\r")
            yield text

    def _raw_chunks(self) -> Iterator[bytes]:
        """Yields the range's bytes in chunks, decompressed but not decoded."""
        block = min(self.block, _MAX_BLOCK_BYTES)
        codec = compression_of(self.path)
        if self.open_member:
            with self.open_member() as member:
                if codec:
                    yield from decompressed_chunks(self.path, codec, block, member)
                else:
                    yield from iter(lambda: member.read(block), b"")
            return
        if codec:
            yield from decompressed_chunks(self.path, codec, block)
            return
        with open(self.path, "rb", buffering=0) as file:
            stop = os.fstat(file.fileno()).st_size if self.stop is None else self.stop
            position = file.seek(self.start)
            chunk = b"\n"
            while position < stop:
                size = min(block, stop - position)
                if size > 2 * _PEEK_BYTES:
                    # Ending the chunk at a line ending saves `blocks` a copy.
                    tail = os.pread(file.fileno(), _PEEK_BYTES, position + size - _PEEK_BYTES)
                    size -= _PEEK_BYTES - (complete_lines_length(tail) or _PEEK_BYTES)
                chunk = file.read(size)
                if not chunk:
                    raise InputError(f"{self.path} shrank while it was being read")
                position += len(chunk)
                yield chunk
            if self.finishes_line and not chunk.endswith((b"\n", b"\r")):
                while chunk := file.read(_SEARCH_BYTES):
                    if ending := ANY_LINE_ENDING.search(chunk):
                        yield chunk[: ending.end()]
                        return
                    yield chunk


def _without_bom(chunks: Iterator[bytes], on_bom: Callable[[], None]) -> Iterator[bytes]:
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= len(codecs.BOM_UTF8):
            break
    if head.startswith(codecs.BOM_UTF8):
        on_bom()
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _with_whole_crlf(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Carries a CR at the end of a chunk over to the next chunk, which may start with its LF."""
    carry = b""
    for chunk in chunks:
        chunk, carry = carry + chunk, b""
        if chunk.endswith(b"\r"):
            chunk, carry = chunk[:-1], b"\r"
        yield chunk
    yield carry
