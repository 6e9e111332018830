"""Column names and types, as users give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.functions.constants import arrow_type
from mrgraph.ir.map import ToTable
from mrgraph.ir.node import caller_origin

# One column's name, or several.
By = str | Sequence[str]


def as_schema(schema: Any) -> pa.Schema | None:
    """The schema that batches will really have."""
    if schema is None:
        return None
    if not isinstance(schema, pa.Schema):
        pairs = schema.items() if isinstance(schema, Mapping) else schema
        schema = pa.schema([(name, arrow_type(kind)) for name, kind in pairs])
    names_argument(schema.names, "schema")
    return Batch.empty(schema).schema


def names_argument(names: str | Iterable[str], verb: str) -> tuple[str, ...]:
    """One or more distinct column names."""
    listed = tuple(names) if isinstance(names, list | tuple) else (names,)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"{verb} takes column names, not {name!r:.80}")
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{verb} needs one or more columns, each named once, not {list(listed)}")
    return tuple(map(str, listed))


def check_format(format: Literal["numpy", "arrow"]) -> Literal["numpy", "arrow"]:
    if format not in ("numpy", "arrow"):
        raise ValueError(f"format must be 'numpy' or 'arrow', not {format!r}")
    return format


def to_table_step(names: Sequence[Any], schema: Any) -> ToTable:
    """Checks the arguments of `Bag.to_table`."""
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
