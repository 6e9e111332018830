"""Physical operators and rules for aggregation.

A `Combiner` pre-aggregates rows on each rank before the shuffle. A `Combine` then finishes the
aggregation on the key's *owner*, which is the rank that the key is partitioned to. Each batch
between the two holds either input rows or *states*, which are partial aggregates.
"""

import math
from dataclasses import replace
from typing import Literal

from mrgraph.ir import combine as logical
from mrgraph.ir.aggregates import Aggregation, Builtin, Fold, FoldFrom, Precomputed, Quantile
from mrgraph.ir.combine import Aggregates
from mrgraph.ir.node import Origin, Partitioner, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, addressed_shuffle, all_gather
from mrgraph.lowering.physical.op import Layout, Op, OrderBlindOp, Partitioning, StreamingOp
from mrgraph.lowering.physical.relays import has_two_levels
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.quantiles import NamedQuantiles, select_quantiles

# The upper limit on the estimated number of groups per input row.
_MAX_GROUPS_PER_ROW = 0.1
# Below that limit, the estimate is this factor times rows ** 0.75. That gives 3 million groups for
# 100 million rows.
_GROUPS_SCALE = 3


@frozen
class Combining(Op):
    """The base class of the two sides of an aggregation."""

    # None means that all columns are keys. With an empty tuple, all rows form one group.
    keys: tuple[str, ...] | None
    aggregates: Aggregates
    # True for a Table, and false for a Bag.
    tabular: bool

    def _describe(self, verb: str) -> str:
        return logical.describe(verb, self.keys, self.aggregates, self.tabular)

    def fold_functions(self) -> list[object]:
        match self.aggregates:
            case [(_, Fold() as fold)]:
                return [fold.key or fold.fn]
            case [(_, FoldFrom() as fold)]:
                return [fold.binop, fold.combine]
        return []

    def reveals_order(self, output_order_matters: bool) -> bool:
        """A fold of all records takes them in order, which `min` and `max` show among ties."""
        return self.keys == () and not all(isinstance(a, Builtin) for _, a in self.aggregates)

    def seconds(self, machine: Machine) -> float:
        python_calls = sum(
            isinstance(a, FoldFrom) or (isinstance(a, Fold) and not a.kernel)
            for _, a in self.aggregates
        )
        seconds_per_row = machine.row * len(self.aggregates) + machine.call * python_calls
        if self.keys == ():
            return self.input_size.rows * seconds_per_row
        return (
            self.input_size.rows * (seconds_per_row + machine.combine)
            + self.size.rows * machine.key
        )


@frozen
class Combiner(Combining, StreamingOp):
    """The sending side, which pre-aggregates this rank's rows.

    In mode "pipeline" it sends states whenever its bounded table must be emptied. In mode "naive"
    it keeps all states until its input ends. In mode "off" it passes the rows on unchanged.
    """

    mode: Literal["pipeline", "naive", "off"]
    # This is set for aggregation in two levels. The combiner then addresses each state to the rank
    # on its own host that is the relay for the key's owner under this partitioning.
    final_partitioning: Partitioning | None = None
    hosts: tuple[int, ...] = ()

    def label(self) -> str:
        if self.keys == ():
            return self._describe("aggregate on each rank")
        return self._describe(f"combiner ({self.mode})")


@frozen
class Combine(Combining):
    """The receiving side. It yields each key once, with results if `final` and otherwise states."""

    # For each aggregate, the port whose rows feed it.
    ports: tuple[int, ...]
    final: bool = True

    def label(self) -> str:
        if not self.final:
            return self._describe("combine within the host")
        return self._describe("aggregate" if self.keys == () else "combine")


@frozen
class PartialCombine(StreamingOp, OrderBlindOp):
    """Aggregates each batch by itself, and yields results rather than states."""

    keys: tuple[str, ...]
    aggregates: Aggregates

    def label(self) -> str:
        return logical.describe("combine ahead of the merge", self.keys, self.aggregates, True)

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.row * (1 + len(self.aggregates))


def lower_partial_combine(node: logical.PartialCombine, planner: Planner, source: Op) -> Op:
    """The size stays that of the input, since the operator does not promise to shrink it."""
    kept = source.layout.renamed({name: name for name in node.keys})
    return PartialCombine(
        inputs=(source,),
        origin=node.origin,
        layout=Layout(kept.partitioning),
        size=source.size,
        keys=node.keys,
        aggregates=node.aggregates,
    )


def lower_combine(node: logical.Combine, planner: Planner, source: Op) -> Op:
    partitioning = _output_partitioning(source, node.keys, node.partitioner)
    return _lower(
        planner, source, node.origin, node.keys, node.aggregates, node.tabular, partitioning
    )


def lower_combine_all(node: logical.CombineAll, planner: Planner, source: Op) -> Op:
    return _lower(planner, source, node.origin, (), node.aggregates, node.tabular, None)


