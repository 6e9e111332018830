"""The base class of the sources that read a table from text, with titles above and notes below.

The range that reaches the end of a file holds the file's whole footer and the row before it. So one
rank can leave out the footer, and can see whether the last row is a row of totals.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from typing import Any

from mrgraph._kernels import text as kernel
from mrgraph.errors import Message, Option
from mrgraph.functions.formatted_text import THOUSANDS_MARKS, advice_for
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.runtime.io.sources.base import HEAD_BYTES
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.stream import Block, LoneCr, TextStream, decimal_hint

_TAIL_BYTES = 1 << 12
# The labels that spreadsheets and people give to a row that summarizes the others. A capital after
# "Total" suggests a name, as in "Total Recall", unless the word is one that reports often use.
# It is slow to compile, and a file of numbers never needs it.
_SUMMARY_LABEL = r"""(?ix)\W*
    (
        (?P<total>
            ((grand|sub|overall|column|running|sum)[-_ ]?)?totals?
            ([ ]((?-i:[a-z]+)|all|overall|g[eé]n[eé]ral|amount|count|sum|value|sales|revenue))?
            | (gesamt)?summe | (ins)?gesamt(ergebnis)? | totale | totaal | totalt
            | итого | 合计 | 合計 | 总计
        )
        | (sum|mean|average|avg|median)s? | overall | minimum | maximum
        | st(an)?d?(ard)?[._ ]*dev(iation)?
        | mittelwert | durchschnitt | somme | moyenne | promedio
    )
    ([ ]*\(.*\) | [ ](of|for)[ ].* | \b[\W\d]*)"""
_WORD = re.compile(r"[^\W\d_]{2}")
_DIGIT = re.compile(r"\d")


@frozen
class TextTableSource(EncodedSource):
    """The options and the handling of the footer that `read_csv` and `read_numbers` share."""

    decimal: str = "."
    thousands: str | None = None
    skip_rows: int = 0
    skip_footer: int = 0

    small_split_weight = HEAD_BYTES // 2

    @property
    def lone_cr(self) -> LoneCr:
        return "newline"

    def is_blank(self, line: bytes) -> bool:
        """Returns whether a line has no values. Such a line does not count towards the footer."""
        raise NotImplementedError

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        return self.with_whole_footer(super().align(part, earlier, own))

    def with_whole_footer(self, part: SplitRange) -> SplitRange:
        """Moves any end of the range that is past the start of the last row to the file's end."""
        if part.is_whole:
            return part
        size, length = part.split.stop, _TAIL_BYTES
        with open(part.path, "rb") as file:
            while True:
                position = file.seek(max(size - length, 0))
                last_row = self._start_of_last(file.read(size - position), self.skip_footer + 1)
                if last_row or not position:
                    break
                length *= 8
        start, stop = (size if cut > position + last_row else cut for cut in part[2:])
        return part._replace(start=start, stop=stop)

    def _start_of_last(self, text: bytes, lines: int) -> int:
        """Returns where the last `lines` lines with values start, or 0 if there are too few."""
        start = len(text)
        for line in reversed(text.splitlines(keepends=True)):
            start -= len(line)
            lines -= not self.is_blank(line)
            if not lines:
                break
        return start

    def without_footer(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yields the blocks of a range that reaches the end of its file, less the footer."""
        if not self.skip_footer:
            yield from blocks
            return
        # A block is held back until enough lines have followed it. Lines are counted only so far.
        held: deque[Block] = deque()
        counts: deque[int] = deque()
        lines = 0
        for block in blocks:
            filled = filterfalse(self.is_blank, block.text.splitlines())
            held.append(block)
            counts.append(len(list(islice(filled, self.skip_footer))))
            lines += counts[-1]
            while lines - counts[0] >= self.skip_footer:
                lines -= counts.popleft()
                yield held.popleft()
        text = b"".join(block.text for block in held)
        if end := self._start_of_last(text, self.skip_footer):
            yield Block(text[:end], held[0].offset)

    def read_whole(self, part: SplitRange, request: ScanRequest) -> tuple[TextStream, bytes]:
        """Returns the stream of a small file, and all its text."""
        stream = self.open(part, request)
        text = b"".join(stream.chunks())
        if kernel.valid_utf8_length(text) < len(text):
            list(stream.blocks())  # This raises the error that names the line.
        return stream, text

    def check_last_row(self, fields: Sequence[str], path: str, request: ScanRequest) -> None:
        """Asks for a warning if the last row of a file seems to summarize the others."""
        if label := summary_label(fields):
            message = Message(
                f"{path}: the last row is labelled {label!r}, but it is read as data; ",
                Option("skip_footer", self.skip_footer + 1),
                " leaves out the last row of every file",
            )
            request.warnings.setdefault("summary row", message)


def summary_label(fields: Sequence[str]) -> str | None:
    """Returns the field that labels a row with numbers as a summary, such as "Total", or None."""
    for index, field in enumerate(filter(None, fields)):
        match = _WORD.search(field) and re.fullmatch(_SUMMARY_LABEL, field)
        # After another value, a word such as "mean" or "average" is more likely a category.
        if match and (match["total"] or not index):
            return field if any(map(_DIGIT.search, fields)) else None
    return None


def number_hint(field: str, decimal: str) -> Message | None:
    """Returns advice if the field is a number with the other decimal mark, or with its groups."""
    hints = [decimal_hint(field, decimal)]
    if (advice := advice_for([field.strip()])) and advice.options.options[0].name == "thousands":
        hints.append(Message("to read numbers whose digits are grouped, pass ", advice.options))
    parts = [part for hint in hints if hint for part in (", or ", hint)]
    return Message(*parts[1:]) if parts else None


def footer_hint(label: str) -> Message:
    return Message(
        f"if the row labelled {label!r} ends the file, leave it out with ", Option("skip_footer")
    )


def checked_thousands(thousands: str | None, decimal: str) -> str | None:
    """Returns the `thousands` option, with one spelling for the characters of each mark."""
    if thousands is None:
        return None
    mark = next((m for m, typed in THOUSANDS_MARKS.items() if thousands in list(typed)), None)
    if mark is None:
        raise ValueError(f"thousands must be one of {list(THOUSANDS_MARKS)}, not {thousands!r}")
    if mark == decimal:
        other = Option("decimal", "," if mark == "." else ".")
        raise ValueError(Message(Option("thousands", mark), " needs ", other))
    return mark
