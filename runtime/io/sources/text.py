"""Lines, groups of lines, and records between delimiters."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa

from mrgraph._kernels import text as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_buffers
from mrgraph.errors import Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.runtime.io.sources.encoded import EncodedSource, after_lines
from mrgraph.runtime.io.sources.stream import whole_lines


@frozen
class TextSource(EncodedSource):
    delimiter: str = "\n"
    lines_per_record: int = 1

    @cached_property
    def terminator(self) -> bytes:
        return self.delimiter.encode()

    @property
    def fold_crlf(self) -> bool:
        return "\r" not in self.delimiter

    @property
    def needs_earlier_ranges(self) -> bool:
        return self.lines_per_record > 1

    def summarize(self, part: SplitRange, request: ScanRequest) -> int:
        """The number of lines."""
        blocks = self.open(super().align(part, (), None), request).blocks()
        return sum(kernel.count_records(block.text, b"\n", 1)[0] for block in blocks)

    def align(self, part: SplitRange, earlier: Sequence[int], own: int | None) -> SplitRange:
        part = super().align(part, earlier, own)
        lines, period = sum(earlier), self.lines_per_record
        if earlier:
            part = part._replace(start=after_lines(part.path, part.start, -lines % period))
        if own is not None:
            part = part._replace(stop=after_lines(part.path, part.stop, -(lines + own) % period))
        return part

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, period = self.open(part, request), self.lines_per_record
        are_lines = self.terminator == b"\n" and period == 1
        for text, offset in stream.blocks(whole_lines if are_lines else self._whole):
            if period > 1 and not self._whole(text):
                lines = text.removesuffix(b"\n").count(b"\n") + 1
                if lines < period and text.isspace():
                    return
                if lines < period:
                    reason = f"the file ends after {lines} of a record's {period} lines"
                    raise stream.error(
                        offset, Message(f"{reason} (", Option("lines_per_record"), ")")
                    )
            offsets, joined = kernel.split_records(text, self.terminator, period)
            yield Batch.of_records(from_buffers(pa.string(), len(offsets) - 1, offsets, joined))

    def _whole(self, text: bytes) -> int:
        return kernel.count_records(text, self.terminator, self.lines_per_record)[1]
