"""Reads Parquet files one row group at a time, and skips row groups that a filter rules out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import PurePath

import pyarrow as pa

from mrgraph.data import promotion
from mrgraph.data.batch import BATCH_ROWS, Batch, column_overhead
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Scan, ScanRequest, Split, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.parquet_file import Chunk, ParquetFile
from mrgraph.runtime.io.sources.parquet_int96 import exact_times
from mrgraph.runtime.io.sources.parquet_schema import check_column, in_nanoseconds
from mrgraph.runtime.io.sources.parquet_statistics import Statistics

# A rank must decode a row group from its start, so only a few ranks should share one.
_MAX_RANKS_PER_ROW_GROUP = 16
# Encoded sizes say little about decoded sizes, so the first batch is small. Later batches are sized
# from the measured bytes per row.
_FIRST_BATCH_ROWS = 256
_BLOCKS_PER_BATCH = 4
# The folders in which table formats log which of their files are current.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class _ReadState:
    """What one rank keeps from one row group to the next during a scan."""

    def __init__(self) -> None:
        self.open = lru_cache(1)(ParquetFile)
        self.batch_rows = _FIRST_BATCH_ROWS


@frozen
class ParquetSource(FileSource):
    """Each row group is one split, whose `details` are its number in the file."""

    # The columns whose types the user gave. A file may lack them, and its values are cast.
    explicit: tuple[str, ...] = ()

    uses_predicate = True

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_parquet

    def scan_counts(self, request: ScanRequest) -> Mapping[str, int]:
        return {**super().scan_counts(request), "columns_read": len(request.schema)}

    def plan_label(self, scan: Scan) -> str:
        if scan.predicate is None:
            return super().plan_label(scan)
        return f"{super().plan_label(scan)}\nrow groups that may have {scan.predicate!r}"

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        predicate, fields = request.predicate, list(request.schema)
        tested = frozenset() if predicate is None else columns_of(predicate)
        # The statistics of a tested column are useful even if the column itself is not read.
        statistics = Statistics(field for field in self.schema or () if field.name in tested)
        fixed_width = sum(_byte_width(field.type) for field in fields)
        variable = [field for field in fields if not _byte_width(field.type)]
        splits = []
        # The last schema that was found to fit, whatever values its file holds.
        checked = None
        for file in map(ParquetFile, files):
            if not file.has_rows():
                continue
            if checked is None or not file.schema.equals(checked):
                fits = [check_column(file, field, field.name in self.explicit) for field in fields]
                checked = file.schema if all(fits) else None
            groups = file.row_groups(file.leaves.keys() & {*request.schema.names, *tested})
            leaves = [n for f in variable for n in file.leaves.get(f.name, ())]
            stop = 0
            for number, (rows, chunks) in enumerate(groups):
                start, stop = stop, stop + rows
                if rows:
                    weight = rows * fixed_width
                    weight += sum(_decoded_bytes(chunks[n]) for n in leaves)
                    granularity = -(-rows // _MAX_RANKS_PER_ROW_GROUP)
                    splits.append(Split(file.path, start, stop, weight, granularity, number))
            statistics.add(file, [group for group in groups if group.rows])
        if predicate is not None:
            splits = list(compress(splits, statistics.may_match(predicate)))
        rows = sum(split.stop - split.start for split in splits)
        return Listing(tuple(splits), rows, sum(split.weight for split in splits))

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        request.counts["row_groups_read"] += part.start == part.split.start
        if not part.number:
            _warn_of_table_log(part.path, request)
        if not request.schema.names:
            yield Batch({}, part.stop - part.start)
            return
        state = request.state = request.state or _ReadState()
        file, split, position = state.open(part.path), part.split, part.split.start
        target_bytes = max(_BLOCKS_PER_BATCH * request.block, column_overhead(len(request.schema)))
        fitting_rows = (split.stop - split.start) * target_bytes // max(split.weight, 1)
        if fitting_rows < _FIRST_BATCH_ROWS:
            state.batch_rows = max(fitting_rows, 1)
        for batch in self._batches(file, split, request.schema, state.batch_rows):
            target_rows = batch.rows * target_bytes // max(batch.nbytes, 1)
            state.batch_rows = min(max(target_rows, 1), BATCH_ROWS)
            file.set_batch_rows(state.batch_rows)
            start, position = position, position + batch.rows
            if start < part.start < position or position > part.stop:
                batch = batch.slice(max(part.start - start, 0), part.stop - start)
            if position > part.start:
                yield batch
            if position >= part.stop:
                return
        raise file.damage_error(split.details, "has too few rows")

    def _batches(
        self, file: ParquetFile, split: Split, schema: pa.Schema, rows: int
    ) -> Iterator[Batch]:
        """Yields the rows of a row group with the schema's columns and types."""
        fields = [(field.name, field.type) for field in schema]
        stored = [name for name, _ in fields if name in file.leaves]
        if not stored:
            for start in range(split.start, split.stop, BATCH_ROWS):
                count = min(split.stop - start, BATCH_ROWS)
                yield Batch({name: pa.nulls(count, type) for name, type in fields})
            return
        int96 = list(filter(file.has_int96, stored))
        coarse_batches = file.batches(split.details, int96, rows, int96_in_milliseconds=True)
        for record_batch in file.batches(split.details, stored, rows):
            if int96:
                record_batch = self._with_exact_times(
                    file, record_batch, next(coarse_batches), schema
                )
            found = Batch.from_arrow(record_batch)
            columns = {}
            for name, type in fields:
                column = found[name] if name in found.columns else pa.nulls(found.rows, type)
                columns[name] = _cast(column, type, file.path, name)
            yield Batch(columns, found.rows)

    def _with_exact_times(
        self, file: ParquetFile, fine: pa.RecordBatch, coarse: pa.RecordBatch, schema: pa.Schema
    ) -> pa.RecordBatch:
        """Replaces the INT96 columns of a batch, which `coarse` has in milliseconds."""
        for name in coarse.schema.names:
            unit = "ns" if in_nanoseconds(schema.field(name).type) else "us"
            try:
                times = exact_times(fine[name], coarse[name], unit, name in self.explicit)
            except (OverflowError, ValueError) as error:
                raise InputError(
                    Message(
                        f"{file.path}: column {name!r} is read as {schema.field(name).type}, but"
                        f" {error}; to read it in whole microseconds, set its type, as in ",
                        Option("types", {name: "timestamp[us]"}),
                    )
                ) from None
            fine = fine.set_column(fine.schema.get_field_index(name), name, times)
        return fine


