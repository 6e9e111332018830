"""Typing rules and kernels of the functions on text that take no pattern."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.functions import lists, values
from mrgraph.functions.function import require
from mrgraph.functions.values import Mask, Operand, Value, arrow, valid_rows

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]

# The characters that have Unicode's White_Space property.
WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
_LARGE_TYPES = (pa.large_string(), pa.large_binary())


def fixed_type(result: pa.DataType, column: Operand, *options: Any) -> pa.DataType:
    """The typing rule of a function on text that has a fixed type of result."""
    require(column, values.is_string, "text")
    return result


def same_type(column: Operand, *options: Any) -> pa.DataType:
    """The typing rule of a function from text to text."""
    return fixed_type(pa.string() if pa.types.is_null(column.type) else column.type, column)


def split_type(column: Operand, *options: Any) -> pa.DataType:
    return pa.list_(same_type(column))


def slice_type(column: Operand, *positions: Operand) -> pa.DataType:
    for position in positions:
        require(position, lists.is_integer, "integers as the offset and the length")
    return same_type(column)


def bytes_of(column: pa.Array) -> tuple[Bytes, Positions]:
    """Returns the bytes of all rows, and the offsets that bound the rows in them."""
    if not len(column):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = column.buffers()
    dtype = np.dtype(np.int64 if column.type in _LARGE_TYPES else np.int32)
    offsets = np.frombuffer(offset_buffer, dtype, len(column) + 1, column.offset * dtype.itemsize)
    used = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return used, offsets.astype(np.int64) - offsets[0]


def from_bytes(type: pa.DataType, data: Bytes, offsets: Positions, valid: Mask | None) -> pa.Array:
    """Reverses `bytes_of`."""
    is_large = type in _LARGE_TYPES
    if not is_large and len(data) >= 2**31:
        raise OverflowError("the text of one batch must fit in 2 GiB")
    narrowed = np.ascontiguousarray(offsets, np.int64 if is_large else np.int32)
    buffers = [values.bitmap(valid), pa.py_buffer(narrowed), pa.py_buffer(data)]
    return pa.Array.from_buffers(type, len(offsets) - 1, buffers)


def substrings(
    type: pa.DataType, data: Bytes, starts: Positions, stops: Positions, valid: Mask | None
) -> pa.Array:
    """Copies ranges of the bytes, which must be in order and must not overlap."""
    if not len(starts):
        return pa.nulls(0, type)
    # The ranges are every other value of an array that also has the gaps between them.
    with_gaps = from_bytes(type, data, np.stack([starts, stops], axis=1).reshape(-1), None)
    rows = np.arange(0, len(with_gaps), 2, dtype=np.uint32)
    return (
        columns.take(with_gaps, rows) if valid is None else lists.take_where(with_gaps, rows, valid)
    )


def terminated(column: pa.Array) -> tuple[Bytes, Positions]:
    """Is like `bytes_of`, but each row ends with an added zero."""
    data, offsets = bytes_of(column)
    return np.insert(data, offsets[1:], 0), offsets + np.arange(len(offsets))


def is_ascii(data: Bytes) -> bool:
    return bool(data.max(initial=0) < 0x80)


def character_bounds(data: Bytes) -> Positions:
    """Returns where each character starts in UTF-8, and then where the last one ends."""
    return np.flatnonzero(np.append((data & 0xC0) != 0x80, True))


def length(column: pa.Array) -> pa.Array:
    data, offsets = bytes_of(column)
    if is_ascii(data):
        return values.from_numpy(np.diff(offsets), valid_rows(column))
    return arrow("utf8_length", column).cast(pa.int64())


def change_case(case: str, column: pa.Array) -> pa.Array:
    """`case` is "lower" or "upper".

    Arrow maps one character to one, so it misses that ß becomes SS, and that a final sigma has a
    form of its own. Python therefore converts other text than ASCII, all rows in one call.
    """
    if is_ascii(bytes_of(column)[0]):
        return arrow(f"ascii_{case}", column)
    data, offsets = terminated(column)
    text = getattr(str(data.data, "utf-8", "surrogateescape"), case)()
    changed = np.frombuffer(text.encode("utf-8", "surrogateescape"), np.uint8)
    # The text may have zeros of its own. All zeros keep their order.
    ends = np.flatnonzero(changed == 0)[np.searchsorted(np.flatnonzero(data == 0), offsets[1:] - 1)]
    new_offsets = np.append(0, ends - np.arange(len(ends)))
    return from_bytes(column.type, np.delete(changed, ends), new_offsets, valid_rows(column))


def strip(column: pa.Array, characters: str = WHITE_SPACE) -> pa.Array:
    return arrow("utf8_trim", column, characters=characters)


def slice_characters(column: Value, offset: Value, length: "Value | None" = None) -> pa.Array:
    """A negative length, which only a column can have, gives empty text."""
    bounds = (offset,) if length is None else (offset, length)
    column = values.as_array(column, values.rows_of(column, *bounds))
    data, offsets = bytes_of(column)
    characters = None if is_ascii(data) else character_bounds(data)
    if characters is not None:
        offsets = np.searchsorted(characters, offsets)
    firsts, ends, skipped = offsets[:-1], offsets[1:], lists.positions(offset)
    starts = np.where(skipped < 0, ends, firsts) + skipped
    stops = ends if length is None else starts + np.maximum(lists.positions(length), 0)
    starts, stops = (np.minimum(np.maximum(side, firsts), ends) for side in (starts, stops))
    if characters is not None:
        starts, stops = characters[starts], characters[stops]
    return substrings(column.type, data, starts, stops, valid_rows(column, *bounds))
