"""Infers the column names and types of a CSV table from a sample of its first rows.

It also rejects files that the options would probably misread, such as files with another decimal
mark. Each such error names the option that would fix it.
"""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import chain, dropwhile, islice
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from mrgraph.data.columns import to_list
from mrgraph.errors import InputError, Message, Option, PythonOnly
from mrgraph.functions import formatted_text
from mrgraph.functions.formatted_text import MAX_SAMPLED_VALUES
from mrgraph.runtime.io.sources.base import default_column_names
from mrgraph.runtime.io.sources.csv_dialect import DEFAULT_NULLS, DELIMITERS, NUMBER, decimal_mark
from mrgraph.runtime.io.sources.csv_parser import RowBlock, RowParser
from mrgraph.runtime.io.sources.csv_source import CsvSource, Head, header_names
from mrgraph.runtime.io.sources.dates import type_of_format
from mrgraph.runtime.io.sources.stream import TextStream, excerpt
from mrgraph.runtime.io.sources.text_table import footer_hint, number_hint, summary_label

_SAMPLE_BYTES = 1 << 20
_SAMPLE_FILES = 16
# How many values of a string column are examined to decide whether it was meant to be numeric.
_MAX_CHECKED_VALUES = 1000
_MAX_CHECKED_LINES = 20

# Matches codes that would lose their form as numbers: those with leading zeros or in hexadecimal.
_NUMERIC_CODE = re.compile(r"^ *0[\dxX]", re.MULTILINE)
_POINT_AND_THREE_DIGITS = re.compile(r"[-+]?\d+\.\d{3}")
_FRACTIONAL = re.compile(r"[.,eEnN]")
# Matches numbers with a typographic minus, in accounting style, or with a Fortran exponent.
_NONSTANDARD_NUMBER = re.compile(
    rf"[\u2212\u2013]{NUMBER.pattern}|\(\d+[.,]\d+\)|-?\d+[.,]\d+(-|[dD][-+]?\d+)"
)
# Matches punctuation that often stands for a missing value.
_PLACEHOLDER = re.compile(r"[-?.*\u2013\u2014]+")

# The `types` option: the types of some columns by name, or one type for all columns.
Types: TypeAlias = "Mapping[str, pa.DataType] | pa.DataType"
# The `date_format` option: the formats of some columns by name, or one for all columns of dates.
DateFormats: TypeAlias = "Mapping[str, str] | str"


class _SampledRows(NamedTuple):
    """A block of the sample."""

    stream: TextStream
    parser: RowParser
    rows: RowBlock
    # The rows with every field as text.
    table: pa.Table


