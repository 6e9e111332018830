"""Converts between a Table's batches and users' NumPy arrays, lists and Arrow tables.

A vector column has a fixed-size list type in Arrow, and is a multi-dimensional array in NumPy.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import arrays, categories, promotion, tracked
from mrgraph.data.arrays import to_numpy as to_numpy
from mrgraph.data.batch import Batch


def to_user(batch: Batch, format: str) -> Any:
    """Returns a batch in the form that a user's function receives: `"arrow"` or `"numpy"`."""
    if format == "arrow":
        return to_arrow(batch)
    return {name: tracked.to_numpy(name, column) for name, column in batch.columns.items()}


def to_arrow(batch: Batch) -> pa.RecordBatch:
    """Returns a batch as users and other programs get it, with ordered dictionaries."""
    encoded = list(map(categories.to_dictionaries, batch.columns.values()))
    return pa.RecordBatch.from_arrays(encoded, list(batch.columns))


def user_schema(schema: pa.Schema) -> pa.Schema:
    """Returns the schema that `to_arrow` gives for batches of this one."""
    has_categories = any(map(categories.are_in, schema.types))
    return to_arrow(Batch.empty(schema)).schema if has_categories else schema


def to_array(values: Any, target_type: pa.DataType | None = None) -> pa.Array:
    """Converts a user's column to a batch's, of `target_type` if that is given.

    NumPy data is copied, because its owner may modify it later.
    """
    if type(values) is tracked.TrackedArray:
        array = tracked.to_arrow(values)
    else:
        array = arrays.to_arrow(values, target_type)
    return array if target_type is None else promotion.cast(array, target_type)


def _named_array(name: str, values: Any, target_type: pa.DataType | None) -> pa.Array:
    """Calls `to_array`, and names the column in its errors."""
    try:
        return to_array(values, target_type)
    except MemoryError:
        raise
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        found = f" of {values.type}" if isinstance(values, pa.Array | pa.ChunkedArray) else ""
        wanted = "" if target_type is None else f" cannot be {target_type}"
        raise TypeError(f"column {name!r}{found}{wanted}: {error}") from None


def from_user(data: Any, schema: pa.Schema | None = None) -> Batch:
    """Converts the result of a user's function to one batch, which has `schema` if given."""
    if not isinstance(data, Mapping):
        table = as_arrow_table(data)
        data = dict(zip(table.column_names, table.columns, strict=True))
    if schema is not None and set(data) != set(schema.names):
        raise TypeError(f"the schema has the columns {schema.names}, but got {list(data)}")
    converted = {}
    for name in data if schema is None else schema.names:
        if not isinstance(name, str):
            raise TypeError(f"column names must be strings, but one is {name!r}")
        values = data[name]
        if isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0:
            values = [values[()] if isinstance(values, np.ndarray) else values]
        elif not hasattr(values, "__len__"):
            values = [values]
        target_type = None if schema is None else schema.field(name).type
        converted[name] = _named_array(name, values, target_type)
    check_lengths(converted)
    return Batch(converted)


def as_arrow_table(data: Any) -> pa.Table:
    """Reads any object that exports an Arrow stream, and checks that its column names differ."""
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"expected a dict of arrays or an Arrow table, not {type(data).__name__}")
    if isinstance(data, pa.Table | pa.RecordBatch):
        # A stream would lose the extension types that are not registered.
        table = data if isinstance(data, pa.Table) else pa.Table.from_batches([data])
    else:
        table = pa.RecordBatchReader.from_stream(data).read_all()
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"column names must differ, but they are {table.column_names}")
    return table


def check_lengths(named: Mapping[str, Any]) -> None:
    lengths = {name: len(values) for name, values in named.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"columns must have the same length, but have {lengths}")


def check_same_columns(first: pa.Schema, later: pa.Schema) -> None:
    if first != later:
        raise TypeError(
            f"one batch has the columns ({describe(first)}) and another ({describe(later)}):"
            " give all batches the same columns and types, or pass schema="
        )


def filled_schema(first: pa.Schema, later: pa.Schema) -> pa.Schema:
    """Fills in each schema's null types from the other. Raises if they differ in any other way."""
    types = list(map(promotion.filled, first.types, later.types))
    if first.names != later.names or any(type is None for type in types):
        check_same_columns(first, later)
    return pa.schema(zip(first.names, types, strict=True))


def without_ascending_categories(batch: Batch, kept: Sequence[pa.DataType]) -> Batch:
    """Gives plain values, which have the same order, for ascending categories not among `kept`.

    A library infers such categories from the values, so they would differ between batches.
    """
    plain = {
        name: column.storage
        for name, column in batch.columns.items()
        if isinstance(column, pa.ExtensionArray)
        and categories.is_categories(column.type)
        and column.type.is_ascending
        and column.type not in kept
    }
    return Batch(batch.columns | plain, batch.rows) if plain else batch


def describe(schema: pa.Schema) -> str:
    """Formats a schema as `name: type, ...` for messages."""
    return ", ".join(f"{field.name}: {field.type}" for field in schema)


def conform(batch: Batch, schema: pa.Schema) -> Batch:
    """Returns the batch with the schema's column order and types. A lossy cast raises."""
    return Batch({f.name: _conformed(f.name, batch[f.name], f.type) for f in schema})


def _conformed(name: str, column: pa.Array, type: pa.DataType) -> pa.Array:
    # A rank that built its graph without values may have a null type where the run has found one.
    if column.type == type or promotion.filled(type, column.type) == column.type:
        return column
    return _named_array(name, column, type)


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Returns a schema that can hold the values of all the schemas.

    For example, an integer column and a float column unify to a float column.
    """
    for schema in schemas:
        if set(schema.names) != set(schemas[0].names):
            check_same_columns(schemas[0], schema)
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    return pa.schema(
        (name, promotion.common_type(name, [schema.field(name).type for schema in schemas]))
        for name in schemas[0].names
    )


def to_table(batches: Sequence[Batch], schema: pa.Schema) -> pa.Table:
    """Joins batches into the Arrow table that a user gets. `schema` is used if there are none."""
    non_empty = [batch for batch in batches if batch.rows] or batches[:1] or [Batch.empty(schema)]
    return pa.Table.from_batches(list(map(to_arrow, non_empty)))
