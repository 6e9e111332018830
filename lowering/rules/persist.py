"""Filling a holding, and reading one."""

from typing import Any, NamedTuple

from mrgraph.ir import persist as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather
from mrgraph.lowering.physical.op import Layout, Op
from mrgraph.lowering.planner import Planner


class PersistedInfo(NamedTuple):
    """What is known of a persisted collection."""

    name: str
    layout: Layout
    size: Size
    # A Table's columns; None for a Bag, and where no rank saw a batch.
    schema: Any


@frozen
class Store(Op):
    """Keeps this rank's rows, and yields their measure."""

    handle: logical.PersistedHandle

    def label(self) -> str:
        return "persist"

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * machine.copy


@frozen
class RecordPersisted(Op):
    """Records all ranks' measures in the holding."""

    handle: logical.PersistedHandle
    stored: Layout

    def label(self) -> str:
        return "record sizes"


@frozen
class Persisted(Op):
    """This rank's part of a holding."""

    handle: logical.PersistedHandle


def lower_persist(node: logical.Persist, planner: Planner, source: Op) -> Op:
    origin, handle = node.origin, node.handle
    store = Store(inputs=(source,), origin=origin, size=STATISTICS_SIZE, handle=handle)
    measures = all_gather(store, origin)
    return RecordPersisted(
        inputs=(measures,), origin=origin, size=STATISTICS_SIZE, handle=handle, stored=source.layout
    )


def lower_persisted(node: logical.Persisted, planner: Planner) -> Op:
    held = node.handle.info
    if held is None:
        raise ValueError(f"the collection persisted at {node.origin.place} has been unpersisted")
    return Persisted(origin=node.origin, layout=held.layout, size=held.size, handle=node.handle)
