"""Finds a node's column types by running it on no rows, so types are worked out in one place."""

from collections.abc import Sequence

import pyarrow as pa

from mrgraph.errors import TaskError
from mrgraph.logical.node import Node
from mrgraph.logical.results import CollectLocal
from mrgraph.logical.sources import FromTable
from mrgraph.lowering.facts import Facts
from mrgraph.lowering.lower import lower
from mrgraph.runtime.batch import Batch
from mrgraph.runtime.executor import Executor
from mrgraph.runtime.memory import Budget
from mrgraph.runtime.operator import Environment
from mrgraph.runtime.transport.local import LocalTransport
from mrgraph.settings import Settings

_FACTS = Facts(hosts=(0,), settings=Settings(), memory=1 << 30)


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
