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
from mrgraph.runtime.io.sources.parquet_footer import MAGIC, shared_footer
from mrgraph.runtime.io.sources.parquet_snappy import DecompressingFile

_COLUMN_BUFFER_BYTES = 1 << 16
_MAX_READERS = 16
# A file ends with its footer, the footer's length in four bytes, and a magic number.
_TAIL_BYTES = 8
_ENCRYPTED_MAGIC = b"PARE"

# The ids of the fields of FileMetaData, RowGroup, ColumnChunk, ColumnMetaData and Statistics.
_ROW_GROUPS, _COLUMN_ORDERS = 4, 7
_CHUNKS, _ROWS = 1, 3
_METADATA, _ENCRYPTION = 3, 8
_ENCODINGS, _CODEC, _VALUES, _SIZE, _STORED_SIZE, _STATISTICS = 2, 4, 5, 6, 7, 12
_FIRST_DATA_PAGE, _DICTIONARY_PAGE = 9, 11
_OLD_MAX, _OLD_MIN, _NULLS, _MAX, _MIN = 1, 2, 3, 5, 6
# The member of the union ColumnOrder that stands for the order of the column's type.
_TYPE_ORDER = 1
# The members PLAIN_DICTIONARY and RLE_DICTIONARY of the enum Encoding.
_DICTIONARY_ENCODINGS = frozenset({2, 8})
# Its members DELTA_LENGTH_BYTE_ARRAY and DELTA_BYTE_ARRAY, which Arrow cannot read as a dictionary.
_DELTA_TEXT_ENCODINGS = frozenset({6, 7})
# The member SNAPPY of the enum CompressionCodec.
_SNAPPY = 1
# A chunk is decompressed ahead of Arrow if Snappy has shortened it by this much and by an eighth.
_MIN_SAVED_BYTES = 1 << 15
_CHUNK_FORM = {
    _METADATA: {
        _ENCODINGS: [int],
        _VALUES: int,
        _SIZE: int,
        _STORED_SIZE: slice,
        **dict.fromkeys((_CODEC, _FIRST_DATA_PAGE, _DICTIONARY_PAGE), int),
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
    # Whether it has a dictionary, and can be read as one.
    has_dictionary: bool
    # The encoded minimum and maximum, if the statistics have both.
    bounds: tuple[bytes, bytes] | None
    # Whether the bounds follow the order of the column's type. Old writers compared every value as
    # a signed number or as signed bytes.
    has_type_order: bool
    # If Snappy has shortened it much: its start, its size on disk, and that size's footer bytes.
    snappy: tuple[int, int, slice] | None


class ReadOptions(NamedTuple):
    """How Arrow is to read a row group, and which columns it is to leave encoded."""

    # Text and bytes, which are read as dictionaries.
    dictionaries: tuple[str, ...] = ()
    # Decimals that are stored as integers, which are read as those integers.
    unscaled: tuple[str, ...] = ()
    # Whether any views are read as plain text or bytes.
    avoids_views: bool = False
    # The columns that `parquet_snappy.py` decompresses. That needs `reads_whole_chunks`.
    decompressed: tuple[str, ...] = ()
    # Whether each chunk is read from the file at once, which saves a copy but takes more memory.
    reads_whole_chunks: bool = False


_DEFAULT_OPTIONS = ReadOptions()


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
        self._int96: dict[str, bool] = {}
        self._source = pa.OSFile(path)
        if is_gzipped(path):
            # A reader starts at the footer and seeks, so the file is decompressed into memory.
            with open_binary(path) as file:
                self._source = pa.BufferReader(file.read())
        with translate_errors(path):
            tail = self._read_before_end(_TAIL_BYTES, 0)
            if tail.endswith(_ENCRYPTED_MAGIC):
                raise InputError(f"{path} is encrypted; decrypt it first")
            # Arrow reports a file that does not end as it should.
            length = int.from_bytes(tail[:4], "little") if tail.endswith(MAGIC) else 0
            length = length if length <= self._source.size() - _TAIL_BYTES else 0
            self._footer = shared_footer(self._read_before_end(length, _TAIL_BYTES))
            self._reader = self._open(
                self._source, _COLUMN_BUFFER_BYTES, metadata=self._footer.metadata
            )
            # The readers of this file, by the options that they were opened with.
            self._readers: dict[tuple[ReadOptions, bool], Any] = {
                (_DEFAULT_OPTIONS, False): self._reader
            }
            self.schema: pa.Schema = self._reader.schema_arrow
            self.metadata = self._footer.metadata = self._reader.metadata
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

    def _open(self, source: pa.NativeFile, buffer_size: int, **options: Any) -> Any:
        reader = pq.ParquetReader()
        reader.open(
            source,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            **options,
        )
        return reader

    def _reader_for(self, options: ReadOptions, int96_in_milliseconds: bool) -> Any:
        if (key := (options, int96_in_milliseconds)) not in self._readers:
            if len(self._readers) >= _MAX_READERS and not int96_in_milliseconds:
                self._readers.clear()
            source, metadata = self._source, self.metadata
            decompressed = options.decompressed if options.reads_whole_chunks else ()
            if options.unscaled or options.avoids_views or decompressed:
                self.row_groups(decompressed)  # The footer needs their chunks.
                metadata, stored_sizes, *_ = self._footer.rewritten(
                    [self.leaves[name][0] for name in options.unscaled],
                    frozenset(leaf for name in decompressed for leaf in self.leaves[name]),
                )
                if stored_sizes:
                    file = DecompressingFile(source, stored_sizes)
                    source = pa.PythonFile(file, "r")
            self._readers[key] = self._open(
                source,
                0 if options.reads_whole_chunks else _COLUMN_BUFFER_BYTES,
                metadata=metadata,
                read_dictionary=[self.leaves[name][0] for name in options.dictionaries],
                coerce_int96_timestamp_unit="ms" if int96_in_milliseconds else None,
            )
        return self._readers[key]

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
        if name not in self._int96:
            leaves = map(self.leaf, self.leaves[name])
            self._int96[name] = any(leaf.physical_type == "INT96" for leaf in leaves)
        return self._int96[name]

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
        footer, columns = self._footer, {leaf: n for n in names for leaf in self.leaves[n]}
        unknown = {leaf: name for leaf, name in columns.items() if leaf not in footer.chunks}
        if unknown or footer.group_rows is None:
            groups = self._parse_row_groups(unknown)
            footer.chunks |= {leaf: [g.chunks.get(leaf) for g in groups] for leaf in unknown}
            footer.group_rows = [group.rows for group in groups]
        return [
            RowGroup(rows, {leaf: footer.chunks[leaf][number] for leaf in columns if rows})
            for number, rows in enumerate(footer.group_rows)
        ]

    def _parse_row_groups(self, columns: dict[int, str]) -> list[RowGroup]:
        count = self.metadata.num_columns
        # This leaf's count of values checks the count of rows, even if no column is read.
        witness = self.flat_leaf or 0
        forms = [_CHUNK_FORM if n in columns or n == witness else None for n in range(count)]
        wanted = {_ROW_GROUPS: [{_CHUNKS: forms, _ROWS: int}], _COLUMN_ORDERS: [{_TYPE_ORDER: {}}]}
        with translate_errors(self.path):
            footer = read_struct(self._footer.data, wanted)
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
        used = set(metadata.get(_ENCODINGS, ()))
        has_dictionary = bool(used & _DICTIONARY_ENCODINGS) and not used & _DELTA_TEXT_ENCODINGS
        statistics = metadata.get(_STATISTICS, {})
        nulls, snappy = statistics.get(_NULLS), self._snappy_extent(metadata)
        for low, high, has_type_order in (_MIN, _MAX, is_ordered), (_OLD_MIN, _OLD_MAX, False):
            if low in statistics and high in statistics:
                bounds = statistics[low], statistics[high]
                return Chunk(values, nulls, size, has_dictionary, bounds, has_type_order, snappy)
        return Chunk(values, nulls, size, has_dictionary, None, False, snappy)

    def _snappy_extent(self, metadata: dict[int, Any]) -> tuple[int, int, slice] | None:
        size, place = metadata.get(_SIZE, 0), metadata.get(_STORED_SIZE)
        if metadata.get(_CODEC) != _SNAPPY or size < _MIN_SAVED_BYTES or not place:
            return None
        # The field is read again, as the only one of a struct.
        stored_size = read_struct(b"\x16" + self._footer.data[place] + b"\0", {1: int})[1]
        if not 0 < stored_size <= size - max(size // 8, _MIN_SAVED_BYTES):
            return None
        start, dictionary = metadata.get(_FIRST_DATA_PAGE, 0), metadata.get(_DICTIONARY_PAGE, 0)
        return dictionary if 0 < dictionary < start else start, stored_size, place

    def damage_error(self, group: int, reason: str) -> InputError:
        return InputError(f"{self.path} is damaged: row group {group} {reason}")

    def batches(
        self,
        group: int,
        names: Sequence[str],
        rows: int,
        int96_in_milliseconds: bool = False,
        options: ReadOptions = _DEFAULT_OPTIONS,
    ) -> Iterator[pa.RecordBatch]:
        """Yields some columns of a row group, in batches of at most `rows` rows."""
        with translate_errors(self.path):
            reader = self._reader_for(options, int96_in_milliseconds)
            leaves = [leaf for name in names for leaf in self.leaves[name]]
            yield from reader.iter_batches(rows, [group], leaves, use_threads=False)

    def set_batch_rows(self, rows: int) -> None:
        """Changes the size of the later batches of any `batches` call that is under way."""
        for reader in self._readers.values():
            reader.set_batch_size(rows)
