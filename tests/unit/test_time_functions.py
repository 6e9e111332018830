"""Tests the functions of `expr.dt` against Polars and Python."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from evaluating import assert_like_polars, evaluated, values_of

from mrgraph import col

t = col("t")
CALENDAR, CLOCK = ["year", "month", "day", "weekday"], ["hour", "minute", "second"]
PERIODS = ["1s", "15m", "1h", "2h", "1d", "3d", "1w", "2w", "1mo", "5mo", "1q", "1y", "7y"]


def moments(unit, zone):
    """Returns random times from 1890 to 2090, and some around the changes of the clocks in 2021."""
    random, per_second = np.random.default_rng(0), {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    days = np.array(["2021-03-14", "2021-03-28", "2021-10-31", "2021-11-07", "1970-01-01"], "M8[s]")
    near = days.astype(np.int64)[:, None] + np.arange(-2 * 3600, 9 * 3600, 900)
    seconds = np.append(near, random.integers(-80 * 365 * 86400, 120 * 365 * 86400, 300))
    ticks = seconds * per_second[unit] + random.integers(per_second[unit], size=len(seconds))
    return pa.array(ticks, pa.timestamp(unit, zone), mask=random.random(len(ticks)) < 0.05)


@pytest.mark.parametrize(
    ("unit", "zone"),
    [("s", None), ("ns", None), ("ms", "UTC"), ("us", "America/St_Johns"), ("ns", "Europe/London")],
)
def test_timestamps_match_polars(unit, zone):
    column = moments(unit, zone)
    for name in CALENDAR + CLOCK:
        assert_like_polars(lambda col, name=name: getattr(col("t").dt, name)(), t=column)
    if zone == "America/St_Johns":  # Its clocks once changed at a minute past midnight.
        column = column.filter(pa.compute.greater(pa.compute.year(column), 2011))
    for every in [*PERIODS, "250ms", dt.timedelta(minutes=10), dt.timedelta(7)]:
        assert_like_polars(lambda col, every=every: col("t").dt.truncate(every), t=column)
    assert_like_polars(
        lambda col: col("t").dt.convert_time_zone("Asia/Kathmandu").dt.minute(), t=column
    )


@pytest.mark.parametrize("type", [pa.date32(), pa.date64()])
def test_dates_and_times_of_day_match_polars(type):
    spread = np.random.default_rng(1).integers(-700_000, 2_000_000, 200)
    for days in (spread, np.arange(-400, 400)):
        column = pa.array([*days.tolist(), None], pa.date32()).cast(type)
        for name in CALENDAR:
            assert_like_polars(lambda col, name=name: getattr(col("t").dt, name)(), t=column)
        for every in PERIODS:
            assert_like_polars(lambda col, every=every: col("t").dt.truncate(every), t=column)
    for type in (pa.time32("s"), pa.time64("ns")):
        clock = pa.array([dt.time(23, 58, 59), None], type)
        assert [values_of(getattr(t.dt, name)(), t=clock)[0] for name in CLOCK] == [23, 58, 59]


@pytest.mark.parametrize("zone", ["America/Havana", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_a_day_starts_at_its_first_moment_in_any_year(zone):
    random, rules = np.random.default_rng(2), ZoneInfo(zone)
    seconds = [
        *random.integers(-(10**10), 10**11, 300).tolist(),
        *range(1514764800, 1546300800, 20011),
    ]
    column = pa.array(seconds, pa.timestamp("s", zone))
    local = [dt.datetime.fromtimestamp(second, rules) for second in seconds]
    assert values_of(t.dt.hour() * 60 + t.dt.minute(), t=column) == [
        m.hour * 60 + m.minute for m in local
    ]
    midnights = [m.replace(hour=0, minute=0, second=0, fold=0).timestamp() for m in local]
    assert values_of(t.dt.truncate("1d").cast(int), t=column) == midnights
    for every in ("50m", "7h"):
        starts = evaluated(t.dt.truncate(every), t=column)
        assert all(values_of(col("start") <= t, t=column, start=starts))


def test_many_times_around_changes_of_the_clocks():
    column = pa.array(
        np.arange(1_500_000_300, 1_540_000_000, 900), pa.timestamp("s", "Europe/Oslo")
    )
    assert_like_polars(lambda col: col("t").dt.hour(), t=column)


def test_offsets_extremes_and_mistakes():
    noon = pa.array([dt.datetime(2024, 1, 1, 12)])
    assert values_of(t.dt.convert_time_zone("-05:30").dt.truncate("1h").dt.hour(), t=noon) == [6]
    assert values_of(t.dt.year(), t=pa.array([2**31 - 1], pa.date32())) == [5881580]
    ends = pa.array([2**63 - 1, -(2**63)], pa.timestamp("ns", "Asia/Tokyo"))
    assert values_of(t.dt.year(), t=ends) == [2262, 1677]
    assert values_of(t.dt.truncate("1mo").dt.day(), t=ends[:1]) == [1]
    with pytest.raises(OverflowError):
        evaluated(t.dt.truncate("1d"), t=ends)
    for every in ("", "0d", "-1d", "1", "1mo1d", "1 day", dt.timedelta(-1), dt.timedelta()):
        with pytest.raises(ValueError, match="every"):
            t.dt.truncate(every)
    with pytest.raises(ValueError, match="time zone"):
        t.dt.convert_time_zone("Oslo")
    for mistake in (t.dt.hour(), t.dt.truncate("36h"), t.dt.convert_time_zone("UTC")):
        with pytest.raises(TypeError, match="column 't' is date32"):
            evaluated(mistake, t=[dt.date(2024, 1, 1)])