def infer_schema(
    source: CsvSource,
    files: Iterable[str],
    types: Types,
    date_formats: DateFormats,
    *,
    header_given: bool,
    other_names: Container[str],
) -> tuple[CsvSource, dict[str, tuple[pa.DataType, tuple[str, ...]]]]:
    """Returns a copy of the source with its schema, and what it found in some of the columns.

    Those are the columns that may hold formatted numbers or dates, each with its type and values.
    If the user did not pass `header`, the default is checked against the first row. `types` may
    also name the columns in `other_names`, which are not in the files.
    """
    paths = iter(files)
    first = next(((p, head) for p in paths if (head := source.read_head(p)).fields), None)
    sample: list[_SampledRows] = []
    unnamed: list[str] = []
    if first is not None:
        path, head = first
        if reason := _diagnose_first_row(source, head.fields, header_given):
            raise source.open_head(path).error(head.offset, reason)
        names = (
            header_names(head.fields) if source.header else default_column_names(len(head.fields))
        )
        source = replace(
            source,
            fields=source.fields or tuple(names),
            delimiter=head.dialect.delimiter,
            decimal=head.dialect.decimal,
        )
        heads = ((p, later) for p in paths if (later := source.read_head(p)).fields)
        sample = list(_sample_rows(source, chain([first], islice(heads, _SAMPLE_FILES))))
        if source.uses_header_names:
            _reject_title_read_as_header(source, path, head, sample)
            unnamed = _empty_unnamed_columns(source, path, head, sample)
    elif not source.fields:
        raise InputError(
            Message("the files have no rows to take column names from; pass ", Option("columns"))
        )

    explicit = types if isinstance(types, Mapping) else dict.fromkeys(source.fields, types)
    explicit = {n: t for n, t in explicit.items() if n in source.fields or n not in other_names}
    for option, named in ("types", explicit), ("date_format", date_formats):
        if isinstance(named, Mapping) and (unknown := [n for n in named if n not in source.fields]):
            reason = f" names {unknown}, but the columns are {list(source.fields)}"
            raise InputError(Message(Option(option), reason))
    inferred = _infer_types(source, sample)
    inferred = {
        name: explicit.get(name, inferred[name]) for name in inferred if name not in unnamed
    }
    formats = _formats_of_columns(source, sample, date_formats, inferred, explicit)

    schema, formatted = {}, {}
    for name, type in inferred.items():
        if name in formats:
            type = explicit.get(name, type_of_format(formats[name]))
        elif name not in explicit and type in (pa.string(), pa.int64()):
            values = _first_values(source, sample, name, MAX_SAMPLED_VALUES)
            if type == pa.string():
                _reject_numbers_read_as_text(source, sample, name)
            if formatted_text.may_be_formatted(values):
                formatted[name] = type, tuple(values)
        schema[name] = type
    source = source.with_schema(
        pa.schema(schema),
        date_formats=tuple(formats.items()),
        inferred=tuple(name for name in schema if name not in explicit),
        unclear_points=tuple(_unclear_points(source, sample, schema)),
    )
    return source, formatted


def _diagnose_first_row(source: CsvSource, row: list[str], header_given: bool) -> str | None:
    """Returns an error message if the first row suggests that an option is wrong, or None."""
    if not header_given and row[0].startswith("# "):
        return Message(
            "the first row seems to be a comment; pass ",
            Option("skip_rows"),
            " if it is, otherwise pass ",
            Option("header", True),
        )
    if source.fields and len(row) != len(source.fields):
        return Message(
            Option("columns"),
            f" has {len(source.fields)} names, but the first row has {len(row)} fields; check ",
            Option("delimiter"),
            " and ",
            Option("skip_rows"),
        )
    if not header_given and source.header and all(map(NUMBER.fullmatch, filter(None, row))):
        return Message(
            "the header is all numbers; pass ",
            Option("header", False),
            " if it is data, otherwise pass ",
            Option("header", True),
        )
    if not header_given and {*map(str.casefold, row)} == {*map(str.casefold, source.fields)}:
        return Message(
            "the first row repeats the names in ",
            Option("columns"),
            "; pass ",
            Option("header", True),
            " if it is a header, otherwise pass False",
        )
    if source.uses_header_names and len(set(header_names(row))) < len(row):
        return Message(
            f"the header repeats a name in {row}; pass ",
            Option("columns"),
            " with ",
            Option("header", True),
            ", or ",
            Option("skip_rows"),
        )
    return None


def _sample_rows(source: CsvSource, heads: Iterable[tuple[str, Head]]) -> Iterator[_SampledRows]:
    """Yields blocks of data rows from the files until it has about `_SAMPLE_BYTES` of text."""
    size, as_text = 0, dict.fromkeys(source.fields, pa.string())
    for path, head in heads:
        stream = source.open_head(path)
        for rows in source.rows(stream, head):
            size += len(rows.text)
            parser, rows = source.parser(path, head), rows.shortened(head.dialect)[0]
            yield _SampledRows(stream, parser, rows, parser.parse(stream, rows, as_text))
            if size >= _SAMPLE_BYTES:
                return


def _values(sample: list[_SampledRows], name: str) -> Iterator[str]:
    """Yields a column's non-empty values, as text."""
    chunks = (chunk for block in sample for chunk in block.table[name].chunks)
    return (value for chunk in chunks for value in to_list(chunk) if value)


