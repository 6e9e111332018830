"""Reads a byte range of a text file as UTF-8, in blocks of complete records.

All text sources read through `TextStream`. It decompresses and decodes the file, and builds error
messages that name the file and the line. A *chunk* is the result of one read, and may end anywhere.
A *block* ends at a record boundary.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from mrgraph._kernels import text as kernel
from mrgraph.errors import InputError, Message, Option, PythonOnly

MAX_RECORD_BYTES = 1 << 30
# A block and an unfinished record must together fit in one Arrow string column.
_MAX_BLOCK_BYTES = 1 << 26

# How much of the end of a chunk is searched for a line ending before the chunk is read.
_PEEK_BYTES = 1 << 10
_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_UNSUPPORTED_ARCHIVES = (".xz", ".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".xlsx")


def compression_of(path: str) -> str | None:
    """Returns the Arrow codec for a file's extension, or None. Raises for unsupported archives."""
    if path.lower().endswith(_UNSUPPORTED_ARCHIVES):
        raise InputError(
            f"{path} must be unpacked first; the supported extensions are {', '.join(_CODECS)}"
        )
    return _CODECS.get(os.path.splitext(path)[1].lower())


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


class Block(NamedTuple):
    """A piece of UTF-8 text from a stream."""

    text: bytes
    # The stream offset of the first byte.
    offset: int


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
    # Whether CRLF is read as LF.
    fold_crlf: bool = True
    # The range, as positions in the file. A compressed file is always read whole.
    start: int = 0
    stop: int | None = None
    # Whether invalid UTF-8 is an error. A reader that builds no strings may turn this off.
    validate: bool = True

    def blocks(
        self, complete_length: Callable[[bytes], int] = complete_lines_length, skip: int = 0
    ) -> Iterator[Block]:
        """Yields the text from the stream offset `skip` onwards, in non-empty blocks.

        `complete_length(text)` must return the length of the complete records at the start of
        `text`. Only the last block may end with an incomplete record.
        """
        pending: list[bytes] = []
        offset, pending_bytes, searched_bytes = skip, 0, 0
        for chunk in self._chunks():
            chunk, skip = chunk[skip:], max(skip - len(chunk), 0)
            # This fast path for lines needs no copy if a chunk consists of complete lines.
            if complete_length is complete_lines_length and (end := complete_lines_length(chunk)):
                is_complete = not pending_bytes and end == len(chunk)
                text = chunk if is_complete else b"".join([*pending, memoryview(chunk)[:end]])
                yield self._validated(Block(text, offset))
                offset += len(text)
                pending, pending_bytes, searched_bytes = [chunk[end:]], len(chunk) - end, 0
                continue
            pending.append(chunk)
            pending_bytes += len(chunk)
            # For linear time, an unfinished record is searched again only after it has doubled.
            if pending_bytes < 2 * searched_bytes and pending_bytes <= MAX_RECORD_BYTES:
                continue
            text = b"".join(pending)
            pending.clear()
            end = complete_length(text)
            if end:
                yield self._validated(Block(text[:end], offset))
            pending.append(text[end:])
            offset += end
            pending_bytes = searched_bytes = pending_bytes - end
            if pending_bytes > MAX_RECORD_BYTES:
                raise self.record_too_long_error(offset)
        text = b"".join(pending)
        end = complete_length(text)
        for block in Block(text[:end], offset), Block(text[end:], offset + end):
            if block.text:
                yield self._validated(block)

    def lines(self) -> Iterator[Block]:
        """Yields each line with its ending. This is slow, and is meant for the start of a file."""
        for text, offset in self.blocks():
            start = 0
            while start < len(text):
                end = text.find(b"\n", start) + 1 or len(text)
                yield Block(text[start:end], offset + start)
                start = end

    def line_at(self, offset: int) -> int:
        """Returns the file's line number, from 1, at a stream offset. It rereads the file."""
        before = replace(self, start=0, stop=self.start)._raw_chunks() if self.start else ()
        line = 1 + sum(chunk.count(b"\n") for chunk in before)
        chunks = self._chunks()
        while offset > 0 and (chunk := next(chunks, None)) is not None:
            line += chunk.count(b"\n", 0, offset)
            offset -= len(chunk)
        return line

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

    def _validated(self, block: Block) -> Block:
        """Returns the block, after validating its UTF-8 if that is required."""
        if self._needs_decoding or not self.validate:
            return block
        if (valid := kernel.valid_utf8_length(block.text)) < len(block.text):
            line = self.line_at(block.offset + valid)
            raise self._decoding_error(line, f"byte {block.text[valid]:#04x}")
        return block

    def _chunks(self) -> Iterator[bytes]:
        """Yields the stream's text in chunks, with the BOM removed and CRLF folded if requested."""
        chunks = self._decoded_chunks() if self._needs_decoding else self._raw_chunks()
        if self.start == 0:
            chunks = _without_bom(chunks)
        return _with_crlf_folded(chunks) if self.fold_crlf else chunks

    def _decoded_chunks(self) -> Iterator[bytes]:
        """Yields the chunks converted from the file's encoding to UTF-8."""
        decoder = codecs.getincrementaldecoder(self.encoding)(self.errors)
        lines = 0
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
                    lines += decoder.decode(chunk[:valid_bytes]).count("\n")
                cause = getattr(error, "reason", str(error))
                raise self._decoding_error(self.line_at(0) + lines, cause) from None
            lines += kernel.count_records(text, b"\n", 1)[0]
            yield text

    def _raw_chunks(self) -> Iterator[bytes]:
        """Yields the range's bytes in chunks, decompressed but not decoded."""
        block = min(self.block, _MAX_BLOCK_BYTES)
        codec = compression_of(self.path)
        if codec:
            with (
                pa.OSFile(self.path) as compressed,
                pa.CompressedInputStream(compressed, codec) as stream,
            ):
                try:
                    yield from iter(lambda: stream.read(block), b"")
                except OSError as error:
                    reason = f"is truncated, damaged or not {codec}: {error}"
                    raise InputError(f"{self.path} {reason}") from None
            return
        with open(self.path, "rb", buffering=0) as file:
            stop = os.fstat(file.fileno()).st_size if self.stop is None else self.stop
            position = file.seek(self.start)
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


def _without_bom(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= len(codecs.BOM_UTF8):
            break
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _with_crlf_folded(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Replaces CRLF with LF. A CR at the end of a chunk is carried over to the next chunk."""
    carry = b""
    for chunk in chunks:
        chunk, carry = carry + chunk, b""
        if chunk.endswith(b"\r"):
            chunk, carry = chunk[:-1], b"\r"
        yield kernel.crlf_to_lf(chunk) if b"\r" in chunk else chunk
    yield carry
