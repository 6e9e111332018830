"""The functions that build a collection from data in memory, or from other collections."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from mrgraph.api.arguments import check_callable
from mrgraph.api.bag_and_table import Bag, Table
from mrgraph.api.schemas import as_schema
from mrgraph.data import keys, nested, tables
from mrgraph.ir.arrange import Concat
from mrgraph.ir.map import ApplyItems, CastToSchema, mapped
from mrgraph.ir.node import Node, Origin, caller_origin
from mrgraph.ir.scan import Scan
from mrgraph.ir.sources import FromLocal, FromLocalTable, LocalRecords
from mrgraph.runtime.io.sources.memory import SequenceSource, TableSource

T = TypeVar("T")
C = TypeVar("C", bound=Bag[Any] | Table)


def from_sequence(records: Iterable[T]) -> Bag[T]:
    """Returns a Bag of `records`. Every rank must pass the same records in the same order."""
    return _bag_of(records, "from_sequence")


def _bag_of(records: Iterable[T], verb: str) -> Bag[T]:
    sequence: Any = records if isinstance(records, range | np.ndarray) else list(records)
    if isinstance(records, set | frozenset):
        # A set's iteration order differs between processes, so its records are sorted.
        sequence = [sequence[row] for row in keys.sort_order([sequence])]
    return Bag(Scan(origin=caller_origin(verb), source=SequenceSource(records=sequence)))


def from_map(
    fn: Callable[..., Any], items: Iterable[Any] | Bag[Any], *, schema: Any = None
) -> Table:
    """Returns a Table of the batches that `fn(item)` returns or yields, for each item in turn.

    A batch is a dict of arrays, an Arrow table, a DataFrame or a structured array. `schema`
    declares its columns. `items` is a Bag, or is the same on every rank. If `fn` has a parameter
    `columns` without a default, it gets the names of the declared columns that the job needs.
    """
    check_callable("from_map", fn)
    if isinstance(items, str | bytes | os.PathLike) or not isinstance(items, Iterable):
        raise TypeError(f"from_map expects a list of items, not {items!r:.80}")
    schema, takes_columns = as_schema(schema), _requires_columns(fn)
    if takes_columns and schema is None:
        raise TypeError("from_map needs schema= to give its function the argument `columns`")
    bag = items if isinstance(items, Bag) else _bag_of(items, "from_map")
    origin = caller_origin("from_map")
    step = ApplyItems(origin=origin, fn=fn, schema=schema, takes_columns=takes_columns)
    return Table(mapped(bag._node, step), bag)


def _requires_columns(fn: Callable[..., Any]) -> bool:
    try:
        later = list(inspect.signature(fn).parameters.values())[1:]
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return False
    named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return any(p.name == "columns" and p.default is p.empty and p.kind in named for p in later)


def from_local(records: Iterable[T]) -> Bag[T]:
    """Returns a Bag of the records that each rank passes, which may differ between ranks.

    An iterator is consumed lazily during the run, so only one run can read it.
    """
    if not isinstance(records, Iterable):
        raise TypeError(f"from_local expects an iterable, not {type(records).__name__}")
    return Bag(FromLocal(origin=caller_origin("from_local"), local=LocalRecords(records)))


def from_table(data: Any) -> Table:
    """Returns a Table of `data`. Every rank must pass the same data.

    `data` is a dict of arrays, or any object that provides an Arrow stream.
    """
    return _build_table(data, "from_table", local=False)


def from_local_table(data: Any) -> Table:
    """Returns a Table of the rows that each rank passes, which may differ between ranks.

    The columns and their types must be the same on all ranks, except that a list of only None, or
    an empty list, takes the type that other ranks have, and that categories may differ. Numeric and
    boolean NumPy arrays are not copied, so a run reads the values that they hold at that time.
    """
    return _build_table(data, "from_local_table", local=True)


def _build_table(data: Any, verb: str, local: bool) -> Table:
    if not isinstance(data, Mapping):
        table = tables.as_arrow_table(data)
        data = dict(zip(table.column_names, table.columns, strict=True))
    if not data:
        raise ValueError(f"{verb} needs at least one column")
    data = {name: _typed_column(name, values) for name, values in data.items()}
    tables.check_lengths(data)
    schema = tables.from_user({name: values[:0] for name, values in data.items()}).schema
    assert schema is not None
    origin = caller_origin(verb)
    if local:
        return Table(FromLocalTable(origin=origin, arrays=data, names=tuple(data), schema=schema))
    return Table(Scan(origin=origin, source=TableSource(arrays=data, schema=schema)))


def _typed_column(name: str, values: Any) -> Any:
    """Returns a numeric NumPy array or an Arrow array as it is, and converts any other column.

    Converting a column here fixes its type when the graph is built.
    """
    has_fixed_type = type(values) is np.ndarray and values.ndim and values.dtype.kind in "iufb"
    if has_fixed_type or (isinstance(values, pa.Array | pa.ChunkedArray) and _is_uniform(values)):
        return values
    return tables.from_user({name: values})[name]


def _is_uniform(column: pa.Array | pa.ChunkedArray) -> bool:
    """Returns whether any slices of the column can be joined, and then have one type when decoded.

    Arrow cannot join runs of an extension type. It cannot always unify dictionaries, and would lose
    the order of ordered ones.
    """
    has_dictionary = nested.contains(column.type, pa.types.is_dictionary)
    if nested.contains(column.type, pa.types.is_run_end_encoded):
        return not (has_dictionary or nested.contains(column.type, nested.is_extension))
    if isinstance(column, pa.Array) or not has_dictionary:
        return True
    dictionaries = [
        [array.dictionary for array in nested.find(chunk, pa.types.is_dictionary)]
        for chunk in column.chunks
    ]
    return all(found == dictionaries[0] for found in dictionaries)


def concat(collections: Sequence[C]) -> C:
    """Concatenates several Bags, or several Tables with the same columns, in the given order."""
    parts: list[Any] = list(collections)
    origin = caller_origin("concat")
    if parts and all(isinstance(part, Bag) for part in parts):
        concatenated: Any = Bag(
            Concat(inputs=tuple(part._node for part in parts), origin=origin), *parts
        )
    elif parts and all(isinstance(part, Table) for part in parts):
        concatenated = _concat_tables(parts, origin)
    else:
        raise TypeError("concat takes a list of Bags, or a list of Tables")
    result: C = concatenated
    return result


def _concat_tables(parts: Sequence[Table], origin: Origin) -> Table:
    """Concatenates Tables, first casting them to a common schema if all the schemas are known."""
    if all(part._schema for part in parts):
        schema = tables.common_schema([part._schema for part in parts])
        cast = CastToSchema(origin=origin, schema=schema)
        # The null types of a local Table may differ between ranks, but the graph must not.
        parts = [
            p._like(mapped(p._node, cast)) if p._schema != schema or _is_local(p._node) else p
            for p in parts
        ]
    node = Concat(inputs=tuple(part._node for part in parts), origin=origin)
    return Table(node, *parts)._with_common_types()


def _is_local(node: Node) -> bool:
    """Returns whether the node is `from_local_table`, or has no other source."""
    while len(node.inputs) == 1:
        node = node.inputs[0]
    return isinstance(node, FromLocalTable)
