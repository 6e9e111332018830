"""Writes text files, with `str(record)` on each line. Other text formats share its helpers."""

import codecs
from collections.abc import Sequence

import pyarrow as pa

from mrgraph._kernels import lines as kernel
from mrgraph.data.batch import ITEM, Batch
from mrgraph.data.columns import Column, pack
from mrgraph.ir.write import Joiner, Part, Sink

# The Arrow types whose values the kernel formats exactly as Python does.
_PYTHON_FORMATTED_TYPES = (pa.string(), pa.int64(), pa.float64())


def formats_like_python(column: Column) -> bool:
    """Returns whether the kernel would format every value of the column as Python does."""
    return (
        isinstance(column, pa.Array)
        and column.type in _PYTHON_FORMATTED_TYPES
        and not column.null_count
    )


class LineSink(Sink):
    """The base class of text formats in which a file may start with a user's value."""

    # What must precede this part's first line, if the part is at the start of a file.
    _lead: bytes | None = None

    def write_text(self, text: bytes | memoryview, header: bytes = b"") -> None:
        """Appends encoded text to the part file. Only the first call's `header` counts."""
        if self._lead is None:
            # Readers drop a byte order mark (BOM) at the start of a file. If the first value starts
            # with one, an extra BOM protects it.
            has_mark = (header or text)[:3] == codecs.BOM_UTF8
            self._lead = codecs.BOM_UTF8 * has_mark + header
            if self.starts_file:
                self.file.write(self._lead)
        self.file.write(text)

    def finish(self) -> bytes | None:
        """Returns the lead, if this part has left it out."""
        return None if self.starts_file else self._lead

    def join(self, parts: Sequence[Part], output: Joiner) -> None:
        if lead := parts[0].details:
            output.write(lead)
        super().join(parts, output)


class TextSink(LineSink):
    """Writes each record as one line. A record that contains a line ending is an error."""

    suffix = ".txt"

    def write(self, batch: Batch) -> None:
        lines = pack(batch.columns.get(ITEM, []))
        if not formats_like_python(lines):
            # `pack` accepts only an exact `str`, but a `__str__` method may return a subclass.
            texts = list(map(str.__str__, map(str, batch.records())))
            if isinstance(lines := pack(texts), list):
                for text in texts:
                    text.encode()  # Its error names a character that UTF-8 cannot encode.
                raise ValueError("a record of over 2 GiB cannot be written as a line")
        joined, bad_row, _ = kernel.join([lines], kernel.Style.line, "\n")
        if bad_row >= 0:
            raise ValueError(
                f"the record {lines[bad_row].as_py()!r:.80} contains a line ending, so it would"
                " not be read back as one record: use to_json, or split it with"
                " flat_map(str.splitlines)"
            )
        self.write_text(joined.data)
