"""Writes CSV files, with quotes only where they are needed.

A null is written as an empty field, and an empty string as `""`. Readers skip blank rows, so a row
of nulls has `""` in its first column that is not text, where that can only mean a null. Arrow's own
writer is not used, because it would quote all strings and write 1.0 as an integer.
"""

import re

import pyarrow as pa

from mrgraph._kernels import lines as kernel
from mrgraph.data import nested
from mrgraph.data.batch import Batch
from mrgraph.data.columns import pack
from mrgraph.errors import Message, Option
from mrgraph.functions import times
from mrgraph.runtime.io.sinks.text import LineSink

# The types that the kernel can format, besides integers.
_KERNEL_TYPES = (pa.string(), pa.float64(), pa.float32(), pa.bool_(), pa.null())


def _cast_for_kernel(name: str, column: pa.Array) -> pa.Array:
    """Returns the column, cast if necessary to a type that the kernel can format."""
    column = nested.storage(column)
    if column.type in _KERNEL_TYPES or pa.types.is_integer(column.type):
        return column
    if column.type == pa.float16():
        return column.cast(pa.float32())
    try:
        return times.to_text(column, pa.string())
    except pa.ArrowNotImplementedError:
        raise TypeError(f"column {name!r} is {column.type}, which CSV cannot hold") from None
    except ValueError as error:
        raise ValueError(f"column {name!r} cannot be written as text: {error}") from None


def _is_text(column: pa.Array) -> bool:
    """Returns whether the column may be read back as text, in which `""` is not a null."""
    type, types = nested.storage(column).type, pa.types
    is_number = types.is_integer(type) or types.is_floating(type) or types.is_decimal(type)
    return not (is_number or types.is_boolean(type) or types.is_temporal(type))


class CsvSink(LineSink):
    """Writes a Table as CSV. With `header`, every file starts with the column names."""

    suffix = ".csv"

    def __init__(self, delimiter: str, header: bool, quote: bool) -> None:
        self.delimiter = delimiter
        self.header = header
        self.quote = quote

    def check_schema(self, schema: pa.Schema) -> None:
        """Raises if a column's name or type cannot be written."""
        self._format_header(Batch.empty(schema))
        self._format_rows(Batch.empty(schema))

    def write(self, batch: Batch) -> None:
        header = bytes(self._format_header(batch)) if self._lead is None else b""
        self.write_text(self._format_rows(batch), header)

    def _format_header(self, batch: Batch) -> memoryview:
        """Returns the header line, which is empty if no header was requested."""
        names = batch.columns if self.header else {}
        line = self._format_rows(Batch({name: pack([name]) for name in names}))
        # Readers take a semicolon, tab or bar for the delimiter of a header that has no comma.
        if self.quote and len(names) == 1 and re.fullmatch(rb'[^"]*[;\t|][^"]*', line):
            return memoryview(b'"%b"\n' % bytes(line[:-1]))
        return line

    def _format_rows(self, batch: Batch) -> memoryview:
        """Formats each row as a line. Raises if a value needs quotes and quoting is off."""
        columns = [_cast_for_kernel(name, column) for name, column in batch.columns.items()]
        style = kernel.Style.quoted if self.quote else kernel.Style.unquoted
        not_text = (n for n, column in enumerate(batch.columns.values()) if not _is_text(column))
        marked = next(not_text, -1) if self.quote else -1
        text, bad_row, bad_column = kernel.join(columns, style, self.delimiter, marked)
        if bad_row >= 0:
            raise ValueError(
                Message(
                    f"{columns[bad_column][bad_row].as_py()!r:.80} in column "
                    f"{list(batch.columns)[bad_column]!r} contains the delimiter or a line ending,"
                    " so it cannot be written with ",
                    Option("quote", False),
                )
            )
        return text.data
