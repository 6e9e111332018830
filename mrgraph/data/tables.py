"""Between a Table's batches and the forms that users hold: NumPy arrays, lists, Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.data.batch import Batch


def to_user(batch: Batch, format: str) -> Any:
    """A batch as a user's function gets it."""
    if format == "arrow":
        return batch.to_arrow()
    return {name: to_numpy(name, column) for name, column in batch.columns.items()}


def to_numpy(name: str, array: pa.Array) -> NDArray[Any]:
    """Read-only. A vector column is two-dimensional, and a null float is NaN."""
    kind = array.type
    if array.null_count and (pa.types.is_integer(kind) or pa.types.is_fixed_size_list(kind)):
        raise ValueError(
            f"column {name!r} has nulls, which a NumPy array of {kind} cannot hold:"
            " use fill_null, filter them out, or pass format='arrow'"
        )
    if pa.types.is_fixed_size_list(kind):
        width = kind.list_size
        flat = to_numpy(name, array.values.slice(array.offset * width, len(array) * width))
        return flat.reshape(len(array), width, *flat.shape[1:])
    if not array.null_count and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return columns.numbers_of(array)
    values: NDArray[Any]
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        values = np.empty(len(array), object)
        values[:] = columns.to_list(array)
    else:
        values = array.to_numpy(zero_copy_only=False)
    values.flags.writeable = False
    return values


def to_array(values: Any, kind: pa.DataType | None = None) -> pa.Array:
    """A user's column in Arrow form. NumPy data is copied, as its owner may write to it again."""
    if isinstance(values, pa.ChunkedArray):
        array = values.combine_chunks()
    elif isinstance(values, pa.Array):
        array = values
    elif type(values) is np.ndarray and values.ndim > 1:
        flat = to_array(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        vectors = pa.list_(flat.type, values.shape[1])
        array = pa.Array.from_buffers(vectors, len(values), [None], 0, children=[flat])
    elif type(values) is np.ndarray and values.dtype.kind in "iuf":
        array = columns.from_numbers(values.astype(values.dtype.newbyteorder("="), order="C"))
    elif type(values) is np.ndarray and values.dtype.kind == "b":
        array = columns.from_buffers(pa.bool_(), len(values), np.packbits(values, None, "little"))
    elif isinstance(values, list | tuple | range) or getattr(values, "dtype", None) == np.object_:
        array = _from_objects(list(values), kind)
    else:
        array = pa.array(values.copy() if isinstance(values, np.ndarray) else values)
    return array if kind is None or array.type == kind else array.cast(kind)


def _from_objects(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    if values and all(type(v) is np.ndarray and v.shape == values[0].shape for v in values):
        return to_array(np.stack(values))
    packed = columns.pack(values)
    if not isinstance(packed, list):
        return packed
    # Given an integer type, Arrow would cut 2.5 to 2; a cast afterwards refuses to.
    exact = kind is not None and pa.types.is_integer(kind) and float in set(map(type, values))
    return pa.array(values, None if exact else kind)


def from_user(data: Any, schema: pa.Schema | None = None) -> Batch:
    """What a user's function returned, as one batch with the columns of `schema`, if given."""
    if not isinstance(data, Mapping):
        table = as_arrow_table(data)
        data = dict(zip(table.column_names, table.columns, strict=True))
    if schema is not None and set(data) != set(schema.names):
        raise TypeError(f"the schema has the columns {schema.names}, but got {list(data)}")
    arrays = {}
    for name in data if schema is None else schema.names:
        if not isinstance(name, str):
            raise TypeError(f"column names are text, but one is {name!r}")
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
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"expected a dict of arrays or an Arrow table, not {type(data).__name__}")
    table = pa.RecordBatchReader.from_stream(data).read_all()
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"column names must differ, but they are {table.column_names}")
    return table


def check_lengths(named: Mapping[str, Any]) -> None:
    lengths = {name: len(values) for name, values in named.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"columns must be of one length, but have {lengths}")


def check_same_columns(first: pa.Schema, later: pa.Schema) -> None:
    if first != later:
        raise TypeError(
            f"one batch has the columns ({describe(first)}) and another ({describe(later)}):"
            " make them alike, or pass schema="
        )


def describe(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name}: {field.type}" for field in schema)


def conform(batch: Batch, schema: pa.Schema) -> Batch:
    """The batch with the schema's order and types. A cast that would change a value raises."""
    return Batch({field.name: to_array(batch[field.name], field.type) for field in schema})


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Types that hold the values of them all: floats for integers and floats, and so on."""
    for schema in schemas:
        if set(schema.names) != set(schemas[0].names):
            check_same_columns(schemas[0], schema)
    return pa.unify_schemas(list(schemas), promote_options="permissive")


def to_table(batches: Sequence[Batch], schema: pa.Schema) -> pa.Table:
    """A result. `schema` serves if there is no batch."""
    filled = [batch for batch in batches if batch.rows] or batches[:1] or [Batch.empty(schema)]
    return pa.Table.from_batches([batch.to_arrow() for batch in filled])
