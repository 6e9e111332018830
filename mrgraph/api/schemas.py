"""Checks and normalizes the column names, schemas and batch formats that users pass."""

import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.data.data_frames import OnDataFrames
from mrgraph.functions.constants import arrow_type
from mrgraph.ir.map import ToTable
from mrgraph.ir.node import caller_origin

# The name of one column, or the names of several.
By = str | Sequence[str]
# The form in which a user's function gets a batch.
Format = Literal["numpy", "arrow", "pandas"]


def as_schema(schema: Any) -> pa.Schema | None:
    """Converts a user's `schema` argument to the Arrow schema that batches will have.

    Batches never hold dictionary or view arrays, so those types become their plain equivalents.
    """
    if schema is None:
        return None
    if not isinstance(schema, pa.Schema):
        pairs = schema.items() if isinstance(schema, Mapping) else schema
        schema = pa.schema([(name, arrow_type(column_type)) for name, column_type in pairs])
    names_argument(schema.names, "schema")
    return Batch.empty(schema).schema


def names_argument(names: str | Iterable[str], verb: str) -> tuple[str, ...]:
    """Returns a name or a list of names as a tuple. It must be non-empty, without duplicates."""
    name_tuple = tuple(names) if isinstance(names, list | tuple) else (names,)
    for name in name_tuple:
        if not isinstance(name, str):
            raise TypeError(f"{verb} takes column names, not {name!r:.80}")
    if not name_tuple or len(set(name_tuple)) < len(name_tuple):
        raise ValueError(
            f"{verb} needs one or more columns, each named once, not {list(name_tuple)}"
        )
    return tuple(map(str, name_tuple))


def batch_function(
    fn: Callable[[Any], Any], format: Format
) -> tuple[Callable[[Any], Any], Literal["numpy", "arrow"]]:
    """Returns the function to call on each batch for a user's function, and the format it takes."""
    if format == "pandas":
        if importlib.util.find_spec("pandas") is None:
            raise ImportError("format='pandas' needs pandas, which is not installed")
        return OnDataFrames(fn), "arrow"
    if format not in ("numpy", "arrow"):
        raise ValueError(f"format must be 'numpy', 'arrow' or 'pandas', not {format!r}")
    return fn, format


def to_table_step(names: Sequence[Any], schema: Any) -> ToTable:
    """Checks the arguments of `Bag.to_table`, and returns its map step."""
    schema = as_schema(schema)
    if len(names) == 1 and not isinstance(names[0], str):
        names = names[0]
    names = names_argument(names or (schema.names if schema else ()), "to_table")
    if schema and set(names) != set(schema.names):
        raise ValueError(
            f"to_table: the names are {list(names)}, but the schema has {schema.names}"
        )
    schema = schema and pa.schema([schema.field(name) for name in names])
    return ToTable(origin=caller_origin("to_table"), names=tuple(names), schema=schema)
