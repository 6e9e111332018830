"""The planner's inputs besides the graph: ranks, settings, cost constants and node metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mrgraph.ir.node import Node
from mrgraph.lowering.cost.machine import Machine
from mrgraph.settings import Settings, send_buffer


@dataclass(frozen=True)
class PlanningContext:
    """The inputs to planning. They are the same on every rank, so all ranks make the same plan."""

    # The host number of each rank. Hosts are numbered from 0.
    hosts: tuple[int, ...]
    settings: Settings
    # The memory budget of one rank, in bytes.
    memory: int
    machine: Machine = field(default_factory=Machine)
    # The metadata, such as source statistics, that rank 0 collected for each `NodeWithMetadata`.
    metadata: Mapping[Node, Any] = field(default_factory=dict)

    @property
    def ranks(self) -> int:
        return len(self.hosts)

    @property
    def buffer(self) -> int:
        """Returns the size of a rank's send buffer in bytes."""
        return send_buffer(self.settings, self.hosts, self.memory)
