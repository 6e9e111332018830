"""The logical node for a graph of Python calls that Dask has built."""

import os
from typing import Any, NamedTuple

from mrgraph.ir.node import frozen
from mrgraph.ir.sources import NodeWithMetadata


class TaskGraphShape(NamedTuple):
    """The structure of a task graph, without its functions and data.

    Tasks are numbered in an order in which a single process could run them while keeping few values
    in memory.
    """

    # For each task, the numbers of the tasks that it depends on.
    inputs: list[tuple[int, ...]]
    # For each task, its layer, as an index into `layer_names`. The tasks of a layer do similar
    # work.
    layers: list[int]
    layer_names: list[str]
    # The tasks that are data embedded in the graph. Rank 0 sends them to the ranks that need them.
    literals: frozenset[int]
    # The tasks that share a lock or other state, and therefore must run in the same process.
    pinned: frozenset[int]
    # The task for each requested key.
    outputs: tuple[int, ...]
    # The tasks whose values other tasks change in place. Spilling such a value would copy it.
    mutated: frozenset[int] = frozenset()


class GraphSource:
    """One process's Dask graph and the keys requested from it. Only rank 0's is ever used."""

    def __init__(self, graph: Any, keys: list[Any], ranks: int) -> None:
        self.graph = graph
        self.keys = keys
        self._ranks, self._process = ranks, os.getpid()
        # The graph as a dict from key to task, once it has been needed in that form.
        self.tasks: dict[Any, Any] | None = None
        # Inspecting the graph fills this with one `runtime.dask.numbering.Call` per task number.
        self.calls: list[Any] = []

    @property
    def has_copies(self) -> bool:
        """Whether tasks may get copies of the script's objects, and not the objects themselves."""
        return self._ranks > 1 or self._process != os.getpid()


@frozen
class TaskGraph(NodeWithMetadata):
    """A sink that gives the values of the requested keys. Its metadata is a `TaskGraphShape`."""

    source: GraphSource
    output_count: int

    def label(self) -> str:
        return "Dask graph"
