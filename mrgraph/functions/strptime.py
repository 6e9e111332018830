"""The typing rule and the kernel of `str.to_datetime`.

Arrow's `strptime` has no fractions of a second, and takes 31 February for a day in March. So the
text is read here, one code of the format at a time, for all rows at once.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions import strings, time_parts, values, zones
from mrgraph.functions.text_cursor import Cursor
from mrgraph.functions.time_parts import Integers, first_day_of, tabulated
from mrgraph.functions.values import Mask, Operand
from mrgraph.functions.zones import DAY

_SYNONYMS = {
    "%F": "%Y-%m-%d",
    "%D": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%+": "%Y-%m-%dT%H:%M:%S%.f%z",
    "%e": " %d",
    "%k": " %H",
    "%l": " %I",
    "%P": "%p",
    "%B": "%b",
    "%h": "%b",
    "%A": "%a",
    "%:z": "%z",
    "%#z": "%z",
    "%n": " ",
    "%t": " ",
    **{f"%-{code}": f"%{code}" for code in "mdjHIMS"},
}
# The fewest and the most digits of each number, and its lowest and highest value.
_NUMBERS = {
    "%Y": (4, 4, 0, 9999),
    "%y": (2, 2, 0, 99),
    "%m": (1, 2, 1, 12),
    "%d": (1, 2, 1, 31),
    "%j": (1, 3, 1, 366),
    "%H": (1, 2, 0, 23),
    "%I": (1, 2, 1, 12),
    "%M": (1, 2, 0, 59),
    "%S": (1, 2, 0, 60),
}
_NAMES = {
    "%b": "january february march april may june july august september october november december",
    "%a": "monday tuesday wednesday thursday friday saturday sunday",
    "%p": "am pm",
}
_FRACTIONS = {f"%{dot}{digits}f" for dot in ("", ".") for digits in ("", 3, 6, 9)}
_CODES = {*_NUMBERS, *_NAMES, *_FRACTIONS, "%z", "%s", "%%"}
_TOKEN = r"(?s)%[-.:#]?[0-9]?.?|."


@lru_cache(maxsize=64)
def _tokens(format: str) -> tuple[str, ...]:
    """Cuts a format into codes and characters. Raises ValueError unless it can give a time."""
    tokens = re.findall(_TOKEN, "".join(_SYNONYMS.get(t, t) for t in re.findall(_TOKEN, format)))
    codes = [token for token in tokens if token[0] == "%" and token != "%%"]
    parts = [{"%y": "%Y", "%b": "%m", "%I": "%H"}.get(code, code) for code in codes]
    problem = None
    if unknown := [code for code in codes if code not in _CODES]:
        problem = f"has the unknown code {unknown[0]}"
    elif "%s" in parts and not {"%s", *_FRACTIONS}.issuperset(parts):
        problem = "has other codes beside the seconds since 1970 (%s)"
    elif "%Y" not in parts and "%s" not in parts:
        problem = "has no year (%Y)"
    elif "%M" in parts and "%H" not in parts:
        problem = "has minutes (%M) but no hours; months are %m"
    elif len(set(parts)) < len(parts) or ("%j" in parts and {"%m", "%d"} & set(parts)):
        problem = "gives a part of the time twice; months are %m, and minutes %M"
    elif ("%p" in codes) != ("%I" in codes):
        problem = "needs both %I and %p for a 12-hour clock, or %H"
    if problem:
        raise ValueError(f"the format {format!r} {problem}")
    return tuple(tokens)


def implied_type(format: str | None) -> pa.DataType:
    """Returns the type that a format gives by default. Raises ValueError if it is invalid."""
    tokens = () if format is None else _tokens(format)
    endings = {token[-2:] for token in tokens}
    unit = "ns" if "9f" in endings else "ms" if "3f" in endings else "us"
    return pa.timestamp(unit, "UTC" if "%z" in tokens else None)


def timestamp_type(
    column: Operand, format: str | None, unit: str, zone: str | None, *options: Any
) -> pa.DataType:
    return strings.fixed_type(pa.timestamp(unit, zone), column)


def never_raises(
    format: str | None, unit: str, zone: str | None, is_strict: bool, ambiguous: str
) -> bool:
    if is_strict:
        return False
    if zone is None or ambiguous != "raise" or zones.fixed_offset(zone) is not None:
        return True
    return format is not None and not {"%z", "%s"}.isdisjoint(_tokens(format))


class _Fields:
    """The parts of each row's time, as they are read from its text."""

    def __init__(self, column: pa.Array) -> None:
        self.cursor = Cursor(column)
        self.numbers: dict[str, Any] = {}
        self.nanoseconds: Any = 0
        # The rows that have an offset from UTC, and its seconds.
        self.has_offset: Mask = np.zeros(len(column), bool)
        self.offsets: Any = 0
        # The rows whose seconds since 1970 have a minus sign.
        self.is_negative: Any = False

    def read(self, tokens: Sequence[str], rows: Any = True) -> None:
        """Reads codes and characters, which the given rows must have."""
        cursor = self.cursor
        for token in tokens:
            if token in _NUMBERS:
                fewest, most, low, high = _NUMBERS[token]
                number, _ = cursor.number(fewest, most, rows)
                cursor.expect((number >= low) & (number <= high), rows)
                self.numbers[token] = number
            elif token in _NAMES:
                self.numbers["%m" if token == "%b" else token] = cursor.name(_NAMES[token].split())
            elif token in _FRACTIONS:
                self._read_fraction(token, rows)
            elif token == "%z":
                self._read_offset()
                cursor.expect(self.has_offset)
            elif token == "%s":
                self.is_negative = cursor.skip(b"-")
                self.numbers[token], self.has_offset[:] = cursor.number(1, 18)[0], True
            elif token.isspace():
                cursor.skip_all(b" \t\r\n")
            else:
                for byte in token[-1].encode():
                    cursor.expect(cursor.skip(bytes([byte]), rows), rows)

    def read_iso(self) -> None:
        """Reads a date, and then as much of a time and an offset as each row has."""
        cursor = self.cursor
        self.read(["%Y"])
        for code in ("%m", "%d"):
            cursor.expect(cursor.skip(b"-/"))
            self.read([code])
        has_time = cursor.skip(b"T ") & cursor.is_at_digit()
        self.read(["%H", ":", "%M"], has_time)
        has_seconds = cursor.skip(b":", has_time)
        self.read(["%S", "%.f"], has_seconds)
        cursor.skip(b" ")
        self._read_offset(has_time)

    def _read_fraction(self, code: str, rows: Any) -> None:
        cursor, digits = self.cursor, code.strip("%.f")
        if "." in code:
            rows = cursor.skip(b".", rows)
        number, count = cursor.number(int(digits or 1), int(digits or 9), rows)
        self.nanoseconds = number * (10 ** np.arange(9, -1, -1))[count]
        if not digits:
            cursor.skip_all(b"0123456789", rows)

    def _read_offset(self, rows: Any = True) -> None:
        """Reads Z, +01, +0100 or +01:00 in the rows that have one of them."""
        cursor = self.cursor
        is_utc = cursor.skip(b"Zz", rows)
        is_behind = cursor.skip(b"-", rows & ~is_utc)
        has_sign = is_behind | cursor.skip(b"+", rows & ~is_utc & ~is_behind)
        hours, _ = cursor.number(2, 2, has_sign)
        minutes, _ = cursor.number(
            2, 2, cursor.skip(b":", has_sign) | has_sign & cursor.is_at_digit()
        )
        cursor.expect((hours < 24) & (minutes < 60))
        self.has_offset = is_utc | has_sign
        self.offsets = np.where(is_behind, -60, 60) * (hours * 60 + minutes)

    def seconds(self) -> Integers:
        """Returns the seconds since 1970, less any offset. Rows with no such date then fail."""
        numbers = self.numbers
        if "%s" in numbers:
            borrowed = self.is_negative & (self.nanoseconds > 0)
            self.nanoseconds = np.where(borrowed, 10**9 - self.nanoseconds, self.nanoseconds)
            signed: Integers = np.where(self.is_negative, -numbers["%s"] - borrowed, numbers["%s"])
            return signed
        # A year of two digits is from 1970 to 2069.
        years = numbers["%Y"] - 1970 if "%Y" in numbers else (numbers["%y"] + 30) % 100
        months = years * 12 + numbers.get("%m", 1) - 1
        days = tabulated(first_day_of, months) + numbers.get("%d", numbers.get("%j", 1)) - 1
        self.cursor.expect(days < tabulated(first_day_of, months + (12 if "%j" in numbers else 1)))
        if "%a" in numbers:
            self.cursor.expect(numbers["%a"] == time_parts.weekday_of(days))
        hours = numbers.get("%H", numbers.get("%I", 0) % 12 + 12 * (numbers.get("%p", 1) - 1))
        clock = (hours * 60 + numbers.get("%M", 0)) * 60 + numbers.get("%S", 0)
        seconds: Integers = days * DAY + clock - self.offsets
        return seconds


