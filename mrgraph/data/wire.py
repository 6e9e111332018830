"""Serializes batches for exchanges and spill files.

The writer and the reader always run the same release, so the format may change. A message is:

    part count | length of each part | the parts, each padded to a multiple of 8 bytes

The parts of a batch are:

    description | Arrow schema | Arrow batch | n | n plain buffers | out-of-band buffers

A plain column is a non-empty Arrow array of common numbers, text or bytes without nulls. Its
buffers are sent as they are, without a copy. The other Arrow columns form one Arrow IPC message.
Both kinds are read in place. Columns of Python objects are pickled into the description, except
that large buffers, such as those of NumPy arrays, stay out of band.
"""

import functools
import pickle
import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import categories, columns, nested, pickling
from mrgraph.data.batch import Batch

_PADDING = memoryview(bytes(8))
_COUNT = struct.Struct("<q")
_PLAIN_TYPES = {
    type.id: type
    for type in (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.binary())
}


def encode(batch: Batch) -> list[memoryview]:
    """Serializes a batch as buffers to write in order. Their total length is a multiple of 8."""
    objects, ipc_columns, plain = {}, {}, {}
    buffers: list[Any] = []
    for name, column in batch.plain().columns.items():
        if isinstance(column, list):
            objects[name] = column
        elif _is_plain(column):
            plain[name] = column.type.id
            buffers += _plain_buffers(column)
        else:
            ipc_columns[name] = column
    # Arrow's format loses an extension type that the reader has not registered.
    extended = {
        n: c.type for n, c in ipc_columns.items() if nested.contains(c.type, _is_users_type)
    }
    description, out_of_band = pickling.dumps_out_of_band(
        (list(batch.columns), batch.rows, objects, plain, extended)
    )
    schema = arrays = b""
    if ipc_columns:
        record_batch = Batch(ipc_columns).to_arrow()
        schema, arrays = record_batch.schema.serialize(), record_batch.serialize()
    return join([description, schema, arrays, _COUNT.pack(len(buffers)), *buffers, *out_of_band])


def _is_users_type(type: pa.DataType) -> bool:
    return isinstance(type, pa.ExtensionType) and not categories.is_categories(type)


def _is_plain(column: Any) -> bool:
    if isinstance(column, list):
        return False
    return column.type.id in _PLAIN_TYPES and len(column) > 0 and not column.null_count


def _plain_buffers(array: pa.Array) -> list[Any]:
    """Returns the buffers of a plain column, trimmed to the array's own rows.

    Numbers have one buffer. Text and bytes have their offsets, rebased to 0, and their data.
    """
    _, first, *text = array.buffers()
    if not text:
        width = array.type.byte_width
        return [first.slice(array.offset * width, len(array) * width)]
    offsets = np.frombuffer(first, np.int32, len(array) + 1, 4 * array.offset)
    start, stop = offsets[0], offsets[-1]
    return [offsets - start if start else offsets, text[0][start:stop] if stop > start else b""]


def decode(data: memoryview) -> Batch:
    """Deserializes a batch. Its Arrow columns are views of `data`, which must not be reused."""
    description, schema, arrays, count_bytes, *rest = split(data)
    (count,) = _COUNT.unpack(count_bytes)
    # A user's function may write to the NumPy arrays that it receives.
    writable = [bytearray(part) if part.readonly else part for part in rest[count:]]
    names, rows, decoded, plain, extended = pickle.loads(description, buffers=writable)
    buffers = iter(rest)
    for name, type_id in plain.items():
        type = _PLAIN_TYPES[type_id]
        decoded[name] = columns.from_buffers(type, rows, *islice(buffers, type.num_buffers - 1))
    if schema:
        native = pa.ipc.read_record_batch(pa.py_buffer(arrays), _read_schema(bytes(schema)))
        decoded.update(zip(native.schema.names, native.columns, strict=True))
        decoded.update((name, decoded[name].view(type)) for name, type in extended.items())
    return Batch({name: decoded[name] for name in names}, rows)


def encode_value(value: Any) -> list[memoryview]:
    """Serializes any value, with all its buffers out of band."""
    description, out_of_band = pickling.dumps_out_of_band(value, min_bytes=0)
    return join([description, *out_of_band])


def decode_value(data: memoryview) -> Any:
    """Deserializes a value. Its arrays are views of `data`, and are read-only if `data` is."""
    description, *out_of_band = split(data)
    return pickle.loads(description, buffers=out_of_band)


def join(buffers: Sequence[Any]) -> list[memoryview]:
    """Frames buffers as the parts of one message, and returns the pieces to write in order.

    An item that is a list of buffers becomes a single part.
    """
    lengths, pieces = [], []
    for buffer in buffers:
        part = [memoryview(b).cast("B") for b in (buffer if type(buffer) is list else [buffer])]
        lengths.append(sum(map(len, part)))
        pieces += [*part, _PADDING[: -lengths[-1] % 8]]
    header = memoryview(struct.pack(f"<{len(lengths) + 1}q", len(lengths), *lengths))
    return [header, *filter(None, pieces)]


def split(data: memoryview) -> list[memoryview]:
    """Returns the parts of a message that `join` framed, as views of `data`."""
    (count,) = struct.unpack_from("<q", data)
    parts, start = [], 8 * (count + 1)
    for length in struct.unpack_from(f"<{count}q", data, 8):
        parts.append(data[start : start + length])
        start += length + -length % 8
    return parts


def split_all(data: memoryview) -> Iterator[memoryview]:
    """Yields the only part of each of several messages that follow one another."""
    while len(data):
        (part,) = split(data)
        yield part
        data = data[2 * _COUNT.size + len(part) + -len(part) % 8 :]


@functools.lru_cache(maxsize=64)
def _read_schema(message: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(message))
