"""The stored form of a checkpoint, as docs/writing.md gives it. Every later release must read it.

    _checkpoint.json    version | checksum | contents: kind, schema, partitioning, parts
    part-00000.arrows   Arrow IPC streams, a new one wherever the columns change | index

The manifest has each index's checksum, and an index each block's. No byte is parsed unchecked.
"""

import base64
import json
import os
import zlib
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, keys, pickling
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Column
from mrgraph.errors import InputError
from mrgraph.runtime.io.checkpoint_pickles import loads

VERSION = 1
MANIFEST = "_checkpoint.json"
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

_FORMAT = "mrgraph checkpoint"
_PICKLED = {b"mrgraph": b"pickled list"}
_PROBE_KEYS = [
    *(None, True, 0, -1, 255, 2**40, -(2**63), 2**64 - 1, 0.1, -1e300, float("nan")),
    *(Decimal("1.25"), date(2001, 2, 3), datetime(2001, 2, 3, 4), timedelta(1, 2)),
    *("é" * length for length in (0, 1, 3, 7, 15, 40, 600)),
    *(b"\0\xff" * length for length in (0, 1, 9)),
]


class Block(NamedTuple):
    """One record batch. Its bytes start with `lead` bytes that end a stream and begin the next."""

    size: int
    lead: int
    rows: int
    checksum: int
    # Its place in the index's list of schemas.
    schema: int


def placement_fingerprint(ranks: int) -> int:
    """Changes if a release sends native keys to other ranks than the one that stored them."""
    probes = [_PROBE_KEYS], [_PROBE_KEYS, _PROBE_KEYS[::-1]]
    placed = [
        [keys.hashes(probe).tolist(), keys.buckets(probe, ranks).tolist()] for probe in probes
    ]
    return zlib.crc32(canonical(placed))


def canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def schema_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def parse_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def stored_batch(batch: Batch) -> pa.RecordBatch:
    """A column of Python objects is one pickle, in the first row of a binary column."""
    fields, arrays = [], []
    for name, column in batch.columns.items():
        metadata = None
        if isinstance(column, list):
            data = pickling.dumps(column)
            offsets = np.full(batch.rows + 1, len(data), np.int64)
            offsets[0], metadata = 0, _PICKLED
            column = columns.from_buffers(pa.large_binary(), batch.rows, offsets, data)
        fields.append(pa.field(name, column.type, metadata=metadata))
        arrays.append(column)
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _restored(field: pa.Field, array: pa.Array) -> Column:
    return loads(array[0].as_buffer()) if field.metadata == _PICKLED else array


def manifest_bytes(contents: dict[str, Any]) -> bytes:
    checksum = zlib.crc32(canonical(contents))
    manifest = {"format": _FORMAT, "version": VERSION, "checksum": checksum, "contents": contents}
    return json.dumps(manifest, indent=1).encode() + b"\n"


def damaged(file: str, fault: str) -> InputError:
    folder, name = os.path.split(file)
    return InputError(f"the checkpoint {folder} is damaged: {name} {fault}")


def read_manifest(folder: str) -> dict[str, Any]:
    """Its contents."""
    path = os.path.join(folder, MANIFEST)
    os.stat(folder)
    if not os.path.isfile(path):
        raise InputError(f"{folder} is not a checkpoint: it has no {MANIFEST}")
    try:
        with open(path, "rb") as file:
            manifest = json.load(file)
        if manifest["format"] != _FORMAT or manifest["version"] < 1:
            raise ValueError
        version = manifest["version"]
        intact = version > VERSION or manifest["checksum"] == zlib.crc32(
            canonical(manifest["contents"])
        )
    except (ValueError, KeyError, TypeError):
        raise damaged(path, "is cut short, or is not a manifest") from None
    if version > VERSION:
        raise InputError(
            f"the checkpoint {folder} has version {version}, and this release reads up to"
            f" version {VERSION}: upgrade mrgraph"
        )
    if not intact:
        raise damaged(path, "fails its checksum")
    contents: dict[str, Any] = manifest["contents"]
    return contents


def _checked(file: IO[bytes], start: int, size: int, checksum: int) -> pa.Buffer:
    file.seek(start)
    data = file.read(size)
    if zlib.crc32(data) != checksum:
        raise damaged(file.name, f"fails its checksum in bytes {start:,} to {start + size:,}")
    return pa.py_buffer(data)


def read_rows(folder: str, part: dict[str, Any], rows: range) -> Iterator[Batch]:
    """Those of a part's rows, numbered from 0, that are in the range."""
    with open(os.path.join(folder, part["name"]), "rb") as file:
        start = part["index_start"]
        index_bytes = _checked(file, start, part["size"] - start, part["index_checksum"])
        index = json.loads(index_bytes[len(END_OF_STREAM) :].to_pybytes())
        schemas = list(map(parse_schema, index["schemas"]))
        start = first = 0
        for block in map(Block._make, index["blocks"]):
            if first < rows.stop and first + block.rows > rows.start:
                data = _checked(file, start, block.size, block.checksum)
                stored = pa.ipc.read_record_batch(data[block.lead :], schemas[block.schema])
                found = map(_restored, stored.schema, stored.columns)
                batch = Batch(dict(zip(stored.schema.names, found, strict=True)))
                yield batch.slice(max(rows.start - first, 0), rows.stop - first)
            start, first = start + block.size, first + block.rows
