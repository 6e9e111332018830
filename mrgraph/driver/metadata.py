"""Collects a node's metadata, which is state outside the graph, such as a source's files.

Before a run, rank 0 collects the metadata and sends it to all ranks.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.scan import Scan
from mrgraph.ir.task_graph import TaskGraph
from mrgraph.ir.write import Write, WriteFiles
from mrgraph.lowering.cost.samples import Sampled
from mrgraph.runtime import operators
from mrgraph.settings import Settings

# Each function is behind a lambda, so that a job imports only the modules that it needs.
_INSPECTORS: dict[type[Node], Callable[[], Callable[[Any, Settings], Any]]] = {
    Scan: lambda: operators.scan.inspect,
    TaskGraph: lambda: operators.task_graph.inspect,
    Write: lambda: operators.write.inspect,
    WriteFiles: lambda: operators.write_files.inspect,
}


def collect_metadata(node: Node, settings: Settings) -> Any:
    """Returns the value that lowering will find in `node.metadata`, unless that is set already."""
    if (pinned := getattr(node, "metadata", None)) is not None:
        return pinned
    return _INSPECTORS[type(node)]()(node, settings)


def collect_samples(sinks: Sequence[Node], metadata: Mapping[Node, Any]) -> dict[Node, Sampled]:
    """Returns the planner's statistics from samples, which only a graph with a merge needs."""
    if not any(isinstance(node, Merge) and node.tabular for node in post_order(sinks)):
        return {}
    return operators.sampling.sample_sources(sinks, metadata)
