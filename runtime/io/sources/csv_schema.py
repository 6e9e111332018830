"""Fixing a CSV table's names and types from its first rows, and refusing likely misreadings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TypeAlias

import pyarrow as pa

from mrgraph.data.columns import to_list
from mrgraph.errors import InputError, Message, Option, PythonOnly
from mrgraph.runtime.io.sources.base import numbered_names
from mrgraph.runtime.io.sources.csv_source import MISSING, CsvSource, Head, Rows, header_names
from mrgraph.runtime.io.sources.paths import files_of
from mrgraph.runtime.io.sources.stream import shown

_SAMPLE_BYTES = 1 << 20
_SAMPLE_FILES = 16
_JUDGED_VALUES = 1000

# Numbers that would lose something as such: leading zeros, or their spelling in hexadecimal.
_CODE = re.compile(r"^ *0[\dxX]", re.MULTILINE)
_FRACTIONAL = re.compile(r"[.,eEnN]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Numbers as typeset, as in accounts, and as Fortran prints them.
_ODD_NUMBER = re.compile(
    rf"[\u2212\u2013]{_NUMBER.pattern}|\(\d+[.,]\d+\)|-?\d+[.,]\d+(-|[dD][-+]?\d+)"
)
_PLACEHOLDER = re.compile(r"[-?.*\u2013\u2014]+")

Types: TypeAlias = "Mapping[str, pa.DataType] | pa.DataType"


def infer_schema(
    source: CsvSource, types: Types, *, delimiter_given: bool, header_given: bool
) -> CsvSource:
    """Returns the source with its columns. Options that were not given are checked."""
    heads = (
        (path, head) for path in files_of(source.paths) if (head := source.read_head(path)).fields
    )
    first = next(heads, None)
    if first is None and not source.fields:
        raise InputError(
            Message("the files have no rows to take column names from; pass ", Option("columns"))
        )
    if first is not None:
        path, head = first
        if reason := _doubt(source, head.fields, delimiter_given, header_given):
            raise source.head(path).error(head.offset, reason)
        named = header_names(head.fields) if source.header else numbered_names(len(head.fields))
        source = replace(source, fields=source.fields or tuple(named))

    given = types if isinstance(types, Mapping) else dict.fromkeys(source.fields, types)
    sample = list(_sample(source, chain([first], islice(heads, _SAMPLE_FILES)))) if first else []
    texts = [
        source.parse(source.head(path), rows, names, dict.fromkeys(names, pa.string()))
        for path, rows, names in sample
    ]
    if unknown := [name for name in given if name not in source.fields]:
        raise InputError(
            Message(Option("types"), f" names {unknown}, but the columns are {list(source.fields)}")
        )
    inferred = _infer(source, sample)

    schema = []
    for place, name in enumerate(source.fields):
        values = [v for text in texts for c in text[name].chunks for v in to_list(c) if v]
        if first and place and source.header and not source.renamed and not head.fields[place]:
            if values:
                reason = f"field {place + 1} of the header is empty; if this is a title line pass"
                raise source.head(path).error(
                    head.offset,
                    Message(f"{reason} ", Option("skip_rows"), ", else ", Option("columns")),
                )
        elif name in given:
            schema.append((name, given[name]))
        else:
            type = inferred[name]
            if type == pa.string():
                _refuse_spoilt_numbers(source, sample, name, values)
            schema.append((name, pa.string() if _loses_text(type, values) else type))
    return source.with_schema(pa.schema(schema))


def _doubt(
    source: CsvSource, row: list[str], delimiter_given: bool, header_given: bool
) -> str | None:
    """Why the first row may not be what it is taken for."""
    for mark in () if delimiter_given else ";\t|":
        pieces = ",".join(row).split(mark)
        commas_are_decimal = all("," not in piece or _NUMBER.fullmatch(piece) for piece in pieces)
        if len(pieces) > 1 and (commas_are_decimal or len(pieces) >= len(row)):
            return Message(
                f"the fields seem to be separated by {mark!r}; pass ",
                Option("delimiter", mark),
                " (or ',')",
            )
    if not header_given and row[0].startswith("# "):
        return Message(
            "the first row seems to be a comment; pass ",
            Option("skip_rows"),
            " if it is, else ",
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
            " if it is data, else ",
            Option("header", True),
        )
    if not header_given and {*map(str.casefold, row)} == {*map(str.casefold, source.fields)}:
        return Message(
            "the first row repeats ",
            Option("columns"),
            "; pass ",
            Option("header", True),
            " if it is a header, else False",
        )
    if source.header and not source.renamed and len(set(header_names(row))) < len(row):
        return Message(
            f"the header repeats a name in {row}; pass ",
            Option("columns"),
            " with ",
            Option("header", True),
            ", or ",
            Option("skip_rows"),
        )
    return None


_Sample = Sequence[tuple[str, Rows, list[str]]]


def _sample(
    source: CsvSource, heads: Iterable[tuple[str, Head]]
) -> Iterator[tuple[str, Rows, list[str]]]:
    size = 0
    for path, head in heads:
        for rows in source.rows(source.head(path), head.body):
            yield path, rows, source.names_in(path, head)
            size += len(rows.text)
            if size >= _SAMPLE_BYTES:
                return


def _infer(source: CsvSource, sample: _Sample) -> dict[str, pa.DataType]:
    """Arrow's choice, made once for each order that the sampled files have their columns in."""
    found: dict[str, set[pa.DataType]] = {name: set() for name in source.fields}
    for order in {tuple(names) for _, _, names in sample}:
        text = b"".join(rows.text for _, rows, names in sample if tuple(names) == order)
        for field in source.parse_text(text, order, {}).schema:
            found[field.name] |= {field.type} - {pa.null()}
    return {name: _common_type(types) for name, types in found.items()}


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types == {pa.int64(), pa.float64()} else pa.string()


