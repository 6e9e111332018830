"""Tells a runner how to read a batch's columns into the words of a record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, tuple_classes
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.data.columns import Column, Rows
from mrgraph.data.python_values import to_values
from mrgraph.functions.values import present_rows
from mrgraph.lowering.python import value_types as types
from mrgraph.lowering.python.programs import Program
from mrgraph.lowering.python.value_types import Type

_ARROW_TYPES: dict[int, Type] = {
    **{
        pa.type_for_alias(name).id: types.INT for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4")
    },
    pa.float32().id: types.FLOAT,
    pa.float64().id: types.FLOAT,
    pa.bool_().id: types.BOOL,
    pa.string().id: types.STR,
    pa.binary().id: types.BYTES,
}


class Leaf(NamedTuple):
    """One column, and the type and position of its words.

    If it has a `tag_offset`, that word is set to `value_tag` or `null_tag` for each row.
    """

    column: Column
    type: int
    offset: int
    tag_offset: int = -1
    value_tag: int = 0
    null_tag: int = 0


class Records(NamedTuple):
    """Tuples or rows, as a column for each of their items."""

    cls: type
    items: Sequence["Source"]
    # For the rows of a Table, the names of the columns.
    names: Sequence[str] = ()


Source = Records | Any


def source_of(batch: Batch, is_table: bool) -> Source:
    if is_table:
        names = tuple(batch.columns)
        return Records(tuple_classes.row_class(names), list(batch.columns.values()), names)
    return batch[ITEM] if ITEM in batch.columns else Records(tuple, [batch[KEY], batch[VALUE]])


def objects_of(source: Source, name: str | None = None) -> list[Any]:
    """Returns the values as the interpreter would get them."""
    if not isinstance(source, Records):
        return columns.to_list(source) if name is None else to_values(name, source)
    names: Sequence[str | None] = source.names or [None] * len(source.items)
    return columns.zipped(list(map(objects_of, source.items, names)), source.cls)


def sample_rows(all_columns: Sequence[Column], count: int) -> Rows:
    """Returns evenly spaced rows, and a null and a value of each column that has both."""
    waiting, length = list(all_columns), len(all_columns[0])
    rows = np.linspace(0, length - 1, min(count, length)).tolist()
    for column in waiting:
        if columns.holds_tuples(column):
            waiting += columns.tuple_items(column)
        elif not isinstance(column, list) and 0 < column.null_count < length:
            is_present = present_rows(column)
            rows += [is_present.argmax(), is_present.argmin()]
    return np.array(rows, np.uint32)


class Reading:
    """The leaves of one batch, and the words of its records that are the same in every row."""

    def __init__(self, program: Program, source: Source) -> None:
        self._program = program
        self.leaves: list[Leaf] = []
        self.record = np.zeros(len(program.input_type.parts), np.uint64)
        # This is false if a column's Arrow type shows that some of its rows will fall back.
        self.fits = True
        self._add(source, program.input_type, 0, None)

    def _add(self, source: Source, type: Type, offset: int, name: str | None) -> None:
        width = len(type.parts)
        if width and self._program.used_words.isdisjoint(range(offset, offset + width)) and name:
            return
        if not isinstance(source, Records) and columns.holds_tuples(source):
            source = Records(columns.tuple_class(source), columns.tuple_items(source))
        if isinstance(source, Records):
            key: Any = source.cls, len(source.items), None
        else:
            native = None if isinstance(source, list) else _ARROW_TYPES.get(source.type.id)
            key = native and native.key
        keys = [alternative.key for alternative in type.alternatives]
        if key not in keys:
            self.fits &= not key or (
                not isinstance(source, Records)
                and source.null_count == len(source)
                and types.NONE.key in keys
            )
            self.leaves.append(
                Leaf(objects_of(source, name), self._program.type_numbers[type], offset)
            )
            return
        tag, start = keys.index(key), offset
        chosen = type.alternatives[tag]
        if isinstance(type, types.Union):
            self.record[offset] = tag
            start += 1 + sum(len(earlier.parts) for earlier in type.alternatives[:tag])
        if isinstance(source, Records):
            for number, (item, item_type) in enumerate(
                zip(source.items, chosen.children, strict=True)
            ):
                self._add(item, item_type, start, source.names[number] if source.names else None)
                start += len(item_type.parts)
            return
        if name and chosen is types.STR:
            _check_text(name, source)
        leaf = Leaf(source, self._program.type_numbers[chosen], start)
        if source.null_count and types.NONE.key in keys:
            leaf = leaf._replace(
                tag_offset=offset, value_tag=tag, null_tag=keys.index(types.NONE.key)
            )
        self.fits &= not source.null_count or leaf.tag_offset >= 0
        self.leaves.append(leaf)


def _check_text(name: str, column: pa.Array) -> None:
    """A Table's text may come from a file that is not UTF-8. Converting it then raises."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        to_values(name, column)
