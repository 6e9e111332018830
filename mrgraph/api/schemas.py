"""Column names and types, as users give them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir.expr import arrow_type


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
