"""How one CSV file is written, and how to tell that from its first rows."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph._kernels import text as kernel
from mrgraph.runtime.io.sources.csv_long_fields import LONG_BYTES, shorten_fields

# The delimiters that are recognized without the `delimiter` option.
DELIMITERS = ",;\t|"
# The values that are read as null in non-string columns, unless the user passes `nulls`.
DEFAULT_NULLS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

# The kernels' quote character when quoting is off. It is the byte 0xFF, which UTF-8 never uses.
_NO_QUOTE = -1
_COMPARED_ROWS = 20
_BLANK_LINES = re.compile(rb"(?:[,;\t| ]*+[\r\n])*+")
# Each matches a field that can only be a number with this decimal mark, which 1,234 is not.
_DECIMAL_FIELDS = {
    mark: re.compile(
        rb'[;\r\n][ "]*+[-+]?(?![1-9]\d{0,2}[%b]\d{3}[ ";\r\n])\d*+[%b]\d++(?:[eE][-+]?\d+)?'
        rb'[ "]*+[;\r\n]' % (mark.encode(), mark.encode())
    )
    for mark in ".,"
}


class Dialect(NamedTuple):
    """The marks of one file."""

    delimiter: str
    quote: str | None
    decimal: str = "."
    # Whether `to_csv` wrote the file. Every line is then a row, and an empty field is a null.
    is_output: bool = False

    @property
    def codes(self) -> tuple[int, int]:
        """The delimiter and the quote, as the kernels take them."""
        return ord(self.delimiter), ord(self.quote) if self.quote else _NO_QUOTE

    def find_rows(
        self, text: bytes, quoted: bool = False
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], bool, int]:
        """Finds the rows in the text. See `kernel.csv_rows` for the result."""
        return kernel.csv_rows(text, *self.codes, quoted)

    def split_fields(self, row: bytes) -> list[str]:
        """Returns the fields of one row as strings, without quotes and surrounding whitespace."""
        text, quote = row.decode().rstrip("\r\n"), self.quote
        if not quote or quote not in text:
            return [field.strip() for field in text.split(self.delimiter)]
        fields = _field_pattern(self.delimiter, quote).findall(text + self.delimiter)
        return [(quoted.replace(2 * quote, quote) + rest).strip() for quoted, rest in fields]

    def shortened_row(self, text: bytes, start: int, stop: int) -> bytes:
        """Returns the row `text[start:stop]` with any long field cut short, for a look at it."""
        if stop - start > LONG_BYTES:
            bounds = np.array([start, stop], np.int32)
            text, bounds, _ = shorten_fields(text, bounds, self.delimiter, self.quote)
            start, stop = bounds
        return text[start:stop]

    def first_rows(self, text: bytes, count: int) -> list[list[str]]:
        """Returns the fields of the first rows that have values."""
        blank_lines = _BLANK_LINES.match(text)
        text = text[blank_lines.end() if blank_lines else 0 :]
        bounds = pairwise(self.find_rows(text)[0])
        rows = (self.split_fields(self.shortened_row(text, *row)) for row in bounds)
        return list(islice(filter(any, rows), count))


@lru_cache
def _field_pattern(delimiter: str, quote: str) -> re.Pattern[str]:
    """Matches a field and the delimiter after it. The groups are its quoted part and the rest."""
    d, q = re.escape(delimiter), re.escape(quote)
    return re.compile(f"(?:{q}((?:[^{q}]|{q}{q})*+){q})?([^{d}]*+){d}")


def possible_delimiters(text: bytes, quote: str | None, width: int | None = None) -> list[str]:
    """Returns the delimiters that the first rows may have. Several mean that it is ambiguous.

    `width` is the number of fields in a row, if that is known.
    """
    tables = {d: Dialect(d, quote).first_rows(text, _COMPARED_ROWS) for d in DELIMITERS}
    first_row = _first_row_outside_quotes(text, quote)
    widths = {
        delimiter: len(rows[0])
        for delimiter, rows in tables.items()
        if rows and len(rows[0]) > 1 and (delimiter.encode() in first_row or not rows[0][0])
        if width in (None, len(rows[0]))
    }
    fitting = [d for d in widths if _have_equal_widths(tables[d])]
    if "," not in fitting:
        if fitting or "," in widths:
            return fitting or [","]
        # The first row is one field, unless the later rows have its delimiter too.
        return [d for d in widths if any(len(row) > 1 for row in tables[d][1:])] or [","]
    # Tabs that only stand beside commas or end the row are padding.
    has_tabs = any(b"\t" in field.strip() for field in first_row.split(b","))
    others = [d for d in fitting if d != "," and (d != "\t" or has_tabs)]
    if with_decimals := [d for d in others if _has_decimal_commas(tables[d])]:
        # One comma between two digits may as well separate two integers.
        is_unclear = widths[","] == 2 and b", " not in first_row
        return [",", *with_decimals] if is_unclear else with_decimals
    return [",", *(d for d in others if widths[d] >= widths[","] and not width)]


def _first_row_outside_quotes(text: bytes, quote: str | None) -> bytes:
    """Returns the first row, with a letter in the place of any text between quotes.

    `Dialect` sees a quoted field only if it starts after that dialect's own delimiter.
    """
    text = text.lstrip(b",;\t| \r\n")
    if quote:
        text = re.sub(b"%b.*?%b" % ((re.escape(quote).encode(),) * 2), b"x", text, flags=re.S)
    return text.partition(b"\n")[0].partition(b"\r")[0]


def _have_equal_widths(rows: list[list[str]]) -> bool:
    """Returns whether most later rows are as wide as the first. The others are errors or notes."""
    return 2 * sum(len(row) == len(rows[0]) for row in rows[1:]) >= len(rows) - 1


def _has_decimal_commas(rows: list[list[str]]) -> bool:
    """Returns whether some commas are in numbers, and all others are punctuation, as in "x, mm"."""
    fields = [field for row in rows for field in row if "," in field.replace(", ", "")]
    return bool(fields) and all(map(NUMBER.fullmatch, fields))


def decimal_mark(text: bytes) -> str | None:
    """Returns the decimal mark of rows with semicolons, or None if their numbers do not show it."""
    text = b"\n" + text
    marks = (m for m, field in _DECIMAL_FIELDS.items() if m.encode() in text and field.search(text))
    return next(marks, None)