def _output_partitioning(
    source: Op, keys: tuple[str, ...] | None, partitioner: Partitioner | None
) -> Partitioning:
    """Returns the partitioning of an aggregation's output.

    If no partitioner is given, an existing partitioning on a subset of the keys is kept.
    """
    current = source.layout.partitioning
    if current and partitioner is None and (keys is None or set(current.keys) <= set(keys)):
        return Partitioning(current.keys, current.partitioner)
    return Partitioning(keys or (), partitioner)


def _lower(
    planner: Planner,
    source: Op,
    origin: Origin,
    keys: tuple[str, ...] | None,
    aggregates: Aggregates,
    tabular: bool,
    partitioning: Partitioning | None,
) -> Op:
    """Builds an aggregation. If `partitioning` is None, every rank computes the single group.

    An aggregate over distinct values reads from a separate branch that removes the duplicates. The
    quantiles of each column have a branch too. Each branch feeds one port of the final `Combine`.
    """
    size = _combined_size(source.size) if partitioning else STATISTICS_SIZE
    branches: dict[Op, Aggregates] = {}
    quantiles: dict[tuple[str, ...], NamedQuantiles] = {}
    for name, aggregate in aggregates:
        if isinstance(aggregate, Quantile):
            column = aggregate.columns
            quantiles[column] = (*quantiles.get(column, ()), (name, aggregate))
            continue
        rows = source
        if aggregate.is_distinct:
            rows = _distinct(planner, source, origin, (*(keys or ()), str(aggregate.column)))
        branches[rows] = (*branches.get(rows, ()), (name, aggregate))
    inputs: list[Op] = []
    for rows, branch_aggregates in (branches if aggregates else {source: ()}).items():
        combiner = Combiner(
            inputs=(rows,),
            origin=origin,
            size=_combined_size(rows.size) if partitioning else STATISTICS_SIZE,
            keys=keys,
            aggregates=branch_aggregates,
            tabular=tabular,
            mode=planner.context.settings.combiner if partitioning else "naive",
        )
        inputs.append(
            _send_to_owners(planner, combiner, partitioning)
            if partitioning
            else all_gather(combiner, origin)
        )
    aggregate_and_port: dict[str, tuple[Aggregation, int]] = {
        name: (a, port)
        for port, branch_aggregates in enumerate(branches.values())
        for name, a in branch_aggregates
    }
    for named in quantiles.values():
        selected = select_quantiles(planner, source, origin, keys or (), named, partitioning, size)
        if partitioning and len(named) == len(aggregates):
            return selected
        for name, quantile in named:
            result = Precomputed(column=name, description=quantile.label())
            aggregate_and_port[name] = result, len(inputs)
        inputs.append(selected if partitioning else all_gather(selected, origin))
    return Combine(
        inputs=tuple(inputs),
        origin=origin,
        layout=Layout(partitioning if partitioning and partitioning.keys else None),
        size=size,
        keys=keys,
        aggregates=tuple((name, aggregate_and_port[name][0]) for name, _ in aggregates),
        tabular=tabular,
        ports=tuple(aggregate_and_port[name][1] for name, _ in aggregates),
    )


def _distinct(planner: Planner, source: Op, origin: Origin, names: tuple[str, ...]) -> Op:
    """Returns the distinct rows of the named columns. Equal requests share one operator."""
    keys = tuple(dict.fromkeys(names))
    return planner.memoized(
        (Combine, source, keys),
        lambda: _lower(
            planner, source, origin, keys, (), True, _output_partitioning(source, keys, None)
        ),
    )


def _send_to_owners(planner: Planner, combiner: Combiner, partitioning: Partitioning) -> Op:
    """Returns an operator that delivers the combiner's input to the owners of its keys.

    The combiner is left out if the rows are known to be there already. If the job spans hosts and
    some ranks share one, states are combined again within each host before they cross the network.
    """
    (rows,), origin, hosts = combiner.inputs, combiner.origin, planner.context.hosts
    current = rows.layout.partitioning
    if current == partitioning:
        return rows
    if combiner.mode == "off":
        combiner = replace(combiner, size=rows.size)
    sender: Op = combiner
    if current and current._replace(unless_broken_by=frozenset()) == partitioning:
        sender = replace(combiner, layout=Layout(current))
    elif combiner.mode == "pipeline" and has_two_levels(hosts):
        to_relays = replace(combiner, final_partitioning=partitioning, hosts=hosts)
        sender = Combine(
            inputs=(addressed_shuffle(to_relays, origin, "within each host"),),
            origin=origin,
            size=combiner.size.scaled(len(set(hosts)) / len(hosts)),
            keys=combiner.keys,
            aggregates=combiner.aggregates,
            tabular=combiner.tabular,
            ports=(0,) * len(combiner.aggregates),
            final=False,
        )
    return planner.partitioned(sender, partitioning.keys, partitioning.partitioner, origin)


def _combined_size(size: Size) -> Size:
    """Guesses the output size. In text and most other data, keys grow more slowly than rows."""
    groups_per_row = min(_MAX_GROUPS_PER_ROW, _GROUPS_SCALE / math.sqrt(math.sqrt(size.rows + 1)))
    return Size(size.rows * groups_per_row, size.bytes * groups_per_row)
