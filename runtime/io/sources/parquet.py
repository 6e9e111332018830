"""Reads Parquet files one row group at a time, and skips row groups that a filter rules out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Scan, ScanRequest, Split, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.gzipped import is_gzipped, open_binary
from mrgraph.runtime.io.sources.parquet_statistics import may_match
from mrgraph.runtime.io.sources.paths import expand_paths

# A rank must decode a row group from its start, so only a few ranks should share one.
_MAX_RANKS_PER_ROW_GROUP = 16
_COLUMN_BUFFER_BYTES = 1 << 16
# Encoded sizes say little about decoded sizes, so the first batch is small. Later batches are sized
# from the measured bytes per row.
_FIRST_BATCH_ROWS = 256
_BLOCKS_PER_BATCH = 4
# The types in each set hold the same values, so files may differ among them.
_EQUIVALENT_TYPES = (
    {pa.string(), pa.large_string(), pa.string_view()},
    {pa.binary(), pa.large_binary(), pa.binary_view()},
)


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    """Turns Arrow's errors about a file's contents into InputError. System errors pass through."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _open(path: str) -> pq.ParquetFile:
    source = pa.OSFile(path)
    if is_gzipped(path):
        # A Parquet reader starts at the footer and seeks, so the file is decompressed into memory.
        with open_binary(path) as file:
            source = pa.BufferReader(file.read())
    with _translate_errors(path):
        return pq.ParquetFile(
            source,
            buffer_size=_COLUMN_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )


def _schema_of(file: pq.ParquetFile) -> pa.Schema:
    """Returns the schema that the file's batches will have, without dictionary or view types."""
    schema = file.schema_arrow
    return pa.schema([Batch.empty(pa.schema([field])).to_arrow().field(0) for field in schema])


class _ReadState:
    """What one rank keeps from one row group to the next during a scan."""

    def __init__(self) -> None:
        self.open = lru_cache(1)(_open)
        self.batch_rows = _FIRST_BATCH_ROWS


