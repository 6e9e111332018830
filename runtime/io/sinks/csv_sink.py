"""CSV, with quotes only where they are needed. A null is nothing, and empty text is `""`.

Arrow's own writer would quote all text, and write 1.0 as an integer.
"""

import pyarrow as pa

from mrgraph._kernels import lines as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import pack
from mrgraph.errors import Message, Option
from mrgraph.runtime.io.sinks.text import LineSink

_KERNEL_TYPES = (pa.string(), pa.float64(), pa.float32(), pa.bool_(), pa.null())


def _spellable(name: str, column: pa.Array) -> pa.Array:
    if column.type in _KERNEL_TYPES or pa.types.is_integer(column.type):
        return column
    try:
        return column.cast(pa.float32() if column.type == pa.float16() else pa.string())
    except pa.ArrowNotImplementedError:
        raise TypeError(f"column {name!r} is {column.type}, which CSV cannot hold") from None
    except pa.ArrowInvalid as error:
        raise ValueError(f"column {name!r} cannot be written as text: {error}") from None


class CsvSink(LineSink):
    suffix = ".csv"
    _begun = False

    def __init__(self, delimiter: str, header: bool, quote: bool) -> None:
        self.delimiter = delimiter
        self.header = header
        self.quote = quote

    def check_schema(self, schema: pa.Schema) -> None:
        """Raises if a column's name or type cannot be written."""
        self._header(Batch.empty(schema))
        self._lines(Batch.empty(schema))

    def write(self, batch: Batch) -> None:
        if not self._begun:
            self._begun = True
            self.put(self._header(batch))
        self.put(self._lines(batch))

    def _header(self, batch: Batch) -> memoryview:
        names = batch.columns if self.header else {}
        return self._lines(Batch({name: pack([name]) for name in names}))

    def _lines(self, batch: Batch) -> memoryview:
        columns = [_spellable(name, column) for name, column in batch.columns.items()]
        style = kernel.Style.quoted if self.quote else kernel.Style.unquoted
        text, bad_row, bad_column = kernel.join(columns, style, self.delimiter)
        if bad_row >= 0:
            raise ValueError(
                Message(
                    f"{columns[bad_column][bad_row].as_py()!r:.80} in column "
                    f"{list(batch.columns)[bad_column]!r} has the delimiter or a line end, so it"
                    " cannot be written with ",
                    Option("quote", False),
                )
            )
        return text.data
