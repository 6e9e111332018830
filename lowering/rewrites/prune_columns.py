"""Column pruning, which avoids reading, computing and sending columns that no result depends on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from mrgraph.ir.arrange import Concat, Repartition, Sample
from mrgraph.ir.asof import MergeAsof
from mrgraph.ir.combine import Combine, CombineAll, PartialCombine
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.key_filter import KeyFilter, KeySet
from mrgraph.ir.map import ApplyItems, Filter, Map, Names, Project, mapped, selection
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, columns_by_node, transform
from mrgraph.ir.reshaping import Explode
from mrgraph.ir.scan import Scan
from mrgraph.ir.sort import Sort, TopK
from mrgraph.ir.sources import FromLocalTable
from mrgraph.ir.window import Window, WindowAggregate

# These nodes buffer or move whole rows, so a projection is inserted before them.
_WHOLE_ROW_NODES = (Concat, Repartition, Sample, Sort)


def prune_columns(sinks: Sequence[Node]) -> Sequence[Node]:
    """Returns the graph without the columns that no sink needs.

    A first pass, from the sinks to the sources, finds the columns that each node must keep. A
    second pass rebuilds the nodes with only those columns.
    """
    original_columns = columns_by_node(sinks)
    if not any(original_columns.values()):
        return sinks
    required: dict[Node, set[str]] = {node: set() for node in original_columns}
    kept: dict[Node, Names] = {}
    for sink in sinks:
        required[sink].update(original_columns[sink] or ())
    for node, names in reversed(original_columns.items()):
        kept[node] = names and tuple(name for name in names if name in required[node])
        may_be_empty = isinstance(node, Scan) and node.source.reads_zero_columns
        if names and not kept[node] and not may_be_empty:
            kept[node] = names[:1]  # Other nodes need a column to carry the number of rows.
        narrowed = _narrow(node, kept[node])
        for port, source in enumerate(node.inputs):
            needed = _required_input_columns(narrowed, port, kept[node])
            required[source].update((original_columns[source] or ()) if needed is None else needed)

    # The columns of each rebuilt node. Consumers that need the same columns share one projection.
    output_columns: dict[Node, Names] = {}
    selections: dict[tuple[Node, Names], Node] = {}

    def select(source: Node, names: tuple[str, ...], consumer: Node) -> Node:
        if output_columns[source] in (None, names):
            return source
        if (source, names) not in selections:
            projection = selections[source, names] = mapped(
                source, selection(names, consumer.origin)
            )
            output_columns[projection] = names
        return selections[source, names]

    def rebuild(node: Node, original: Node) -> Node:
        node = _narrow(node, kept[original])
        if isinstance(node, _WHOLE_ROW_NODES) and (
            needed := _required_input_columns(node, 0, kept[original])
        ):
            names = tuple(filter(set(needed).__contains__, original_columns[original] or ()))
            node = node.replace(inputs=tuple(select(s, names, node) for s in node.inputs))
        output_columns[node] = node.columns(*(output_columns[source] for source in node.inputs))
        # Restore the column order. An `assign` that replaces a pruned column would put it last.
        present = set(output_columns[node] or ())
        in_order = tuple(name for name in original_columns[original] or () if name in present)
        return select(node, in_order, node) if isinstance(node, Map) and in_order else node

    return transform(sinks, rebuild)


def _narrow(node: Node, kept: Names) -> Node:
    """Returns the node without the work of producing columns that are not in `kept`."""
    if kept is None:
        return node
    is_kept = set(kept).__contains__
    match node:
        case Scan(source=source) if source.prunes_columns and kept != node.columns():
            return node.replace(keep=kept)
        case Window() | WindowAggregate() | MergeAsof():
            return node.narrowed(kept)
        case FromLocalTable(names=names) if kept != names:
            return node.replace(names=kept)
        case Merge(outputs=outputs) if outputs and len(kept) < len(outputs):
            return node.replace(outputs=tuple(column for column in outputs if is_kept(column[0])))
        case Map(steps=(ApplyItems(schema=schema) as load,)) if len(kept) < len(schema):
            pruned = load.pruned + tuple(name for name in schema.names if not is_kept(name))
            schema = pa.schema(map(schema.field, kept))
            return node.replace(steps=(replace(load, schema=schema, pruned=pruned),))
        case Map(steps=(Project(outputs=outputs) as step,)):
            kept_outputs = tuple(column for column in outputs if is_kept(column[0]))
            if len(kept_outputs) < len(outputs):
                return node.replace(steps=(replace(step, outputs=kept_outputs),))
    return node


def _required_input_columns(node: Node, port: int, kept: Names) -> Iterable[str] | None:
    """Returns the columns that a node needs from one input to produce `kept`, or None for all."""
    match node:
        case KeySet(keys=keys):
            return keys
        case Merge() | MergeAsof() | Window() | WindowAggregate():
            return node.required_columns(port)
        case Combine(tabular=True, keys=keys, aggregates=aggregates) if keys is not None:
            return {*keys, *(name for _, a in aggregates for name in a.columns)}
        case PartialCombine(keys=keys, aggregates=aggregates):
            return {*keys, *(name for _, a in aggregates for name in a.columns)}
        case CombineAll(tabular=True, aggregates=aggregates):
            return {name for _, a in aggregates for name in a.columns}
        case _ if kept is None:
            return None
        case Map(steps=(Project(outputs=outputs, keeps_others=keeps_others),)):
            passed_through = set(kept).difference(dict(outputs)) if keeps_others else set()
            return passed_through.union(*(columns_of(expr) for _, expr in outputs))
        case Map(steps=(Filter(condition=condition),)):
            return {*kept, *columns_of(condition)}
        case Map(steps=(Explode(names=names),)):
            return {*kept, *names}
        case TopK(by=keys, per=per):
            return {*kept, *keys, *per}
        case Sort(by=keys) | Repartition(keys=keys) | KeyFilter(keys=keys):
            return {*kept, *keys}
        case Concat() | Sample():
            return kept
    return None
