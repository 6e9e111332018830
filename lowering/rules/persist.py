"""Physical operators and rules for persisting a collection and for reading it in a later run.

Each rank keeps its own rows in the collection's `PersistedHandle`.
"""

from typing import Any, NamedTuple

from mrgraph.ir import persist as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather
from mrgraph.lowering.physical.op import Layout, Op
from mrgraph.lowering.planner import Planner


class PersistedInfo(NamedTuple):
    """What the planner knows about a persisted collection. It is the same on all ranks."""

    # The identifier of the run that persisted the collection.
    name: str
    layout: Layout
    size: Size
    # The Arrow schema of the batches. It is None if no rank saw a batch with only Arrow columns.
    schema: Any


@frozen
class Store(Op):
    """Stores this rank's rows in the handle, and yields their count, size and schema."""

    handle: logical.PersistedHandle

    def label(self) -> str:
        return "persist"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * machine.copy


@frozen
class RecordPersisted(Op):
    """Combines what `Store` yielded on all ranks into the handle's `PersistedInfo`."""

    handle: logical.PersistedHandle
    stored_layout: Layout

    def label(self) -> str:
        return "record sizes"


@frozen
class Persisted(Op):
    """Yields this rank's rows of a persisted collection."""

    handle: logical.PersistedHandle
    # The columns, or None for a Bag.
    names: tuple[str, ...] | None

    def label(self) -> str:
        lines = ["persisted"]
        if self.names:
            lines.append(f"columns {', '.join(self.names)}")
        if partitioning := self.layout.partitioning:
            lines.append(f"partitioned by {', '.join(partitioning.keys)}")
        return "\n".join(lines)


def lower_persist(node: logical.Persist, planner: Planner, source: Op) -> Op:
    origin, handle = node.origin, node.handle
    store = Store(inputs=(source,), origin=origin, size=STATISTICS_SIZE, handle=handle)
    statistics = all_gather(store, origin)
    return RecordPersisted(
        inputs=(statistics,),
        origin=origin,
        size=STATISTICS_SIZE,
        handle=handle,
        stored_layout=source.layout,
    )


def lower_persisted(node: logical.Persisted, planner: Planner) -> Op:
    info = node.handle.info
    if info is None:
        raise ValueError(f"the collection persisted at {node.origin.place} has been unpersisted")
    return Persisted(
        origin=node.origin, layout=info.layout, size=info.size, handle=node.handle, names=node.names
    )
