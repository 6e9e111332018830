"""The format of a journal, in which one rank of one attempt keeps the work that it has finished.

A journal is a header and a sequence of frames, each with a checksum. A *record* is the blocks of
one slice's output, followed by a frame that gives the slice's *span* of the source. A record counts
only if it is whole, and so is all that precedes it. docs/formats.md specifies the format.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.data.markers import Finished, Position
from mrgraph.errors import InputError
from mrgraph.runtime.io import checkpoint_format

_MAGIC = b"mrgraph journal "
_HEADER = _MAGIC + b"1\n"
# A frame's kind, the size of its payload, and the checksum of the kind and the payload.
_FRAME = struct.Struct("<cQI")
_BLOCK, _SPAN = b"B", b"S"
# A rank that needs some rows of an extent reads it from its start.
_MAX_EXTENT_BYTES = 4 << 20


class Extent(NamedTuple):
    """Consecutive records of one journal, whose spans are consecutive too."""

    start: Position
    stop: Position
    path: str
    first_byte: int
    end_byte: int
    rows: int
    # The distinct schemas of its blocks, serialized.
    schemas: frozenset[bytes]
    skipped: dict[str, str]


def append_extent(extents: list[Extent], new: Extent) -> None:
    """Adds an extent to those of its journal, as a part of the last one if it continues that."""
    last = extents[-1] if extents else None
    if last and last.stop == new.start and new.end_byte - last.first_byte <= _MAX_EXTENT_BYTES:
        last.skipped.update(new.skipped)
        extents[-1] = last._replace(
            stop=new.stop,
            end_byte=new.end_byte,
            rows=last.rows + new.rows,
            schemas=last.schemas | new.schemas,
        )
    else:
        extents.append(new)


class JournalWriter:
    """Creates a journal and appends to it. A record has left this process once it is ended."""

    def __init__(self, path: str) -> None:
        self.extents: list[Extent] = []
        self._file = open(path, "xb")  # noqa: SIM115
        self._file.write(_HEADER)
        self._first_byte, self._rows = len(_HEADER), 0
        self._schemas: set[bytes] = set()

    def add_block(self, batch: Batch) -> None:
        record_batch = checkpoint_format.encode_batch(batch)
        schema = record_batch.schema.serialize().to_pybytes()
        self._write_frame(_BLOCK, schema, record_batch.serialize())
        self._rows += batch.rows
        self._schemas.add(schema)

    def end_record(self, marker: Finished) -> None:
        span = [marker.start, marker.stop, self._rows, marker.skipped]
        self._write_frame(_SPAN, checkpoint_format.canonical_json(span))
        self._file.flush()
        end_byte = self._file.tell()
        append_extent(
            self.extents, _extent(span, self._file, self._first_byte, end_byte, self._schemas)
        )
        self._first_byte, self._rows, self._schemas = end_byte, 0, set()

    def _write_frame(self, kind: bytes, *payload: Any) -> None:
        checksum = zlib.crc32(kind)
        for piece in payload:
            checksum = zlib.crc32(piece, checksum)
        self._file.writelines([_FRAME.pack(kind, sum(map(len, payload)), checksum), *payload])

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._file:
            self.sync()


def _extent(
    span: list[Any], file: IO[bytes], first_byte: int, end_byte: int, schemas: set[bytes]
) -> Extent:
    start, stop, rows, skipped = span
    ends = (start[0], start[1]), (stop[0], stop[1])
    return Extent(*ends, file.name, first_byte, end_byte, rows, frozenset(schemas), skipped)


def _frames(file: IO[bytes], end_byte: int) -> Iterator[tuple[bytes, bytes]]:
    """Yields the kind and payload of each frame, up to the first that is torn or damaged."""
    while len(head := file.read(_FRAME.size)) == _FRAME.size:
        kind, size, checksum = _FRAME.unpack(head)
        if file.tell() + size > end_byte:
            return
        payload = file.read(size)
        if zlib.crc32(payload, zlib.crc32(kind)) != checksum:
            return
        yield kind, payload


def _schema_in(block: bytes) -> bytes:
    """An IPC message without a body is 8 bytes, the last 4 of which give the size of the rest."""
    return block[: 8 + int.from_bytes(block[4:8], "little")]


def read_records(path: str, within: Extent | None = None) -> Iterator[Extent]:
    """Yields an extent for each whole record of a journal, or of one of its extents."""
    with open(path, "rb") as file:
        header = file.readline(2 * len(_HEADER))
        if header != _HEADER:
            if header.startswith(_MAGIC) and header[len(_MAGIC) : -1].isdigit() and b"\n" in header:
                raise InputError(f"{path} was written by a later release: upgrade mrgraph")
            return
        first_byte = file.seek(within.first_byte if within else len(_HEADER))
        schemas: set[bytes] = set()
        for kind, payload in _frames(file, within.end_byte if within else os.path.getsize(path)):
            if kind == _BLOCK:
                schemas.add(_schema_in(payload))
            else:
                yield _extent(json.loads(payload), file, first_byte, file.tell(), schemas)
                first_byte, schemas = file.tell(), set()


def read_extents(path: str) -> list[Extent]:
    """Verifies a journal, and returns the extents of all its whole records."""
    extents: list[Extent] = []
    for record in read_records(path):
        append_extent(extents, record)
    return extents


def read_rows(path: str, first_byte: int, end_byte: int, rows: range) -> Iterator[Batch]:
    """Yields a range of an extent's rows, numbered from 0."""
    with open(path, "rb") as file:
        file.seek(first_byte)
        first_row = 0
        for block in (payload for kind, payload in _frames(file, end_byte) if kind == _BLOCK):
            stored = pa.ipc.open_stream(block).read_next_batch()
            if first_row + len(stored) > rows.start:
                batch = checkpoint_format.decode_batch(stored)
                yield batch.slice(max(rows.start - first_row, 0), rows.stop - first_row)
            if (first_row := first_row + len(stored)) >= rows.stop:
                return
    raise checkpoint_format.damage_error(path, "has changed since it was verified")
