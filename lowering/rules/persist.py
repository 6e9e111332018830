"""Filling a holding, and reading one."""

from typing import Any, NamedTuple

from mrgraph.logical import persist as logical
from mrgraph.logical.node import frozen
from mrgraph.lowering.machine import Machine
from mrgraph.lowering.physical import Layout, Op, Size
from mrgraph.lowering.planner import Planner, lower_node
from mrgraph.lowering.rules.exchange import SURVEY_SIZE, to_all


class Held(NamedTuple):
    """What is known of a persisted collection."""

    name: str
    layout: Layout
    size: Size
    # A Table's columns; None for a Bag, and where no rank saw a batch.
    schema: Any


@frozen
class Store(Op):
    """Keeps this rank's rows, and yields their measure."""

    holding: logical.Holding

    def label(self) -> str:
        return "persist"

    def seconds(self, machine: Machine) -> float:
        return self.taken.bytes * machine.copy


@frozen
class Seal(Op):
    """Records all ranks' measures in the holding."""

    holding: logical.Holding
    stored: Layout

    def label(self) -> str:
        return "record sizes"


@frozen
class Persisted(Op):
    """This rank's part of a holding."""

    holding: logical.Holding


@lower_node.register
def _(node: logical.Persist, planner: Planner, source: Op) -> Op:
    origin, holding = node.origin, node.holding
    store = Store(inputs=(source,), origin=origin, size=SURVEY_SIZE, holding=holding)
    measures = to_all(store, origin)
    return Seal(
        inputs=(measures,), origin=origin, size=SURVEY_SIZE, holding=holding, stored=source.layout
    )


@lower_node.register
def _(node: logical.Persisted, planner: Planner) -> Op:
    held = node.holding.facts
    if held is None:
        raise ValueError(f"the collection persisted at {node.origin.place} has been unpersisted")
    return Persisted(origin=node.origin, layout=held.layout, size=held.size, holding=node.holding)
