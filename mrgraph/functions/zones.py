"""Converts between times in a zone and the zone's wall clock.

Arrow knows only the changes of offset that a zone's file lists, and the list ends in 2037. Later
ones follow from a rule in the file, which Python's `zoneinfo` reads. So the changes are found with
`zoneinfo`, once for each span of years that is needed, and whole columns are looked up among them.
"""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.columns import numpy_view
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions.values import Mask, arrow, from_numpy, valid_rows

Seconds = NDArray[np.int64]

DAY = 86_400
# No offset changed before 1800. From 2100 on, they repeat with the calendar, every 400 years.
_START_OF_CHANGES, _START_OF_CYCLES, _CYCLE = -5_364_662_400, 4_102_444_800, 146_097 * DAY
# A zone is sampled at this step, as none has changed its offset twice within it.
_STEP = 2 * DAY
_SPAN = 2048 * _STEP


@lru_cache(maxsize=64)
def _zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return timezone(timedelta())
    if fixed := re.fullmatch(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?", name):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return timezone(-offset if fixed[1] == "-" else offset)
    from zoneinfo import ZoneInfo  # It is slow to import, and few jobs come this far.

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"{name!r} is not a time zone such as 'Europe/Oslo', 'UTC' or '+05:30'"
        ) from None


def check_zone(name: str) -> None:
    """Raises ValueError unless the name is that of a zone, or is a fixed offset."""
    _zone_named(name)


def fixed_offset(zone: str) -> int | None:
    """Returns the seconds by which the zone is ahead of UTC, or None if that changes."""
    offset = _zone_named(zone).utcoffset(None)
    return None if offset is None else int(offset.total_seconds())


@lru_cache(maxsize=256)
def _changes_in_span(zone: str, span: int) -> list[tuple[int, int]]:
    """Returns the start of a span of years and each change within it, with the offset from then."""
    rules = _zone_named(zone)

    def offset_at(second: int) -> Any:
        return datetime.fromtimestamp(second, rules).utcoffset()

    start = span * _SPAN
    changes = [(start, offset_at(start))]
    for high in range(start + _STEP, start + _SPAN + 1, _STEP):
        if offset_at(high) != changes[-1][1]:
            low = high - _STEP
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset_at(middle) == changes[-1][1] else (low, middle)
            changes.append((high, offset_at(high)))
    return [(second, int(offset.total_seconds())) for second, offset in changes]


def _look_up(moments: Seconds, zone: str) -> tuple[Seconds, Seconds, NDArray[Any]]:
    """Returns equivalent moments in the known years, a table of changes, and each one's row."""
    moments = np.maximum(moments, _START_OF_CHANGES)
    if moments.max() >= _START_OF_CYCLES + _CYCLE:
        in_cycle = (moments - _START_OF_CYCLES) % _CYCLE + _START_OF_CYCLES
        moments = np.minimum(moments, in_cycle)
    spans = range(moments.min() // _SPAN, moments.max() // _SPAN + 1)
    changes = np.array([change for span in spans for change in _changes_in_span(zone, span)])
    starts = changes[:, 0]
    if len(moments) < len(spans) * _SPAN // _STEP:
        return moments, changes, np.searchsorted(starts, moments, "right") - 1
    # It is faster to search once for each step, within which there is at most one more change.
    steps = np.arange(starts[0], spans.stop * _SPAN, _STEP)
    rows = (np.searchsorted(starts, steps, "right") - 1)[(moments - starts[0]) // _STEP]
    ends = np.append(starts[1:], spans.stop * _SPAN)
    return moments, changes, rows + (moments >= ends[rows])


def offsets_at(moments: Seconds, zone: str) -> Seconds:
    """Returns the seconds by which the zone's clock is ahead of UTC, at seconds since 1970."""
    if (fixed := fixed_offset(zone)) is not None or not len(moments):
        return np.full(len(moments), fixed or 0)
    _, changes, rows = _look_up(moments, zone)
    offsets: Seconds = changes[:, 1][rows]
    return offsets


class Readings(NamedTuple):
    """The moments at which a zone's clock shows some times, in seconds since 1970.

    They differ for a time that it shows twice. For one that it skips, both are the moment at which
    it skips.
    """

    earliest: Seconds
    latest: Seconds
    is_skipped: Mask


def readings_of(clock: Seconds, zone: str) -> Readings:
    """Finds when the zone's clock shows these times, which are in seconds since it showed 1970."""
    earliest, latest = (clock - offsets_at(clock + side, zone) for side in (-DAY, DAY))
    is_skipped = np.zeros(len(clock), bool)
    if len(near := np.flatnonzero(earliest != latest)):  # These are within a day of a change.
        before, after = earliest[near], latest[near]
        fits_before, fits_after = (x + offsets_at(x, zone) == clock[near] for x in (before, after))
        in_known_years, changes, rows = _look_up(before, zone)
        change = before - (in_known_years - changes[:, 0][rows])
        earliest[near] = np.select([fits_before, fits_after], [before, after], change)
        latest[near] = np.where(fits_after, after, earliest[near])
        is_skipped[near] = ~(fits_before | fits_after)
    return Readings(earliest, latest, is_skipped)


def to_wall_clock(column: pa.Array) -> pa.Array:
    """Converts timestamps with a zone to those that its clocks show, with no zone."""
    ticks, per_second = _ticks(column), 10**9 // NANOSECONDS_PER_TICK[column.type.unit]
    local = ticks + offsets_at(ticks // per_second, column.type.tz) * per_second
    return from_numpy(local, valid_rows(column)).view(pa.timestamp(column.type.unit))


def from_wall_clock(column: pa.Array, zone: str) -> pa.Array:
    """Converts timestamps with no zone to the times at which the zone's clocks show them."""
    guess = arrow("assume_timezone", column, timezone=zone)
    corrected = _ticks(guess) + _ticks(column) - _ticks(to_wall_clock(guess))
    return from_numpy(corrected, valid_rows(column)).view(guess.type)


def _ticks(column: pa.Array) -> NDArray[Any]:
    return numpy_view(column.view(pa.int64()))
