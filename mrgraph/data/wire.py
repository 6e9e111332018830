"""A batch as bytes, for exchanges and spill files. Both ends run the same release.

    part count | each part's length | the parts, each padded to 8 bytes
    parts: description, Arrow schema, Arrow batch, n, n plain buffers, objects' large buffers

Numbers and text without nulls travel as their own buffers, uncopied. Other native columns make one
Arrow IPC message. Both are read in place. Object columns are pickled into the description, but for
large buffers (NumPy arrays), which stay outside the pickle.
"""

import functools
import pickle
import struct
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, pickling
from mrgraph.data.batch import Batch, concat

_PADDING = memoryview(bytes(8))
_COUNT = struct.Struct("<q")
_PLAIN = {
    type.id: type
    for type in (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.binary())
}


def encode(batch: Batch) -> list[memoryview]:
    """Pieces to be written end to end; their total length is a multiple of 8."""
    objects, native, plain = {}, {}, {}
    buffers: list[Any] = []
    for name, column in batch.columns.items():
        if isinstance(column, list):
            objects[name] = column
        elif _is_plain(column):
            plain[name] = column.type.id
            buffers += _own_buffers(column)
        else:
            native[name] = column
    description, outside = pickling.dumps_out_of_band(
        (list(batch.columns), batch.rows, objects, plain)
    )
    schema = arrays = b""
    if native:
        record_batch = Batch(native).to_arrow()
        schema, arrays = record_batch.schema.serialize(), record_batch.serialize()
    return join([description, schema, arrays, _COUNT.pack(len(buffers)), *buffers, *outside])


def encode_joined(batches: Sequence[Batch]) -> list[memoryview]:
    """Batches with like columns as one. Plain numbers need no copy for that."""
    named: dict[str, list[Any]] = {n: [batch[n] for batch in batches] for n in batches[0].columns}
    if not all(_is_plain(c) and c.type.num_buffers == 2 for c in chain(*named.values())):
        return encode(concat(batches))
    plain = {name: arrays[0].type.id for name, arrays in named.items()}
    description = pickle.dumps((list(named), sum(batch.rows for batch in batches), {}, plain))
    buffers = [[_own_buffers(array)[0] for array in arrays] for arrays in named.values()]
    return join([description, b"", b"", _COUNT.pack(len(buffers)), *buffers])


def _is_plain(column: Any) -> bool:
    if isinstance(column, list):
        return False
    return column.type.id in _PLAIN and len(column) > 0 and not column.null_count


def _own_buffers(array: pa.Array) -> list[Any]:
    _, first, *text = array.buffers()
    if not text:
        width = array.type.byte_width
        return [first.slice(array.offset * width, len(array) * width)]
    offsets = np.frombuffer(first, np.int32, len(array) + 1, 4 * array.offset)
    start, stop = offsets[0], offsets[-1]
    return [offsets - start if start else offsets, text[0][start:stop] if stop > start else b""]


def decode(data: memoryview) -> Batch:
    """The batch's native columns are views of `data`, which must not be reused."""
    description, schema, arrays, counted, *rest = split(data)
    (count,) = _COUNT.unpack(counted)
    # A user's function may write to the arrays that it is given.
    writable = [bytearray(part) if part.readonly else part for part in rest[count:]]
    names, rows, found, plain = pickle.loads(description, buffers=writable)
    buffers = iter(rest)
    for name, kind in plain.items():
        type = _PLAIN[kind]
        found[name] = columns.from_buffers(type, rows, *islice(buffers, type.num_buffers - 1))
    if schema:
        native = pa.ipc.read_record_batch(pa.py_buffer(arrays), _read_schema(bytes(schema)))
        found.update(zip(native.schema.names, native.columns, strict=True))
    return Batch({name: found[name] for name in names}, rows)


def encode_value(value: Any) -> list[memoryview]:
    """Any value, with all its buffers outside the pickle."""
    description, outside = pickling.dumps_out_of_band(value, large=0)
    return join([description, *outside])


def decode_value(data: memoryview) -> Any:
    """Its arrays are views of `data`, and read-only if that is."""
    description, *outside = split(data)
    return pickle.loads(description, buffers=outside)


def join(buffers: Sequence[Any]) -> list[memoryview]:
    """A list among the buffers is one part, in pieces."""
    lengths, pieces = [], []
    for buffer in buffers:
        part = [memoryview(b).cast("B") for b in (buffer if type(buffer) is list else [buffer])]
        lengths.append(sum(map(len, part)))
        pieces += [*part, _PADDING[: -lengths[-1] % 8]]
    header = memoryview(struct.pack(f"<{len(lengths) + 1}q", len(lengths), *lengths))
    return [header, *filter(None, pieces)]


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
