"""Opens a Parquet file, and reads what its footer says about the row groups.

Arrow decodes the schema and the data. Its Python objects for column chunks and their statistics are
never used, because they end the process if a chunk is encrypted or damaged. A kernel reads those
fields instead, by the ids that they have in the format's `parquet.thrift`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mrgraph._kernels.thrift import read_struct
from mrgraph.errors import InputError, Message, Option
from mrgraph.runtime.io import parquet_types
from mrgraph.runtime.io.sources.gzipped import is_gzipped, open_binary

_COLUMN_BUFFER_BYTES = 1 << 16
# A file ends with its footer, the footer's length in four bytes, and a magic number.
_TAIL_BYTES = 8
_ENCRYPTED_MAGIC = b"PARE"

# The ids of the fields of FileMetaData, RowGroup, ColumnChunk, ColumnMetaData and Statistics.
_ROW_GROUPS, _COLUMN_ORDERS = 4, 7
_CHUNKS, _ROWS = 1, 3
_METADATA, _ENCRYPTION = 3, 8
_ENCODINGS, _VALUES, _SIZE, _STATISTICS = 2, 5, 6, 12
_OLD_MAX, _OLD_MIN, _NULLS, _MAX, _MIN = 1, 2, 3, 5, 6
# The member of the union ColumnOrder that stands for the order of the column's type.
_TYPE_ORDER = 1
# The members PLAIN_DICTIONARY and RLE_DICTIONARY of the enum Encoding.
_DICTIONARY_ENCODINGS = frozenset({2, 8})
_CHUNK_FORM = {
    _METADATA: {
        _ENCODINGS: [int],
        _VALUES: int,
        _SIZE: int,
        _STATISTICS: dict.fromkeys((_OLD_MAX, _OLD_MIN, _MAX, _MIN), bytes) | {_NULLS: int},
    },
    _ENCRYPTION: {},
}


class Chunk(NamedTuple):
    """The values of one leaf column in one row group."""

    values: int
    # The number of those that are null, if the statistics have it.
    nulls: int | None
    # The encoded size before compression.
    size: int
    has_dictionary: bool
    # The encoded minimum and maximum, if the statistics have both.
    bounds: tuple[bytes, bytes] | None
    # Whether the bounds follow the order of the column's type. Old writers compared every value as
    # a signed number or as signed bytes.
    has_type_order: bool


class RowGroup(NamedTuple):
    rows: int
    # The chunks of the leaf columns that were asked for, by the leaf's index.
    chunks: dict[int, Chunk]


@contextmanager
def translate_errors(path: str) -> Iterator[None]:
    """Turns Arrow's errors about a file's contents into InputError. System errors pass through."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        if isinstance(error, MemoryError | InputError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


