"""What the readers of text share: cutting files where records begin.

Two neighbours each move their common cut by the same rule, so every record has one reader.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from mrgraph.ir.expr import Expr
from mrgraph.ir.scan import Encoded, Extent, Listing
from mrgraph.runtime.io.sources import stream
from mrgraph.runtime.io.sources.base import HEAD_BYTES, Reader
from mrgraph.runtime.io.sources.paths import Part
from mrgraph.runtime.io.sources.stream import TextStream, compression_of

EncodedT = TypeVar("EncodedT", bound=Encoded)

# Encodings in which an ASCII byte always stands for itself, so that raw bytes can be cut.
_CUTTABLE = re.compile(r"utf-8|ascii|iso8859-\d+|cp125\d|cp437|cp850|mac-roman|koi8-.")
_TYPICAL_COMPRESSION = 4
_TYPICAL_LINE_BYTES = 50


class EncodedReader(Reader[EncodedT]):
    # Each record's end is followed by the next one's start.
    delimiter = b"\n"
    fold_crlf = True

    def inspect(self, files: Sequence[str], predicate: Expr | None) -> Listing:
        encoding = self.format.encoding
        cuttable = encoding == "utf-8" or (
            _CUTTABLE.fullmatch(encoding) and self.delimiter.isascii()
        )
        extents = []
        for path in files:
            size, packed = os.path.getsize(path), compression_of(path)
            weight = size * _TYPICAL_COMPRESSION if packed else size
            if size:
                extents.append(
                    Extent(path, 0, size, weight, 1 if cuttable and not packed else size)
                )
        total = sum(extent.weight for extent in extents)
        rows = total / self._record_bytes(extents)
        bounded = all(extent.weight == extent.stop for extent in extents)
        return Listing(tuple(extents), rows, self.bytes_in_memory(rows, total), bounded)

    def _record_bytes(self, extents: Sequence[Extent]) -> float:
        if not extents or compression_of(extents[0].path):
            return _TYPICAL_LINE_BYTES
        with open(extents[0].path, "rb") as file:
            head = file.read(HEAD_BYTES)
        return max(len(head), 1) / max(head.count(self.delimiter.rstrip(b"\n") or b"\n"), 1)

    def bytes_in_memory(self, rows: float, text_bytes: int) -> float:
        return text_bytes + 4 * rows

    def head(self, path: str) -> TextStream:
        """A whole file, for a look at its first lines."""
        return TextStream(path, self.format, HEAD_BYTES, self.fold_crlf)

    def open(self, part: Part) -> TextStream:
        return replace(self.head(part.path), block=self.block, start=part.start, stop=part.stop)

    def body_offset(self, path: str) -> int:
        """Where the records begin in a file's stream, after any titles and header."""
        return 0

    def align(self, part: Part, earlier: Sequence[Any], own: Any) -> Part:
        if part.is_whole:
            return part
        # The first part takes all that comes before the records.
        body = self.body_offset(part.path)
        least = after_lines(part.path, 0, self.head(part.path).line_at(body)) if body else 0
        start, stop = (cut and max(self._next_record(part, cut), least) for cut in part[2:])
        return part._replace(start=start, stop=stop)

    def _next_record(self, part: Part, position: int) -> int:
        """The end of the first delimiter from `position` on that no earlier one overlaps.

        Matching from the start of the file finds such a delimiter too, whatever came before.
        """
        size = part.extent.stop
        if position >= size:
            return size
        first, rest = re.escape(self.delimiter[:1]), re.escape(self.delimiter[1:])
        pattern = re.compile(first + (rest.replace(b"\\\n", b"\r?\n") if self.fold_crlf else rest))
        reach = 2 * len(self.delimiter)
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
                    raise replace(self.open(part), start=last_seen).too_long(0)
        return size


def after_lines(path: str, position: int, lines: int) -> int:
    """The position in a file after some more line ends, or the file's end."""
    with open(path, "rb") as file:
        file.seek(position)
        while lines and (piece := file.readline(HEAD_BYTES)):
            lines -= piece.endswith(b"\n")
        return file.tell()
