"""What the scan operator asks of a reader."""

from __future__ import annotations

import importlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.errors import InputError
from mrgraph.ir.expr import Expr
from mrgraph.ir.scan import Format, Listing
from mrgraph.runtime.io.sources.paths import Part

FormatT = TypeVar("FormatT", bound=Format)

# How much of a file is read to learn about it. Not a setting, as results must not depend on one.
HEAD_BYTES = 1 << 16


class Reader(Generic[FormatT]):
    def __init__(
        self, format: FormatT, keep: Sequence[str] | None = None, block: int = HEAD_BYTES
    ) -> None:
        self.format = format
        self.block = block
        self.counts: Counter[str] = Counter()
        # The columns to give, in the file's order. A Bag has none.
        self.schema = pa.schema([f for f in schema_of(format) if keep is None or f.name in keep])

    def inspect(self, files: Sequence[str], predicate: Expr | None) -> Listing:
        raise NotImplementedError

    def survey(self, part: Part) -> Any:
        """What readers of the rest of the file must know of this part, if it `needs_context`."""
        raise NotImplementedError

    def align(self, part: Part, earlier: Sequence[Any], own: Any) -> Part:
        """The part with both ends moved to where records begin.

        `earlier` are the surveys of the file's earlier parts. `own` is None if this is the last.
        """
        return part

    def read(self, part: Part) -> Iterator[Batch]:
        """The records of an aligned part."""
        raise NotImplementedError

    def count(self, part: Part) -> int:
        return sum(batch.rows for batch in self.read(part))


def reader_for(format: Format, keep: Sequence[str] | None, block: int) -> Reader[Any]:
    name = type(format).__name__
    module = importlib.import_module(
        f"mrgraph.runtime.io.sources.{name.lower()}"
        + ("_source" if name in ("Csv", "Json", "Numbers") else "")
    )
    reader: Reader[Any] = getattr(module, f"{name}Reader")(format, keep, block)
    return reader


def schema_of(format: Format) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(format.schema)) if format.schema else pa.schema([])


def with_schema(format: FormatT, schema: pa.Schema, **changes: Any) -> FormatT:
    names = tuple(schema.names)
    if len(set(names)) < len(names):
        raise InputError(f"column names must differ, but they are {list(names)}")
    return replace(format, names=names, schema=schema.serialize().to_pybytes(), **changes)


def numbered_names(count: int) -> list[str]:
    return [f"column_{number}" for number in range(count)]
