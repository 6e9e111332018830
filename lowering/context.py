"""The planner's inputs besides the graph: ranks, settings, cost constants and node metadata."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mrgraph.ir.node import Node
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.samples import Sampled
from mrgraph.settings import Settings, send_buffer


class PlanningContext(NamedTuple):
    """The inputs to planning. They are the same on every rank, so all ranks make the same plan."""

    # The host number of each rank. Hosts are numbered from 0.
    hosts: tuple[int, ...]
    settings: Settings
    # The memory budget of one rank, in bytes.
    memory: int
    machine: Machine = Machine()
    # The metadata, such as source statistics, that rank 0 collected for each `NodeWithMetadata`.
    metadata: Mapping[Node, Any] = {}
    # What samples say about the scans that feed large merges, and about their filters.
    samples: Mapping[Node, Sampled] = {}

    @property
    def ranks(self) -> int:
        return len(self.hosts)

    @property
    def buffer(self) -> int:
        """Returns the size of a rank's send buffer in bytes."""
        return send_buffer(self.settings, self.hosts, self.memory)
