"""The base of operators that act on what all ranks have reported."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from mrgraph.data.batch import Batch
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator, OpT


class StatisticsReader(Operator[OpT]):
    """Keeps the records of each port that does not stream, and passes the rest to `stream`."""

    def __init__(self, op: OpT, env: Environment) -> None:
        super().__init__(op, env)
        # By port, in rank order.
        self.statistics: dict[int, list[Any]] = defaultdict(list)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if self.op.streams(port):
            return self.stream(batch)
        self.statistics[port] += batch.records()
        return ()

    def stream(self, batch: Batch) -> Iterable[Batch]:
        raise NotImplementedError
