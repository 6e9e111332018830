"""Emits `str`, `format`, f-strings, `%` and `str.format`. CPython does the unusual formats."""

import operator
import re
import string
from collections.abc import Sequence

from mrgraph.lowering.python import texts
from mrgraph.lowering.python.arithmetic import kind_of, to_float
from mrgraph.lowering.python.builder import UNKNOWN
from mrgraph.lowering.python.emitter import Emitter, Keywords
from mrgraph.lowering.python.handlers import ask_python
from mrgraph.lowering.python.value_types import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    STR,
    Sequence as SequenceType,
    Tuple,
    Union,
    Value,
)

_SPEC = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>^]))?(?P<sign>[-+ ])?(?P<zero>0)?(?P<width>[1-9][0-9]{0,3})?"
    r"(?P<comma>,)?(?:\.(?P<precision>[0-9]{1,2}))?(?P<type>[dxXobfs])?",
    re.DOTALL,
)
_PERCENT = re.compile(r"%(%|(?:0?[1-9][0-9]{0,3})?(?:[dsx]|(?:\.[0-9]{1,2})?f))")
_ALIGNMENTS = {"<": 0, ">": 1, "^": 3}


def to_str(e: Emitter, value: Value) -> Value:
    def convert(value: Value) -> Value:
        if value.type is STR:
            return value
        if value.type is NONE:
            return e.constant("None")
        if value.type is BOOL:
            return e.choose(value.operand, lambda: e.constant("True"), lambda: e.constant("False"))
        if kind_of(value) == "i" or value.type is FLOAT:
            name = "float_to_text" if value.type is FLOAT else "int_to_text"
            return Value(STR, e.call(name, value.operand))
        return e.call_python(str, STR, value)

    return e.dispatch(value, convert)


def to_repr(e: Emitter, value: Value) -> Value:
    is_like_str = value.type in (INT, FLOAT, BOOL, NONE)
    return to_str(e, value) if is_like_str else e.call_python(repr, STR, value)


def converted(e: Emitter, value: Value, conversion: str | None) -> Value:
    """Applies a field's `!s`, `!r` or `!a`, if it has one."""
    if conversion == "a":
        return e.call_python(ascii, STR, value)
    return {"s": to_str, "r": to_repr}[conversion](e, value) if conversion else value


def formatted(e: Emitter, value: Value, spec: Value | None = None) -> Value:
    spec = spec or e.constant("")
    text = e.specialize(spec)
    match = _SPEC.fullmatch(text) if isinstance(text, str) else None

    def emit(value: Value) -> Value:
        if text == "" and value.type in (STR, INT, FLOAT, BOOL, NONE):
            return to_str(e, value)
        native = _formatted_natively(e, value, match) if match else None
        return native or e.call_python(format, STR, value, spec)

    return e.dispatch(value, emit)


def _formatted_natively(e: Emitter, value: Value, spec: re.Match[str]) -> Value | None:
    kind, width, align = spec["type"], int(spec["width"] or 0), spec["align"]
    zero, comma, precision = bool(spec["zero"]), spec["comma"], spec["precision"]
    fill = e.literal(spec["fill"] or " ")
    if not fill or (zero and (align or comma)):
        return None
    layout = ord(spec["sign"] or "-"), 0 if align else width, int(zero)
    if (
        value.type is STR
        and kind in (None, "s")
        and not (spec["sign"] or zero or comma or precision)
    ):
        align = align or "<"
    elif value.type in (INT, FLOAT) and kind == "f" and not comma:
        value = Value(STR, e.call("format_fixed", to_float(e, value), int(precision or 6), *layout))
    elif value.type is INT and not precision and (kind or "d") in ("d" if comma else "dxXob"):
        grouping = ord(comma or "\0")
        value = Value(STR, e.call("format_int", value.operand, ord(kind or "d"), *layout, grouping))
    else:
        return None
    if not align or not width:
        return value
    return Value(STR, e.call("text_pad", *value.parts, width, *fill.parts, _ALIGNMENTS[align]))


def percent(e: Emitter, template: Value, arguments: Value) -> Value:
    """Emits `template % arguments`."""
    text = e.specialize(template)
    values = arguments.items if isinstance(arguments.type, Tuple) else [arguments]
    pieces = _PERCENT.split(text) if isinstance(text, str) else ["%"]
    specs = [spec for spec in pieces[1::2] if spec != "%"]
    if (
        "%" in "".join(pieces[::2])
        or len(specs) != len(values)
        or isinstance(arguments.type, SequenceType | Union)
        or not all(map(_fits_percent, specs, values))
    ):
        return e.call_python(operator.mod, template.type, template, arguments)
    output, remaining = [e.constant(pieces[0])], iter(values)
    for spec, following in zip(pieces[1::2], pieces[2::2], strict=True):
        if spec == "%":
            output.append(e.constant("%"))
        elif spec[-1] == "s":
            output.append(
                formatted(e, to_str(e, next(remaining)), e.constant(">" + spec.lstrip("0")))
            )
        else:
            output.append(formatted(e, next(remaining), e.constant(spec)))
        output.append(e.constant(following))
    return texts.concatenated(e, output)


def _fits_percent(spec: str, value: Value) -> bool:
    return spec[-1] == "s" or value.type is INT or (spec[-1], value.type) == ("f", FLOAT)


def format_method(e: Emitter, template: Value, /, *values: Value, **keywords: Value) -> Value:
    """Emits `template.format(...)`."""
    text = e.specialize(template)
    fields = None if text is UNKNOWN else _fields(text, values, keywords)
    if fields is None:
        return ask_python(e, str.format, STR, template, *values, **keywords)
    output = []
    for literal, value, spec, conversion in fields:
        output.append(e.constant(literal))
        if value:
            output.append(formatted(e, converted(e, value, conversion), e.constant(spec)))
    return texts.concatenated(e, output)


def _fields(
    text: str, values: Sequence[Value], keywords: Keywords
) -> list[tuple[str, Value | None, str | None, str | None]] | None:
    """Parses a template whose fields are plain names or positions, or else returns None."""
    try:
        fields = list(string.Formatter().parse(text))
    except ValueError:
        return None
    names = [name for _, name, _, _ in fields if name is not None]
    if "" in names and any(name.isdigit() for name in names):
        return None
    by_name = {str(position): value for position, value in enumerate(values)}
    by_name |= {name: value for name, value in keywords.items() if name.isidentifier()}
    parsed, position = [], 0
    for literal, name, spec, conversion in fields:
        value = by_name.get(name or str(position)) if name is not None else None
        position += name == ""
        if (
            (name is not None and not value)
            or "{" in (spec or "")
            or (conversion or "s") not in "sra"
        ):
            return None
        parsed.append((literal, value, spec, conversion))
    return parsed
