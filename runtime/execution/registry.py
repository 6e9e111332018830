"""The class that runs each physical operator."""

from collections.abc import Callable
from typing import Any

from mrgraph.lowering.physical import exchange, merge
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.rules import (
    arrange,
    combine,
    cycle,
    general_merge,
    group,
    map,
    persist,
    results,
    scan,
    sort,
    sources,
    space,
    task_graph,
    write,
)
from mrgraph.runtime import operators
from mrgraph.runtime.operators.base import Operator

# Each class is behind a lambda, so that a job imports only the operators that it runs.
OPERATORS: dict[type[Op], Callable[[], type[Operator[Any]]]] = {
    arrange.CountRows: lambda: operators.arrange.CountRows,
    arrange.Rebalance: lambda: operators.arrange.Rebalance,
    arrange.Concat: lambda: operators.arrange.Concat,
    arrange.Sample: lambda: operators.arrange.Sample,
    arrange.ListTypes: lambda: operators.arrange.ListTypes,
    arrange.Unify: lambda: operators.arrange.Unify,
    combine.Combiner: lambda: operators.combine.Combiner,
    combine.Combine: lambda: operators.combine.Combine,
    cycle.ToCells: lambda: operators.cycle.ToCells,
    exchange.Exchange: lambda: operators.exchange.Exchange,
    exchange.Buffer: lambda: operators.exchange.Buffer,
    general_merge.Select: lambda: operators.general_merge.Select,
    general_merge.FirstKeys: lambda: operators.general_merge.FirstKeys,
    general_merge.GeneralMerge: lambda: operators.general_merge.GeneralMerge,
    group.Group: lambda: operators.group.Group,
    group.ReduceTable: lambda: operators.group.ReduceTable,
    map.Map: lambda: operators.map.Map,
    map.MapPartitions: lambda: operators.map.MapPartitions,
    merge.Join: lambda: operators.merge.Join,
    merge.MeasureSide: lambda: operators.merge.MeasureSide,
    merge.ChooseRouting: lambda: operators.merge.ChooseRouting,
    merge.Route: lambda: operators.merge.Route,
    merge.Deliver: lambda: operators.merge.Deliver,
    merge.NumberRows: lambda: operators.merge.NumberRows,
    merge.SplitJoinOutput: lambda: operators.merge.SplitJoinOutput,
    merge.EmitUnmatched: lambda: operators.merge.EmitUnmatched,
    persist.Store: lambda: operators.persist.Store,
    persist.RecordPersisted: lambda: operators.persist.RecordPersisted,
    persist.Persisted: lambda: operators.persist.Persisted,
    results.Gather: lambda: operators.results.Gather,
    results.CollectLocal: lambda: operators.results.CollectLocal,
    results.Head: lambda: operators.results.Head,
    scan.FindRecordBoundaries: lambda: operators.scan.FindRecordBoundaries,
    scan.CountRecords: lambda: operators.scan.CountRecords,
    scan.Scan: lambda: operators.scan.Scan,
    sort.Sort: lambda: operators.sort.Sort,
    sort.TopK: lambda: operators.sort.TopK,
    sort.SampleKeys: lambda: operators.sort.SampleKeys,
    sort.ChooseBounds: lambda: operators.sort.ChooseBounds,
    sort.RangePartition: lambda: operators.sort.RangePartition,
    sources.FromLocal: lambda: operators.sources.FromLocal,
    sources.FromLocalTable: lambda: operators.sources.FromLocalTable,
    space.CopyToCells: lambda: operators.space.CopyToCells,
    space.ReduceCell: lambda: operators.space.ReduceCell,
    task_graph.DistributeTasks: lambda: operators.task_graph.DistributeTasks,
    task_graph.RunTasks: lambda: operators.task_graph.RunTasks,
    write.WritePart: lambda: operators.write.WritePart,
    write.Publish: lambda: operators.write.Publish,
}
