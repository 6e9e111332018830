"""Reads NumPy .npy files as Tables, one range of rows at a time."""

import io
import os
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import from_numpy
from mrgraph.data.batch import Batch, column_overhead
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Split, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.bad_files import map_good_files
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.gzipped import is_gzipped, open_binary

_DEFAULT_COLUMN_NAME = "value"
# NumPy's own limit refuses arrays with a few hundred fields.
_MAX_HEADER_BYTES = 1 << 20


class _Layout(NamedTuple):
    """How an array is stored, according to its file's header."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran_order: bool
    # The position of the array's first byte in the uncompressed file.
    offset: int

    @property
    def width(self) -> int:
        return self.shape[1] if len(self.shape) == 2 else 1

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * self.width

    @property
    def end(self) -> int:
        return self.offset + self.shape[0] * self.row_bytes

    def check_end(self, file: IO[bytes]) -> None:
        """Raises if another array follows this one, as when `numpy.save` appends to a file."""
        file.seek(self.end)
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            raise InputError(f"{self.path} holds several arrays; save each in a file of its own")

    def read(self, file: IO[bytes], start: int, stop: int) -> NDArray[Any]:
        """Reads a range of rows. A memory map is not used: its pages count as the rank's memory."""
        rows = np.empty(
            (stop - start, *self.shape[1:]), self.dtype, "F" if self.fortran_order else "C"
        )
        # Each run is a contiguous piece of the file: its first element's index and its destination.
        if self.fortran_order:
            runs = [
                (column * self.shape[0] + start, rows[:, column]) for column in range(self.width)
            ]
        else:
            runs = [(start * self.width, rows.reshape(-1))]
        for first_element, run in runs:
            file.seek(self.offset + first_element * self.dtype.itemsize)
            if file.readinto(run.view(np.uint8)) < run.nbytes:  # type: ignore[attr-defined]
                raise InputError(f"{self.path} is truncated")
        return rows

    def columns(self, rows: NDArray[Any], count: int) -> list[NDArray[Any]]:
        """Returns `count` views of the rows, or raises if the array does not have that many.

        A structured array gives its fields. A matrix gives its columns if it has `count` of them,
        and otherwise gives a single column of vectors.
        """
        if self.dtype.names:
            columns = [rows[name] for name in self.dtype.names]
        else:
            columns = list(rows.T) if rows.ndim == 2 and self.width == count else [rows]
        if len(columns) != count:
            description = (
                f"fields {list(self.dtype.names)}" if self.dtype.names else f"shape {self.shape}"
            )
            raise InputError(
                Message(
                    f"{self.path} has {description}, which does not fit {count} columns (",
                    Option("columns"),
                    ")",
                )
            )
        return columns

    def schema(self, names: Sequence[str]) -> pa.Schema:
        """Returns the schema that the array has under the given column names."""
        columns = self.columns(np.empty((0, *self.shape[1:]), self.dtype), len(names))
        pairs = zip(names, columns, strict=True)
        return pa.schema([(name, self.to_arrow(name, values).type) for name, values in pairs])

    def to_arrow(self, name: str, values: NDArray[Any]) -> pa.Array:
        try:
            return from_numpy.to_arrow(values)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{self.path}, column {name!r}: {error}") from None


def _read_layout(path: str) -> _Layout:
    """Reads a file's header. Raises unless the array can be read as rows."""
    with open_binary(path) as file:
        try:
            shape, fortran_order, dtype = _read_header(file)
        except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise _incomplete_error(path, str(error)) from None
        if dtype.hasobject:
            raise _incomplete_error(path, "it holds Python objects")
        is_table = len(shape) in ((1,) if dtype.names else (1, 2)) and min(shape) >= 0
        if not is_table or 0 in (*shape[1:], dtype.itemsize):
            raise InputError(f"{path} has shape {shape}, but must have rows of one or more columns")
        layout = _Layout(path, dtype, shape, fortran_order and len(shape) == 2, file.tell())
        if not is_gzipped(path):
            if file.seek(0, os.SEEK_END) < layout.end:
                raise _incomplete_error(path, "it ends before its last row")
            layout.check_end(file)
    return layout


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy: Any = np.lib.format
    version = npy.read_magic(file)
    if version == (3, 0):
        # This version differs only in that its header is UTF-8. NumPy has no public reader for it.
        text = file.read(min(int.from_bytes(file.read(4), "little"), _MAX_HEADER_BYTES))
        text = text.decode().encode("ascii", "backslashreplace")
        file = io.BytesIO(len(text).to_bytes(4, "little") + text)
    elif version not in ((1, 0), (2, 0)):
        raise ValueError(f"it has the unknown version {version}")
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read(file, _MAX_HEADER_BYTES)
    return shape, fortran_order, dtype


def _incomplete_error(path: str, reason: str) -> InputError:
    return InputError(f"{path} is not a complete .npy file of plain values: {reason}")


@frozen
class NpySource(FileSource):
    """Each file is one split, which can be cut at any row unless it is gzipped."""

    schema: pa.Schema = None

    def infer_schema(self, files: Iterable[str], names: Sequence[str] | None) -> Self:
        """Returns the source with the first file's columns, under `names` if there are any."""
        layout = _read_layout(next(iter(files)))
        fields = layout.dtype.names
        if names and fields:
            # A structured array names its own columns.
            raise InputError(
                Message(
                    f"{layout.path} has the fields {list(fields)}; use select instead of ",
                    Option("columns"),
                )
            )
        return self.with_schema(layout.schema(names or fields or [_DEFAULT_COLUMN_NAME]))

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.copy

    def _checked_layout(self, path: str) -> _Layout:
        layout = _read_layout(path)
        actual = layout.schema(layout.dtype.names or self.schema.names)
        if actual != self.schema:
            raise InputError(
                f"{path} has the columns {_describe_schema(actual)}, but the first"
                f" file has {_describe_schema(self.schema)}"
            )
        return layout

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        splits = []
        for _, layout in map_good_files(self._checked_layout, files, request.bad_files):
            if rows := layout.shape[0]:
                granularity = rows if is_gzipped(layout.path) else 1
                splits.append(Split(layout.path, 0, rows, rows * layout.row_bytes, granularity))
        size = sum(split.weight for split in splits) * len(request.schema) / len(self.schema)
        return Listing(tuple(splits), sum(split.stop for split in splits), size)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        layout, names = _read_layout(part.path), self.column_names or ()
        wanted = request.schema.names
        batch_bytes = max(request.block, column_overhead(len(request.schema)))
        batch_rows = max(batch_bytes // layout.row_bytes, 1)
        if layout.fortran_order and is_gzipped(part.path):
            # Every backward seek would decompress the file again, so all rows are read at once.
            batch_rows = part.stop
        with open_binary(part.path) as file:
            for start in range(part.start, part.stop, batch_rows):
                rows = layout.read(file, start, min(start + batch_rows, part.stop))
                columns = dict(zip(names, layout.columns(rows, len(names)), strict=True))
                arrays = {name: layout.to_arrow(name, columns[name]) for name in wanted}
                yield Batch(arrays, len(rows))
            layout.check_end(file)  # Reading past the end also makes gzip verify its checksum.


def _describe_schema(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name} ({field.type})" for field in schema)
