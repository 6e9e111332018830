"""Rows packed into one block of bytes, which is the cheapest form in which to keep a few of them.

Splitting an input into hundreds of parts makes a great many small pieces. As a batch, each would
take several objects for each column, and more time to serialize than to write. Only *flat* columns
can be packed: text, bytes and values of a fixed width, with or without nulls. Integers that lie
close together take fewer bytes when they are packed.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph._kernels import packing
from mrgraph.data.batch import Batch

# A whole batch is packed only if its columns outweigh their description, its copy takes little
# memory, and more than this share of it may be narrowed.
_MIN_COLUMN_BYTES, _MAX_BATCH_BYTES = 1 << 13, 1 << 22
_MIN_INTEGER_SHARE = 0.25


class FlatColumns(NamedTuple):
    """The names and types of some flat columns."""

    types: tuple[tuple[str, Any], ...]
    # The bits of one value of each column, or 0 for text and bytes.
    widths: tuple[int, ...]


class PackedRows(NamedTuple):
    columns: FlatColumns
    rows: int
    # The size of the rows once they are unpacked.
    nbytes: int
    block: bytes | memoryview


def flat_columns(batch: Batch) -> FlatColumns | None:
    """Returns None unless all columns are flat. The batch must have no encoded columns."""
    types, widths = batch.column_types, []
    for _, type in types:
        if type is None or pa.types.is_null(type):
            return None
        if pa.types.is_string(type) or pa.types.is_binary(type):
            widths.append(0)
        elif pa.types.is_primitive(type) or pa.types.is_decimal(type):
            widths.append(type.bit_width)
        else:
            return None
    return _shared(FlatColumns(tuple(types), tuple(widths)))


@functools.lru_cache(maxsize=64)
def _shared(columns: FlatColumns) -> FlatColumns:
    """Returns one object for equal columns, since every spilled piece keeps its own in memory."""
    return columns


def packed_if_smaller(batch: Batch) -> Batch | PackedRows:
    """Packs a batch if that is likely to save more time in writing than the copy takes."""
    if not _MIN_COLUMN_BYTES * len(batch.columns) <= batch.nbytes <= _MAX_BATCH_BYTES:
        return batch
    batch = batch.plain()
    if not (columns := flat_columns(batch)):
        return batch
    integer_bits = sum(
        width
        for (_, type), width in zip(columns.types, columns.widths, strict=True)
        if width in (32, 64) and not pa.types.is_floating(type)
    )
    if integer_bits * batch.rows // 8 <= _MIN_INTEGER_SHARE * batch.nbytes:
        return batch
    runs = packing.Runs(columns.widths, 1)
    runs.add(list(batch.columns.values()), np.array([0, batch.rows], np.int64))
    block, rows, nbytes, _ = runs.pack(0, 0, batch.rows)
    return PackedRows(columns, rows, nbytes, block)


def unpack(pieces: Sequence[PackedRows]) -> Batch:
    """Returns the rows of one or more pieces that have the same columns."""
    (types, widths), rows = pieces[0].columns, sum(piece.rows for piece in pieces)
    all_buffers = packing.unpack([piece.block for piece in pieces], widths)
    arrays = {
        name: pa.Array.from_buffers(type, rows, [b if b is None else pa.py_buffer(b) for b in own])
        for (name, type), own in zip(types, all_buffers, strict=True)
    }
    return Batch(arrays, rows)
