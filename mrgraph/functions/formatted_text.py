"""Recognizes numbers and dates that are written for people, and names the option that reads them.

This only gives advice. A value such as 01/02/2024 or 1,234 has two meanings, so the user chooses.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from mrgraph.errors import Message, Option

# Each thousands mark, with the characters that are typed for it.
THOUSANDS_MARKS = {",": ",", ".": ".", " ": " \u00a0\u202f\u2009", "'": "'\u2019", "_": "_"}
MAX_SAMPLED_VALUES = 200

# Every job imports this module, and few use these patterns, so they are compiled on first use.
_GROUPED = (
    rf"[-+]?[1-9]\d{{0,2}}([{''.join(THOUSANDS_MARKS.values())}])(?:\d{{2,3}}\1)*\d{{3}}"
    r"(?:(?!\1)([.,])\d*)?"
)
_PLAIN = r"[-+]?\d+(?:([.,])\d+)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)(\w+, |[a-z]{3} )?"
    rf"(\d{{1,4}}([-/]|\. ?)\d\d?\3\d{{1,4}}|(\d\d?[-/. ]*)?{_MONTH}[-/. ]*\d+(, \d+)?)"
    r"([ T,:].*)?|(19|20)\d\d[01]\d[0-3]\d"
)
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"
_DATE_FORMATS = (
    *(mark.join(["%Y", "%m", "%d"]) for mark in ("-", "/", ".", "")),
    *(mark.join(["%d", "%m", year]) for mark in "/.-" for year in ("%Y", "%y")),
    *(mark.join(["%m", "%d", year]) for mark in "/-" for year in ("%Y", "%y")),
    *(mark.join(["%d", "%b", year]) for mark in ("-", " ", "/", "") for year in ("%Y", "%y")),
    *("%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%b-%y"),
    *("%d. %m. %Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


class Advice(NamedTuple):
    """How some text could be read as numbers or dates."""

    # The type that the values would then have.
    type: pa.DataType
    # What the text holds, such as "dates such as '1/3/2024'", and the options that read it.
    content: str
    options: Message
    # Whether the text is known to sort in another order than the values that it stands for.
    sorts_differently: bool


def may_be_formatted(values: Sequence[str]) -> bool:
    """A quick test that is true whenever `advice_for` has advice."""
    return _are_grouped_numbers(values) or _are_dates(values)


def advice_for(values: Sequence[str]) -> Advice | None:
    """Returns the advice for non-empty values of one column, or None if they are ordinary text."""
    if _are_grouped_numbers(values):
        return _number_advice(values)
    return _date_advice(values) if _are_dates(values) else None


def cast_advice(column: pa.Array, type: pa.DataType) -> str:
    """Returns how to read the text that a cast failed on, or an empty string."""
    if column.type != pa.string():
        return ""
    values = filter(None, column.drop_null().unique()[:MAX_SAMPLED_VALUES].to_pylist())
    advice = advice_for([value.strip() for value in values])
    if advice is None or pa.types.is_temporal(advice.type) != pa.types.is_temporal(type):
        return ""
    return f"read_csv reads {advice.content} with {advice.options}"


def _are_grouped_numbers(values: Sequence[str]) -> bool:
    grouped = sum(1 for value in values if re.fullmatch(_GROUPED, value))
    plain = grouped and sum(
        1 for v in values if re.fullmatch(_PLAIN, v) and not re.fullmatch(_GROUPED, v)
    )
    return 2 * (grouped + plain) > len(values)


def _are_dates(values: Sequence[str]) -> bool:
    dates = sum(1 for value in values if re.fullmatch(_DATE, value))
    return 2 * dates > len(values) and not all(
        map(re.compile(_ISO_DATE).fullmatch, filter(re.compile(_DATE).match, values))
    )


def _number_advice(values: Sequence[str]) -> Advice:
    # A value with a fraction, or else the longest, shows best which mark is which.
    matches = filter(None, map(re.compile(_GROUPED).fullmatch, values))
    example = max(matches, key=lambda match: (bool(match[2]), len(match[0])))
    mark = next(mark for mark, typed in THOUSANDS_MARKS.items() if example[1] in typed)
    options = Message(Option("thousands", mark))
    if mark == "." or (mark != "," and any("," in value for value in values)):
        options = Message(options, " and ", Option("decimal", ","))
    return Advice(pa.float64(), f"numbers such as {example[0]!r}", options, True)


def _date_advice(values: Sequence[str]) -> Advice:
    dates = [value for value in values if re.fullmatch(_DATE, value)]
    candidates = (date + time for date in _DATE_FORMATS for time in _TIME_FORMATS)
    formats = [format for format in candidates if all(matches(d, format) for d in dates)][:2]
    parts = [part for format in formats for part in (" or ", Option("date_format", format))]
    return Advice(
        pa.timestamp("s") if ":" in dates[0] else pa.date32(),
        f"dates such as {dates[0]!r}",
        Message(*parts[1:] or [Option("date_format"), " and a format of datetime.strptime"]),
        bool(formats) and not formats[0].startswith("%Y"),
    )


def matches(value: str, format: str) -> bool:
    """Returns whether the value is a date or a time in this format."""
    try:
        datetime.strptime(value, format)
    except ValueError:
        return False
    return True
