"""Rewrites a cyclic chain of merges as a hypercube (Shares) join, where that is cheaper.

The ranks form a grid with an axis for each join variable. A result row has a value for every
variable, so its input rows meet in exactly one cell, and each cell can run the merges as written.
`join_chains` defines chains, tables and variables.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.cycle import CellMerge, ToCells
from mrgraph.ir.merge import LEFT, RIGHT, Merge
from mrgraph.ir.node import Node, count_uses, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.cost.grid import Grid, Load, choose_grid, grid_seconds
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.rewrites.join_chains import (
    Chain,
    JoinInput,
    find_chains,
    grid_axes,
    tables_on_cycles,
)
from mrgraph.lowering.rules.registry import lower_nodes

# Two tables whose sizes are within this ratio are assumed to match many to many, with the fan-out
# below. Otherwise the key is assumed to be unique in the smaller table.
_SIMILAR_SIZE_RATIO = 3
_MANY_TO_MANY_FAN_OUT = 8


class _Replacement(NamedTuple):
    """The replacement for one merge, and a `ToCells` for each side that is a table of the chain."""

    merge: CellMerge
    copies: dict[int, ToCells]


def grid_cycles(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    """Returns the sinks, with each cyclic chain moved to a grid if that is cheaper."""
    uses = count_uses(sinks)
    if context.ranks == 1 or sum(isinstance(node, Merge) for node in uses) < 2:
        return sinks
    chains = find_chains(uses)
    replacements: dict[Node, _Replacement] = {}
    for node, chain in reversed(chains.items()):
        if isinstance(node, Merge) and node not in replacements and _closes_cycle(node, chains):
            replacements |= _Costs(chain, chains, context).plan_on_grid()

    def rebuild(node: Node, original: Node) -> Node:
        if original not in replacements:
            return node
        merge, copies = replacements[original]
        inputs = (
            copies[side].replace(inputs=(source,)) if side in copies else source
            for side, source in enumerate(node.inputs)
        )
        return merge.replace(inputs=tuple(inputs))

    return transform(sinks, rebuild) if replacements else sinks


def _closes_cycle(merge: Merge, chains: dict[Node, Chain]) -> bool:
    """Returns whether both sides of the merge contain a table that lies on a cycle."""
    cyclic = tables_on_cycles(grid_axes(chains[merge]))
    return all(not cyclic.isdisjoint(_tables_under(merge, side, chains)) for side in (LEFT, RIGHT))


def _tables_under(merge: Merge, side: int, chains: dict[Node, Chain]) -> tuple[JoinInput, ...]:
    """Returns the chain's tables that feed one side of a merge."""
    table = JoinInput(merge, side)
    return (table,) if table in chains[merge].tables else chains[merge.inputs[side]].tables


class _Costs:
    """Compares a hypercube join of one chain with running its merges one by one.

    Tables and intermediate results are both identified by the `JoinInput` that they feed.
    """

    def __init__(self, chain: Chain, chains: dict[Node, Chain], context: PlanningContext) -> None:
        self._chain, self._chains, self._context = chain, chains, context
        self._axes = grid_axes(chain)
        ops = lower_nodes([merge.inputs[side] for merge, side in chain.tables], context)
        self._sizes = {table: op.size for table, op in zip(chain.tables, ops, strict=True)}
        self._results: dict[Merge, Size] = {}
        for merge in chain.merges:
            for side in (LEFT, RIGHT):
                if JoinInput(merge, side) not in chain.tables:
                    producer = chains[merge.inputs[side]].merges[-1]
                    self._sizes[JoinInput(merge, side)] = self._results[producer]
            self._results[merge] = self._result_size(merge)

    def plan_on_grid(self) -> dict[Node, _Replacement]:
        """Returns the replacement for each merge, or nothing if pairwise merges are as cheap."""
        chain, context = self._chain, self._context
        loads = [
            Load(
                self._join_seconds(size) + self._transfer_seconds(size) * (side in chain.tables),
                self._partitioned_axes(side),
            )
            for side, size in self._sizes.items()
        ]
        grid = choose_grid(context.ranks, len(self._axes), loads)
        seconds = grid_seconds(grid, loads) + context.machine.barrier
        pairwise = sum(map(self._pairwise_seconds, chain.merges))
        if seconds >= pairwise:
            return {}
        names = " x ".join("+".join(next(iter(axis.values()))) for axis in self._axes)
        reason = (
            f"cycle of {len(chain.tables)} tables on grid {grid} ({names}):\n"
            f"{seconds:.2g} s in one shuffle, against {pairwise:.2g} s for pairwise merges"
        )
        return {
            m: self._replacement(m, grid, reason * (m is chain.merges[-1])) for m in chain.merges
        }

    def _replacement(self, merge: Merge, grid: Grid, reason: str) -> _Replacement:
        sides = [JoinInput(merge, side) for side in (LEFT, RIGHT)]
        left, right = (
            self._sizes[side].bytes * grid.copies(self._partitioned_axes(side)) for side in sides
        )
        covered = sorted({axis for side in sides for axis in self._partitioned_axes(side)})
        cell_merge = CellMerge(
            origin=merge.origin,
            merge=merge.replace(inputs=()),
            build=LEFT if left < right else RIGHT,
            rows=self._results[merge].rows * grid.copies(covered),
            reason=reason,
        )
        copies = {
            table.side: ToCells(
                origin=merge.origin,
                names=merge.required_columns(table.side) or (),
                shape=grid.shape,
                axis_keys=tuple(
                    (axis, self._axes[axis][table]) for axis in self._partitioned_axes(table)
                ),
            )
            for table in sides
            if table in self._chain.tables
        }
        return _Replacement(cell_merge, copies)

    def _partitioned_axes(self, side: JoinInput) -> tuple[int, ...]:
        """Returns the axes along which the rows of this input are partitioned, not replicated."""
        tables = _tables_under(*side, self._chains)
        return tuple(n for n, axis in enumerate(self._axes) if not axis.keys().isdisjoint(tables))

    def _result_size(self, merge: Merge) -> Size:
        """Estimates the size of a merge's result."""
        sides = [self._sizes[JoinInput(merge, side)] for side in (LEFT, RIGHT)]
        rows = max(size.rows for size in sides)
        table_rows = [
            self._sizes[t].rows for pair in self._chains[merge].equal[-1:] for t, _ in pair
        ]
        is_many_to_many = table_rows and max(table_rows) < _SIMILAR_SIZE_RATIO * min(table_rows)
        if is_many_to_many and not _closes_cycle(merge, self._chains):
            rows *= _MANY_TO_MANY_FAN_OUT
        return Size(rows, rows * sum(size.bytes / max(size.rows, 1) for size in sides))

    def _pairwise_seconds(self, merge: Merge) -> float:
        """Estimates an ordinary merge's time: the cheaper of a shuffle and a broadcast."""
        ranks, sides = self._context.ranks, [JoinInput(merge, side) for side in (LEFT, RIGHT)]
        small, large = sorted((self._sizes[side] for side in sides), key=lambda size: size.bytes)
        shuffle = (
            sum(self._join_seconds(size) + self._transfer_seconds(size) for size in (small, large))
            / ranks
        )
        broadcast = (
            self._join_seconds(small)
            + self._transfer_seconds(small)
            + self._join_seconds(large) / ranks
        )
        return min(shuffle, broadcast) + self._context.machine.barrier

    def _join_seconds(self, size: Size) -> float:
        return size.rows * self._context.machine.match

    def _transfer_seconds(self, size: Size) -> float:
        machine = self._context.machine
        return size.rows * machine.route + size.bytes * machine.byte
