"""A batch as bytes, for exchanges and spill files. Both ends run the same release.

    part count | each part's length | the parts, each padded to 8 bytes
    parts: description, Arrow schema, Arrow record batch, large buffers of Python objects...

Native columns travel as one Arrow IPC message, and are read in place. Object columns are pickled
into the description, but for large buffers (NumPy arrays), which stay outside the pickle.
"""

import functools
import pickle
import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mrgraph.runtime import pickling
from mrgraph.runtime.batch import Batch

_PADDING = memoryview(bytes(8))


def encode(batch: Batch) -> list[memoryview]:
    """Pieces to be written end to end; their total length is a multiple of 8."""
    native = {name: c for name, c in batch.columns.items() if not isinstance(c, list)}
    objects = {name: c for name, c in batch.columns.items() if isinstance(c, list)}
    description, outside = pickling.dumps_apart((list(batch.columns), batch.rows, objects))
    schema = arrays = b""
    if native:
        record_batch = Batch(native).to_arrow()
        schema, arrays = record_batch.schema.serialize(), record_batch.serialize()
    return join([description, schema, arrays, *outside])


def decode(data: memoryview) -> Batch:
    """The batch's native columns are views of `data`, which must not be reused."""
    description, schema, arrays, *outside = split(data)
    # A user's function may write to the arrays that it is given.
    writable = [bytearray(part) if part.readonly else part for part in outside]
    names, rows, found = pickle.loads(description, buffers=writable)
    if schema:
        native = pa.ipc.read_record_batch(pa.py_buffer(arrays), _read_schema(bytes(schema)))
        found.update(zip(native.schema.names, native.columns, strict=True))
    return Batch({name: found[name] for name in names}, rows)


def encode_value(value: Any) -> list[memoryview]:
    """Any value, with all its buffers outside the pickle."""
    description, outside = pickling.dumps_apart(value, large=0)
    return join([description, *outside])


def decode_value(data: memoryview) -> Any:
    """Its arrays are views of `data`, and read-only if that is."""
    description, *outside = split(data)
    return pickle.loads(description, buffers=outside)


def join(buffers: Sequence[Any]) -> list[memoryview]:
    parts = [memoryview(buffer).cast("B") for buffer in buffers]
    pieces = [memoryview(struct.pack(f"<{len(parts) + 1}q", len(parts), *map(len, parts)))]
    for part in parts:
        pieces += [part, _PADDING[: -len(part) % 8]]
    return [piece for piece in pieces if piece]


def split(data: memoryview) -> list[memoryview]:
    (count,) = struct.unpack_from("<q", data)
    parts, start = [], 8 * (count + 1)
    for length in struct.unpack_from(f"<{count}q", data, 8):
        parts.append(data[start : start + length])
        start += length + -length % 8
    return parts


@functools.lru_cache(maxsize=64)
def _read_schema(message: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(message))
