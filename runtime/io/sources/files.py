"""The source of `read_files`, which yields paths. Ranks get files of about equal total size."""

import os
from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.paths import expand_paths


@frozen
class PathSource(FileSource):
    """Yields one record for each file: its path."""

    def list_splits(self, request: ScanRequest) -> Listing:
        # The files get no stamps, because the user's functions may change or remove them.
        files = list(expand_paths(self.paths))
        request.file_sizes = {path: os.path.getsize(path) for path in files}
        splits = self.list_files(files, request).splits
        return Listing(splits, len(files), sum(map(len, files)))

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        yield Batch.of_records([part.path])

    def seconds_per_weight(self, machine: Machine) -> float:
        return 0.0
