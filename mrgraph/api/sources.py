"""Collections from data in memory, and from other collections."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from mrgraph.api.bag_and_table import Bag, Table
from mrgraph.data import keys, tables
from mrgraph.ir.arrange import Concat
from mrgraph.ir.map import CastToSchema, mapped
from mrgraph.ir.node import Origin, caller_origin
from mrgraph.ir.scan import Scan
from mrgraph.ir.sources import FromLocal, FromLocalTable, LocalRecords
from mrgraph.runtime.io.sources.memory import SequenceSource, TableSource

T = TypeVar("T")
C = TypeVar("C", bound=Bag[Any] | Table)


def from_sequence(records: Iterable[T]) -> Bag[T]:
    """A Bag of records that every rank has, in the same order."""
    listed: Any = records if isinstance(records, range | np.ndarray) else list(records)
    if isinstance(records, set | frozenset):
        # A set's own order differs between processes.
        listed = [listed[row] for row in keys.sort_order([listed])]
    return Bag(Scan(origin=caller_origin("from_sequence"), source=SequenceSource(records=listed)))


def from_local(records: Iterable[T]) -> Bag[T]:
    """A Bag of each rank's own records. An iterator is read as the run goes, and only once."""
    if not isinstance(records, Iterable):
        raise TypeError(f"from_local expects an iterable, not {type(records).__name__}")
    return Bag(FromLocal(origin=caller_origin("from_local"), local=LocalRecords(records)))


def from_table(data: Any) -> Table:
    """A Table of data that every rank has: a dict of arrays, or any source of an Arrow stream."""
    return _table(data, "from_table", local=False)


def from_local_table(data: Any) -> Table:
    """A Table of each rank's own data, with the same columns and types on all.

    NumPy arrays are borrowed: a run reads what they hold at that time.
    """
    return _table(data, "from_local_table", local=True)


def _table(data: Any, verb: str, local: bool) -> Table:
    if not isinstance(data, Mapping):
        table = tables.as_arrow_table(data)
        data = dict(zip(table.column_names, table.columns, strict=True))
    if not data:
        raise ValueError(f"{verb} needs at least one column")
    data = {name: _borrow(name, values) for name, values in data.items()}
    tables.check_lengths(data)
    schema = tables.from_user({name: values[:0] for name, values in data.items()}).schema
    assert schema is not None
    origin = caller_origin(verb)
    if local:
        return Table(FromLocalTable(origin=origin, arrays=data, names=tuple(data), schema=schema))
    return Table(Scan(origin=origin, source=TableSource(arrays=data, schema=schema)))


def _borrow(name: str, values: Any) -> Any:
    """Arrays whose type is fixed stay as they are; any other column gets its type now."""
    fixed = type(values) is np.ndarray and values.ndim and values.dtype.kind in "iufb"
    if fixed or isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    return tables.from_user({name: values})[name]


def concat(collections: Sequence[C]) -> C:
    """The rows of several Bags, or of several Tables with the same columns, in that order."""
    parts: list[Any] = list(collections)
    origin = caller_origin("concat")
    if parts and all(isinstance(part, Bag) for part in parts):
        joined: Any = Bag(Concat(inputs=tuple(part._node for part in parts), origin=origin), *parts)
    elif parts and all(isinstance(part, Table) for part in parts):
        joined = _concat_tables(parts, origin)
    else:
        raise TypeError("concat takes a list of Bags, or a list of Tables")
    result: C = joined
    return result


def _concat_tables(parts: Sequence[Table], origin: Origin) -> Table:
    if all(part.schema for part in parts):
        schema = tables.common_schema([part.schema for part in parts])
        cast = CastToSchema(origin=origin, schema=schema)
        parts = [p if p.schema == schema else p._like(mapped(p._node, cast)) for p in parts]
    node = Concat(inputs=tuple(part._node for part in parts), origin=origin)
    return Table(node, *parts)._with_common_types()
