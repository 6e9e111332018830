"""Tests the functions of `expr.str` against Polars."""

import datetime as dt
import itertools
import random

import pyarrow as pa
import pytest
from evaluating import assert_like_polars, evaluated, values_of

from mrgraph import col

s = col("s")
ASCII = "aab, 1_.\n\v\x1c\0$\\"


def random_texts(alphabet, type=None):
    rng = random.Random(alphabet)
    texts = ("".join(rng.choices(alphabet, k=rng.randrange(9))) for _ in range(300))
    return pa.array([*texts, None, "", "ab"], type)


@pytest.fixture(
    params=[random_texts(ASCII), random_texts(ASCII + "éßİΣΣﬁ日٣\xa0\x85😀—", pa.large_string())],
    ids=["ascii", "unicode"],
)
def texts(request):
    return request.param


def check(texts, name, *arguments, **options):
    assert_like_polars(lambda col: getattr(col("s").str, name)(*arguments, **options), s=texts)


def test_functions_without_patterns(texts):
    for name in ("len_chars", "to_lowercase", "to_uppercase", "strip_chars"):
        check(texts, name)
    for characters in ("", "ab", "é\0a"):
        check(texts, "strip_chars", characters)
    for offset, length in itertools.product([0, 2, 20, -1, -5, -20], [None, 0, 3, 2**31]):
        check(texts, "slice", offset, length)
    offsets = [None if row == 7 else row % 11 - 5 for row in range(len(texts))]
    assert_like_polars(lambda col: col("s").str.slice(col("n"), 2), s=texts, n=offsets)
    for by, inclusive in itertools.product([",", "aa", ".", "é"], [False, True]):
        check(texts, "split", by, inclusive=inclusive)
    check(texts, "split", "")
    for text, n in itertools.product(["a", ".", "\\", "é"], [0, 1, 2, -1]):
        check(texts, "replace", text, "$0\\1", literal=True, n=n)
    check(texts, "replace", "", "-", literal=True, n=-1)


@pytest.mark.parametrize(
    "pattern",
    [
        *("(a)", "(a*)", "^(.)", "(.)$", "(?m)^(a)", "(a)(b)?", "(b)|(a)", "(?i)(É|A)+", "([](])"),
        *(r"(\w+)", r"(\W)", r"(\d)", r"(\D\s)", r"(\S+)", r"([^\W_]+)", r"([\S,])", r"([\d\s])"),
        *(r"\b(\w)", r"(a)\B", r"(\b)", r"(?P<x>a)(?:b|(,))", r"(?<x>\pL)\.?", "([[:alpha:]])"),
    ],
)
def test_regular_expressions(texts, pattern):
    assert_like_polars(
        lambda col: col("s").str.contains(pattern, regex=True),
        lambda col: col("s").str.contains(pattern),
        s=texts,
    )
    for group in range(1 + pattern.count("(") - pattern.count("(?") - pattern.count("](")):
        check(texts, "extract", pattern, group)
    for n in (1, -1):
        check(texts, "replace", pattern, "<${1}x$0$$\\é$", n=n)
    for inclusive in (False, True):
        check(texts, "split", pattern, literal=False, inclusive=inclusive)


def test_replacements_and_slices_that_polars_lacks():
    assert values_of(s.str.replace(r"(?P<d>\d)", "[$d]", n=2), s=["1 2 3", "4"]) == [
        "[1] [2] 3",
        "[4]",
    ]
    assert values_of(s.str.replace("(.)" * 11, "${11}$2"), s=["abcdefghijkl"]) == ["kbl"]
    assert values_of(s.str.replace(r"[\s-_]", "", n=-1), s=["A -_1"]) == ["A1"]
    assert values_of(s.str.extract(r"(\Q(.\E)"), s=["a(.", "(a"]) == ["(.", None]
    assert values_of(s.str.slice(0, s.str.len_chars() - 2), s=["abc", "a"]) == ["a", ""]
    assert values_of(s.str.slice(-(2**63), 2**63 - 1).str.slice(2**63 - 1), s=["abc"]) == [""]
    assert str(s.str.replace("a", "b", n=2).str.split(",")[0]) == (
        "s.str.replace('a', 'b', n=2).str.split(',')[0]"
    )


