"""Infers the column names and types of a CSV table from a sample of its first rows.

It also rejects files that the options would probably misread, such as files with another delimiter
or decimal mark. Each such error names the option that would fix it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TypeAlias

import pyarrow as pa

from mrgraph.data.columns import to_list
from mrgraph.errors import InputError, Message, Option, PythonOnly
from mrgraph.runtime.io.sources.base import default_column_names
from mrgraph.runtime.io.sources.csv_source import (
    DEFAULT_NULLS,
    CsvSource,
    Head,
    RowBlock,
    header_names,
)
from mrgraph.runtime.io.sources.paths import expand_paths
from mrgraph.runtime.io.sources.stream import excerpt

_SAMPLE_BYTES = 1 << 20
_SAMPLE_FILES = 16
# How many values of a string column are examined to decide whether it was meant to be numeric.
_MAX_CHECKED_VALUES = 1000

# Matches codes that would lose their form as numbers: those with leading zeros or in hexadecimal.
_NUMERIC_CODE = re.compile(r"^ *0[\dxX]", re.MULTILINE)
_FRACTIONAL = re.compile(r"[.,eEnN]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Matches numbers with a typographic minus, in accounting style, or with a Fortran exponent.
_NONSTANDARD_NUMBER = re.compile(
    rf"[\u2212\u2013]{_NUMBER.pattern}|\(\d+[.,]\d+\)|-?\d+[.,]\d+(-|[dD][-+]?\d+)"
)
# Matches punctuation that often stands for a missing value.
_PLACEHOLDER = re.compile(r"[-?.*\u2013\u2014]+")

# The `types` option: the types of some columns by name, or one type for all columns.
Types: TypeAlias = "Mapping[str, pa.DataType] | pa.DataType"


def infer_schema(
    source: CsvSource, types: Types, *, delimiter_given: bool, header_given: bool
) -> CsvSource:
    """Returns a copy of the source with its schema.

    If the user did not pass `delimiter` or `header`, the default is checked against the first row.
    """
    heads = (
        (path, head)
        for path in expand_paths(source.paths)
        if (head := source.read_head(path)).fields
    )
    first_head = next(heads, None)
    if first_head is None and not source.fields:
        raise InputError(
            Message("the files have no rows to take column names from; pass ", Option("columns"))
        )
    if first_head is not None:
        path, head = first_head
        if reason := _diagnose_first_row(source, head.fields, delimiter_given, header_given):
            raise source.open_head(path).error(head.offset, reason)
        default_names = (
            header_names(head.fields) if source.header else default_column_names(len(head.fields))
        )
        source = replace(source, fields=source.fields or tuple(default_names))

    explicit_types = types if isinstance(types, Mapping) else dict.fromkeys(source.fields, types)
    sample = (
        list(_sample_rows(source, chain([first_head], islice(heads, _SAMPLE_FILES))))
        if first_head
        else []
    )
    string_tables = [
        source.parse(source.open_head(path), rows, names, dict.fromkeys(names, pa.string()))
        for path, rows, names in sample
    ]
    if unknown := [name for name in explicit_types if name not in source.fields]:
        raise InputError(
            Message(Option("types"), f" names {unknown}, but the columns are {list(source.fields)}")
        )
    inferred = _infer_types(source, sample)

    schema = []
    for index, name in enumerate(source.fields):
        values = [v for table in string_tables for c in table[name].chunks for v in to_list(c) if v]
        # An unnamed column after the first is dropped, provided that it has no values.
        if (
            first_head
            and index
            and source.header
            and not source.has_explicit_names
            and not head.fields[index]
        ):
            if values:
                reason = f"field {index + 1} of the header is empty; if this is a title line, pass"
                raise source.open_head(path).error(
                    head.offset,
                    Message(
                        f"{reason} ", Option("skip_rows"), ", otherwise pass ", Option("columns")
                    ),
                )
        elif name in explicit_types:
            schema.append((name, explicit_types[name]))
        else:
            type = inferred[name]
            if type == pa.string():
                _reject_numbers_read_as_text(source, sample, name, values)
            schema.append((name, pa.string() if _is_lossy_as_number(type, values) else type))
    return source.with_schema(pa.schema(schema))


def _diagnose_first_row(
    source: CsvSource, row: list[str], delimiter_given: bool, header_given: bool
) -> str | None:
    """Returns an error message if the first row suggests that an option is wrong, or None."""
    for delimiter in () if delimiter_given else ";\t|":
        pieces = ",".join(row).split(delimiter)
        commas_are_decimal = all("," not in piece or _NUMBER.fullmatch(piece) for piece in pieces)
        if len(pieces) > 1 and (commas_are_decimal or len(pieces) >= len(row)):
            return Message(
                f"the fields seem to be separated by {delimiter!r}; pass ",
                Option("delimiter", delimiter),
                " (or ',')",
            )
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
    if not header_given and source.header and all(map(_NUMBER.fullmatch, filter(None, row))):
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
    if source.header and not source.has_explicit_names and len(set(header_names(row))) < len(row):
        return Message(
            f"the header repeats a name in {row}; pass ",
            Option("columns"),
            " with ",
            Option("header", True),
            ", or ",
            Option("skip_rows"),
        )
    return None


# Blocks of sampled rows, each with its file's path and the field names in that file's order.
_Sample = Sequence[tuple[str, RowBlock, list[str]]]


def _sample_rows(
    source: CsvSource, heads: Iterable[tuple[str, Head]]
) -> Iterator[tuple[str, RowBlock, list[str]]]:
    """Yields blocks of data rows from the files until it has about `_SAMPLE_BYTES` of text."""
    size = 0
    for path, head in heads:
        for rows in source.rows(source.open_head(path), head.body):
            yield path, rows, source.field_names(path, head)
            size += len(rows.text)
            if size >= _SAMPLE_BYTES:
                return


def _infer_types(source: CsvSource, sample: _Sample) -> dict[str, pa.DataType]:
    """Returns each column's type as Arrow infers it.

    Files that have their columns in the same order are parsed together, and the results are merged.
    """
    candidates: dict[str, set[pa.DataType]] = {name: set() for name in source.fields}
    for order in {tuple(names) for _, _, names in sample}:
        text = b"".join(rows.text for _, rows, names in sample if tuple(names) == order)
        for field in source.parse_text(text, order, {}).schema:
            candidates[field.name] |= {field.type} - {pa.null()}
    return {name: _common_type(types) for name, types in candidates.items()}


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    """Returns a type that can hold all the given types. It falls back to string."""
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types == {pa.int64(), pa.float64()} else pa.string()


def _is_lossy_as_number(type: pa.DataType, values: list[str]) -> bool:
    """Returns whether reading the values as `type` would alter codes or very long integers."""
    if type not in (pa.int64(), pa.float64()):
        return False
    joined = "\n".join(values)
    # Arrow infers float64 for integers that do not fit in 64 bits.
    record_too_long_error = (
        type == pa.float64() and not _FRACTIONAL.search(joined) and re.search(r"\d{19}", joined)
    )
    return bool(record_too_long_error or _NUMERIC_CODE.search(joined))


def _reject_numbers_read_as_text(
    source: CsvSource, sample: _Sample, name: str, values: list[str]
) -> None:
    """Raises if a column that Arrow inferred as string was probably meant to be numeric.

    A few stray values, an unusual notation or the wrong decimal mark must not silently turn a
    column of measurements into strings. The error points at the first offending value.
    """
    null_markers = source.nulls or DEFAULT_NULLS
    present = [value.strip() for value in values[:_MAX_CHECKED_VALUES] if value not in null_markers]
    numbers = [v for v in present if _NUMBER.fullmatch(v) or _NONSTANDARD_NUMBER.fullmatch(v)]
    non_numbers = set(present) - set(numbers)
    # Integers that are mixed with other text are more likely identifiers than measurements.
    are_measurements = re.search("[.,]", "".join(numbers)) or (
        all(map(_PLACEHOLDER.fullmatch, non_numbers))
        and not _NUMERIC_CODE.search("\n".join(numbers))
    )
    if 3 * len(numbers) < 2 * len(present) or not are_measurements:
        return
    other_mark = "," if source.decimal == "." else "."
    for path, rows, names in sample:
        column = source.parse_text(rows.text, names, {name: pa.string()})[name]
        for offset, value in zip(rows.offsets, column.to_pylist(), strict=True):
            if not value or value in null_markers or value.lower() in ("nan", "inf", "-inf"):
                continue
            hint: str | PythonOnly
            if _NONSTANDARD_NUMBER.fullmatch(value.strip()):
                hint = "; save numbers in plain form, as -1.5 or 1.5e3"
            elif not _NUMBER.fullmatch(value.strip()):
                hint = PythonOnly("; if that marks a missing value, list it in ", Option("nulls"))
            elif other_mark in value:
                hint = Message(
                    f"; if {other_mark!r} is the decimal mark, pass ", Option("decimal", other_mark)
                )
            else:
                continue
            reason = f"column {name!r} seems to be numeric but contains {excerpt(value)}"
            as_text = PythonOnly(
                ", or read the column as text with ", Option("types", {name: "string"})
            )
            raise source.open_head(path).error(int(offset), Message(reason, hint, as_text))
