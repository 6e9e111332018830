"""The operators that read each rank's own data."""

from collections.abc import Iterator

from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.lowering.rules import sources as physical
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer
from mrgraph.runtime.algorithms.inferred_types import LocalTypes
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.sources.memory import table_batches
from mrgraph.runtime.operators.base import Operator


class FromLocal(Operator[physical.FromLocal]):
    """Yields this rank's records in batches."""

    def finish(self) -> Iterator[Batch]:
        return map(Batch.of_records, BatchSizer(self.env.batch_bytes).drain(self.op.local.take()))


class FromLocalTable(Operator[physical.FromLocalTable]):
    """Yields this rank's rows, and records their schema so that the ranks can compare it."""

    def __init__(self, op: physical.FromLocalTable, env: Environment) -> None:
        super().__init__(op, env)
        schema = tables.from_user({name: array[:0] for name, array in op.arrays.items()}).schema
        self._types = LocalTypes(env.budget, schema)
        self.inferred_types.append(self._types)

    def finish(self) -> Iterator[Batch]:
        schema = self.schemas[0, self.op.origin] = self._types.agreed_schema()
        for batch in table_batches(self.op.arrays, None, self.env.batch_bytes):
            yield tables.conform(batch, schema)
