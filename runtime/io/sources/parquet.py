"""Reads Parquet files one row group at a time, and skips row groups that a filter rules out."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import PurePath
from typing import NamedTuple

import pyarrow as pa

from mrgraph.data import promotion
from mrgraph.data.batch import BATCH_ROWS, Batch, column_overhead
from mrgraph.data.decoding import decoded
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Scan, ScanRequest, Split, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.bad_files import map_good_files
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.parquet_encodings import (
    OptionChooser,
    checked_dictionary,
    narrow_decimals,
)
from mrgraph.runtime.io.sources.parquet_file import Chunk, ParquetFile, ReadOptions
from mrgraph.runtime.io.sources.parquet_int96 import exact_times
from mrgraph.runtime.io.sources.parquet_schema import check_column, in_nanoseconds
from mrgraph.runtime.io.sources.parquet_skipping import RowGroupSkipper
from mrgraph.runtime.io.sources.parquet_statistics import Statistics

# A rank must decode a row group from its start, so only a few ranks should share one.
_MAX_RANKS_PER_ROW_GROUP = 16
# Encoded sizes say little about decoded sizes, so the first batch is small. Later batches are sized
# from the measured bytes per row.
_FIRST_BATCH_ROWS = 256
_BLOCKS_PER_BATCH = 4
# The chunks of a row group are read whole if their total size lies within these limits.
_MIN_WHOLE_BYTES, _MAX_WHOLE_BYTES = 1 << 16, 1 << 25
# The folders in which table formats log which of their files are current.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class _RowGroup(NamedTuple):
    """The `details` of a split."""

    # The row group's number in its file.
    number: int
    options: ReadOptions
    # The size of the chunks that are read, before compression.
    size: int


class _ReadState:
    """What one rank keeps from one row group to the next during a scan."""

    def __init__(self, request: ScanRequest) -> None:
        self.open = lru_cache(1)(ParquetFile)
        if request.bad_files is not None:
            # A row group that is passed over could hide a fault.
            request = copy.copy(request)
            request.predicate = None
        self.skipper = RowGroupSkipper(request)
        self.batch_rows = _FIRST_BATCH_ROWS


@frozen
class ParquetSource(FileSource):
    """Each row group is one split."""

    # The columns whose types the user gave. A file may lack them, and its values are cast.
    explicit: tuple[str, ...] = ()

    uses_predicate = True

    @property
    def is_cheap_to_read(self) -> bool:  # type: ignore[override]
        return not self.skips_bad_files

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_parquet

    def scan_counts(self, request: ScanRequest) -> Mapping[str, int]:
        return {**super().scan_counts(request), "columns_read": len(request.schema)}

    def plan_label(self, scan: Scan) -> str:
        if scan.predicate is None:
            return super().plan_label(scan)
        units = "files" if self.skips_bad_files else "row groups"
        return f"{super().plan_label(scan)}\n{units} that may have {scan.predicate!r}"

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        predicate, fields = request.predicate, list(request.schema)
        tested = frozenset() if predicate is None else columns_of(predicate)
        # The statistics of a tested column are useful even if the column itself is not read.
        statistics = Statistics(field for field in self.schema or () if field.name in tested)
        fixed_width = sum(_byte_width(field.type) for field in fields)
        variable = [field for field in fields if not _byte_width(field.type)]
        # The last schema that was found to fit, whatever values its file holds.
        checked = None

        def list_file(path: str) -> list[Split]:
            nonlocal checked
            file, splits = ParquetFile(path), list[Split]()
            if not file.has_rows():
                return splits
            if checked is None or not file.schema.equals(checked):
                fits = [check_column(file, field, field.name in self.explicit) for field in fields]
                checked = file.schema if all(fits) else None
            groups = file.row_groups(file.leaves.keys() & {*request.schema.names, *tested})
            leaves = [n for f in variable for n in file.leaves.get(f.name, ())]
            chooser = OptionChooser(file, groups, self.schema, request.schema)
            stop = 0
            for number, (rows, chunks) in enumerate(groups):
                start, stop = stop, stop + rows
                if rows:
                    weight = rows * fixed_width
                    weight += sum(_decoded_bytes(chunks[n]) for n in leaves)
                    granularity = -(-rows // _MAX_RANKS_PER_ROW_GROUP)
                    details = _RowGroup(
                        number, chooser.choose(chunks), sum(c.size for c in chunks.values())
                    )
                    split = Split(file.path, start, stop, weight, granularity, details)
                    splits.append(split._replace(is_cheap_to_cut=False))
            statistics.add(file, [group for group in groups if group.rows])
            return splits

        splits = [s for _, own in map_good_files(list_file, files, request.bad_files) for s in own]
        if predicate is not None:
            matching = list(compress(splits, statistics.may_match(predicate)))
            # Whether a file is bad must not depend on the row groups that a filter leaves.
            paths = {split.path for split in matching}
            splits = [s for s in splits if s.path in paths] if self.skips_bad_files else matching
        rows = sum(split.stop - split.start for split in splits)
        return Listing(tuple(splits), rows, sum(split.weight for split in splits))

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        if not part.number:
            _warn_of_table_log(part.path, request)
        is_first_range = part.start == part.split.start
        if not request.schema.names:
            request.counts["row_groups_read"] += is_first_range
            yield Batch({}, part.stop - part.start)
            return
        state = request.state = request.state or _ReadState(request)
        file, split, position = state.open(part.path), part.split, part.split.start
        if _MIN_WHOLE_BYTES < split.details.size <= min(request.memory // 32, _MAX_WHOLE_BYTES):
            options = split.details.options._replace(reads_whole_chunks=True)
            split = split._replace(details=split.details._replace(options=options))
        target_bytes = max(_BLOCKS_PER_BATCH * request.block, column_overhead(len(request.schema)))
        fitting_rows = (split.stop - split.start) * target_bytes // max(split.weight, 1)
        if fitting_rows < _FIRST_BATCH_ROWS:
            state.batch_rows = max(fitting_rows, 1)
        skipper = state.skipper
        tested = self._batches(file, split, skipper.tested_schema, state.batch_rows)
        if skipper.is_out_of_bounds(file, split.details.number) or skipper.has_no_match(tested):
            return
        del tested
        request.counts["row_groups_read"] += is_first_range
        for batch in self._batches(file, split, request.schema, state.batch_rows):
            skipper.observe(batch)
            target_rows = batch.rows * target_bytes // max(batch.nbytes, 1)
            # Very narrow rows stay in the CPU cache even in a batch of twice the usual length.
            is_narrow = target_rows >= 4 * BATCH_ROWS
            state.batch_rows = min(max(target_rows, 1), BATCH_ROWS * (1 + is_narrow))
            file.set_batch_rows(state.batch_rows)
            start, position = position, position + batch.rows
            if start < part.start < position or position > part.stop:
                batch = batch.slice(max(part.start - start, 0), part.stop - start)
            if position > part.start:
                yield batch
            if position >= part.stop:
                return
        raise file.damage_error(split.details.number, "has too few rows")

    def _batches(
        self, file: ParquetFile, split: Split, schema: pa.Schema, rows: int
    ) -> Iterator[Batch]:
        """Yields the rows of a row group with the schema's columns and types."""
        group, options, _ = split.details
        stored = [name for name in schema.names if name in file.leaves]
        if not stored:
            for start in range(split.start, split.stop, BATCH_ROWS):
                count = min(split.stop - start, BATCH_ROWS)
                yield Batch({field.name: pa.nulls(count, field.type) for field in schema})
            return
        fields = list(zip(schema.names, schema.types, strict=True))
        int96 = list(filter(file.has_int96, stored))
        coarse_batches = file.batches(group, int96, rows, int96_in_milliseconds=True)
        for record_batch in file.batches(group, stored, rows, options=options):
            if int96:
                record_batch = self._with_exact_times(
                    file, record_batch, next(coarse_batches), schema
                )
            found, arrays = dict(zip(stored, record_batch.columns, strict=True)), {}
            for name, type in fields:
                if (array := found.get(name)) is None:
                    arrays[name] = pa.nulls(len(record_batch), type)
                elif name in options.dictionaries:
                    arrays[name] = checked_dictionary(array, file, group)
                elif name in options.unscaled:
                    arrays[name] = narrow_decimals(array, type)
                elif array.type == type:
                    arrays[name] = array
                else:
                    arrays[name] = _cast(decoded(array), type, file.path, name)
            yield Batch(arrays, len(record_batch))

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
