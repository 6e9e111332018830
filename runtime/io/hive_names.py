"""Converts between the values of key columns and the names of Hive's `key=value` folders."""

import os
import re
import uuid
from collections.abc import Sequence
from urllib.parse import quote, unquote_to_bytes

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, keys, nested, promotion
from mrgraph.functions import times, values

NULL = "__HIVE_DEFAULT_PARTITION__"
# DuckDB and Polars do not decode the name of a key, so only these characters are escaped in it.
# Arrow would pass over a folder that starts with a dot or an underscore.
_UNSAFE_IN_KEY = re.compile(r"[\x00-\x1f/\\=?]|%(?=[0-9a-fA-F]{2})|\A[._]")
# What Arrow raises for a value that it cannot convert, or for a type that it cannot convert at all.
CONVERSION_ERRORS = (ValueError, TypeError, NotImplementedError)


def folder_name(key: str, text: str | None) -> str:
    """Returns the name of the folder for a key's value. The text must not be `NULL` itself."""
    key = _UNSAFE_IN_KEY.sub(lambda match: _escaped(match[0]), key)
    if text is None:
        return f"{key}={NULL}"
    # Some versions of DuckDB take this word for a null, unless it has an escape.
    is_null_word = text.upper() == "NULL"
    return f"{key}={_escaped(text[0]) + text[1:] if is_null_word else quote(text, safe='')}"


def _escaped(character: str) -> str:
    return f"%{ord(character):02X}"


def parse_folder_name(name: str) -> tuple[str, str | None] | None:
    """Returns the key and the text in a folder's name, or None if it has no key."""
    key, equals, text = name.partition("=")
    if not (key and equals):
        return None
    # DuckDB escapes a text that equals the name for null, so the test comes before decoding.
    return _unescaped(key), None if text == NULL else _unescaped(text)


def _unescaped(text: str) -> str:
    return unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")


def distinguishing(column: pa.Array) -> list[pa.Array]:
    """Returns columns that are equal as keys only in rows that belong in the same folder."""
    column = _plain(column)
    if not pa.types.is_floating(column.type):
        return [column]
    # As keys, the two zeros are equal.
    numbers = columns.numpy_view(column)
    is_negative_zero = (numbers == 0) & np.signbit(numbers) & values.present_rows(column)
    return [column, values.from_numpy(is_negative_zero)]


def _plain(column: pa.Array) -> pa.Array:
    column = nested.storage(column)
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def to_texts(column: pa.Array) -> list[str | None]:
    """Returns a text for each value. Raises unless `from_texts` would give the same values back."""
    plain = _plain(column)
    if pa.types.is_floating(plain.type):
        # Arrow would leave out the point of 1.0, and readers would take it for an integer.
        number = np.float32 if plain.type == pa.float32() else float
        texts = [None if x is None else str(number(x)) for x in plain.to_pylist()]
    elif column.type == pa.uuid():
        texts = [None if x is None else str(uuid.UUID(bytes=x)) for x in plain.to_pylist()]
    elif pa.types.is_decimal(plain.type):
        # Arrow would write a zero with eight places as 0E-8.
        texts = [None if x is None else f"{x:f}" for x in plain.to_pylist()]
    else:
        texts = times.to_text(plain, pa.string()).to_pylist()
    parsed = from_texts(texts, column.type)
    if not keys.encode(distinguishing(parsed)).equals(keys.encode(distinguishing(column))):
        raise ValueError("its text would be read back as another value")
    return texts


def from_texts(texts: Sequence[str | None], type: pa.DataType) -> pa.Array:
    """Parses texts as a column of this type. Raises one of `CONVERSION_ERRORS` if it cannot."""
    present = [text for text in texts if text is not None]
    if not present:
        return pa.nulls(len(texts), type)
    stored = _uuids(present) if type == pa.uuid() else _parsed(present, nested.storage_type(type))
    column = promotion.cast(stored, type)
    if len(present) == len(texts):
        return column
    is_present = np.array([text is not None for text in texts])
    rows = np.where(is_present, is_present.cumsum() - 1, columns.NO_ROW)
    return columns.take(column, rows.astype(np.uint32))


def _uuids(texts: list[str]) -> pa.Array:
    data = pa.py_buffer(b"".join(uuid.UUID(text).bytes for text in texts))
    return pa.Array.from_buffers(pa.uuid().storage_type, len(texts), [None, data])


def _parsed(texts: list[str], type: pa.DataType) -> pa.Array:
    """Arrow parses some types only by way of another one."""
    if pa.types.is_time(type):
        texts, between = [f"1970-01-01 {text}" for text in texts], pa.timestamp(type.unit)
    elif pa.types.is_duration(type):
        between = pa.int64()
    elif pa.types.is_float16(type):
        between = pa.float32()
    else:
        between = type
    packed = columns.pack(texts)
    assert not isinstance(packed, list)
    parsed = packed if between == packed.type else packed.cast(between)
    return parsed if between == type else parsed.cast(type)
