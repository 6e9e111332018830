"""Combining: a combiner goes ahead of the shuffle, and the owner of each key finishes the work.

Between the two, a batch holds either input rows or *states*: aggregates that are partly done.
"""

import math
from dataclasses import replace
from typing import Literal

from mrgraph.ir import combine as logical
from mrgraph.ir.aggregates import Fold, FoldFrom
from mrgraph.ir.combine import Aggregates
from mrgraph.ir.node import Origin, Partitioner, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, addressed_shuffle, all_gather
from mrgraph.lowering.physical.op import Layout, Op, Partitioning, StreamingOp
from mrgraph.lowering.physical.relays import has_two_levels
from mrgraph.lowering.planner import Planner

_GROUPS_PER_ROW = 0.1
# Times rows to the power of 3/4: 3 million groups in 100 million rows.
_GROUPS_SCALE = 3


@frozen
class Combining(Op):
    # None: all columns. With no keys, all rows are one group.
    keys: tuple[str, ...] | None
    aggregates: Aggregates
    tabular: bool

    def _described(self, verb: str) -> str:
        return logical.describe(verb, self.keys, self.aggregates, self.tabular)

    def seconds(self, machine: Machine) -> float:
        calls = sum(
            isinstance(a, FoldFrom) or (isinstance(a, Fold) and not a.kernel)
            for _, a in self.aggregates
        )
        each_row = machine.row * len(self.aggregates) + machine.call * calls
        if self.keys == ():
            return self.input_size.rows * each_row
        return self.input_size.rows * (each_row + machine.combine) + self.size.rows * machine.key


@frozen
class Combiner(Combining, StreamingOp):
    """The send side. `naive` holds all its states until the end, and `off` passes rows on."""

    mode: Literal["pipeline", "naive", "off"]
    # If given, it addresses states to the rank of its host that combines for the key's owner.
    owners: Partitioning | None = None
    hosts: tuple[int, ...] = ()

    def label(self) -> str:
        if self.keys == ():
            return self._described("aggregate on each rank")
        return self._described(f"combiner ({self.mode})")


@frozen
class Combine(Combining):
    """The receiving side. It gives each key once: with its values if `final`, else its states."""

    # The input whose rows feed each aggregate.
    ports: tuple[int, ...]
    final: bool = True

    def label(self) -> str:
        if not self.final:
            return self._described("combine within the host")
        return self._described("aggregate" if self.keys == () else "combine")


def lower_combine(node: logical.Combine, planner: Planner, source: Op) -> Op:
    placement = _placement(source, node.keys, node.partitioner)
    return _lower(planner, source, node.origin, node.keys, node.aggregates, node.tabular, placement)


def lower_combine_all(node: logical.CombineAll, planner: Planner, source: Op) -> Op:
    return _lower(planner, source, node.origin, (), node.aggregates, node.tabular, None)


def _placement(
    source: Op, keys: tuple[str, ...] | None, partitioner: Partitioner | None
) -> Partitioning:
    """Where the groups will be. A partitioning on some of the keys will do."""
    present = source.layout.partitioning
    if present and partitioner is None and (keys is None or set(present.keys) <= set(keys)):
        return Partitioning(present.keys, present.partitioner)
    return Partitioning(keys or (), partitioner)


def _lower(
    planner: Planner,
    source: Op,
    origin: Origin,
    keys: tuple[str, ...] | None,
    aggregates: Aggregates,
    tabular: bool,
    placement: Partitioning | None,
) -> Op:
    """An aggregate over distinct values reads a branch of its own, which removes duplicates."""
    branches: dict[Op, Aggregates] = {}
    for name, aggregate in aggregates:
        rows = source
        if aggregate.is_distinct:
            rows = _distinct(planner, source, origin, (*(keys or ()), str(aggregate.column)))
        branches[rows] = (*branches.get(rows, ()), (name, aggregate))
    inputs = []
    for rows, fed in (branches or {source: ()}).items():
        combiner = Combiner(
            inputs=(rows,),
            origin=origin,
            size=_combined_size(rows.size) if placement else STATISTICS_SIZE,
            keys=keys,
            aggregates=fed,
            tabular=tabular,
            mode=planner.context.settings.combiner if placement else "naive",
        )
        inputs.append(
            _placed(planner, combiner, placement) if placement else all_gather(combiner, origin)
        )
    found = {name: (a, port) for port, fed in enumerate(branches.values()) for name, a in fed}
    return Combine(
        inputs=tuple(inputs),
        origin=origin,
        layout=Layout(placement if placement and placement.keys else None),
        size=_combined_size(source.size) if placement else STATISTICS_SIZE,
        keys=keys,
        aggregates=tuple((name, found[name][0]) for name, _ in aggregates),
        tabular=tabular,
        ports=tuple(found[name][1] for name, _ in aggregates),
    )


def _distinct(planner: Planner, source: Op, origin: Origin, names: tuple[str, ...]) -> Op:
    keys = tuple(dict.fromkeys(names))
    return planner.memoized(
        (Combine, source, keys),
        lambda: _lower(planner, source, origin, keys, (), True, _placement(source, keys, None)),
    )


def _placed(planner: Planner, combiner: Combiner, placement: Partitioning) -> Op:
    """The combiner's input on the ranks that own its keys, by way of the combiner if it moves."""
    (rows,), origin, hosts = combiner.inputs, combiner.origin, planner.context.hosts
    present = rows.layout.partitioning
    if present == placement:
        return rows
    if combiner.mode == "off":
        combiner = replace(combiner, size=rows.size)
    sender: Op = combiner
    if present and present._replace(unless_broken_by=frozenset()) == placement:
        sender = replace(combiner, layout=Layout(present))
    elif combiner.mode == "pipeline" and has_two_levels(hosts):
        to_mates = replace(combiner, owners=placement, hosts=hosts)
        sender = Combine(
            inputs=(addressed_shuffle(to_mates, origin, "within each host"),),
            origin=origin,
            size=combiner.size.scaled(len(set(hosts)) / len(hosts)),
            keys=combiner.keys,
            aggregates=combiner.aggregates,
            tabular=combiner.tabular,
            ports=(0,) * len(combiner.aggregates),
            final=False,
        )
    return planner.partitioned(sender, placement.keys, placement.partitioner, origin)


def _combined_size(size: Size) -> Size:
    """A guess. In text and most other data, distinct keys grow more slowly than rows."""
    share = min(_GROUPS_PER_ROW, _GROUPS_SCALE / math.sqrt(math.sqrt(size.rows + 1)))
    return Size(size.rows * share, size.bytes * share)
