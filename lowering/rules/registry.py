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
from mrgraph.lowering import rules
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner

# A rule takes the node, the planner, and the operator of each of the node's inputs. Each is behind
# a lambda, so that a job imports only the rules that it needs.
RULES: dict[type[Node], Callable[[], Callable[..., Op]]] = {
    Repartition: lambda: rules.arrange.lower_repartition,
    Concat: lambda: rules.arrange.lower_concat,
    Sample: lambda: rules.arrange.lower_sample,
    Unify: lambda: rules.arrange.lower_unify,
    MergeAsof: lambda: rules.asof.lower_merge_asof,
    Combine: lambda: rules.combine.lower_combine,
    CombineAll: lambda: rules.combine.lower_combine_all,
    PartialCombine: lambda: rules.combine.lower_partial_combine,
    ToCells: lambda: rules.cycle.lower_to_cells,
    CellMerge: lambda: rules.cycle.lower_cell_merge,
    Describe: lambda: rules.describe.lower_describe,
    GeneralMerge: lambda: rules.general_merge.lower_general_merge,
    Group: lambda: rules.group.lower_group,
    ReduceTable: lambda: rules.group.lower_reduce_table,
    KeySet: lambda: rules.key_filter.lower_key_set,
    KeyFilter: lambda: rules.key_filter.lower_key_filter,
    Map: lambda: rules.map.lower_map,
    MapPartitions: lambda: rules.map.lower_map_partitions,
    Merge: lambda: rules.merge.lower_merge,
    Persist: lambda: rules.persist.lower_persist,
    Persisted: lambda: rules.persist.lower_persisted,
    Collect: lambda: rules.results.lower_collect,
    CollectLocal: lambda: rules.results.lower_collect_local,
    Scan: lambda: rules.scan.lower_scan,
    Sort: lambda: rules.sort.lower_sort,
    TopK: lambda: rules.sort.lower_top_k,
    FromLocal: lambda: rules.sources.lower_from_local,
    FromLocalTable: lambda: rules.sources.lower_from_local_table,
    SpaceShuffle: lambda: rules.space.lower_space_shuffle,
    LinkedReduce: lambda: rules.space.lower_linked_reduce,
    TaskGraph: lambda: rules.task_graph.lower_task_graph,
    Window: lambda: rules.window.lower_window,
    WindowAggregate: lambda: rules.window_aggregate.lower_window_aggregate,
    Write: lambda: rules.write.lower_write,
    WriteFiles: lambda: rules.write.lower_write_files,
    WriteJournal: lambda: rules.write.lower_write_journal,
}


def lower_nodes(nodes: Sequence[Node], context: PlanningContext) -> tuple[Op, ...]:
    """The physical operator that gives the rows of each node."""
    planner = Planner(context)
    ops = fold_graph(nodes, lambda node, *inputs: RULES[type(node)]()(node, planner, *inputs))
    return tuple(ops[node] for node in nodes)
