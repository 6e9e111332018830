"""Joins Parquet files of one schema into one file, without decoding their data.

The row groups are copied as they are. Only the footer records where they lie, so its offsets are
shifted. The parts have neither page indexes nor Bloom filters, whose offsets would change too.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from mrgraph._kernels.thrift import read_struct
from mrgraph.ir.write import Joiner, Part
from mrgraph.runtime.io.sources.parquet_footer import MAGIC, Edit, apply_edits, varint

# A file ends with its footer, the footer's length in four bytes, and a magic number.
_LENGTH_BYTES = 4
_TAIL_BYTES = _LENGTH_BYTES + len(MAGIC)
# The ids of fields of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_SCHEMA, _ROWS, _ROW_GROUPS = 2, 3, 4
_CHUNKS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)
_GROUP_FORM = {
    _CHUNKS: [{_CHUNK_OFFSET: slice, _METADATA: dict.fromkeys(_PAGE_OFFSETS, slice)}],
    _GROUP_OFFSET: slice,
    _ORDINAL: slice,
}
# A list's first byte has the type of its items, and its length or a sign that the length follows.
_STRUCT, _LONG_LIST = 12, 15


def join(parts: Sequence[Part], output: Joiner) -> None:
    first, groups = b"", list[bytes]()
    for part in parts:
        footer_stop = part.size - _TAIL_BYTES
        length = output.read(part, footer_stop, footer_stop + _LENGTH_BYTES)
        data_stop = footer_stop - int.from_bytes(length, "little")
        footer = output.read(part, data_stop, footer_stop)
        first = first or footer
        if _schema_of(footer) != _schema_of(first):
            raise TypeError(f"the columns of rank {part.rank} differ from rank {parts[0].rank}'s")
        # Only the first part keeps the magic number at its start.
        data_start = len(MAGIC) if output.size else 0
        places = read_struct(footer, {_ROW_GROUPS: [slice]})[_ROW_GROUPS]
        groups += (_shifted(footer[place], output.size - data_start) for place in places)
        output.append_part(part, data_start, data_stop)
    fields = read_struct(first, {_ROWS: slice, _ROW_GROUPS: slice})
    footer = apply_edits(
        first,
        [
            _edit(fields[_ROWS], varint(2 * sum(part.rows for part in parts))),
            _edit(fields[_ROW_GROUPS], b"".join([_list_header(len(groups)), *groups])),
        ],
    )
    output.write(footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + MAGIC)


def _schema_of(footer: bytes) -> bytes:
    place: slice = read_struct(footer, {_SCHEMA: slice})[_SCHEMA]
    return footer[place]


def _shifted(group: bytes, shift: int) -> bytes:
    """Returns the description of a row group whose data has moved by `shift` bytes."""
    fields = read_struct(group, _GROUP_FORM)
    # An offset of 0 stands for none.
    edits = [
        _edit(place, varint(2 * (offset + shift)))
        for place in _offset_places(fields)
        if (offset := _positive_integer(group[place]))
    ]
    if ordinal := fields.get(_ORDINAL):
        # The group's number in its part is optional and comes last, after a header of one byte.
        edits.append((ordinal.start - 1, ordinal.stop, b""))
    return apply_edits(group, edits)


def _offset_places(group: dict[int, Any]) -> Iterator[slice]:
    if _GROUP_OFFSET in group:
        yield group[_GROUP_OFFSET]
    for chunk in group[_CHUNKS]:
        yield chunk[_CHUNK_OFFSET]
        yield from chunk[_METADATA].values()


def _positive_integer(encoded: bytes) -> int:
    return sum((byte & 0x7F) << 7 * position for position, byte in enumerate(encoded)) // 2


def _list_header(length: int) -> bytes:
    first = bytes([min(length, _LONG_LIST) << 4 | _STRUCT])
    return first + varint(length) if length >= _LONG_LIST else first


def _edit(place: slice, replacement: bytes) -> Edit:
    return place.start, place.stop, replacement
