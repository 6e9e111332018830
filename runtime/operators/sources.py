"""Sources in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import tables
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.lowering.rules import sources as physical
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.operators.base import Operator


class FromSequence(Operator[physical.FromSequence]):
    def finish(self) -> Iterator[Batch]:
        share = self.env.share(len(self.op.records))
        stretch = self.op.records[share.start : share.stop]
        return map(Batch.of_records, BatchSizer(self.env.batch_bytes).drain(stretch))


class FromLocal(Operator[physical.FromLocal]):
    def finish(self) -> Iterator[Batch]:
        return map(Batch.of_records, BatchSizer(self.env.batch_bytes).drain(self.op.local.take()))


class FromTable(Operator[physical.FromTable]):
    def finish(self) -> Iterator[Batch]:
        named = {name: self.op.data[name] for name in self.op.names}
        rows = len(named[self.op.names[0]])
        share = range(rows) if self.op.local else self.env.share(rows)
        nbytes = sum(values.nbytes for values in named.values())
        step = max(1, min(BATCH_ROWS, rows * self.env.batch_bytes // max(nbytes, 1)))
        for start in share[::step] or [0]:
            stop = min(start + step, share.stop) if share else 0
            batch = tables.from_user({name: _copy(c[start:stop]) for name, c in named.items()})
            if self.op.local and not self.schemas:
                self.schemas[0, self.op.origin] = batch.schema
            yield batch


def _copy(values: Any) -> Any:
    """Arrow data may be a view of arrays that the user goes on to change."""
    if isinstance(values, np.ndarray):
        return values
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, values.type)
