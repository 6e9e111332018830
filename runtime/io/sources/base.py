"""The base class of the sources that read files."""

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import pyarrow as pa

from mrgraph.errors import InputError
from mrgraph.ir.node import frozen, short_path
from mrgraph.ir.scan import Listing, ScanRequest, Source, Split
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources import stamps
from mrgraph.runtime.io.sources.paths import expand_good_paths, expand_paths

T = TypeVar("T")

# The bytes to read at a time when inspecting the start of a file. This is not a setting, because
# results must not depend on settings.
HEAD_BYTES = 1 << 16
# The record size that estimates assume when a file cannot be sampled.
TYPICAL_RECORD_BYTES = 50


@frozen
class FileSource(Source):
    """Files of one format.

    A subclass needs to implement only `read`, which then gets one whole file at a time. It
    overrides `list_files` to let ranks share a file, or to give a better estimate. The scan raises
    if a file changes after it was listed, so a subclass does not have to check that.
    """

    # The absolute paths of files and folders, and absolute glob patterns.
    paths: tuple[str, ...]
    skips_bad_files: bool = False

    # Opening a file costs about as much as reading this many bytes.
    split_overhead = 16 << 10

    @property
    def prunes_columns(self) -> bool:  # type: ignore[override]
        """Whether a file is bad must not depend on the columns that a job happens to use."""
        return not self.skips_bad_files

    def list_splits(self, request: ScanRequest) -> Listing:
        listed_at = time.time_ns()
        files, by_path = stamps.stamp_files(self.paths, request.bad_files)
        request.file_sizes = {path: stamp.size for path, stamp in by_path.items()}
        listing = self.list_files(files, request)
        packed = stamps.pack(by_path[split.path] for split in listing.splits)
        skipped = tuple(request.skipped.items())
        return listing._replace(stamps=packed, listed_at=listed_at, skipped=skipped)

    def files(self) -> Iterator[str]:
        """Yields the files that the paths match at this moment."""
        return (
            expand_good_paths(self.paths, {}) if self.skips_bad_files else expand_paths(self.paths)
        )

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        """Lists the splits of the files that the paths match. By default a file cannot be cut."""
        splits = tuple(Split(path, 0, 1, request.file_sizes[path]) for path in files)
        size = sum(split.weight for split in splits)
        return Listing(splits, size / TYPICAL_RECORD_BYTES, size, bounded=False)

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_text

    def scan_counts(self, request: ScanRequest) -> Mapping[str, int]:
        return {"scans": 1}

    @property
    def name(self) -> str:
        return short_path(self.paths)

    def with_schema(self, schema: pa.Schema, **changes: Any) -> Self:
        """Returns a copy that has the columns found in the files, and any other changed fields."""
        if len(set(schema.names)) < len(schema):
            raise InputError(f"column names must differ, but they are {schema.names}")
        return dataclasses.replace(self, schema=schema, **changes)


def spread(items: Sequence[T], count: int) -> Sequence[T]:
    """Returns at most `count` items at even distances, including the first and the last."""
    if len(items) <= count:
        return items
    return [items[n * (len(items) - 1) // (count - 1)] for n in range(count)]


def default_column_names(count: int) -> list[str]:
    """Returns the default names for `count` unnamed columns."""
    return [f"column_{number}" for number in range(count)]
