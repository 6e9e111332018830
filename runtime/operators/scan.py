"""The operator that reads a source."""

from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.ir import scan as logical
from mrgraph.ir.scan import ScanRequest
from mrgraph.runtime.operators.range_reader import RangeReader
from mrgraph.settings import Settings


def inspect(node: logical.Scan, settings: Settings) -> logical.Listing:
    """Returns a scan's metadata, which is the listing of its source's splits."""
    # No batches are read, so any batch size will do.
    return node.source.list_splits(ScanRequest(node, settings.block, batch_bytes=settings.block))


class Scan(RangeReader):
    """Yields the rows of this rank's ranges."""

    def progress(self) -> float | None:
        if not self.source.reports_progress:
            return None
        return self.weight_read / (sum(part.weight for part in self.parts) or 1)

    def finish(self) -> Iterator[Batch]:
        self.start_reading()
        is_empty = True
        for batch in self.read(self.parts):
            is_empty = False
            yield batch
        if is_empty and self.source.schema is not None:
            # Later operators learn a Table's types from its first batch.
            yield self.empty_batch()
        self.finish_reading()
