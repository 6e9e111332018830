"""The source of `read_files`, which yields paths. Ranks get files of about equal total size."""

import os
from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.bad_files import map_good_files
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.paths import expand_good_paths, expand_paths


@frozen
class PathSource(FileSource):
    """Yields one record for each file: its path."""

    def list_splits(self, request: ScanRequest) -> Listing:
        # The files get no stamps, because the user's functions may change or remove them.
        if self.skips_bad_files:
            found = expand_good_paths(self.paths, request.skipped)
            files = [path for path, _ in map_good_files(_try_opening, found, request.skipped)]
        else:
            files = list(expand_paths(self.paths))
        request.file_sizes = {path: os.path.getsize(path) for path in files}
        splits = self.list_files(files, request).splits
        skipped = tuple(request.skipped.items())
        return Listing(splits, len(files), sum(map(len, files)), skipped=skipped)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        yield Batch.of_records([part.path])

    def seconds_per_weight(self, machine: Machine) -> float:
        return 0.0


def _try_opening(path: str) -> None:
    os.close(os.open(path, os.O_RDONLY))
