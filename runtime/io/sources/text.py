"""Lines, groups of lines, and records between delimiters."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa

from mrgraph._kernels import text as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_buffers
from mrgraph.ir.scan import Text
from mrgraph.runtime.io.sources.encoded import EncodedReader, after_lines
from mrgraph.runtime.io.sources.paths import Part
from mrgraph.runtime.io.sources.stream import whole_lines


class TextReader(EncodedReader[Text]):
    @cached_property
    def delimiter(self) -> bytes:  # type: ignore[override]
        return self.format.delimiter.encode()

    @cached_property
    def fold_crlf(self) -> bool:  # type: ignore[override]
        return "\r" not in self.format.delimiter

    def survey(self, part: Part) -> int:
        """The number of lines."""
        blocks = self.open(super().align(part, (), None)).blocks()
        return sum(kernel.count_records(block.text, b"\n", 1)[0] for block in blocks)

    def align(self, part: Part, earlier: Sequence[int], own: int | None) -> Part:
        part = super().align(part, earlier, own)
        lines, period = sum(earlier), self.format.lines_per_record
        if earlier:
            part = part._replace(start=after_lines(part.path, part.start, -lines % period))
        if own is not None:
            part = part._replace(stop=after_lines(part.path, part.stop, -(lines + own) % period))
        return part

    def read(self, part: Part) -> Iterator[Batch]:
        stream, period = self.open(part), self.format.lines_per_record
        are_lines = self.delimiter == b"\n" and period == 1
        for text, offset in stream.blocks(whole_lines if are_lines else self._whole):
            if period > 1 and not self._whole(text):
                lines = text.removesuffix(b"\n").count(b"\n") + 1
                if lines < period and text.isspace():
                    return
                if lines < period:
                    reason = f"the file ends after {lines} of a record's {period} lines"
                    raise stream.error(offset, f"{reason} (lines_per_record=)")
            offsets, joined = kernel.split_records(text, self.delimiter, period)
            yield Batch.of_records(from_buffers(pa.string(), len(offsets) - 1, offsets, joined))

    def _whole(self, text: bytes) -> int:
        return kernel.count_records(text, self.delimiter, self.format.lines_per_record)[1]