def _first_values(
    source: CsvSource, sample: list[_SampledRows], name: str, count: int
) -> list[str]:
    """Returns those of a column's first values that are not null, without surrounding blanks."""
    null_markers = source.nulls or DEFAULT_NULLS
    return list(islice((v.strip() for v in _values(sample, name) if v not in null_markers), count))


def _reject_title_read_as_header(
    source: CsvSource, path: str, head: Head, sample: list[_SampledRows]
) -> None:
    """Raises if the lines of a table's only column are themselves a header and rows of numbers."""
    if len(head.fields) > 1 or not source.detects_delimiter or head.dialect.is_output:
        return
    lines = _first_values(source, sample, source.fields[0], _MAX_CHECKED_LINES)
    for delimiter in DELIMITERS.replace(",", ""):
        rows = list(dropwhile(lambda row: len(row) == 1, (v.split(delimiter) for v in lines)))
        has_numbers = [any(NUMBER.fullmatch(field.strip()) for field in row) for row in rows]
        is_table = len(rows) > 1 and len({*map(len, rows)}) == 1
        if is_table and not has_numbers[0] and all(has_numbers[1:]):
            reason = Message(
                f"the header has one field, but later lines are separated by {delimiter!r}; if it"
                " is a title, pass ",
                Option("skip_rows"),
                ", otherwise pass ",
                Option("delimiter", ","),
            )
            raise source.open_head(path).error(head.offset, reason)


def _empty_unnamed_columns(
    source: CsvSource, path: str, head: Head, sample: list[_SampledRows]
) -> list[str]:
    """Returns the unnamed columns after the first, which are dropped. Raises if one has values."""
    unnamed = [index for index, field in enumerate(head.fields) if index and not field]
    for index in unnamed:
        if any(_values(sample, source.fields[index])):
            reason = f"field {index + 1} of the header is empty; if this is a title line, pass "
            hint = Message(Option("skip_rows"), ", otherwise pass ", Option("columns"))
            raise source.open_head(path).error(head.offset, Message(reason, hint))
    return [source.fields[index] for index in unnamed]


def _infer_types(source: CsvSource, sample: list[_SampledRows]) -> dict[str, pa.DataType]:
    """Returns each column's type as Arrow infers it, or string if that would alter a value.

    Files that have equal parsers are parsed together, and the results are merged.
    """
    texts = {
        parser: b"".join(block.rows.text for block in sample if block.parser == parser)
        for parser in {block.parser for block in sample}
    }
    candidates = [parser.infer_types(text) for parser, text in texts.items()]
    types = {name: _common_type({c[name] for c in candidates}) for name in source.fields}
    for parser, text in texts.items():
        types |= dict.fromkeys(parser.lossy_columns(text, types), pa.string())
    # Arrow infers float64 for integers that do not fit in 64 bits.
    for name in [name for name, type in types.items() if type == pa.float64()]:
        are_integers = not any(map(_FRACTIONAL.search, _values(sample, name)))
        if are_integers and any(re.search(r"\d{19}", value) for value in _values(sample, name)):
            types[name] = pa.string()
    return types


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    """Returns a type that can hold all the given types. It falls back to string."""
    types -= {pa.null()}
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types == {pa.int64(), pa.float64()} else pa.string()


def _unclear_points(
    source: CsvSource, sample: list[_SampledRows], types: Mapping[str, pa.DataType]
) -> Iterator[tuple[str, str]]:
    """Yields the columns whose points may separate thousands, each with a value such as 12.500.

    Files with semicolons mostly come from countries that write numbers so.
    """
    may_be_grouped = source.detects_decimal and source.delimiter == ";"
    if not may_be_grouped or any(
        block.parser.dialect.is_output or decimal_mark(block.rows.text) for block in sample
    ):
        return
    for name in (name for name, type in types.items() if pa.types.is_floating(type)):
        values = _first_values(source, sample, name, _MAX_CHECKED_VALUES)
        if example := next(filter(_POINT_AND_THREE_DIGITS.fullmatch, values), None):
            yield name, example