@pytest.mark.parametrize(
    "mistake",
    [
        *(lambda: s.str.contains("(", regex=True), lambda: s.str.replace("(?=a)", "")),
        *(
            lambda: s.str.extract("a"),
            lambda: s.str.replace("(a)", "$1x"),
            lambda: s.str.slice(0, -1),
        ),
        *(lambda: s.str.split("[", literal=False), lambda: s.str.extract(r"(\C)")),
        *(lambda: s.str.to_datetime("%Y-%Q"), lambda: s.str.to_datetime("%Y-%M-%d")),
        *(lambda: s.str.to_datetime("%H:%M"), lambda: s.str.to_datetime(time_zone="Mars/Base")),
        *(lambda: s.str.to_datetime(time_unit="h"), lambda: s.str.to_datetime("%F %I:%M")),
    ],
)
def test_a_bad_pattern_or_format_is_refused_when_it_is_written(mistake):
    with pytest.raises(ValueError):
        mistake()


@pytest.mark.parametrize(
    "format",
    [
        *("%Y-%m-%d", "%F %T%.f", "%d/%m/%y %H:%M", "%Y%m%d%H%M%S", "%e %B %Y, %I:%M %p", "%Y-%j"),
        *("%a %b %-d %T %Y", "%FT%T%.3f%:z", "%F %T.%9f", "%s", "%Y年%m月%d日 100%%", "%+"),
    ],
)
def test_to_datetime_reads_what_polars_writes(format):
    import polars as pl

    rng = random.Random(format)
    moments = [rng.randrange(-2 * 10**18, 4 * 10**18) // 10**n * 10**n for n in [0, 3, 6, 9] * 50]
    column = pl.Series(pa.array([*moments, None], pa.timestamp("ns", "America/St_Johns")))
    column = column.filter(
        column.is_null() | (column.dt.year() > (1969 if format == "%s" else 1936))
    )
    texts = column.dt.strftime(format).to_arrow()
    check(texts, "to_datetime", format)
    if format != "%s":  # Polars would read the seconds since 1970 on the zone's clock.
        check(texts, "to_datetime", format, time_unit="ns", time_zone="Asia/Tokyo", strict=False)


def test_to_datetime_refuses_what_is_not_a_time():
    wrong = ["2023-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "24-01-02", "2024-01-02x", ""]
    wrong += ["2024-01-02 24:00", "2024-01-02T03", "2024-01-02 03:04:05.", "2024-01-02\0", "é"]
    wrong += ["2024-01-02 03:04Z"]
    for format in (None, "%Y-%m-%d"):
        assert not any(values_of(s.str.to_datetime(format, strict=False), s=wrong))
        for text in wrong:
            with pytest.raises(ValueError, match="to_datetime"):
                evaluated(s.str.to_datetime(format), s=["2024-02-29", None, text])
    with pytest.raises(ValueError, match="out of range"):
        evaluated(s.str.to_datetime(time_unit="ns"), s=["2300-01-01"])


def test_to_datetime_reads_iso_times_and_zones():
    texts = [
        "1969-12-31",
        "2024-02-29T01:02",
        "0001-01-01 01:02:03",
        "1969-12-31T23:59:59.1234567891",
    ]
    expected = list(map(dt.datetime.fromisoformat, texts))
    assert values_of(s.str.to_datetime(), s=texts) == expected
    assert values_of(s.str.to_datetime(), s=[f"   {text}    " for text in texts]) == expected
    assert (
        values_of(s.str.to_datetime("%F %T.%f"), s=["2024-01-02 03:04:05.5"])[0].microsecond
        == 500000
    )
    assert values_of(s.str.to_datetime("%s%.f"), s=["-0.25"])[0].microsecond == 750000
    zoned = [
        "2024-06-01 12:00Z",
        "2024-06-01 14:00",
        "2024-06-01 06:30:00-0530",
        "2024-06-01 13:00 +01",
    ]
    moments = values_of(s.str.to_datetime(time_zone="Europe/Oslo"), s=zoned)
    assert set(moments) == {dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)}
    clock = [
        f"{day} 0{hour}:30" for day in ("2024-10-27", "2024-03-31", "2050-10-30") for hour in "123"
    ]
    for ambiguous in ("earliest", "latest", "null"):
        check(
            clock[:4] + clock[5:],
            "to_datetime",
            "%F %R",
            time_zone="Europe/Oslo",
            strict=False,
            ambiguous=ambiguous,
        )
    for text, problem in ((clock[1], "twice"), (clock[4], "skip")):
        with pytest.raises(ValueError, match=problem):
            evaluated(s.str.to_datetime(time_zone="Europe/Oslo"), s=[text])
