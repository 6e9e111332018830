"""Reads the finished work of a resumable checkpoint from its journals, in the source's order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Source, Split, SplitRange
from mrgraph.runtime.io import journal_format
from mrgraph.runtime.io.journal_format import Extent


@frozen
class JournalSource(Source):
    """The rows of some extents. A Table's blocks are cast to the schema, if there is one."""

    listing: Listing

    kind = "ReadJournals"
    prunes_columns = False

    @staticmethod
    def of(extents: Sequence[Extent], is_table: bool) -> JournalSource:
        splits = tuple(
            Split(e.path, 0, e.rows, weight=e.rows, details=(e.first_byte, e.end_byte))
            for e in extents
            if e.rows
        )
        size = sum(extent.end_byte - extent.first_byte for extent in extents)
        listing = Listing(splits, sum(split.stop for split in splits), size, bounded=False)
        stored = dict.fromkeys(schema for e in extents if is_table for schema in sorted(e.schemas))
        schemas = [pa.ipc.read_schema(pa.py_buffer(schema)) for schema in stored]
        schema = tables.common_schema(schemas) if schemas else None
        return JournalSource(schema=schema, listing=listing)

    def list_splits(self, request: ScanRequest) -> Listing:
        return self.listing

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        first_byte, end_byte = part.split.details
        rows = range(part.start, part.stop)
        for batch in journal_format.read_rows(part.path, first_byte, end_byte, rows):
            yield batch if self.schema is None else tables.conform(batch, self.schema)

    def label(self, scan: object) -> str:
        return "read finished work"