class ParquetFile:
    """An open file. A *leaf* is one of the flat columns in which Parquet stores a column."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._source = pa.OSFile(path)
        if is_gzipped(path):
            # A reader starts at the footer and seeks, so the file is decompressed into memory.
            with open_binary(path) as file:
                self._source = pa.BufferReader(file.read())
        with translate_errors(path):
            self._tail = self._read_before_end(_TAIL_BYTES, 0)
            if self._tail.endswith(_ENCRYPTED_MAGIC):
                raise InputError(f"{path} is encrypted; decrypt it first")
            self._reader = self._open()
            self.schema: pa.Schema = self._reader.schema_arrow
            self.metadata = self._reader.metadata
            # `metadata.schema` would make a cycle, which keeps the footer until a collection.
            self.leaf = pq.ParquetSchema(self.metadata).column
            # The indices of each column's leaves. Arrow's own lookup by name would take a name
            # with a dot for the path to a nested field.
            self.leaves: dict[str, list[int]] = {}
            for index, names in enumerate(self._reader.column_paths):
                self.leaves.setdefault(names[0], []).append(index)

    def _read_before_end(self, size: int, gap: int) -> bytes:
        data: bytes = self._source.read_at(size, max(self._source.size() - gap - size, 0))
        return data

    def _open(self, **options: Any) -> Any:
        reader = pq.ParquetReader()
        reader.open(
            self._source,
            buffer_size=_COLUMN_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            **options,
        )
        return reader

    @cached_property
    def _millisecond_reader(self) -> Any:
        return self._open(metadata=self.metadata, coerce_int96_timestamp_unit="ms")

    @property
    def writer(self) -> str:
        """The name and version of the program that wrote the file."""
        with translate_errors(self.path):
            return str(self.metadata.created_by)

    @cached_property
    def recorded_types(self) -> dict[str, pa.DataType]:
        """The types that `to_parquet` was given, for the columns whose types Parquet changes."""
        with translate_errors(self.path):
            return parquet_types.from_metadata(self.metadata.metadata)

    def has_rows(self) -> bool:
        # Some writers leave the file's own count of rows at zero.
        return bool(self.metadata.num_rows) or any(group.rows for group in self.row_groups([]))

    def has_int96(self, name: str) -> bool:
        leaves = map(self.leaf, self.leaves[name])
        return any(leaf.physical_type == "INT96" for leaf in leaves)

    def has_only_nulls(self, name: str) -> bool:
        """Returns whether the statistics show that a column that is not nested has no value."""
        if self.schema.field(name).type.num_fields:
            return False
        chunks = (chunk for group in self.row_groups([name]) for chunk in group.chunks.values())
        return all(chunk.nulls == chunk.values and not chunk.bounds for chunk in chunks)

    @cached_property
    def flat_leaf(self) -> int | None:
        """The first leaf that is not repeated, and so has exactly one value for each row."""
        leaves = map(self.leaf, range(self.metadata.num_columns))
        return next((n for n, leaf in enumerate(leaves) if not leaf.max_repetition_level), None)

    def row_groups(self, names: Iterable[str]) -> list[RowGroup]:
        """Returns the row groups with the chunks of some columns, which must not be encrypted."""
        columns = {leaf: name for name in names for leaf in self.leaves[name]}
        count = self.metadata.num_columns
        # This leaf's count of values checks the count of rows, even if no column is read.
        witness = self.flat_leaf or 0
        forms = [_CHUNK_FORM if n in columns or n == witness else None for n in range(count)]
        wanted = {_ROW_GROUPS: [{_CHUNKS: forms, _ROWS: int}], _COLUMN_ORDERS: [{_TYPE_ORDER: {}}]}
        with translate_errors(self.path):
            length = int.from_bytes(self._tail[:4], "little")
            footer = read_struct(self._read_before_end(length, _TAIL_BYTES), wanted)
        orders = footer.get(_COLUMN_ORDERS, ())
        ordered = {n for n, order in enumerate(orders) if order and _TYPE_ORDER in order}
        groups = []
        for number, group in enumerate(footer.get(_ROW_GROUPS, ())):
            rows, chunks = (group or {}).get(_ROWS, -1), (group or {}).get(_CHUNKS, [])
            if rows < 0 or (rows and len(chunks) != count):
                raise self.damage_error(number, "has a damaged description")
            if chunks and witness < len(chunks):
                self._check_rows(number, rows, (chunks[witness] or {}).get(_METADATA, {}))
            described = {
                leaf: self._chunk(number, name, chunks[leaf] or {}, leaf in ordered)
                for leaf, name in (columns.items() if rows else ())
            }
            groups.append(RowGroup(rows, described))
        if self.metadata.num_rows and not any(group.rows for group in groups):
            raise InputError(f"{self.path} is damaged: it counts rows, but no row group has any")
        return groups

    def _check_rows(self, number: int, rows: int, metadata: dict[int, Any]) -> None:
        """Raises if a count of rows contradicts a count of values. Arrow would drop rows."""
        values = metadata.get(_VALUES, rows)
        if values < rows or (values > rows and (self.flat_leaf is not None or not rows)):
            raise self.damage_error(number, f"counts {rows:,} rows, but holds {values:,} values")

    def _chunk(self, number: int, name: str, chunk: dict[int, Any], is_ordered: bool) -> Chunk:
        if _ENCRYPTION in chunk:
            raise InputError(
                Message(
                    f"{self.path}: column {name!r} is encrypted; decrypt the file first, or read"
                    " only its other columns with ",
                    Option("columns"),
                )
            )
        metadata = chunk.get(_METADATA, {})
        values, size = metadata.get(_VALUES, -1), metadata.get(_SIZE, 0)
        if values < 0:
            raise self.damage_error(number, f"has a damaged description of column {name!r}")
        has_dictionary = not _DICTIONARY_ENCODINGS.isdisjoint(metadata.get(_ENCODINGS, ()))
        statistics = metadata.get(_STATISTICS, {})
        nulls = statistics.get(_NULLS)
        for low, high, has_type_order in (_MIN, _MAX, is_ordered), (_OLD_MIN, _OLD_MAX, False):
            if low in statistics and high in statistics:
                bounds = statistics[low], statistics[high]
                return Chunk(values, nulls, size, has_dictionary, bounds, has_type_order)
        return Chunk(values, nulls, size, has_dictionary, None, False)

    def damage_error(self, group: int, reason: str) -> InputError:
        return InputError(f"{self.path} is damaged: row group {group} {reason}")

    def batches(
        self, group: int, names: Sequence[str], rows: int, int96_in_milliseconds: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Yields some columns of a row group, in batches of at most `rows` rows."""
        with translate_errors(self.path):
            reader = self._millisecond_reader if int96_in_milliseconds else self._reader
            leaves = [leaf for name in names for leaf in self.leaves[name]]
            yield from reader.iter_batches(rows, [group], leaves, use_threads=False)

    def set_batch_rows(self, rows: int) -> None:
        """Changes the size of the later batches of any `batches` call that is under way."""
        for reader in filter(None, (self._reader, vars(self).get("_millisecond_reader"))):
            reader.set_batch_size(rows)
