"""Tells JSON Lines from a JSON array and from values that span lines, by a file's first line."""

import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from mrgraph.runtime.io.sources.compression import compression_of

JsonFormat: TypeAlias = Literal["lines", "array", "concatenated"]

_LINES_EXTENSIONS = (".jsonl", ".ndjson", ".jsonlines", ".ldjson", ".jl")
_START_BYTES = 1 << 12
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*(\]|(null\s*,\s*)*\{)")


class FirstLine(NamedTuple):
    """The ends of a file's first line that is not blank, without white space."""

    # The line's stream offset and its first bytes.
    offset: int
    start: bytes
    # The line's last byte and the first byte after the line, which is empty in a file of one line.
    # They are known only if the line opens an array or an object.
    last: bytes = b""
    following: bytes = b""

    @staticmethod
    def of(chunks: Iterable[bytes]) -> "FirstLine":
        """Reads up to the second line, in constant memory however long the first one is."""
        offset, start, last, has_ended = 0, b"", b"", False
        for chunk in chunks:
            if not start:
                offset += len(chunk) - len(chunk := chunk.lstrip())
                if chunk[:1] not in b"[{":
                    return FirstLine(offset, chunk[:1])
            if not has_ended:
                line, ending, chunk = chunk.partition(b"\n")
                start += line[: _START_BYTES - len(start)]
                last, has_ended = line.rstrip()[-1:] or last, bool(ending)
            if following := chunk.lstrip()[:1]:
                return FirstLine(offset, start, last, following)
        return FirstLine(offset, start, last)

    @property
    def opens_array(self) -> bool:
        return self.start.startswith(b"[")

    @property
    def is_continued(self) -> bool:
        """Whether a value goes on in the next line. JSON has punctuation at every such break."""
        return bool(self.following) and (self.last in b"[{,:" or self.following in b"]},:")

    @property
    def is_lone_array(self) -> bool:
        """Whether the file is one line with an array, which may be one record or many."""
        return self.opens_array and not self.following

    @property
    def is_array_of_objects(self) -> bool:
        """Whether the line opens an array of objects, or is an empty array."""
        return bool(_ARRAY_OF_OBJECTS.match(self.start))

    @property
    def is_one_of_many_arrays(self) -> bool:
        return self.opens_array and bool(self.following) and not self.is_continued


def is_named_as_lines(path: str) -> bool:
    """Returns whether the file's extension says that it is JSON Lines, as `to_json`'s does."""
    name = os.path.splitext(path)[0] if compression_of(path) else path
    return name.lower().endswith(_LINES_EXTENSIONS)
