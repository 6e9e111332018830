"""Leaves out the columns that no result depends on: unread, uncomputed and unsent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mrgraph.ir.arrange import Concat, Repartition, Sample
from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.map import Filter, Map, Names, Project, mapped, selection
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, columns_by_node, transform
from mrgraph.ir.scan import Scan
from mrgraph.ir.sort import Sort
from mrgraph.ir.sources import FromLocalTable

# These hold or move whole rows, so a selection goes ahead of them.
_CARRIERS = (Concat, Repartition, Sample, Sort)


def prune_columns(sinks: Sequence[Node]) -> Sequence[Node]:
    present = columns_by_node(sinks)
    if not any(present.values()):
        return sinks
    wanted: dict[Node, set[str]] = {node: set() for node in present}
    kept: dict[Node, Names] = {}
    for sink in sinks:
        wanted[sink].update(present[sink] or ())
    for node, names in reversed(present.items()):
        kept[node] = names and tuple(name for name in names if name in wanted[node])
        may_be_empty = isinstance(node, Scan) and node.source.reads_zero_columns
        if names and not kept[node] and not may_be_empty:
            kept[node] = names[:1]  # Other nodes need a column to carry the number of rows.
        narrowed = _narrowed(node, kept[node])
        for port, source in enumerate(node.inputs):
            read = _reads(narrowed, port, kept[node])
            wanted[source].update((present[source] or ()) if read is None else read)

    # The names that each rebuilt node gives, and one selection for all who need the same.
    gives: dict[Node, Names] = {}
    selections: dict[tuple[Node, Names], Node] = {}

    def selected(source: Node, names: tuple[str, ...], reader: Node) -> Node:
        if gives[source] in (None, names):
            return source
        if (source, names) not in selections:
            made = selections[source, names] = mapped(source, selection(names, reader.origin))
            gives[made] = names
        return selections[source, names]

    def rebuild(node: Node, original: Node) -> Node:
        node = _narrowed(node, kept[original])
        if isinstance(node, _CARRIERS) and (read := _reads(node, 0, kept[original])):
            names = tuple(name for name in present[original] or () if name in read)
            node = node.replace(inputs=tuple(selected(s, names, node) for s in node.inputs))
        gives[node] = node.columns(*(gives[source] for source in node.inputs))
        # An `assign` whose old column was pruned would put the new one last.
        in_order = tuple(name for name in present[original] or () if name in (gives[node] or ()))
        return selected(node, in_order, node) if isinstance(node, Map) and in_order else node

    return transform(sinks, rebuild)


def _narrowed(node: Node, kept: Names) -> Node:
    """The node without the work of making other columns."""
    if kept is None:
        return node
    match node:
        case Scan(source=source) if source.prunes_columns and kept != node.columns():
            return node.replace(keep=kept)
        case FromLocalTable(names=names) if kept != names:
            return node.replace(names=kept)
        case Merge(outputs=outputs) if outputs and len(kept) < len(outputs):
            return node.replace(outputs=tuple(column for column in outputs if column[0] in kept))
        case Map(steps=(Project(outputs=outputs) as step,)):
            made = tuple(column for column in outputs if column[0] in kept)
            if len(made) < len(outputs):
                return node.replace(steps=(replace(step, outputs=made),))
    return node


def _reads(node: Node, port: int, kept: Names) -> Iterable[str] | None:
    """The columns that a node needs of one input, to give `kept`. None for all."""
    match node:
        case Merge():
            return node.required_columns(port)
        case Combine(tabular=True, keys=keys, aggregates=aggregates) if keys is not None:
            return {*keys, *(a.column for _, a in aggregates if a.column is not None)}
        case CombineAll(tabular=True, aggregates=aggregates):
            return {a.column for _, a in aggregates if a.column is not None}
        case _ if kept is None:
            return None
        case Map(steps=(Project(outputs=outputs, keeps_others=keeps_others),)):
            rest = set(kept).difference(dict(outputs)) if keeps_others else set()
            return rest.union(*(columns_of(expr) for _, expr in outputs))
        case Map(steps=(Filter(condition=condition),)):
            return {*kept, *columns_of(condition)}
        case Sort(by=keys) | Repartition(keys=keys):
            return {*kept, *keys}
        case Concat() | Sample():
            return kept
    return None
