"""The checkpoint file format, as specified in docs/formats.md. Every later release must read it.

A checkpoint is a folder with a manifest and part files. A part file is a sequence of *blocks*, each
of which holds one record batch, followed by an index of the blocks.

    _checkpoint.json    version | checksum | contents: kind, schema, partitioning, parts
    part-00000.arrows   Arrow IPC streams, with a new stream wherever the schema changes | index

The manifest holds the checksum of each index, and an index holds the checksum of each block. A
reader verifies an index or a block before it parses it.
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
# Only a resumable checkpoint has this file.
JOB_FILE = "_job.json"
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

_FORMAT = "mrgraph checkpoint"
# The field metadata that marks a column of pickled Python objects.
_PICKLED_METADATA = {b"mrgraph": b"pickled list"}
# Sample keys of many types and lengths, for `placement_fingerprint`.
_PROBE_KEYS = [
    *(None, True, 0, -1, 255, 2**40, -(2**63), 2**64 - 1, 0.1, -1e300, float("nan")),
    *(Decimal("1.25"), date(2001, 2, 3), datetime(2001, 2, 3, 4), timedelta(1, 2)),
    *("é" * length for length in (0, 1, 3, 7, 15, 40, 600)),
    *(b"\0\xff" * length for length in (0, 1, 9)),
]


class Block(NamedTuple):
    """The index entry of one record batch in a part file."""

    size: int
    # The number of bytes before the batch that end the previous stream and begin the next one.
    prefix_size: int
    rows: int
    checksum: int
    # The position of the batch's schema in the index's list of schemas.
    schema: int


def placement_fingerprint(ranks: int) -> int:
    """Returns a checksum of how this release hashes native keys and assigns them to ranks.

    A stored partitioning is valid only if the writer and the reader have the same fingerprint.
    """
    probes = [_PROBE_KEYS], [_PROBE_KEYS, _PROBE_KEYS[::-1]]
    placements = [
        [keys.hashes(probe).tolist(), keys.buckets(probe, ranks).tolist()] for probe in probes
    ]
    return zlib.crc32(canonical_json(placements))


def canonical_json(value: Any) -> bytes:
    """Returns the value as compact JSON with sorted keys, so that its checksum is reproducible."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def encode_schema(schema: pa.Schema) -> str:
    """Returns the schema in Arrow's IPC format, encoded as base64."""
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    """Decodes a schema that was stored as base64."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def encode_batch(batch: Batch) -> pa.RecordBatch:
    """Converts a batch to the record batch that is stored.

    A column of Python objects becomes a binary column whose first row holds one pickle of them all.
    """
    fields, arrays = [], []
    for name, column in batch.columns.items():
        metadata = None
        if isinstance(column, list):
            data = pickling.dumps(column)
            offsets = np.full(batch.rows + 1, len(data), np.int64)
            offsets[0], metadata = 0, _PICKLED_METADATA
            column = columns.from_buffers(pa.large_binary(), batch.rows, offsets, data)
        fields.append(pa.field(name, column.type, metadata=metadata))
        arrays.append(column)
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _decode_column(field: pa.Field, array: pa.Array) -> Column:
    """Returns a stored column in its original form, unpickling it if it holds Python objects."""
    return loads(array[0].as_buffer()) if field.metadata == _PICKLED_METADATA else array


def decode_batch(record_batch: pa.RecordBatch) -> Batch:
    """Reverses `encode_batch`."""
    restored = map(_decode_column, record_batch.schema, record_batch.columns)
    return Batch(dict(zip(record_batch.schema.names, restored, strict=True)))


def manifest_bytes(contents: dict[str, Any], format: str = _FORMAT) -> bytes:
    """Returns the manifest file for the contents, with the format, version and checksum added."""
    checksum = zlib.crc32(canonical_json(contents))
    manifest = {"format": format, "version": VERSION, "checksum": checksum, "contents": contents}
    return json.dumps(manifest, indent=1).encode() + b"\n"


def damage_error(file: str, problem: str) -> InputError:
    """Returns the error for a damaged file. `problem` continues a sentence about the file."""
    folder, name = os.path.split(file)
    return InputError(f"the checkpoint {folder} is damaged: {name} {problem}")


def read_manifest(folder: str) -> dict[str, Any]:
    """Returns the manifest's `contents`, after checking its format, version and checksum."""
    path = os.path.join(folder, MANIFEST)
    os.stat(folder)  # A missing folder raises FileNotFoundError.
    if os.path.isfile(path):
        return read_contents(path, _FORMAT)
    if os.path.isfile(os.path.join(folder, JOB_FILE)):
        raise InputError(
            f"the checkpoint {folder} is unfinished: run the job that writes it again, and it will"
            " do the rest"
        )
    raise InputError(f"{folder} is not a checkpoint: it has no {MANIFEST}")


def read_contents(path: str, format: str) -> dict[str, Any]:
    """Returns the `contents` of a file that `manifest_bytes` made, after checking them."""
    folder = os.path.dirname(path)
    try:
        with open(path, "rb") as file:
            manifest = json.load(file)
        if manifest["format"] != format or manifest["version"] < 1:
            raise ValueError
        version = manifest["version"]
        # A later version may compute its checksum differently.
        intact = version > VERSION or manifest["checksum"] == zlib.crc32(
            canonical_json(manifest["contents"])
        )
    except (ValueError, KeyError, TypeError):
        raise damage_error(path, "is truncated or is not a manifest") from None
    if version > VERSION:
        raise InputError(
            f"the checkpoint {folder} has version {version}, and this release reads up to"
            f" version {VERSION}: upgrade mrgraph"
        )
    if not intact:
        raise damage_error(path, "fails its checksum")
    contents: dict[str, Any] = manifest["contents"]
    return contents


def _read_verified(file: IO[bytes], start: int, size: int, checksum: int) -> pa.Buffer:
    """Reads a range of bytes, and raises if it does not match the checksum."""
    file.seek(start)
    data = file.read(size)
    if zlib.crc32(data) != checksum:
        raise damage_error(file.name, f"fails its checksum in bytes {start:,} to {start + size:,}")
    return pa.py_buffer(data)


def read_rows(folder: str, part: dict[str, Any], rows: range) -> Iterator[Batch]:
    """Yields a range of a part's rows, numbered from 0. `part` is its entry in the manifest."""
    with open(os.path.join(folder, part["name"]), "rb") as file:
        start = part["index_start"]
        index_bytes = _read_verified(file, start, part["size"] - start, part["index_checksum"])
        index = json.loads(index_bytes[len(END_OF_STREAM) :].to_pybytes())
        schemas = list(map(decode_schema, index["schemas"]))
        start = first_row = 0
        for block in map(Block._make, index["blocks"]):
            if first_row < rows.stop and first_row + block.rows > rows.start:
                data = _read_verified(file, start, block.size, block.checksum)
                record_batch = pa.ipc.read_record_batch(
                    data[block.prefix_size :], schemas[block.schema]
                )
                batch = decode_batch(record_batch)
                yield batch.slice(max(rows.start - first_row, 0), rows.stop - first_row)
            start, first_row = start + block.size, first_row + block.rows
