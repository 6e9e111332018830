"""Emits the output of a chain as columns: of words, of text, or of Python objects."""

from __future__ import annotations

from typing import NamedTuple

from mrgraph.data import tuple_classes
from mrgraph.lowering.python.builder import COLUMNS, ROW_LIMIT, ROWS
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.texts import size_of
from mrgraph.lowering.python.value_types import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    NONE,
    STR,
    Tuple,
    Type,
    Union,
    Value,
)

# The words of `ColumnBuffers` in `kernels/jit_context.hpp`, and its `short_text`.
_VALUES, _BYTES, _ROOM, _BUFFER_WORDS = range(4)
_SHORT_TEXT = 32
_SCALARS: dict[Type, str] = {
    INT: "int",
    FLOAT: "float",
    STR: "str",
    BYTES: "bytes",
    BOOL: "bool",
    NONE: "none",
}


class Shape(NamedTuple):
    """How values lie in columns. The kind is that of a scalar, or "object", "tuple" or "choice".

    A choice's own column says which of its children holds each value.
    """

    kind: str
    column: int
    children: tuple[Shape, ...] = ()
    cls: type = tuple


def _is_flat(type: Type, splits_tuples: bool) -> bool:
    if isinstance(type, Union) or (
        isinstance(type, Tuple) and splits_tuples and tuple_classes.name_of(type.cls)
    ):
        return bool(type.children) and all(
            _is_flat(child, splits_tuples) for child in type.children
        )
    return type in _SCALARS


def shape_of(type: Type, splits_tuples: bool, columns: list[str]) -> Shape:
    """Returns a type's shape, and appends the kind of each of its `OutputColumn`s."""
    column = len(columns)
    if not _is_flat(type, splits_tuples):
        columns.append("o")
        return Shape("object", column)
    if type in _SCALARS:
        columns += {0: "", 1: "w", 2: "t"}[len(type.parts)]
        return Shape(_SCALARS[type], column)
    columns += "w" if isinstance(type, Union) else ""
    children = tuple(shape_of(child, splits_tuples, columns) for child in type.children)
    if isinstance(type, Union):
        return Shape("choice", column, children)
    return Shape("tuple", column, children, type.cls)


def emit_row(e: Emitter, values: list[Value], shapes: list[Shape]) -> None:
    row = e.load_word("%context", ROWS)
    for value, shape in zip(values, shapes, strict=True):
        _write(e, value, shape, row, "true")
    rows = e.op(f"add i64 {row}, 1")
    e.store_word(rows, "%context", ROWS)

    def pause() -> None:
        e.call("output_full")

    has_room = e.compare("slt", rows, e.load_word("%context", ROW_LIMIT))
    e.choose(has_room, lambda: None, pause, is_likely=True)


def _write(e: Emitter, value: Value, shape: Shape, row: str, is_chosen: str) -> None:
    """Writes a value. An alternative that is not chosen still fills its row, with anything."""
    if shape.kind == "object":
        e.check_boxable(value.type)
        e.call("output_object", shape.column, e.types.number(value.type), e.spill([value]))
    elif shape.kind in ("str", "bytes"):
        parts = zip(value.type.parts, value.parts, e.constant("").parts, strict=True)
        _write_text(e, Value(STR, tuple(e.select(is_chosen, *p) for p in parts)), shape.column, row)
    elif shape.kind not in ("none", "tuple"):
        e.store_word(value.operand, _buffer(e, shape.column, _VALUES), row, value.type.parts[0])
    for number, child in enumerate(shape.children):
        holds = e.compare("eq", value.operand, number) if shape.kind == "choice" else "true"
        _write(e, value.items[number], child, row, e.select(is_chosen, "i1", holds, "false"))


def _buffer(e: Emitter, column: int, field: int) -> str:
    columns = e.load_word("%context", COLUMNS, "ptr")
    return e.load_word(columns, _BUFFER_WORDS * column + field, "i64" if field == _ROOM else "ptr")


def _write_text(e: Emitter, text: Value, column: int, row: str) -> None:
    offset = e.op(f"getelementptr i32, ptr {_buffer(e, column, _VALUES)}, i64 {row}")
    start, size = e.op(f"zext i32 {e.op(f'load i32, ptr {offset}')} to i64"), size_of(e, text)
    end = e.op(f"add i64 {start}, {size}")

    def copy() -> None:
        vector = e.op(f"load <{_SHORT_TEXT} x i8>, ptr {text.operand}, align 1")
        target = e.op(f"getelementptr i8, ptr {_buffer(e, column, _BYTES)}, i64 {start}")
        e.do(f"store <{_SHORT_TEXT} x i8> {vector}, ptr {target}, align 1")
        following = e.op(f"getelementptr i32, ptr {offset}, i64 1")
        e.do(f"store i32 {e.op(f'trunc i64 {end} to i32')}, ptr {following}")

    def append() -> None:
        e.call("output_text", column, *text.parts)

    has_room = e.compare("sle", end, _buffer(e, column, _ROOM))
    is_short = e.compare("ule", size, _SHORT_TEXT)
    e.choose(e.op(f"and i1 {is_short}, {has_room}"), copy, append, is_likely=True)
