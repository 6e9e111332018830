"""A range of a text file as UTF-8, in blocks of whole records."""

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
# A block and an unfinished record must fit one Arrow column between them.
_MAX_BLOCK_BYTES = 1 << 26

_GLANCE_BYTES = 1 << 10
_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_OTHER_ARCHIVES = (".xz", ".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".xlsx")


def compression_of(path: str) -> str | None:
    if path.lower().endswith(_OTHER_ARCHIVES):
        raise InputError(f"{path} must be unpacked first; these are read: {', '.join(_CODECS)}")
    return _CODECS.get(os.path.splitext(path)[1].lower())


def shown(text: bytes | str) -> str:
    """A piece of a file, short enough for a message."""
    start = text[:60] if isinstance(text, str) else text[:60].decode(errors="replace")
    return repr(start) + ("..." if len(text) > 60 else "")


def decimal_hint(field: str, decimal: str) -> str | None:
    """Advice, if the field is a number with the other decimal mark."""
    other = "," if decimal == "." else "."
    if re.fullmatch(rf"\s*[-+]?\d*[{other}]\d+([eEdD][-+]?\d+)?\s*", field):
        return Message(f"if {other!r} is the decimal mark, pass ", Option("decimal", other))
    return None


def whole_lines(text: bytes) -> int:
    return text.rfind(b"\n") + 1


class Block(NamedTuple):
    text: bytes
    # Where it starts in its stream.
    offset: int


@dataclass(frozen=True)
class TextStream:
    """Offsets count the stream's own bytes: decompressed, decoded, and without a BOM."""

    path: str
    encoding: str
    errors: str
    block: int
    # Whether CRLF is read as LF.
    fold_crlf: bool = True
    # Bytes of the file, which is uncompressed if either is set.
    start: int = 0
    stop: int | None = None
    # Whether bytes that are not UTF-8 raise. A reader that makes no text of them need not care.
    validate: bool = True

    def blocks(self, whole: Callable[[bytes], int] = whole_lines, skip: int = 0) -> Iterator[Block]:
        """The text from offset `skip`, in blocks that are never empty.

        `whole(text)` is the length of the whole records that `text` starts with. Only the last
        block may end otherwise.
        """
        waiting: list[bytes] = []
        offset, size, tried = skip, 0, 0
        for chunk in self._chunks():
            chunk, skip = chunk[skip:], max(skip - len(chunk), 0)
            if whole is whole_lines and (end := whole_lines(chunk)):
                is_whole = not size and end == len(chunk)
                text = chunk if is_whole else b"".join([*waiting, memoryview(chunk)[:end]])
                yield self._checked(Block(text, offset))
                offset, waiting, size, tried = (
                    offset + len(text),
                    [chunk[end:]],
                    len(chunk) - end,
                    0,
                )
                continue
            waiting.append(chunk)
            size += len(chunk)
            # A long record is searched again only once it has doubled.
            if size < 2 * tried and size <= MAX_RECORD_BYTES:
                continue
            text = b"".join(waiting)
            waiting.clear()
            end = whole(text)
            if end:
                yield self._checked(Block(text[:end], offset))
            waiting.append(text[end:])
            offset += end
            size = tried = size - end
            if size > MAX_RECORD_BYTES:
                raise self.too_long(offset)
        text = b"".join(waiting)
        end = whole(text)
        for block in Block(text[:end], offset), Block(text[end:], offset + end):
            if block.text:
                yield self._checked(block)

    def lines(self) -> Iterator[Block]:
        """Each line with its ending. It is slow, and meant for a file's head."""
        for text, offset in self.blocks():
            start = 0
            while start < len(text):
                end = text.find(b"\n", start) + 1 or len(text)
                yield Block(text[start:end], offset + start)
                start = end

    def line_at(self, offset: int) -> int:
        """The file's line number, from 1. It reads the file again up to there."""
        before = replace(self, start=0, stop=self.start)._raw() if self.start else ()
        line = 1 + sum(chunk.count(b"\n") for chunk in before)
        chunks = self._chunks()
        while offset > 0 and (chunk := next(chunks, None)) is not None:
            line += chunk.count(b"\n", 0, offset)
            offset -= len(chunk)
        return line

    def error(self, offset: int, reason: str) -> InputError:
        return InputError(Message(f"{self.path}, line {self.line_at(offset)}: ", reason))

    def refuse_lone_cr(self, block: Block) -> None:
        if (place := block.text.find(b"\r")) >= 0:
            reason = "a line ends with a lone CR; save it with LF or CRLF"
            raise self.error(block.offset + place, reason)

    def too_long(self, offset: int) -> InputError:
        reason = f"a record is longer than the limit of {MAX_RECORD_BYTES:,} bytes"
        return self.error(offset, f"{reason}; check the file's line ends, delimiter and quotes")

    def _undecodable(self, line: int, cause: str) -> InputError:
        return InputError(
            Message(
                f"{self.path}, line {line}: the text is not {self.encoding} ({cause}); name the"
                " file's encoding with ",
                Option("encoding"),
                PythonOnly(", or pass ", Option("errors", "replace")),
            )
        )

    @property
    def _is_decoded(self) -> bool:
        return (self.encoding, self.errors) != ("utf-8", "strict")

    def _checked(self, block: Block) -> Block:
        if self._is_decoded or not self.validate:
            return block
        if (valid := kernel.valid_utf8_length(block.text)) < len(block.text):
            line = self.line_at(block.offset + valid)
            raise self._undecodable(line, f"byte {block.text[valid]:#04x}")
        return block

    def _chunks(self) -> Iterator[bytes]:
        chunks = self._decoded() if self._is_decoded else self._raw()
        if self.start == 0:
            chunks = _without_bom(chunks)
        return _without_crlf(chunks) if self.fold_crlf else chunks

    def _decoded(self) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding)(self.errors)
        lines = 0
        for chunk in chain(self._raw(), [b""]):
            state = decoder.getstate()
            try:
                text = decoder.decode(chunk, final=not chunk).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    # The error's bytes end where the chunk does.
                    decoder.setstate(state)
                    good = max(len(chunk) - len(error.object) + error.start, 0)
                    decoder.errors = "replace"
                    lines += decoder.decode(chunk[:good]).count("\n")
                cause = getattr(error, "reason", str(error))
                raise self._undecodable(self.line_at(0) + lines, cause) from None
            lines += kernel.count_records(text, b"\n", 1)[0]
            yield text

    def _raw(self) -> Iterator[bytes]:
        block = min(self.block, _MAX_BLOCK_BYTES)
        codec = compression_of(self.path)
        if codec:
            with pa.OSFile(self.path) as packed, pa.CompressedInputStream(packed, codec) as stream:
                try:
                    yield from iter(lambda: stream.read(block), b"")
                except OSError as error:
                    reason = f"is cut short, damaged or not {codec}: {error}"
                    raise InputError(f"{self.path} {reason}") from None
            return
        with open(self.path, "rb", buffering=0) as file:
            stop = os.fstat(file.fileno()).st_size if self.stop is None else self.stop
            position = file.seek(self.start)
            while position < stop:
                size = min(block, stop - position)
                if size > 2 * _GLANCE_BYTES:
                    # A chunk of whole lines needs no copying later.
                    glance = os.pread(file.fileno(), _GLANCE_BYTES, position + size - _GLANCE_BYTES)
                    size -= _GLANCE_BYTES - (whole_lines(glance) or _GLANCE_BYTES)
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


def _without_crlf(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for chunk in chunks:
        chunk, held = held + chunk, b""
        if chunk.endswith(b"\r"):
            chunk, held = chunk[:-1], b"\r"
        yield kernel.crlf_to_lf(chunk) if b"\r" in chunk else chunk
    yield held
