"""Records in a Parquet file's footer the column types that Parquet would change, or that it lacks.

Parquet has no unit of seconds and only one type of date, and Arrow reads only text back as
categories. A file in `key=value` folders does not have the key columns at all. Other programs
ignore these records, and Arrow does not copy them to the files it rewrites.
"""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from mrgraph.data import categories, nested

_KEY = b"mrgraph.types"
# This entry is a schema of the key columns, whose fields have their positions as metadata. The
# number is the version of that format.
_PARTITION_KEYS = b"mrgraph.partition_keys.1"
_POSITION = b"position"


class PartitionKey(NamedTuple):
    """A column that the names of a file's folders stand for."""

    # Its place among all the columns of the Table that was written.
    position: int
    type: pa.DataType


def _is_changed(type: pa.DataType) -> bool:
    is_time = pa.types.is_timestamp(type) or pa.types.is_time(type)
    is_in_seconds = is_time and type.unit == "s"
    return bool(is_in_seconds or pa.types.is_date64(type) or categories.is_categories(type))


def to_metadata(schema: pa.Schema) -> dict[bytes, bytes]:
    """Returns the footer's entries for batches of this schema. Most schemas need none."""
    changed = [field for field in schema if nested.contains(field.type, _is_changed)]
    return {_KEY: _encoded(changed)} if changed else {}


def from_metadata(metadata: dict[bytes, bytes] | None) -> dict[str, pa.DataType]:
    """Returns the recorded types by column name."""
    if not metadata or _KEY not in metadata:
        return {}
    schema = _decoded(metadata[_KEY])
    return dict(zip(schema.names, schema.types, strict=True))


def keys_to_metadata(schema: pa.Schema, keys: Sequence[str]) -> dict[bytes, bytes]:
    """Returns the footer's entries for a file that lacks the columns `keys` of this schema."""
    fields = [
        field.with_metadata({_POSITION: str(position)})
        for position, field in enumerate(schema)
        if field.name in keys
    ]
    return {_PARTITION_KEYS: _encoded(fields)}


def keys_from_metadata(metadata: dict[bytes, bytes] | None) -> dict[str, PartitionKey]:
    """Returns the recorded key columns by name, in the order of their positions."""
    if not metadata or _PARTITION_KEYS not in metadata:
        return {}
    schema = _decoded(metadata[_PARTITION_KEYS])
    return {f.name: PartitionKey(int(f.metadata[_POSITION]), f.type) for f in schema}


def _encoded(fields: Sequence[pa.Field]) -> bytes:
    return base64.b64encode(pa.schema(fields).serialize())


def _decoded(text: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