@frozen
class ParquetSource(FileSource):
    """Each row group is one split, whose `details` are its number in the file."""

    uses_predicate = True

    def infer_schema(self, names: Sequence[str] | None) -> Self:
        """Returns the source with the columns of the first file that has rows, or only `names`.

        Empty files are skipped, because their writer may not have known the types.
        """
        schema = pa.schema([])
        for file in map(_open, expand_paths(self.paths)):
            if file.metadata.num_rows or not schema.names:
                schema = _schema_of(file)
            if file.metadata.num_rows:
                break
        if unknown := [name for name in names or () if name not in schema.names]:
            raise InputError(
                Message(Option("columns"), f" names {unknown}, but the columns are {schema.names}")
            )
        return self.with_schema(pa.schema(map(schema.field, names)) if names else schema)

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_parquet

    def scan_counts(self, request: ScanRequest) -> Mapping[str, int]:
        return {**super().scan_counts(request), "columns_read": len(request.schema)}

    def plan_label(self, scan: Scan) -> str:
        if scan.predicate is None:
            return super().plan_label(scan)
        return f"{super().plan_label(scan)}\nrow groups that may have {scan.predicate!r}"

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        predicate = request.predicate
        splits = []
        fixed_width = sum(_byte_width(field.type) for field in request.schema)
        size = 0
        for path in files:
            file = _open(path)
            if not file.metadata.num_rows:
                continue
            schema = file.schema_arrow
            self._check_types(path, schema, request)
            leaves = _leaf_columns(schema)
            variable_leaves = [
                n for f in request.schema if not _byte_width(f.type) for n in leaves[f.name]
            ]
            stop = 0
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                rows, start, stop = group.num_rows, stop, stop + group.num_rows
                if rows and (predicate is None or may_match(predicate, group, schema, leaves)):
                    weight = rows * fixed_width + sum(
                        _decoded_bytes(group.column(n)) for n in variable_leaves
                    )
                    granularity = -(-rows // _MAX_RANKS_PER_ROW_GROUP)
                    splits.append(Split(path, start, stop, weight, granularity, number))
                    size += weight
        return Listing(tuple(splits), sum(split.stop - split.start for split in splits), size)

    def _check_types(self, path: str, schema: pa.Schema, request: ScanRequest) -> None:
        """Raises if a file lacks a requested column, or has it with an incompatible type."""
        for field in request.schema:
            if schema.get_field_index(field.name) < 0:
                raise InputError(f"{path} lacks the first file's column {field.name!r}")
            actual = schema.field(field.name).type
            if not _can_widen(actual, field.type):
                raise InputError(
                    f"{path}: column {field.name!r} is {actual}, but {field.type} in the first"
                    " file; read the files separately, cast them, and combine them with mr.concat"
                )

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        request.counts["row_groups_read"] += part.start == part.split.start
        if not request.schema.names:
            yield Batch({}, part.stop - part.start)
            return
        state = request.state = request.state or _ReadState()
        file, position = state.open(part.path), part.split.start
        with _translate_errors(part.path):
            for record_batch in file.iter_batches(
                state.batch_rows, [part.split.details], request.schema.names, use_threads=False
            ):
                batch = Batch.from_arrow(record_batch.select(request.schema.names))
                target_rows = batch.rows * _BLOCKS_PER_BATCH * request.block // max(batch.nbytes, 1)
                state.batch_rows = min(max(target_rows, 1), BATCH_ROWS)
                file.reader.set_batch_size(state.batch_rows)
                start, position = position, position + batch.rows
                if start < part.start < position or position > part.stop:
                    batch = batch.slice(max(part.start - start, 0), part.stop - start)
                if position > part.start:
                    yield self._cast_to_schema(batch, request.schema)
                if position >= part.stop:
                    return
        raise InputError(f"{part.path}: row group {part.split.details} has too few rows")

    def _cast_to_schema(self, batch: Batch, schema: pa.Schema) -> Batch:
        """Casts the batch's columns to the schema's types, if any of them differ."""
        pairs: list[tuple[pa.Field, pa.Array]]
        pairs = list(zip(schema, batch.columns.values(), strict=True))
        if all(column.type == field.type for field, column in pairs):
            return batch
        return Batch({field.name: column.cast(field.type) for field, column in pairs})


def _can_widen(actual: pa.DataType, expected: pa.DataType) -> bool:
    """Returns whether `expected` is the same kind of type as `actual`, and at least as wide."""
    if pa.types.is_dictionary(actual):
        actual = actual.value_type
    if actual == expected or any({actual, expected} <= group for group in _EQUIVALENT_TYPES):
        return True
    schemas = [pa.schema([("", type)]) for type in (expected, actual)]
    try:
        return bool(pa.unify_schemas(schemas, promote_options="permissive") == schemas[0])
    except pa.ArrowException:
        return False


def _byte_width(type: pa.DataType) -> int:
    """Returns the size of one value in bytes, or 0 if the type has no fixed width."""
    if pa.types.is_primitive(type) or pa.types.is_decimal(type):
        return 0 if pa.types.is_null(type) else max(int(type.bit_width) // 8, 1)
    return 0


def _decoded_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    """Estimates the size of a column chunk in memory.

    Dictionary encoding hides the lengths of the values, so the minimum and maximum in the
    statistics are taken as typical.
    """
    statistics, width = chunk.statistics, 8
    if chunk.physical_type == "BYTE_ARRAY" and statistics is not None and statistics.has_min_max:
        width = 4 + (len(statistics.min_raw) + len(statistics.max_raw)) // 2
    return int(max(chunk.total_uncompressed_size, chunk.num_values * width))


def _leaf_columns(schema: pa.Schema) -> dict[str, range]:
    """Returns the indices of the Parquet leaf columns that store each top-level column."""

    def count(type: pa.DataType) -> int:
        type = getattr(type, "storage_type", type)
        return sum(count(type.field(child).type) for child in range(type.num_fields)) or 1

    leaves, stop = {}, 0
    for field in schema:
        start, stop = stop, stop + count(field.type)
        leaves[field.name] = range(start, stop)
    return leaves
