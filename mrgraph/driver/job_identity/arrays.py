"""Gives the contents of NumPy and Arrow data in pieces that do not depend on its layout."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

_SLICE_ROWS, _SLICE_BYTES = 1 << 16, 1 << 24
_MAX_READ_MAPPED_BYTES = 64 << 20


def numpy_pieces(array: Any) -> Iterator[bytes]:
    """A large file that is mapped read-only is known by the time of its last change."""
    is_mapped = getattr(array, "filename", None) and array.mode == "r"
    if is_mapped and array.nbytes > _MAX_READ_MAPPED_BYTES and os.path.isfile(array.filename):
        whole, status = array, os.stat(array.filename)
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        start = array.offset + array.ctypes.data - whole.ctypes.data
        yield ascii((str(array.filename), status.st_mtime_ns, start, array.strides)).encode()
        return
    array = np.atleast_1d(array)
    step = max(len(array) * _SLICE_BYTES // max(array.nbytes, 1), 1)
    yield from (array[start : start + step].tobytes() for start in range(0, len(array), step))


def arrow_pieces(value: Any) -> Iterator[bytes]:
    table = value if isinstance(value, pa.RecordBatch | pa.Table) else pa.table({"": value})
    yield ascii(table.schema.metadata).encode()
    for field, column in zip(table.schema, table.columns, strict=True):
        yield ascii((field.name, str(field.type), field.metadata)).encode()
        for start in range(0, len(column), _SLICE_ROWS):
            rows = column.slice(start, _SLICE_ROWS)
            chunks = getattr(rows, "chunks", [rows])
            # Some dictionaries, and more than 2 GB of text, do not fit into one array.
            with contextlib.suppress(pa.ArrowInvalid):
                chunks = [pa.concat_arrays(chunks)]
            for chunk in chunks:
                yield from _values(chunk)


def _values(array: Any) -> Iterator[bytes]:
    """Leaves out the bytes under nulls and around a slice, which are arbitrary."""
    if isinstance(array, pa.ExtensionArray):
        yield from _values(array.storage)
    elif isinstance(array, pa.DictionaryArray):
        yield from _values(array.dictionary) if array.type.ordered else ()
        yield from _values(array.dictionary_decode())
    elif isinstance(array, pa.MapArray):
        entries = pa.struct([array.type.key_field, array.type.item_field])
        yield from _values(array.view(pa.list_(entries)))
    elif isinstance(array, pa.BooleanArray):
        yield from _values(array.cast(pa.uint8()))
    elif isinstance(array, pa.StructArray):
        for child in array.is_null(), *array.flatten():
            yield from _values(child)
    elif isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        yield from _values(array.value_lengths())
        yield from _values(array.flatten())
    elif str(array.type) in ("string_view", "binary_view"):
        yield from _values(array.cast(pa.large_binary()))
    else:
        if array.null_count:
            yield from _values(array.is_null())
            array = array.drop_null()
        yield pa.record_batch({"": pa.concat_arrays([array])}).serialize().to_pybytes()
