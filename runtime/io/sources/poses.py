"""The source of `read_poses`, which lists files of docking poses and divides them among ranks.

A pose is one placement of a molecule. `pose_reader.py` reads the files.
"""

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Split, SplitRange
from mrgraph.runtime.io.sources.bad_files import map_good_files
from mrgraph.runtime.io.sources.compression import (
    UNSUPPORTED_ARCHIVES,
    archive_codec,
    compression_of,
    is_tar,
)
from mrgraph.runtime.io.sources.encoded import TYPICAL_COMPRESSION_RATIO, EncodedSource
from mrgraph.runtime.io.sources.file_groups import FileGroup, grouped_splits, listed_files
from mrgraph.runtime.io.sources.pose_formats import next_record_start, split_name
from mrgraph.runtime.io.sources.pose_reader import (
    NOT_A_RESULT,
    SMALL_FILE_BYTES,
    FileRange,
    PoseReader,
    ReadOptions,
)
from mrgraph.runtime.io.sources.stream import LoneCr

_TYPICAL_LINES_PER_POSE = 50
_TYPICAL_POSE_BYTES = 3000
# The bytes of each pose in memory, for the columns that have more than 8.
_TYPICAL_COLUMN_BYTES = {"ligand": 20, "types": 170, "coordinates": 720, "text": 3000}


@frozen
class PosesSource(EncodedSource):
    """Yields one row for each pose. The files may have different formats.

    If it `keeps_errors`, a split's details are a FileGroup. Otherwise each file is one split.
    """

    # One of POSE_FORMATS, or None to infer each file's format from its extension.
    format: str | None = None
    pseudo_atoms: bool = False
    keeps_errors: bool = False

    uses_predicate = adds_own_columns = reports_progress = True

    @property
    def lone_cr(self) -> LoneCr:
        return "auto"

    @functools.cached_property
    def _options(self) -> ReadOptions:
        return ReadOptions(
            self.format, self.encoding, self.pseudo_atoms, self.keeps_errors, self._is_splittable
        )

    def check_first_format(self) -> None:
        """Raises if the first file has no known format."""
        goes_on = self.keeps_errors or self.skips_bad_files
        if not goes_on and not is_tar(path := next(self.files())):
            self._format_of(path)

    def list_splits(self, request: ScanRequest) -> Listing:
        if not self.keeps_errors:
            return super().list_splits(request)
        unknown = f"{NOT_A_RESULT}its suffix is not that of a pose format"
        files = listed_files(self.paths, self._options.may_have_poses, unknown)
        split_of = functools.partial(self._split_of, request=request)
        splits = tuple(grouped_splits(files, split_of, SMALL_FILE_BYTES, self.split_overhead))
        return _listing(splits, _TYPICAL_POSE_BYTES, request, bounded=False)

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        sizes = request.file_sizes
        # This raises for a file that cannot be read in any way.
        plain_files = (path for path in files if not is_tar(path))
        formats = {f for _, f in map_good_files(self._format_of, plain_files, request.bad_files)}
        files = [path for path in files if path not in request.skipped]
        splits = tuple(self._split_of(path, sizes[path], request) for path in files if sizes[path])
        line_bytes = self._estimate_record_bytes([s for s in splits[:1] if not is_tar(s.path)])
        pose_bytes = line_bytes * (1 if formats == {"rows"} else _TYPICAL_LINES_PER_POSE)
        return _listing(splits, pose_bytes, request, all(s.weight == s.stop for s in splits))

    def _format_of(self, path: str) -> str:
        compression_of(path)
        return self._options.format_of(path)

    def _split_of(self, path: str, size: int, request: ScanRequest) -> Split:
        if archive_codec(path):
            return Split(path, 0, size, size * TYPICAL_COMPRESSION_RATIO, granularity=size)
        if is_tar(path):
            # A range of an archive begins with a pass over all the archive's headers.
            return Split(path, 0, size, size, is_cheap_to_cut=False)
        names, format = request.schema.names, self.format or split_name(path)[1]
        # A log's first lines name its ligand, and declare how many runs it has.
        is_whole = format == "dlg" and (self.keeps_errors or "ligand" in names)
        is_whole |= size <= SMALL_FILE_BYTES and "poses_in_file" in names
        is_whole |= not self._is_splittable or path.lower().endswith(UNSUPPORTED_ARCHIVES)
        return Split(path, 0, size, size, granularity=size if is_whole else 1)

    def needs_whole_batches(self, request: ScanRequest) -> bool:
        return "poses_in_file" in request.schema.names

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        if not _is_range_of_poses(part):
            return part
        # Reading the range will give the error of a file that cannot be opened or has been emptied.
        with contextlib.suppress(*((OSError, ValueError) if self.keeps_errors else ())):
            return super().align(part, earlier, own)
        return part

    def _next_record_start(self, part: SplitRange, position: int) -> int:
        start = next_record_start(part.path, self._options.format_of(part.path), position)
        return part.split.stop if start is None else start

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        # The files of a group or an archive are read whole, so each numbers its own poses.
        if not _is_range_of_poses(part):
            return 0
        no_columns = copy.copy(request)
        no_columns.schema, no_columns.state = pa.schema([]), None
        no_columns.path_column = no_columns.position_column = None
        return super().count(part, no_columns)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        reader = request.state = request.state or PoseReader(self._options, request)
        group: FileGroup | None = part.split.details
        if group and not group.counts_bytes:
            files = group.files()[part.start : part.stop]
            for done, file in enumerate(files):
                request.progress = done / len(files)
                has_changed = functools.partial(group.has_changed, file)
                if file.problem:
                    yield from reader.add_error(file.path, file.problem)
                else:
                    whole = FileRange(file.path, file.size, has_changed=has_changed)
                    yield from reader.read(whole, lambda _: None)
        elif part.start < part.stop:
            yield from self._read_range(reader, part, request)
        yield from reader.flush()

    def _read_range(
        self, reader: PoseReader, part: SplitRange, request: ScanRequest
    ) -> Iterator[Batch]:
        group, size = part.split.details, part.split.stop
        # The progress in a compressed file of poses is in bytes of text, which are estimated.
        is_whole_text = part.is_whole and not is_tar(part.path)
        length = part.split.weight if is_whole_text else part.stop - part.start

        def on_progress(bytes_read: float) -> None:
            request.progress = min(bytes_read / length, 1)

        stop = None if part.stop == size else part.stop
        has_changed = group and functools.partial(group.has_changed, group.files()[0])
        file = FileRange(part.path, size, part.start, stop, request.first_position, has_changed)
        return reader.read(file, on_progress)


def _is_range_of_poses(part: SplitRange) -> bool:
    """Tests whether a range's offsets are the bytes of one file that is no archive."""
    group = part.split.details
    return (not group or group.counts_bytes) and not is_tar(part.path)


def _listing(
    splits: tuple[Split, ...], pose_bytes: float, request: ScanRequest, bounded: bool
) -> Listing:
    rows = sum(split.weight for split in splits) / pose_bytes
    row_bytes = sum(_TYPICAL_COLUMN_BYTES.get(name, 8) for name in request.schema.names)
    return Listing(splits, rows, rows * row_bytes, bounded)
