"""What the readers of text share: cutting files where records begin.

Two neighbours each move their common cut by the same rule, so every record has one reader.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Split, SplitRange
from mrgraph.runtime.io.sources import stream
from mrgraph.runtime.io.sources.base import HEAD_BYTES, TYPICAL_RECORD_BYTES, FileSource
from mrgraph.runtime.io.sources.stream import TextStream, compression_of

# Encodings in which an ASCII byte always stands for itself, so that raw bytes can be cut.
_CUTTABLE = re.compile(r"utf-8|ascii|iso8859-\d+|cp125\d|cp437|cp850|mac-roman|koi8-.")
_TYPICAL_COMPRESSION = 4


@frozen
class EncodedSource(FileSource):
    """The base class of text formats. Each file is one split, whose offsets count bytes."""

    encoding: str = "utf-8"
    errors: str = "strict"

    offsets_are_rows = False

    @property
    def terminator(self) -> bytes:
        """The bytes that end a record. The next record starts right after them."""
        return b"\n"

    @property
    def fold_crlf(self) -> bool:
        """Whether CRLF is read as LF."""
        return True

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        encoding = self.encoding
        cuttable = encoding == "utf-8" or (
            _CUTTABLE.fullmatch(encoding) and self.terminator.isascii()
        )
        splits = []
        for path in files:
            size, packed = os.path.getsize(path), compression_of(path)
            weight = size * _TYPICAL_COMPRESSION if packed else size
            if size:
                splits.append(Split(path, 0, size, weight, 1 if cuttable and not packed else size))
        total = sum(split.weight for split in splits)
        rows = total / self._record_bytes(splits)
        bounded = all(split.weight == split.stop for split in splits)
        return Listing(tuple(splits), rows, self.bytes_in_memory(rows, total, request), bounded)

    def _record_bytes(self, splits: Sequence[Split]) -> float:
        if not splits or compression_of(splits[0].path):
            return TYPICAL_RECORD_BYTES
        with open(splits[0].path, "rb") as file:
            head = file.read(HEAD_BYTES)
        return max(len(head), 1) / max(head.count(self.terminator.rstrip(b"\n") or b"\n"), 1)

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        return text_bytes + 4 * rows

    def head(self, path: str) -> TextStream:
        """A whole file, for a look at its first lines."""
        return TextStream(path, self.encoding, self.errors, HEAD_BYTES, self.fold_crlf)

    def open(self, part: SplitRange, request: ScanRequest) -> TextStream:
        return replace(self.head(part.path), block=request.block, start=part.start, stop=part.stop)

    def body_offset(self, path: str) -> int:
        """Where the records begin in a file's stream, after any titles and header."""
        return 0

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        if part.is_whole:
            return part
        # The first part takes all that comes before the records.
        body = self.body_offset(part.path)
        least = after_lines(part.path, 0, self.head(part.path).line_at(body)) if body else 0
        start, stop = (cut and max(self._next_record(part, cut), least) for cut in part[2:])
        return part._replace(start=start, stop=stop)

    def _next_record(self, part: SplitRange, position: int) -> int:
        """The end of the first delimiter from `position` on that no earlier one overlaps.

        Matching from the start of the file finds such a delimiter too, whatever came before.
        """
        size = part.split.stop
        if position >= size:
            return size
        first, rest = re.escape(self.terminator[:1]), re.escape(self.terminator[1:])
        pattern = re.compile(first + (rest.replace(b"\\\n", b"\r?\n") if self.fold_crlf else rest))
        reach = 2 * len(self.terminator)
        last_seen = position
        with open(part.path, "rb") as file:
            for low in range(position, size, HEAD_BYTES):
                base = file.seek(max(low - reach, 0))
                window = file.read(HEAD_BYTES + 2 * reach)
                searched = covered = 0
                while match := pattern.search(window, searched):
                    last_seen = base + match.start()
                    if match.start() >= covered and low <= last_seen < low + HEAD_BYTES:
                        return base + match.end()
                    searched, covered = match.start() + 1, max(covered, match.end())
                if low - last_seen > stream.MAX_RECORD_BYTES:
                    raise replace(self.head(part.path), start=last_seen, stop=part.stop).too_long(0)
        return size


def after_lines(path: str, position: int, lines: int) -> int:
    """The position in a file after some more line ends, or the file's end."""
    with open(path, "rb") as file:
        file.seek(position)
        while lines and (piece := file.readline(HEAD_BYTES)):
            lines -= piece.endswith(b"\n")
        return file.tell()
