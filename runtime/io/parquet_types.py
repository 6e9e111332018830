"""Records in a Parquet file's footer the column types that Parquet would change.

Parquet has no unit of seconds and only one type of date, and Arrow reads only text back as
categories. Other programs ignore the record, and Arrow does not copy it to the files it rewrites.
"""

import base64

import pyarrow as pa

from mrgraph.data import categories, nested

_KEY = b"mrgraph.types"


def _is_changed(type: pa.DataType) -> bool:
    is_time = pa.types.is_timestamp(type) or pa.types.is_time(type)
    is_in_seconds = is_time and type.unit == "s"
    return bool(is_in_seconds or pa.types.is_date64(type) or categories.is_categories(type))


def to_metadata(schema: pa.Schema) -> dict[bytes, bytes]:
    """Returns the footer's entries for batches of this schema. Most schemas need none."""
    changed = [field for field in schema if nested.contains(field.type, _is_changed)]
    return {_KEY: base64.b64encode(pa.schema(changed).serialize())} if changed else {}


def from_metadata(metadata: dict[bytes, bytes] | None) -> dict[str, pa.DataType]:
    """Returns the recorded types by column name."""
    if not metadata or _KEY not in metadata:
        return {}
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[_KEY])))
    return dict(zip(schema.names, schema.types, strict=True))
