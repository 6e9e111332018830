"""Keeps what has been parsed of the latest Parquet footers, and rewrites copies of them.

A rewritten footer makes Arrow decode some columns into cheaper forms. Otherwise it widens a decimal
that is stored as an integer to 128 bits, which takes longer than decoding it. And if the writer had
views of text, it builds views too, which would then have to be copied.
"""

from __future__ import annotations

import base64
import threading
from collections.abc import Collection
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mrgraph._kernels.thrift import read_struct
from mrgraph.data.decoding import decoded_type

# The ids of fields of FileMetaData, SchemaElement and KeyValue.
_SCHEMA, _KEY_VALUES = 2, 5
_TYPE, _NAME = 1, 4
_KEY, _VALUE = 1, 2
_ARROW_SCHEMA = b"ARROW:schema"
_END_OF_STRUCT = b"\0"
MAGIC = b"PAR1"
# The latest footers are kept up to this total size. Parsed, they take some twenty times as much.
_MAX_KEPT_BYTES = 1 << 20
_MAX_KEPT_FOOTERS = 16
# A page grows by a few bytes more than its data when it becomes a literal.
_SPARE_BYTES = 1 << 11

# The start and the end of some bytes, and what takes their place.
Edit = tuple[int, int, bytes]


class Rewritten(NamedTuple):
    metadata: pq.FileMetaData
    # The real size of each chunk that claims another, by its start and its claimed size.
    stored_sizes: dict[tuple[int, int], int]
    integer_leaves: Collection[int]
    snappy_leaves: frozenset[int]


class Footer:
    """A footer's bytes, and what is known of them. A job opens each file several times."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.metadata: pq.FileMetaData | None = None
        # The number of rows in each row group, and each group's chunk of some of the leaves.
        self.group_rows: list[int] | None = None
        self.chunks: dict[int, list[Any]] = {}
        # The latest rewritten footer, with and without claims of more room.
        self._rewritten: dict[bool, Rewritten] = {}

    def rewritten(
        self, integer_leaves: Collection[int], snappy_leaves: frozenset[int]
    ) -> Rewritten:
        """Returns a footer that has these changes, and in which no column is a view.

        The `integer_leaves` lose their logical type. The compressed chunks of the `snappy_leaves`
        claim the room that `parquet_snappy.py` needs. If there are some, so may those of others.
        """
        latest = self._rewritten.get(bool(snappy_leaves))
        if latest and latest.integer_leaves == integer_leaves:
            if snappy_leaves <= latest.snappy_leaves:
                return latest
            snappy_leaves |= latest.snappy_leaves
        edits, stored_sizes = _schema_edits(self.data, integer_leaves), {}
        for leaf in snappy_leaves:
            for chunk in filter(None, self.chunks[leaf]):
                if chunk.snappy:
                    start, stored_size, place = chunk.snappy
                    stored_sizes[start, chunk.size + _SPARE_BYTES] = stored_size
                    edits.append((place.start, place.stop, varint(2 * (chunk.size + _SPARE_BYTES))))
        metadata = _edited(self.data, edits)
        latest = Rewritten(metadata, stored_sizes, integer_leaves, snappy_leaves)
        self._rewritten[bool(snappy_leaves)] = latest
        return latest


_kept: dict[bytes, Footer] = {}
_kept_lock = threading.Lock()


def shared_footer(data: bytes) -> Footer:
    """Returns the object for a footer. It is found by content, so it cannot be out of date."""
    with _kept_lock:
        footer = _kept[data] = _kept.pop(data) if data in _kept else Footer(data)
        while len(_kept) > _MAX_KEPT_FOOTERS or sum(map(len, _kept)) > _MAX_KEPT_BYTES:
            del _kept[next(iter(_kept))]
    return footer


def is_view(type: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(type) or pa.types.is_binary_view(type))


def _schema_edits(footer: bytes, integer_leaves: Collection[int]) -> list[Edit]:
    schema = read_struct(footer, {_SCHEMA: [{_TYPE: int, _NAME: slice}]})[_SCHEMA]
    places = read_struct(footer, {_SCHEMA: [slice], _KEY_VALUES: [{_KEY: bytes, _VALUE: slice}]})
    leaves = [pair for pair in zip(schema, places[_SCHEMA], strict=True) if _TYPE in pair[0]]
    # The fields that follow an element's name only say what its values mean.
    edits = [
        (fields[_NAME].stop, place.stop, _END_OF_STRUCT)
        for fields, place in (leaves[leaf] for leaf in integer_leaves)
    ]
    for entry in places.get(_KEY_VALUES, ()):
        if entry.get(_KEY) == _ARROW_SCHEMA and (place := entry.get(_VALUE)):
            edits.append((place.start, place.stop, _without_views(footer[place])))
    return edits


def apply_edits(footer: bytes, edits: list[Edit]) -> bytes:
    """Returns a copy of some bytes with these changes, which must not overlap."""
    pieces: list[bytes] = []
    position = 0
    for start, stop, replacement in sorted(edits):
        pieces += footer[position:start], replacement
        position = stop
    return b"".join([*pieces, footer[position:]])


def _edited(footer: bytes, edits: list[Edit]) -> pq.FileMetaData:
    edited = apply_edits(footer, edits)
    return pq.read_metadata(pa.BufferReader(edited + len(edited).to_bytes(4, "little") + MAGIC))


def _without_views(field: bytes) -> bytes:
    """Rewrites a Thrift string, which is its length and then a stored Arrow schema in base 64."""
    start = next(position for position, byte in enumerate(field, 1) if byte < 0x80)
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(field[start:])))
    fields = [f.with_type(decoded_type(f.type)) if is_view(f.type) else f for f in schema]
    text = base64.b64encode(pa.schema(fields, schema.metadata).serialize())
    return varint(len(text)) + text


def varint(number: int) -> bytes:
    """Encodes a length as Thrift and Snappy do. Thrift encodes a positive integer as its double."""
    prefix = []
    while number >= 0x80:
        prefix.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*prefix, number])
