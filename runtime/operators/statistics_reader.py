"""The base class of operators that act on runtime statistics from all ranks."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from mrgraph.data.batch import Batch
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator, OpT


class StatisticsReader(Operator[OpT]):
    """Collects the records of its non-streaming ports, and passes other batches to `stream`."""

    def __init__(self, op: OpT, env: Environment) -> None:
        super().__init__(op, env)
        # The records that have arrived at each port, in rank order.
        self.statistics: dict[int, list[Any]] = defaultdict(list)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if self.op.streams(port):
            return self.stream(batch)
        self.statistics[port] += batch.records()
        return ()

    def stream(self, batch: Batch) -> Iterable[Batch]:
        """Processes a batch from a streaming port. All statistics have arrived by then."""
        raise NotImplementedError
