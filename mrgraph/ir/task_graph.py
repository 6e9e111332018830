"""The logical node for a graph of Python calls that Dask has built."""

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
    # The tasks that share a lock, and therefore must run in the same process.
    pinned: frozenset[int]
    # The task for each requested key.
    outputs: tuple[int, ...]
    # Whether a task writes into an array of the user's script, which no other process can do.
    writes_to_local_array: bool = False


class GraphSource:
    """One process's Dask graph and the keys requested from it. Only rank 0's is ever used."""

    def __init__(self, graph: Any, keys: list[Any]) -> None:
        self.graph = graph
        self.keys = keys
        # Inspecting the graph fills this with one `runtime.dask.numbering.Call` per task number.
        self.calls: list[Any] = []


@frozen
class TaskGraph(NodeWithMetadata):
    """A sink that gives the values of the requested keys. Its metadata is a `TaskGraphShape`."""

    source: GraphSource
    output_count: int

    def label(self) -> str:
        return "Dask graph"