def _warn_of_table_log(path: str, request: ScanRequest) -> None:
    for folder in PurePath(path).parents:
        for name, format in _TABLE_LOGS.items():
            if os.path.isdir(folder / name):
                request.warnings["table log"] = (
                    f"{folder} is a {format} table, whose log read_parquet does not follow, so"
                    " rows that were deleted or replaced may be read too; export the table as plain"
                    " Parquet first"
                )


def _cast(column: pa.Array, type: pa.DataType, path: str, name: str) -> pa.Array:
    if column.type == type:
        return column
    try:
        has_values = column.null_count < len(column)
        return promotion.cast(column, type) if has_values else pa.nulls(len(column), type)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(
            Message(
                f"{path}: column {name!r} is {column.type}, and cannot be read as {type}: {error};"
                " set another type with ",
                Option("types"),
            )
        ) from None


def _byte_width(type: pa.DataType) -> int:
    """Returns the size of one value in bytes, or 0 if the type has no fixed width."""
    if pa.types.is_primitive(type) or pa.types.is_decimal(type):
        return 0 if pa.types.is_null(type) else max(int(type.bit_width) // 8, 1)
    return 0


def _decoded_bytes(chunk: Chunk) -> int:
    """Estimates the size in memory of a column chunk.

    Dictionary encoding hides the lengths of the values, so the minimum and maximum in the
    statistics are taken as typical.
    """
    width = 4 + sum(map(len, chunk.bounds)) // 2 if chunk.bounds else 8
    return max(chunk.size, chunk.values * width)
