"""A batch as bytes, for exchanges and spill files. Both ends run the same release.

    part count | each part's length | the parts, each padded to 8 bytes
    parts: description, Arrow schema, Arrow record batch, large buffers of Python objects...

Native columns travel as one Arrow IPC message, and are read in place. Object columns are pickled
into the description, but for large buffers (NumPy arrays), which stay outside the pickle.
"""

import functools
import pickle
import struct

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
    parts = [memoryview(part).cast("B") for part in (description, schema, arrays)] + outside
    pieces = [memoryview(struct.pack(f"<{len(parts) + 1}q", len(parts), *map(len, parts)))]
    for part in parts:
        pieces += [part, _PADDING[: -len(part) % 8]]
    return [piece for piece in pieces if piece]


def decode(data: memoryview) -> Batch:
    """The batch's native columns are views of `data`, which must not be reused."""
    (count,) = struct.unpack_from("<q", data)
    parts, start = [], 8 * (count + 1)
    for length in struct.unpack_from(f"<{count}q", data, 8):
        parts.append(data[start : start + length])
        start += length + -length % 8
    description, schema, arrays, *outside = parts
    # A user's function may write to the arrays that it is given.
    writable = [bytearray(part) if part.readonly else part for part in outside]
    names, rows, found = pickle.loads(description, buffers=writable)
    if schema:
        native = pa.ipc.read_record_batch(pa.py_buffer(arrays), _read_schema(bytes(schema)))
        found.update(zip(native.schema.names, native.columns, strict=True))
    return Batch({name: found[name] for name in names}, rows)


@functools.lru_cache(maxsize=64)
def _read_schema(message: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(message))
