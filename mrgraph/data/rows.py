"""Between a Bag's records and a Table's rows."""

import functools
from collections import namedtuple
from collections.abc import Mapping
from typing import Any

from mrgraph.data import columns
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.data.columns import Column


@functools.cache
def _row_class(names: tuple[str, ...]) -> Any:
    """A named tuple that is the same class again after a trip to another rank."""
    row: Any = namedtuple("Row", names, rename=True)  # type: ignore[misc]
    setattr(row, "__reduce__", lambda self: (_make_row, (names, tuple(self))))  # noqa: B010
    # A name that is no identifier cannot be a field's, but a dict can keep it.
    setattr(row, "_asdict", lambda self: dict(zip(names, self, strict=True)))  # noqa: B010
    return row


def _make_row(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return tuple.__new__(_row_class(names), values)


def named_tuples(batch: Batch) -> list[Any]:
    make = functools.partial(tuple.__new__, _row_class(tuple(batch.columns)))
    return list(map(make, zip(*map(columns.to_list, batch.columns.values()), strict=True)))


def fields(batch: Batch, names: tuple[str, ...]) -> dict[str, Column]:
    """A Bag's records, cut into the named columns."""
    if KEY in batch.columns and len(names) == 2:
        return {names[0]: batch[KEY], names[1]: batch[VALUE]}
    if ITEM in batch.columns and len(names) == 1 and not isinstance(batch[ITEM], list):
        return {names[0]: batch[ITEM]}
    rows = [_cut(record, names) for record in batch.records()]
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _cut(record: Any, names: tuple[str, ...]) -> Any:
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
