"""The rule that lowers each kind of logical node, and the pass that applies them."""

from collections.abc import Callable, Sequence

from mrgraph.ir.arrange import Concat, Repartition, Sample, Unify
from mrgraph.ir.asof import MergeAsof
from mrgraph.ir.combine import Combine, CombineAll, PartialCombine
from mrgraph.ir.cycle import CellMerge, ToCells
from mrgraph.ir.describe import Describe
from mrgraph.ir.general_merge import GeneralMerge
from mrgraph.ir.group import Group, ReduceTable
from mrgraph.ir.key_filter import KeyFilter, KeySet
from mrgraph.ir.map import Map, MapPartitions
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, fold_graph
from mrgraph.ir.persist import Persist, Persisted
from mrgraph.ir.results import Collect, CollectLocal
from mrgraph.ir.scan import Scan
from mrgraph.ir.sort import Sort, TopK
from mrgraph.ir.sources import FromLocal, FromLocalTable
from mrgraph.ir.space import LinkedReduce, SpaceShuffle
from mrgraph.ir.task_graph import TaskGraph
from mrgraph.ir.window import Window, WindowAggregate
from mrgraph.ir.write import Write, WriteFiles, WriteJournal
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules import (
    arrange,
    asof,
    combine,
    cycle,
    describe,
    general_merge,
    group,
    key_filter,
    map,
    merge,
    persist,
    results,
    scan,
    sort,
    sources,
    space,
    task_graph,
    window,
    window_aggregate,
    write,
)

# A rule takes the node, the planner, and the operator of each of the node's inputs.
RULES: dict[type[Node], Callable[..., Op]] = {
    Repartition: arrange.lower_repartition,
    Concat: arrange.lower_concat,
    Sample: arrange.lower_sample,
    Unify: arrange.lower_unify,
    MergeAsof: asof.lower_merge_asof,
    Combine: combine.lower_combine,
    CombineAll: combine.lower_combine_all,
    PartialCombine: combine.lower_partial_combine,
    ToCells: cycle.lower_to_cells,
    CellMerge: cycle.lower_cell_merge,
    Describe: describe.lower_describe,
    GeneralMerge: general_merge.lower_general_merge,
    Group: group.lower_group,
    ReduceTable: group.lower_reduce_table,
    KeySet: key_filter.lower_key_set,
    KeyFilter: key_filter.lower_key_filter,
    Map: map.lower_map,
    MapPartitions: map.lower_map_partitions,
    Merge: merge.lower_merge,
    Persist: persist.lower_persist,
    Persisted: persist.lower_persisted,
    Collect: results.lower_collect,
    CollectLocal: results.lower_collect_local,
    Scan: scan.lower_scan,
    Sort: sort.lower_sort,
    TopK: sort.lower_top_k,
    FromLocal: sources.lower_from_local,
    FromLocalTable: sources.lower_from_local_table,
    SpaceShuffle: space.lower_space_shuffle,
    LinkedReduce: space.lower_linked_reduce,
    TaskGraph: task_graph.lower_task_graph,
    Window: window.lower_window,
    WindowAggregate: window_aggregate.lower_window_aggregate,
    Write: write.lower_write,
    WriteFiles: write.lower_write_files,
    WriteJournal: write.lower_write_journal,
}


def lower_nodes(nodes: Sequence[Node], context: PlanningContext) -> tuple[Op, ...]:
    """The physical operator that gives the rows of each node."""
    planner = Planner(context)
    ops = fold_graph(nodes, lambda node, *inputs: RULES[type(node)](node, planner, *inputs))
    return tuple(ops[node] for node in nodes)
