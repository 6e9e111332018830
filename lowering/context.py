"""All that lowering may know of the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mrgraph.ir.node import Node
from mrgraph.lowering.cost.machine import Machine
from mrgraph.settings import Settings, send_buffer


@dataclass(frozen=True)
class PlanningContext:
    """The same on every rank, so that every rank makes the same plan."""

    # Each rank's host, numbered from 0.
    hosts: tuple[int, ...]
    settings: Settings
    # Bytes that a rank may use.
    memory: int
    machine: Machine = field(default_factory=Machine)
    # What rank 0 found out for each `Inspected` node.
    metadata: Mapping[Node, Any] = field(default_factory=dict)

    @property
    def ranks(self) -> int:
        return len(self.hosts)

    @property
    def buffer(self) -> int:
        return send_buffer(self.settings, self.hosts, self.memory)
