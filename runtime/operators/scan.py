"""Each rank reads one stretch of the files, taken end to end."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch, Coalescer
from mrgraph.ir import scan as logical
from mrgraph.lowering.rules import scan as physical
from mrgraph.runtime.io.sources.base import Reader, reader_for
from mrgraph.runtime.io.sources.paths import Part, files_of, share
from mrgraph.runtime.operators.statistics_reader import StatisticsReader
from mrgraph.settings import Settings

# A batch may be this much larger than a block of the file, before it is cut up.
_BLOCKS_A_BATCH = 8


def inspect(node: logical.Scan, settings: Settings) -> logical.Listing:
    reader = reader_for(node.format, node.keep, settings.block)
    return reader.inspect(list(files_of(node.paths)), node.predicate)


class _Answer(NamedTuple):
    """What a rank found in its last part, which ends within extent number `number`."""

    number: int
    start: int
    value: Any


class _FileOperator(StatisticsReader[physical.FileOp]):
    @cached_property
    def reader(self) -> Reader[Any]:
        return reader_for(self.op.scan.format, self.op.scan.keep, self.env.settings.block)

    @cached_property
    def parts(self) -> list[Part]:
        return share(self.op.scan.metadata.extents, self.env.rank, self.env.ranks)

    def unfinished(self) -> list[Part]:
        """The part whose file the next rank goes on with, if there is one."""
        return [part for part in self.parts[-1:] if part.stop < part.extent.stop]

    def earlier(self, port: int, part: Part) -> list[Any]:
        """A survey's findings in the earlier parts of the same file."""
        statistics = self.statistics[port] if part.start else ()
        return [a.value for a in statistics if a.number == part.number and a.start < part.start]

    def aligned(self, part: Part) -> Part:
        if part.is_whole or not self.op.scan.format.needs_context:
            return self.reader.align(part, (), None)
        own = (
            a.value for a in self.statistics[0] if (a.number, a.start) == (part.number, part.start)
        )
        return self.reader.align(part, self.earlier(0, part), next(own, None))


class FindCuts(_FileOperator):
    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished():
            yield Batch.of_records([_Answer(part.number, part.start, self.reader.survey(part))])


class CountRecords(_FileOperator):
    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished():
            count = self.reader.count(self.aligned(part))
            yield Batch.of_records([_Answer(part.number, part.start, count)])


class Scan(_FileOperator):
    def finish(self) -> Iterator[Batch]:
        block = self.env.settings.block
        # Many small files make few batches.
        coalescer = Coalescer(block // 4)
        for part in self.parts:
            for batch in self._read(part):
                yield from coalescer.add(batch)
        yield from coalescer.flush()
        if self.op.scan.format.names is not None:
            yield self._labelled(Batch.empty(self.reader.schema), "", 0)
        self.counts.update(self.reader.counts)
        if self.env.rank == 0:
            self.counts["scans"] = 1
            if isinstance(self.op.scan.format, logical.Parquet):
                self.counts["columns_read"] = len(self.reader.schema)

    def _read(self, part: Part) -> Iterator[Batch]:
        position = part.start
        if isinstance(self.op.scan.format, logical.Encoded):
            counted = self.op.scan.added_columns()[1] and self.op.inputs
            position = sum(self.earlier(len(self.op.inputs) - 1, part)) if counted else 0
        # A name that is not text still shows which file is meant.
        path = os.fsencode(part.path).decode(errors="replace")
        for batch in self.reader.read(self.aligned(part)):
            for piece in batch.pieces(_BLOCKS_A_BATCH * self.env.settings.block):
                if piece.rows:
                    yield self._labelled(piece, path, position)
                    position += piece.rows

    def _labelled(self, batch: Batch, path: str, position: int) -> Batch:
        path_column, position_column = self.op.scan.added_columns()
        added = {}
        if path_column:
            name = path.encode()
            offsets = np.arange(batch.rows + 1, dtype=np.int32) * len(name)
            added[path_column] = columns.from_buffers(
                pa.string(), batch.rows, offsets, name * batch.rows
            )
        if position_column:
            positions = np.arange(position, position + batch.rows, dtype=np.int64)
            added[position_column] = columns.from_numbers(positions)
        if not added:
            return batch
        if self.op.scan.format.names is not None:
            return Batch(batch.columns | added, batch.rows)
        if len(added) == 1:
            return Batch({KEY: batch[ITEM], VALUE: added.popitem()[1]})
        fields = map(columns.to_list, (batch[ITEM], *added.values()))
        return Batch.of_records(list(zip(*fields, strict=True)))