def to_timestamps(
    column: pa.Array,
    format: str | None,
    unit: str,
    zone: str | None,
    is_strict: bool,
    ambiguous: str,
) -> pa.Array:
    fields, valid = _Fields(column), values.present_rows(column).copy()

    def reject(rows: Mask, problem: str, raises: bool = is_strict) -> None:
        if raises and len(found := np.flatnonzero(rows & valid)):
            raise ValueError(f"{column[int(found[0])].as_py()!r:.80} {problem}")
        valid[rows] = False

    fields.read([" "])
    if format is None:
        fields.read_iso()
    else:
        fields.read(_tokens(format))
    fields.read([" "])
    seconds = fields.seconds()
    expected = f"the format {format!r}" if format else "ISO 8601, and no format was given"
    reject(~fields.cursor.has_matched_all(), f"is not a valid time in {expected}")
    if zone is not None and (on_clock := valid & ~fields.has_offset).any():
        readings = zones.readings_of(np.where(on_clock, seconds, 0), zone)
        reject(on_clock & readings.is_skipped, f"is a time that the clocks of {zone} skip")
        if ambiguous in ("raise", "null"):
            problem = f"is a time that the clocks of {zone} show twice: pass ambiguous="
            reject(on_clock & (readings.earliest != readings.latest), problem, ambiguous == "raise")
        chosen = readings.latest if ambiguous == "latest" else readings.earliest
        seconds = np.where(on_clock, chosen, seconds)
    elif zone is None and format is None:
        reject(fields.has_offset, "has an offset from UTC: pass time_zone=")
    tick = NANOSECONDS_PER_TICK[unit]
    ticks = seconds * (10**9 // tick) + fields.nanoseconds // tick
    reject(ticks // (10**9 // tick) != seconds, f"is out of range for the unit {unit!r}")
    return values.from_numpy(ticks, None if valid.all() else valid).view(pa.timestamp(unit, zone))
