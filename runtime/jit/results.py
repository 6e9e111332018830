"""Builds a batch's columns from what compiled code has written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, tuple_classes
from mrgraph.data.columns import Column
from mrgraph.functions.values import bitmap
from mrgraph.lowering.python.outputs import Shape

_TEXT_TYPES = {"str": pa.string(), "bytes": pa.binary()}
_NUMBER_TYPES = {"int": pa.int64(), "float": pa.float64()}


def column_of(shape: Shape, buffers: Sequence[Any], rows: int) -> Column:
    """Returns a Bag's column. Booleans and None are native only as items of a tuple column."""
    column = _assembled(shape, buffers, rows)
    is_plain = not isinstance(column, list) and (column.type == pa.bool_() or column.null_count)
    return columns.to_list(column) if is_plain else column


def _assembled(shape: Shape, buffers: Sequence[Any], rows: int) -> Column:
    kind = shape.kind
    if kind == "none":
        return pa.nulls(rows)
    if kind == "tuple":
        items = [_assembled(child, buffers, rows) for child in shape.children]
        # A class loses its name if it is defined again, as in a notebook.
        if any(isinstance(item, list) for item in items) or not tuple_classes.name_of(shape.cls):
            return columns.zipped(items, shape.cls)
        return columns.tuple_column(items, shape.cls)
    buffer = buffers[shape.column]
    if kind in _NUMBER_TYPES:
        return columns.from_buffers(_NUMBER_TYPES[kind], rows, np.ascontiguousarray(buffer))
    if kind in _TEXT_TYPES:
        return columns.from_buffers(_TEXT_TYPES[kind], rows, *buffer)
    if kind == "bool":
        return columns.from_buffers(pa.bool_(), rows, np.packbits(buffer != 0, bitorder="little"))
    if kind == "object":
        return buffer
    return _chosen(shape, buffer, buffers, rows)


def _chosen(shape: Shape, tags: Any, buffers: Sequence[Any], rows: int) -> Column:
    """Returns the one alternative that all rows have, or that with nulls, or else a list."""
    present = [n for n in range(len(shape.children)) if (tags == n).any()] or [0]
    if len(present) == 1:
        return _assembled(shape.children[present[0]], buffers, rows)
    kinds = [shape.children[number].kind for number in present]
    if len(kinds) == 2 and "none" in kinds and "tuple" not in kinds:
        chosen = present[1 - kinds.index("none")]
        values: pa.Array = _assembled(shape.children[chosen], buffers, rows)
        return pa.Array.from_buffers(
            values.type, rows, [bitmap(tags == chosen), *values.buffers()[1:]]
        )
    lists = [columns.to_list(_assembled(shape.children[n], buffers, rows)) for n in present]
    positions = np.minimum(np.searchsorted(present, tags), len(present) - 1) * rows + np.arange(
        rows
    )
    return columns.take(
        [value for values in lists for value in values], positions.astype(np.uint32)
    )
