"""Converts between a Table's batches and users' NumPy arrays, lists and Arrow tables.

A vector column has a fixed-size list type in Arrow, and is a multi-dimensional array in NumPy.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.data.batch import Batch


def to_user(batch: Batch, format: str) -> Any:
    """Returns a batch in the form that a user's function receives: `"arrow"` or `"numpy"`."""
    if format == "arrow":
        return batch.to_arrow()
    return {name: to_numpy(name, column) for name, column in batch.columns.items()}


def to_numpy(name: str, array: pa.Array) -> NDArray[Any]:
    """Converts a column to a read-only NumPy array.

    A vector column becomes two-dimensional, and a null float becomes NaN. Nulls in an integer or
    vector column raise ValueError.
    """
    type = array.type
    if array.null_count and (pa.types.is_integer(type) or pa.types.is_fixed_size_list(type)):
        raise ValueError(
            f"column {name!r} has nulls, which a NumPy array of {type} cannot hold:"
            " use fill_null, filter them out, or pass format='arrow'"
        )
    if pa.types.is_fixed_size_list(type):
        width = type.list_size
        flat = to_numpy(name, array.values.slice(array.offset * width, len(array) * width))
        return flat.reshape(len(array), width, *flat.shape[1:])
    if not array.null_count and (pa.types.is_integer(type) or pa.types.is_floating(type)):
        return columns.numpy_view(array)
    values: NDArray[Any]
    if pa.types.is_string(type) or pa.types.is_binary(type):
        values = np.empty(len(array), object)
        values[:] = columns.to_list(array)
    else:
        values = array.to_numpy(zero_copy_only=False)
    values.flags.writeable = False
    return values


def to_array(values: Any, target_type: pa.DataType | None = None) -> pa.Array:
    """Converts a user's column to an Arrow array, of `target_type` if that is given.

    NumPy data is copied, because its owner may modify it later.
    """
    if isinstance(values, pa.ChunkedArray):
        array = values.combine_chunks()
    elif isinstance(values, pa.Array):
        array = values
    elif type(values) is np.ndarray and values.ndim > 1:
        flat = to_array(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        vector_type = pa.list_(flat.type, values.shape[1])
        array = pa.Array.from_buffers(vector_type, len(values), [None], 0, children=[flat])
    elif type(values) is np.ndarray and values.dtype.kind in "iuf":
        array = columns.from_numbers(values.astype(values.dtype.newbyteorder("="), order="C"))
    elif type(values) is np.ndarray and values.dtype.kind == "b":
        array = columns.from_buffers(pa.bool_(), len(values), np.packbits(values, None, "little"))
    elif isinstance(values, list | tuple | range) or getattr(values, "dtype", None) == np.object_:
        array = _from_objects(list(values), target_type)
    else:
        array = pa.array(values.copy() if isinstance(values, np.ndarray) else values)
    return array if target_type is None or array.type == target_type else array.cast(target_type)


def _from_objects(values: list[Any], target_type: pa.DataType | None) -> pa.Array:
    if values and all(type(v) is np.ndarray and v.shape == values[0].shape for v in values):
        return to_array(np.stack(values))
    packed = columns.pack(values)
    if not isinstance(packed, list):
        return packed
    # Given an integer type, `pa.array` would truncate 2.5 to 2. The caller's cast raises instead.
    must_cast = (
        target_type is not None
        and pa.types.is_integer(target_type)
        and float in set(map(type, values))
    )
    return pa.array(values, None if must_cast else target_type)


def from_user(data: Any, schema: pa.Schema | None = None) -> Batch:
    """Converts the result of a user's function to one batch, which has `schema` if given."""
    if not isinstance(data, Mapping):
        table = as_arrow_table(data)
        data = dict(zip(table.column_names, table.columns, strict=True))
    if schema is not None and set(data) != set(schema.names):
        raise TypeError(f"the schema has the columns {schema.names}, but got {list(data)}")
    arrays = {}
    for name in data if schema is None else schema.names:
        if not isinstance(name, str):
            raise TypeError(f"column names must be strings, but one is {name!r}")
        values = data[name]
        if isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0:
            values = [values[()] if isinstance(values, np.ndarray) else values]
        elif not hasattr(values, "__len__"):
            values = [values]
        try:
            arrays[name] = to_array(values, None if schema is None else schema.field(name).type)
        except (pa.ArrowException, OverflowError) as error:
            raise TypeError(f"column {name!r}: {error}") from None
    check_lengths(arrays)
    return Batch.from_arrow(Batch(arrays).to_arrow())


def as_arrow_table(data: Any) -> pa.Table:
    """Reads any object that exports an Arrow stream, and checks that its column names differ."""
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"expected a dict of arrays or an Arrow table, not {type(data).__name__}")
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


def describe(schema: pa.Schema) -> str:
    """Formats a schema as `name: type, ...` for messages."""
    return ", ".join(f"{field.name}: {field.type}" for field in schema)


def conform(batch: Batch, schema: pa.Schema) -> Batch:
    """Returns the batch with the schema's column order and types. A lossy cast raises."""
    return Batch({field.name: to_array(batch[field.name], field.type) for field in schema})


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Returns a schema that can hold the values of all the schemas.

    For example, an integer column and a float column unify to a float column.
    """
    for schema in schemas:
        if set(schema.names) != set(schemas[0].names):
            check_same_columns(schemas[0], schema)
    return pa.unify_schemas(list(schemas), promote_options="permissive")


def to_table(batches: Sequence[Batch], schema: pa.Schema) -> pa.Table:
    """Joins batches into the Arrow table that a user gets. `schema` is used if there are none."""
    non_empty = [batch for batch in batches if batch.rows] or batches[:1] or [Batch.empty(schema)]
    return pa.Table.from_batches([batch.to_arrow() for batch in non_empty])
