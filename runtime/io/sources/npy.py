"""Reads NumPy .npy files as Tables, one range of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_numbers
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Split, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.gzipped import is_gzipped, open_binary
from mrgraph.runtime.io.sources.paths import expand_paths

_DEFAULT_COLUMN_NAME = "value"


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
        try:
            return pa.schema(list(zip(names, (_to_arrow(c).type for c in columns), strict=True)))
        except pa.ArrowException:
            raise InputError(f"{self.path}: a column cannot hold values of {self.dtype}") from None


def _read_layout(path: str) -> _Layout:
    """Reads a file's header. Raises unless the array can be read as rows."""
    try:
        layout = _read_gzipped_layout(path) if is_gzipped(path) else _read_plain_layout(path)
    except ValueError as error:
        raise InputError(f"{path} is not a complete .npy file of plain values: {error}") from None
    if len(layout.shape) not in ((1,) if layout.dtype.names else (1, 2)) or 0 in layout.shape[1:]:
        raise InputError(
            f"{path} has shape {layout.shape}, but must have rows of one or more columns"
        )
    return layout


def _read_plain_layout(path: str) -> _Layout:
    mapped = np.lib.format.open_memmap(path, "r")
    return _Layout(path, mapped.dtype, mapped.shape, not mapped.flags.c_contiguous, mapped.offset)


def _read_gzipped_layout(path: str) -> _Layout:
    npy: Any = np.lib.format
    with open_binary(path) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    return _Layout(path, dtype, shape, fortran_order, offset)


def _to_arrow(values: NDArray[Any]) -> pa.Array:
    """Converts an array to Arrow. Each dimension after the first becomes a fixed-size list."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.ndim > 1:
        inner = _to_arrow(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    return from_numbers(values) if values.dtype.kind in "iuf" else pa.array(values)


@frozen
class NpySource(FileSource):
    """Each file is one split, which can be cut at any row unless it is gzipped."""

    schema: pa.Schema = None

    def infer_schema(self, names: Sequence[str] | None) -> Self:
        """Returns the source with the first file's columns, under `names` if there are any."""
        layout = _read_layout(next(expand_paths(self.paths)))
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

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        expected = self.schema
        splits = []
        for layout in map(_read_layout, files):
            actual = layout.schema(layout.dtype.names or expected.names)
            if actual != expected:
                raise InputError(
                    f"{layout.path} has the columns {_describe_schema(actual)}, but the first"
                    f" file has {_describe_schema(expected)}"
                )
            if rows := layout.shape[0]:
                granularity = rows if is_gzipped(layout.path) else 1
                splits.append(Split(layout.path, 0, rows, rows * layout.row_bytes, granularity))
        size = sum(split.weight for split in splits) * len(request.schema) / len(expected)
        return Listing(tuple(splits), sum(split.stop for split in splits), size)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        layout, names = _read_layout(part.path), self.column_names or ()
        batch_rows = max(request.block // layout.row_bytes, 1)
        if layout.fortran_order and is_gzipped(part.path):
            # Every backward seek would decompress the file again, so all rows are read at once.
            batch_rows = part.stop
        with open_binary(part.path) as file:
            for start in range(part.start, part.stop, batch_rows):
                rows = layout.read(file, start, min(start + batch_rows, part.stop))
                columns = dict(zip(names, layout.columns(rows, len(names)), strict=True))
                yield Batch({n: _to_arrow(columns[n]) for n in request.schema.names}, len(rows))
            file.read(1)  # Reading past the end makes gzip verify the file's checksum.


def _describe_schema(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name} ({field.type})" for field in schema)