def _loses_text(type: pa.DataType, values: list[str]) -> bool:
    if type not in (pa.int64(), pa.float64()):
        return False
    joined = "\n".join(values)
    # Arrow takes integers beyond 64 bits for floats.
    too_long = (
        type == pa.float64() and not _FRACTIONAL.search(joined) and re.search(r"\d{19}", joined)
    )
    return bool(too_long or _CODE.search(joined))


def _refuse_spoilt_numbers(
    source: CsvSource, sample: _Sample, name: str, values: list[str]
) -> None:
    """A column of measurements must not pass for text because of a few values, or their mark."""
    missing = source.nulls or MISSING
    present = [value.strip() for value in values[:_JUDGED_VALUES] if value not in missing]
    numbers = [v for v in present if _NUMBER.fullmatch(v) or _ODD_NUMBER.fullmatch(v)]
    others = set(present) - set(numbers)
    # Whole numbers among other text are more likely names.
    are_measured = re.search("[.,]", "".join(numbers)) or (
        all(map(_PLACEHOLDER.fullmatch, others)) and not _CODE.search("\n".join(numbers))
    )
    if 3 * len(numbers) < 2 * len(present) or not are_measured:
        return
    other = "," if source.decimal == "." else "."
    for path, rows, names in sample:
        column = source.parse_text(rows.text, names, {name: pa.string()})[name]
        for offset, value in zip(rows.offsets, column.to_pylist(), strict=True):
            if not value or value in missing or value.lower() in ("nan", "inf", "-inf"):
                continue
            hint: str | PythonOnly
            if _ODD_NUMBER.fullmatch(value.strip()):
                hint = "; save numbers in the plain form, as -1.5 or 1.5e3"
            elif not _NUMBER.fullmatch(value.strip()):
                hint = PythonOnly("; if that marks a missing value list it in ", Option("nulls"))
            elif other in value:
                hint = Message(
                    f"; if {other!r} is the decimal mark pass ", Option("decimal", other)
                )
            else:
                continue
            reason = f"column {name!r} seems to be numbers but holds {shown(value)}"
            as_text = PythonOnly(", else read it as text with ", Option("types", {name: "string"}))
            raise source.head(path).error(int(offset), Message(reason, hint, as_text))
