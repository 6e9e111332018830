"""The base class of the sources that read text. It aligns byte ranges to record boundaries.

Two ranks with adjacent ranges move their common cut by the same rule, so exactly one rank reads
each record.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Split, SplitRange
from mrgraph.runtime.io.sources import stream
from mrgraph.runtime.io.sources.bad_files import map_good_files, skipping
from mrgraph.runtime.io.sources.base import HEAD_BYTES, TYPICAL_RECORD_BYTES, FileSource
from mrgraph.runtime.io.sources.compression import compression_of
from mrgraph.runtime.io.sources.stream import ANY_LINE_ENDING, LoneCr, TextStream

# In these encodings an ASCII byte always means that character, so a file can be cut undecoded.
_SPLITTABLE_ENCODINGS = re.compile(r"utf-8|ascii|iso8859-\d+|cp125\d|cp437|cp850|mac-roman|koi8-.")
TYPICAL_COMPRESSION_RATIO = 4


@frozen
class EncodedSource(FileSource):
    """The base class of text formats. Each file is one split, whose offsets count bytes."""

    encoding: str = "utf-8"
    errors: str = "strict"

    offsets_are_rows = False
    files_may_grow = True

    @property
    def terminator(self) -> bytes:
        """The bytes that end a record. The next record starts right after them."""
        return b"\n"

    @property
    def fold_crlf(self) -> bool:
        """Whether CRLF, and a lone CR that ends a line, are read as LF."""
        return True

    @property
    def lone_cr(self) -> LoneCr:
        """Whether a CR that no LF follows ends a line, for cuts, blocks and line numbers."""
        return "text"

    @property
    def _is_splittable(self) -> bool:
        """Whether a terminator can be found without decoding the file."""
        return self.encoding == "utf-8" or (
            bool(_SPLITTABLE_ENCODINGS.fullmatch(self.encoding)) and self.terminator.isascii()
        )

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        splittable = self._is_splittable
        splits = []
        for path, codec in map_good_files(compression_of, files, request.bad_files):
            size = request.file_sizes[path]
            weight = size * TYPICAL_COMPRESSION_RATIO if codec else size
            if size:
                splits.append(Split(path, 0, size, weight, 1 if splittable and not codec else size))
        total = sum(split.weight for split in splits)
        rows = total / self._estimate_record_bytes(splits)
        bounded = all(split.weight == split.stop for split in splits)
        return Listing(tuple(splits), rows, self.bytes_in_memory(rows, total, request), bounded)

    def _estimate_record_bytes(self, splits: Sequence[Split]) -> float:
        """Estimates the average size of a record from the start of the first file."""
        if not splits or compression_of(splits[0].path):
            return TYPICAL_RECORD_BYTES
        head = bytes(TYPICAL_RECORD_BYTES)
        # The rank that reads a bad file reports it.
        ignored = dict[str, str]() if self.skips_bad_files else None
        with skipping(splits[0].path, ignored), open(splits[0].path, "rb") as file:
            head = file.read(HEAD_BYTES)
        records = head.count(self.terminator.rstrip(b"\n") or b"\n") or head.count(b"\r")
        return max(len(head), 1) / max(records, 1)

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        """Estimates the size of the parsed rows. The default is for a column of strings."""
        return text_bytes + 4 * rows

    def open_head(self, path: str) -> TextStream:
        """Returns a stream over the whole file with small blocks, for reading its first lines."""
        return TextStream(
            path, self.encoding, self.errors, HEAD_BYTES, self.fold_crlf, lone_cr=self.lone_cr
        )

    def open(self, part: SplitRange, request: ScanRequest) -> TextStream:
        """Returns a stream over one range of a file."""
        is_last = part.stop == part.split.stop
        return replace(
            self.open_head(part.path),
            block=request.block,
            start=part.start,
            stop=part.stop,
            finishes_line=is_last and self.terminator == b"\n" and self._is_splittable,
        )

    def body_offset(self, path: str) -> int:
        """Returns the stream offset of the first record, after any title lines and header."""
        return 0

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        if part.is_whole:
            return part
        # The first range must contain all title lines and the header, so no cut may fall before the
        # end of the line on which the records begin.
        body = self.body_offset(part.path)
        min_cut = (
            self.position_after_lines(part.path, 0, self.open_head(part.path).line_at(body))
            if body
            else 0
        )
        # A file that has grown may have its next boundary past its listed end.
        start, stop = (
            cut and min(max(self._next_record_start(part, cut), min_cut), part.split.stop)
            for cut in part[2:]
        )
        return part._replace(start=start, stop=stop)

    def _next_record_start(self, part: SplitRange, position: int) -> int:
        """Returns the end of the first terminator from `position` on that no earlier one overlaps.

        A scan from the start of the file also matches such a terminator, whatever precedes it, so
        the result is a true record boundary.
        """
        size = part.split.stop
        if position >= size:
            return size
        first, rest = re.escape(self.terminator[:1]), re.escape(self.terminator[1:])
        pattern = re.compile(first + (rest.replace(b"\\\n", b"\r?\n") if self.fold_crlf else rest))
        if self.open_head(part.path).cr_ends_line:
            if self.terminator == b"\n":
                return self.position_after_lines(part.path, position, 1)
            pattern = re.compile(re.escape(self.terminator).replace(b"\\\n", b"\r"))
        margin = 2 * len(self.terminator)
        last_match = position
        with open(part.path, "rb") as file:
            for chunk_start in range(position, size, HEAD_BYTES):
                window_start = file.seek(max(chunk_start - margin, 0))
                window = file.read(HEAD_BYTES + 2 * margin)
                search_from = matched_until = 0
                while match := pattern.search(window, search_from):
                    last_match = window_start + match.start()
                    if (
                        match.start() >= matched_until
                        and chunk_start <= last_match < chunk_start + HEAD_BYTES
                    ):
                        return window_start + match.end()
                    search_from, matched_until = match.start() + 1, max(matched_until, match.end())
                if chunk_start - last_match > stream.MAX_RECORD_BYTES:
                    raise replace(
                        self.open_head(part.path), start=last_match, stop=part.stop
                    ).record_too_long_error(0)
        return size

    def position_after_lines(self, path: str, position: int, lines: int) -> int:
        """Returns the file position after `lines` more line endings, or the end of the file."""
        ending = ANY_LINE_ENDING if self.open_head(path).cr_ends_line else re.compile(b"\n")
        with open(path, "rb") as file:
            file.seek(position)
            while lines and (text := file.read(HEAD_BYTES)):
                if text.endswith(b"\r") and file.peek(1).startswith(b"\n"):
                    text += file.read(1)
                for match in ending.finditer(text):
                    if not (lines := lines - 1):
                        return position + match.end()
                position += len(text)
        return position
