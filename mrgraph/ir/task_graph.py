"""A graph of Python calls that Dask has built."""

from typing import Any, NamedTuple

from mrgraph.ir.node import frozen
from mrgraph.ir.sources import Inspected


class Shape(NamedTuple):
    """A task graph without its functions and data.

    Tasks are numbered in an order that one process could run them in while holding few values.
    """

    inputs: list[tuple[int, ...]]
    # Tasks of one layer do like work. Each has a place in `layer_names`.
    layers: list[int]
    layer_names: list[str]
    # Data that the graph carries, which rank 0 hands to whichever ranks need it.
    literals: frozenset[int]
    # Tasks that share a lock, and so must run in one process.
    pinned: frozenset[int]
    outputs: tuple[int, ...]
    # A task writes into an array of the script's, so no other process can run it.
    fills_an_array: bool = False


class GraphSource:
    """One process's graph and the keys wanted of it. Only rank 0's is ever looked at."""

    def __init__(self, graph: Any, keys: list[Any]) -> None:
        self.graph = graph
        self.keys = keys
        # By task number, once inspected: each a `runtime.dask_graphs.numbering.Call`.
        self.calls: list[Any] = []


@frozen
class TaskGraph(Inspected):
    """A sink whose result has the values of the wanted keys. Its facts are a `Shape`."""

    source: GraphSource
    output_count: int

    def label(self) -> str:
        return "Dask graph"
