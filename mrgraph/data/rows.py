"""Converts between the records of a Bag and the rows of a Table."""

import functools
from collections import namedtuple
from collections.abc import Mapping
from typing import Any

from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.data.columns import Column
from mrgraph.data.python_values import to_values


@functools.cache
def row_class(names: tuple[str, ...]) -> Any:
    """Returns the named tuple class for these columns.

    Its instances are unpickled as instances of the receiving process's class for the same columns.
    """
    cls: Any = namedtuple("Row", names, rename=True)  # type: ignore[misc]
    setattr(cls, "__reduce__", lambda self: (_make_row, (names, tuple(self))))  # noqa: B010
    # A column name that is not an identifier cannot name a field, but `_asdict` preserves it.
    setattr(cls, "_asdict", lambda self: dict(zip(names, self, strict=True)))  # noqa: B010
    return cls


# Pickles stored in checkpoints name this function, so it must keep its name and its module.
def _make_row(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return tuple.__new__(row_class(names), values)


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
    if hasattr(record, "__dataclass_fields__"):
        return [getattr(record, name) for name in names]
    if (
        not isinstance(record, str | bytes)
        and hasattr(record, "__len__")
        and len(record) == len(names)
    ):
        return record
    raise TypeError(f"the columns are {list(names)}, but a record is {record!r:.80}")
