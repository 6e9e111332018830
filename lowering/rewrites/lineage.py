"""Traces a node's columns back to its inputs, for the rewrites that move filters."""

from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from mrgraph.ir.arrange import Concat, Repartition
from mrgraph.ir.asof import MergeAsof
from mrgraph.ir.combine import Combine, PartialCombine
from mrgraph.ir.expr import Col
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.reshaping import Explode
from mrgraph.ir.scan import Scan
from mrgraph.ir.sort import Sort, TopK
from mrgraph.ir.window import Window, WindowAggregate


class Schemas:
    """Finds the schemas of nodes on demand."""

    def __init__(self) -> None:
        self._known: dict[Node, pa.Schema | None] = {}

    def __call__(self, node: Node) -> pa.Schema | None:
        known = self._known
        for part in post_order([node], lambda part: () if part in known else part.inputs):
            if part not in known:
                known[part] = part.output_schema(*(known[source] for source in part.inputs))
        return known[node]


def filterable_columns(node: Node, port: int, names: Collection[str]) -> Mapping[str, str]:
    """Maps each of `names` that can be filtered before the node to its column in one input."""
    unchanged = {name: name for name in names}
    match node:
        case Map(steps=(Filter(),)) | Concat():
            return unchanged
        case Map(steps=(Project() as step,)):
            return copied_columns(step, names)
        case Map(steps=(Explode(names=exploded),)):
            return {name: name for name in names if name not in exploded}
        case Combine(tabular=True, keys=keys) | PartialCombine(keys=keys):
            return {name: name for name in names if keys is None or name in keys}
        case Merge(outputs=outputs) if outputs and not node.keeps_unmatched(1 - port):
            return {new: old for new, side, old in outputs if side == port and new in names}
        case Window() | WindowAggregate() | MergeAsof():
            return {n: old for n, old in node.filterable_columns(port).items() if n in names}
        case Sort() if not isinstance(node, TopK):
            return unchanged
        case Repartition(keys=keys) if keys:
            return unchanged
    return {}


def equal_key_columns(node: Node, port: int, names: Collection[str]) -> Mapping[str, str]:
    """Maps each of `names` that is a merge's key from the other input to this input's key.

    If a filter on those names rejects a row of this input, it rejects all that the row matches.
    """
    if not isinstance(node, Merge) or node.keeps_unmatched(port):
        return {}
    partners = dict(zip(node.equality_keys(1 - port), node.equality_keys(port), strict=True))
    others = filterable_columns(node, 1 - port, names)
    return {new: partners[old] for new, old in others.items() if old in partners}


def copied_columns(step: Project, names: Collection[str]) -> dict[str, str]:
    """Maps each of `names` that a projection copies from an input column to that column."""
    outputs = dict(step.outputs)
    copied = {name: name for name in names if step.keeps_others and name not in outputs}
    return copied | {n: old.name for n in names if isinstance(old := outputs.get(n), Col)}


def row_steps(node: Node) -> Iterator[Node]:
    """Yields the node and its inputs in turn, up to the first that is no filter or projection."""
    while isinstance(node, Map) and isinstance(node.steps[0], Filter | Project):
        yield node
        node = node.inputs[0]
    yield node


def cheap_scan_under(node: Node) -> Scan | None:
    """Returns the scan that the node only filters and projects, if that scan is cheap to repeat."""
    *_, source = row_steps(node)
    return source if isinstance(source, Scan) and source.source.is_cheap_to_read else None
