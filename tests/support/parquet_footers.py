"""Rewrites Parquet footers, to make the files that old or faulty writers leave.

A Thrift struct is a dict from field ids to `[type, value]`, and a list is `[item type, items]`. The
ids are those of the format's `parquet.thrift`.
"""

import contextlib
import io

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
REQUIRED, OPTIONAL, REPEATED = range(3)


def _read_varint(stream):
    number = shift = 0
    while (byte := stream.read(1)[0]) >= 128:
        number, shift = number | (byte & 127) << shift, shift + 7
    return number | byte << shift


def _read(stream, type):
    if type in (I16, I32, I64):
        number = _read_varint(stream)
        return number >> 1 ^ -(number & 1)
    if type == LIST:
        length, item = divmod(stream.read(1)[0], 16)
        length = _read_varint(stream) if length == 15 else length
        return [item, [_read(stream, item) for _ in range(length)]]
    if type == STRUCT:
        fields, id = {}, 0
        while header := stream.read(1)[0]:
            id = id + header // 16 if header // 16 else _read(stream, I16)
            fields[id] = [header % 16, _read(stream, header % 16)]
        return fields
    return stream.read(
        _read_varint(stream) if type == BINARY else {BYTE: 1, DOUBLE: 8}.get(type, 0)
    )


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _encode(type, value):
    if type in (I16, I32, I64):
        return _varint(value << 1 ^ value >> 63)
    if type == LIST:
        item, items = value
        return bytes([240 | item]) + _varint(len(items)) + b"".join(_encode(item, v) for v in items)
    if type == STRUCT:
        fields = (bytes([t]) + _encode(I16, id) + _encode(t, v) for id, (t, v) in value.items())
        return b"".join(fields) + b"\0"
    return (_varint(len(value)) if type == BINARY else b"") + value


@contextlib.contextmanager
def edited_footer(path):
    """Yields a file's FileMetaData, and writes it back afterwards."""
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = _read(io.BytesIO(data[start:]), STRUCT)
    yield footer
    encoded = _encode(STRUCT, footer)
    path.write_bytes(data[:start] + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")


def items(struct, id):
    """Returns the items of a field that is a list."""
    return struct[id][1][1]


def chunk_metadata(footer, group=0, leaf=0):
    return items(items(footer, 4)[group], 1)[leaf][3][1]


def node(name, repetition, children=None, annotation=None):
    """Returns a SchemaElement for a group or, without `children`, for a leaf of int64."""
    element = {3: [I32, repetition], 4: [BINARY, name.encode()]}
    element |= {1: [I32, 2]} if children is None else {5: [I32, children]}
    return element if annotation is None else element | {6: [I32, annotation]}
