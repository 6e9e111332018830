"""Finds a node's column types by running it on no rows, so types are worked out in one place."""

from collections.abc import Sequence

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.errors import TaskError
from mrgraph.ir.node import Node
from mrgraph.ir.results import CollectLocal
from mrgraph.ir.sources import FromTable
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.lower import lower
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.executor import Executor
from mrgraph.runtime.memory.budget import Budget
from mrgraph.runtime.transport.local import LocalTransport
from mrgraph.settings import Settings

_FACTS = PlanningContext(hosts=(0,), settings=Settings(), memory=1 << 30)


def dry_run(node: Node, schemas: Sequence[pa.Schema]) -> pa.Schema | None:
    """The node's schema, given its inputs'. Raises what a real run would on such types."""
    inputs = tuple(
        FromTable(
            origin=node.origin, data=Batch.empty(s).columns, names=tuple(s.names), size=(0, 0)
        )
        for s in schemas
    )
    sink = CollectLocal(inputs=(node.replace(inputs=inputs),), origin=node.origin)
    env = Environment(0, 1, _FACTS.settings, Budget(_FACTS.memory))
    batches: list[Batch]
    try:
        (batches,) = Executor(lower([sink], _FACTS), LocalTransport(), env).run().results
    except TaskError as error:
        raise (error.__cause__ or error) from None
    return batches[0].schema if batches else None