def _formats_of_columns(
    source: CsvSource,
    sample: list[_SampledRows],
    formats: DateFormats,
    types: Mapping[str, pa.DataType],
    explicit: Mapping[str, pa.DataType],
) -> dict[str, str]:
    """Returns the date format of each column that has one."""
    if isinstance(formats, Mapping):
        for name in formats:
            if name in explicit and not pa.types.is_temporal(explicit[name]):
                raise ValueError(f"{name!r} has a date_format, so it cannot be {explicit[name]}")
        return dict(formats)
    chosen, examples = {}, []
    for name, type in types.items():
        if name in explicit and not pa.types.is_temporal(type):
            continue
        values = _first_values(source, sample, name, MAX_SAMPLED_VALUES)
        matching = [value for value in values if formatted_text.matches(value, formats)]
        if type == pa.string() or name in explicit:
            # Dates that the format does not match must become errors, and not stay text.
            are_dates = formatted_text.may_be_formatted(values)
            is_chosen = 2 * len(matching) > len(values) or bool(are_dates and matching)
            is_chosen |= name in explicit and (are_dates or not values)
            examples += [f"; column {name!r} has {excerpt(values[0])}"] if are_dates else []
        else:
            # A format matches short numbers by accident, because leading zeros are optional.
            written = [datetime.strptime(value, formats).strftime(formats) for value in matching]
            is_chosen = bool(values) and written == values
        if is_chosen:
            chosen[name] = formats
    if sample and not chosen:
        reason = f" matches no column of {sample[0].stream.path}{''.join(examples[:1])}"
        hint = "; if the dates start later, give the format by column name in a dict"
        raise InputError(Message(Option("date_format", formats), reason, "" if examples else hint))
    return chosen


def _reject_numbers_read_as_text(source: CsvSource, sample: list[_SampledRows], name: str) -> None:
    """Raises if a column that Arrow inferred as string was probably meant to be numeric.

    A few stray values, an unusual notation or the wrong decimal mark must not silently turn a
    column of measurements into strings. The error points at the first offending value.
    """
    null_markers = source.nulls or DEFAULT_NULLS
    first_values = _first_values(source, sample, name, _MAX_CHECKED_VALUES)
    present = [sample[0].parser.without_marks(value) for value in first_values]
    numbers = [v for v in present if NUMBER.fullmatch(v) or _NONSTANDARD_NUMBER.fullmatch(v)]
    non_numbers = set(present) - set(numbers)
    # Integers that are mixed with other text are more likely identifiers than measurements.
    has_marks = present != first_values or re.search("[.,]", "".join(numbers))
    are_measurements = has_marks or (
        all(map(_PLACEHOLDER.fullmatch, non_numbers))
        and not _NUMERIC_CODE.search("\n".join(numbers))
    )
    if 3 * len(numbers) < 2 * len(present) or not are_measurements:
        return
    for stream, parser, rows, table in sample:
        for offset, value in zip(rows.offsets, table[name].to_pylist(), strict=True):
            if not value or value in null_markers or value.lower() in ("nan", "inf", "-inf"):
                continue
            if hint := _hint_for_stray_value(parser, value.strip()):
                reason = f"column {name!r} seems to be numeric but contains {excerpt(value)}"
                as_text = PythonOnly(
                    ", or read the column as text with ", Option("types", {name: "string"})
                )
                raise stream.error(int(offset), Message(reason, hint, as_text))


def _hint_for_stray_value(parser: RowParser, value: str) -> str | PythonOnly | None:
    """Returns the advice for a value among numbers, or None if it is read as a number."""
    value = parser.without_marks(value)
    if _NONSTANDARD_NUMBER.fullmatch(value):
        return "; save numbers in plain form, as -1.5 or 1.5e3"
    if NUMBER.fullmatch(value) and set(value).isdisjoint({",", "."} - {parser.dialect.decimal}):
        return None
    if hint := number_hint(value, parser.dialect.decimal):
        return Message("; ", hint)
    if summary_label([value, "0"]):
        return Message("; ", footer_hint(value))
    return PythonOnly("; if that marks a missing value, list it in ", Option("nulls"))
