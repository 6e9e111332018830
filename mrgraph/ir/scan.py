"""Reading files: the formats, and the node that scans them."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa

from mrgraph.ir.expr import Expr
from mrgraph.ir.node import frozen, short_path
from mrgraph.ir.sources import Inspected


@frozen
class Format:
    """How to read a file. Format `X` is read by `XReader` in `runtime.readers.x`."""

    # A Table's columns. The Arrow schema is serialised, so that equal scans compare equal.
    names: tuple[str, ...] | None = None
    schema: bytes = b""

    @property
    def needs_context(self) -> bool:
        """Whether a line starts a record depends on all that comes before it."""
        return False


@frozen
class Files(Format):
    """A file's one record is its path."""


@frozen
class Parquet(Format):
    pass


@frozen
class Npy(Format):
    pass


@frozen
class Encoded(Format):
    """A format of text, which ranks share by bytes and not by numbered rows."""

    encoding: str = "utf-8"
    errors: str = "strict"


@frozen
class Text(Encoded):
    delimiter: str = "\n"
    lines_per_record: int = 1

    @property
    def needs_context(self) -> bool:
        return self.lines_per_record > 1


@frozen
class Json(Encoded):
    pass


@frozen
class Numbers(Encoded):
    # The name of each leading field of a line; None skips one.
    fields: tuple[str | None, ...] = ()
    comment: str = "#"
    decimal: str = "."
    skip_rows: int = 0


@frozen
class Poses(Encoded):
    # One of POSE_FORMATS. None leaves it to each file's name.
    kind: str | None = None


POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")


@frozen
class Csv(Encoded):
    # A name for each field of a row, also for those that give no column.
    fields: tuple[str, ...] = ()
    delimiter: str = ","
    quote: str | None = '"'
    decimal: str = "."
    skip_rows: int = 0
    header: bool = True
    # The user named the columns, so a header's names do not count.
    renamed: bool = False
    nulls: tuple[str, ...] | None = None
    keep_empty_rows: bool = False

    @property
    def needs_context(self) -> bool:
        return self.quote is not None


class Extent(NamedTuple):
    """A file, or a row group of one: bytes or rows from `start` to `stop`."""

    path: str
    start: int
    stop: int
    # The work of reading it, in bytes.
    weight: int
    # Ranks may cut it at multiples of this.
    grain: int = 1
    group: int = 0


class Listing(NamedTuple):
    """A scan's facts: what there is to read, in order, and how large it is in memory."""

    extents: tuple[Extent, ...]
    rows: float
    bytes: float
    bounded: bool = True


@frozen
class Scan(Inspected):
    format: Format
    # Absolute files, folders and globs.
    paths: tuple[str, ...]
    # The columns that take each record's file and its number there. Any name serves a Bag.
    path_column: str | None = None
    position_column: str | None = None
    # The columns wanted, if not all.
    keep: tuple[str, ...] | None = None
    # Rows for which this is not true may be left out. Others may come too.
    predicate: Expr | None = None

    def label(self) -> str:
        return f"{self.origin.verb} {short_path(self.paths)}"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if self.format.names is None:
            return None
        names = (*self.format.names, *filter(None, (self.path_column, self.position_column)))
        return tuple(name for name in names if self.keep is None or name in self.keep)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        if (names := self.columns()) is None:
            return None
        stored = pa.ipc.read_schema(pa.py_buffer(self.format.schema))
        types = {field.name: field.type for field in stored}
        types |= {self.path_column: pa.string(), self.position_column: pa.int64()}
        return pa.schema([(name, types[name]) for name in names])

    def added_columns(self) -> tuple[str | None, str | None]:
        """The path and position columns, where they are asked for and still wanted."""
        path, position = (
            name if self.keep is None or name in self.keep else None
            for name in (self.path_column, self.position_column)
        )
        return path, position
