"""Concatenates a stream of columns without holding the pieces and the result at the same time.

A large buffer of the result grows by remapping its pages, not by a copy.
"""

import contextlib
import mmap
import sys
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.columns import Column

_TEXT_OFFSETS: dict[int, Any] = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
_LIST_OFFSETS: dict[int, Any] = {
    pa.list_(pa.null()).id: np.int32,
    pa.large_list(pa.null()).id: np.int64,
}


class _GrowingBuffer:
    """Bytes that are appended to. Many of them are put in huge pages, which are faster to get."""

    _MAX_HEAP_BYTES = 8 << 20

    def __init__(self) -> None:
        self._bytes: bytearray | mmap.mmap = bytearray()

    def append(self, values: Any) -> None:
        data = memoryview(values)
        if isinstance(self._bytes, bytearray):
            if len(self._bytes) + data.nbytes <= self._MAX_HEAP_BYTES or sys.platform != "linux":
                self._bytes += data
                return
            start, self._bytes = self._bytes, mmap.mmap(-1, self._MAX_HEAP_BYTES, mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError):  # The system may have no huge pages.
                self._bytes.madvise(mmap.MADV_HUGEPAGE)
            self._bytes.write(start)
        # Pages take no memory until they are written to.
        if (end := self._bytes.tell() + data.nbytes) > len(self._bytes):
            self._bytes.resize((end * 5 // 4 // self._MAX_HEAP_BYTES + 1) * self._MAX_HEAP_BYTES)
        self._bytes.write(data)

    def finish(self) -> pa.Buffer:
        size = len(self._bytes) if isinstance(self._bytes, bytearray) else self._bytes.tell()
        return pa.py_buffer(self._bytes).slice(0, size)


class ColumnBuilder:
    """Gives the result of `columns.concat`, from columns that are appended one at a time."""

    def __init__(self) -> None:
        self._array: _ArrayBuilder | None = None
        self._objects: list[Any] = []

    def append(self, column: Column) -> None:
        if not isinstance(column, list) and not self._objects:
            self._array = self._array or _ArrayBuilder(column.type)
            if column.type == self._array.type:
                self._array.append(column)
                return
        if self._array:
            self._objects, self._array = columns.to_list(self._array.finish()), None
        self._objects += columns.to_list(column)

    def finish(self) -> Column:
        return self._array.finish() if self._array else self._objects


class _ArrayBuilder:
    """Appends Arrow arrays of one type. Those of a rare type are kept, and joined at the end."""

    def __init__(self, type: pa.DataType) -> None:
        self.type = type
        self._rows = 0
        # The first row, the length and the validity bits of each piece that has nulls.
        self._validity: list[tuple[int, int, Any]] = []
        self._data = _GrowingBuffer()
        self._offset_type = _TEXT_OFFSETS.get(type.id) or _LIST_OFFSETS.get(type.id)
        self._offsets = _GrowingBuffer()
        self._offsets.append(np.zeros(1, self._offset_type or np.int32))
        self._end = 0
        self._is_fixed_width = (
            (pa.types.is_primitive(type) and not pa.types.is_boolean(type))
            or pa.types.is_decimal(type)
            or pa.types.is_fixed_size_binary(type)
        ) and not pa.types.is_null(type)
        has_children = (
            type.id in _LIST_OFFSETS
            or pa.types.is_fixed_size_list(type)
            or pa.types.is_struct(type)
        )
        self._children = [
            _ArrayBuilder(type.field(n).type) for n in range(type.num_fields if has_children else 0)
        ]
        self._is_rare = not (self._is_fixed_width or self._offset_type or self._children)
        self._pieces: list[pa.Array] = []

    def append(self, array: pa.Array) -> None:
        start, rows = array.offset, len(array)
        if not rows:
            return
        if self._is_rare:
            # The copy lets go of any larger buffer that the array is a view of.
            self._pieces.append(pa.concat_arrays([array]))
            return
        buffers = array.buffers()
        if array.null_count:
            bits = np.frombuffer(buffers[0], np.uint8)[start // 8 : (start + rows + 7) // 8]
            flags = np.unpackbits(bits, bitorder="little")[start % 8 :][:rows]
            self._validity.append((self._rows, rows, np.packbits(flags)))
        self._rows += rows
        if self._is_fixed_width:
            width = self.type.byte_width
            self._data.append(memoryview(buffers[1] or b"")[start * width : (start + rows) * width])
        elif self._offset_type:
            offsets = np.frombuffer(buffers[1], self._offset_type, start + rows + 1)[start:]
            first, last = self._append_offsets(offsets)
            if self._children:
                self._children[0].append(array.values[first:last])
            elif last > first:
                self._data.append(memoryview(buffers[2])[first:last])
        elif pa.types.is_fixed_size_list(self.type):
            size = self.type.list_size
            self._children[0].append(array.values[start * size : (start + rows) * size])
        else:
            for number, child in enumerate(self._children):
                child.append(array.field(number))

    def _append_offsets(self, offsets: Any) -> tuple[int, int]:
        """Appends an array's offsets, and returns the range of values that they cover."""
        first, last = int(offsets[0]), int(offsets[-1])
        if self._end + last - first > np.iinfo(offsets.dtype).max:
            raise OverflowError(
                f"one group has more data in a column of type {self.type} than that type can hold."
                " Cast the column to its large form, such as large_string"
            )
        self._offsets.append(offsets[1:] + (self._end - first))
        self._end += last - first
        return first, last

    def finish(self) -> pa.Array:
        if self._is_rare:
            return pa.concat_arrays(self._pieces) if self._pieces else pa.nulls(0, self.type)
        buffers = [self._offsets] if self._offset_type else []
        if not self._children:
            buffers.append(self._data)
        return pa.Array.from_buffers(
            self.type,
            self._rows,
            [self._validity_bitmap(), *(buffer.finish() for buffer in buffers)],
            children=[child.finish() for child in self._children] or None,
        )

    def _validity_bitmap(self) -> pa.Buffer | None:
        if not self._validity:
            return None
        flags = np.ones(self._rows, np.uint8)
        for start, rows, bits in self._validity:
            flags[start : start + rows] = np.unpackbits(bits, count=rows)
        return pa.py_buffer(np.packbits(flags, bitorder="little"))
