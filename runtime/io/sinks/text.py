"""A record a line, as `str` gives it."""

import codecs

import pyarrow as pa

from mrgraph._kernels import lines as kernel
from mrgraph.data.batch import ITEM, Batch
from mrgraph.data.columns import Column, pack
from mrgraph.ir.write import Sink

# The native columns whose values the kernel spells as Python does.
PYTHON_TYPES = (pa.string(), pa.int64(), pa.float64())


def is_like_python(column: Column) -> bool:
    return isinstance(column, pa.Array) and column.type in PYTHON_TYPES and not column.null_count


class LineSink(Sink):
    """The base class of formats whose first bytes may come from a value."""

    def put(self, text: bytes | memoryview) -> None:
        # Readers drop a file's first BOM, which must not be a value's.
        if text[:3] == codecs.BOM_UTF8 and not self.file.tell():
            self.file.write(codecs.BOM_UTF8)
        self.file.write(text)


class TextSink(LineSink):
    suffix = ".txt"

    def write(self, batch: Batch) -> None:
        lines = pack(batch.columns.get(ITEM, []))
        if not is_like_python(lines):
            # Only an exact `str` packs, and a `__str__` may return a subclass.
            texts = list(map(str.__str__, map(str, batch.records())))
            if isinstance(lines := pack(texts), list):
                for text in texts:
                    text.encode()  # Says which character UTF-8 cannot hold.
                raise ValueError("a record of over 2 GiB cannot be a line")
        joined, bad_row, _ = kernel.join([lines], kernel.Style.line, "\n")
        if bad_row >= 0:
            raise ValueError(
                f"the record {lines[bad_row].as_py()!r:.80} has a line end, so it would not read"
                " back as one: use to_json, or split it with flat_map(str.splitlines)"
            )
        self.put(joined.data)
