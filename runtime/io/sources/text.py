"""Reads text files, in which a record is a line, a group of lines, or text between delimiters."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from mrgraph._kernels import text as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_buffers
from mrgraph.errors import Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.stream import LoneCr, complete_lines_length


@frozen
class TextSource(EncodedSource):
    """The source of `read_text`. Each record is a string."""

    delimiter: str = "\n"
    lines_per_record: int = 1

    @cached_property
    def terminator(self) -> bytes:
        return self.delimiter.encode()

    @property
    def fold_crlf(self) -> bool:
        return "\r" not in self.delimiter

    @property
    def lone_cr(self) -> LoneCr:
        # In a file with LF endings, a CR belongs to its line, as in the log of a progress bar.
        return "auto" if self.fold_crlf and "\n" in self.delimiter else "text"

    @property
    def needs_earlier_ranges(self) -> bool:
        return self.lines_per_record > 1

    def summarize(self, part: SplitRange, request: ScanRequest) -> int:
        """Returns the number of lines in the range."""
        blocks = self.open(super().align(part, (), None), request).blocks()
        return sum(kernel.count_records(block.text, b"\n", 1)[0] for block in blocks)

    def align(self, part: SplitRange, earlier: Sequence[int], own: int | None) -> SplitRange:
        """Aligns the range to lines, and then moves each end forward to the start of a record."""
        part = super().align(part, earlier, own)
        lines, record_lines = sum(earlier), self.lines_per_record
        if earlier:
            part = part._replace(
                start=self.position_after_lines(part.path, part.start, -lines % record_lines)
            )
        if own is not None:
            part = part._replace(
                stop=self.position_after_lines(part.path, part.stop, -(lines + own) % record_lines)
            )
        return part

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, record_lines = self.open(part, request), self.lines_per_record
        records_are_lines = self.terminator == b"\n" and record_lines == 1
        for text, offset in stream.blocks(
            complete_lines_length if records_are_lines else self._complete_records_length
        ):
            if record_lines > 1 and not self._complete_records_length(text):
                lines = text.removesuffix(b"\n").count(b"\n") + 1
                if lines < record_lines and text.isspace():
                    return
                if lines < record_lines:
                    reason = f"the file ends after {lines} of a record's {record_lines} lines"
                    raise stream.error(
                        offset, Message(f"{reason} (", Option("lines_per_record"), ")")
                    )
            start = 0
            if len(text) > 2 * request.block:
                # The first record is longer than a block, so it is used in place and not copied.
                end = self._first_record_length(text)
                offsets, start = np.array([0, end], np.int32), end + len(self.terminator)
                yield Batch.of_records(from_buffers(pa.string(), 1, offsets, text))
            rest = memoryview(text)[start:]
            offsets, joined = kernel.split_records(rest, self.terminator, record_lines)
            del text, rest
            yield Batch.of_records(from_buffers(pa.string(), len(offsets) - 1, offsets, joined))

    def _first_record_length(self, text: bytes) -> int:
        """Returns the length of the first record, without its terminator."""
        end = -len(self.terminator)
        for _ in range(self.lines_per_record):
            if (end := text.find(self.terminator, end + len(self.terminator))) < 0:
                return len(text)
        return end

    def _complete_records_length(self, text: bytes) -> int:
        """Returns the length of the complete records at the start of the text."""
        return kernel.count_records(text, self.terminator, self.lines_per_record)[1]
