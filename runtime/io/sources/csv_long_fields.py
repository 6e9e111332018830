"""Takes very long fields out of CSV rows, so that they are not copied on their way to a column.

Arrow's reader makes two copies of its input, and a look at a row as Python strings makes more. Both
get rows in which each long field is cut down to its start.
"""

import io
import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.columns import from_buffers

# A field or a line is *long* if it has more bytes than this.
LONG_BYTES = 1 << 21
# This much of a long field stays in its row, for type inference and error messages.
_KEPT_BYTES = 256
_UNESCAPED_AT_ONCE_BYTES = 1 << 18


class LongField(NamedTuple):
    """A long field, which is the one numbered `position` in the row numbered `row`."""

    row: int
    position: int
    # The text between the field's quotes, or all of it if `quote` is empty.
    text: memoryview
    quote: bytes

    def to_array(self, type: pa.DataType) -> pa.Array:
        """Returns the value as an array of a text type. Where it can, it shares the row's text."""
        value: bytes | memoryview = self.text
        if self.quote and re.search(re.escape(self.quote), value):
            unescaped = io.BytesIO()
            unescaped.writelines(self._unescaped(_UNESCAPED_AT_ONCE_BYTES))
            value = unescaped.getvalue()
        elif 2 * len(value) < memoryview(self.text.obj).nbytes:
            value = bytes(value)  # A view would keep much more alive than the budget counts.
        is_large = type in (pa.large_string(), pa.large_binary())
        offsets = np.array([0, len(value)], np.int64 if is_large else np.int32)
        return from_buffers(type, 1, offsets, value)

    def shortened(self) -> bytes:
        """Returns a stand-in for `text`. It ends neither within a character nor in a lone quote."""
        start = next(self._unescaped(_KEPT_BYTES)).decode(errors="ignore").encode()
        return start.replace(self.quote, 2 * self.quote)

    def _unescaped(self, piece_bytes: int) -> Iterator[bytes]:
        """Yields the value in pieces. In `text`, each of its quotes is doubled."""
        start = 0
        while piece := bytes(self.text[start : start + piece_bytes]):
            # A piece that ends within a pair of quotes keeps the first. The second is skipped.
            start += len(piece) + (piece.count(self.quote) % 2 if self.quote else 0)
            yield piece.replace(2 * self.quote, self.quote) if self.quote else piece


def shorten_fields(
    text: bytes,
    bounds: NDArray[np.int32],
    delimiter: str,
    quote: str | None,
    kept_whole: Container[int] = (),
) -> tuple[bytes, NDArray[np.int32], list[LongField]]:
    """Returns the text and the bounds of rows whose long fields are shortened, and those fields.

    The fields at the positions in `kept_whole` stay as they are.
    """
    lengths, view = np.diff(bounds), memoryview(text)
    pattern = _field_pattern(delimiter, quote)
    pieces: list[bytes | memoryview] = []
    fields, copied_until = [], bounds[0]
    for row in np.flatnonzero(lengths > LONG_BYTES).tolist():
        for position, match in enumerate(pattern.finditer(text, bounds[row], bounds[row + 1])):
            start, stop = match.span(match.lastgroup or 0)
            if stop - start > LONG_BYTES and match.lastgroup and position not in kept_whole:
                mark = quote.encode() if quote and match.lastgroup == "quoted" else b""
                fields.append(LongField(row, position, view[start:stop], mark))
                pieces += [view[copied_until:start], stand_in := fields[-1].shortened()]
                lengths[row] -= stop - start - len(stand_in)
                copied_until = stop
    text = b"".join([*pieces, view[copied_until : bounds[-1]]]) if fields else text
    bounds = np.cumsum(np.append(np.int32(0), lengths), dtype=np.int32) if fields else bounds
    return text, bounds, fields


def with_long_values(column: pa.ChunkedArray, fields: list[LongField]) -> pa.ChunkedArray:
    """Returns a column of shortened rows with its long values, which are in order, put back."""
    chunks, start = [], 0
    for field in fields:
        chunks += [*column[start : field.row].chunks, field.to_array(column.type)]
        start = field.row + 1
    return pa.chunked_array(filter(len, [*chunks, *column[start:].chunks]), column.type)


@lru_cache
def _field_pattern(delimiter: str, quote: str | None) -> re.Pattern[bytes]:
    """Matches a field and its end. If text follows the closing quote, no group matches."""
    ends = re.escape(delimiter) + r"\r\n"
    forms = f"(?P<plain>[^{ends}]*+)"
    if quote:
        q = re.escape(quote)
        inside = f"[^{q}]*+(?:{q}{q}[^{q}]*+)*+"
        forms = f"{q}(?P<quoted>{inside}){q}|{q}{inside}{q}[^{ends}]++|{forms}"
    return re.compile(rf"(?:{forms})(?:[{ends}]|\Z)".encode())
