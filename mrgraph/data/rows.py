"""Converts between the records of a Bag and the rows of a Table."""

import functools
from collections.abc import Mapping
from typing import Any

from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.data.columns import Column
from mrgraph.data.python_values import to_values
from mrgraph.data.tuple_classes import _make_row as _make_row, row_class


def named_tuples(batch: Batch) -> list[Any]:
    """Returns the rows of a Table's batch as named tuples."""
    make_row = functools.partial(tuple.__new__, row_class(tuple(batch.columns)))
    values = (to_values(name, column) for name, column in batch.columns.items())
    return list(map(make_row, zip(*values, strict=True)))


def fields(batch: Batch, names: tuple[str, ...]) -> dict[str, Column]:
    """Splits the records of a Bag's batch into the named columns."""
    if KEY in batch.columns and len(names) == 2:
        return {names[0]: batch[KEY], names[1]: batch[VALUE]}
    if ITEM in batch.columns and len(names) == 1 and not isinstance(batch[ITEM], list):
        return {names[0]: batch[ITEM]}
    rows = [_field_values(record, names) for record in batch.records()]
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _field_values(record: Any, names: tuple[str, ...]) -> Any:
    """Returns a record's value for each of the named columns."""
    if isinstance(record, tuple) and len(record) == len(names):
        return record
    if isinstance(record, Mapping):
        return [record.get(name) for name in names]
    if len(names) == 1:
        return (record,)
    if hasattr(record, "__dataclass_fields__") or set(names) <= set(getattr(record, "_fields", ())):
        return [getattr(record, name) for name in names]
    if (
        not isinstance(record, str | bytes)
        and hasattr(record, "__len__")
        and len(record) == len(names)
    ):
        return record
    raise TypeError(f"the columns are {list(names)}, but a record is {record!r:.80}")
