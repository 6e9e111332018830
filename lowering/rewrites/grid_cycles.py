"""Runs a cyclic chain of merges in the cells of one grid, where that is cheaper.

The grid has an axis for each join variable. A row of the result has a value for every variable,
so the rows that make it meet in exactly one cell, and each cell can run the merges as written.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.cycle import CellMerge, ToCells
from mrgraph.ir.merge import LEFT, RIGHT, Merge
from mrgraph.ir.node import Node, count_uses, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.cost.grid import Grid, Load, choose_grid, grid_seconds
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.rewrites.join_chains import Chain, Table, axes_of, find_chains, on_cycles
from mrgraph.lowering.rules.registry import lower_nodes

# Tables this near in size are taken to match many to many, and their merge to grow by that much.
# Between other tables, a key is taken to be unique in the smaller.
_PEERS = 3
_GROWTH = 8


class _Cells(NamedTuple):
    """What one merge becomes, and the nodes to put ahead of the sides that are tables."""

    merge: CellMerge
    copies: dict[int, ToCells]


def grid_cycles(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    uses = count_uses(sinks)
    if context.ranks == 1 or sum(isinstance(node, Merge) for node in uses) < 2:
        return sinks
    chains = find_chains(uses)
    chosen: dict[Node, _Cells] = {}
    for node, chain in reversed(chains.items()):
        if isinstance(node, Merge) and node not in chosen and _closes_cycle(node, chains):
            chosen |= _Costs(chain, chains, context).on_grid()

    def rebuild(node: Node, original: Node) -> Node:
        if original not in chosen:
            return node
        merge, copies = chosen[original]
        inputs = (
            copies[side].replace(inputs=(source,)) if side in copies else source
            for side, source in enumerate(node.inputs)
        )
        return merge.replace(inputs=tuple(inputs))

    return transform(sinks, rebuild) if chosen else sinks


def _closes_cycle(merge: Merge, chains: dict[Node, Chain]) -> bool:
    cyclic = on_cycles(axes_of(chains[merge]))
    return all(not cyclic.isdisjoint(_under(merge, side, chains)) for side in (LEFT, RIGHT))


def _under(merge: Merge, side: int, chains: dict[Node, Chain]) -> tuple[Table, ...]:
    table = Table(merge, side)
    return (table,) if table in chains[merge].tables else chains[merge.inputs[side]].tables


class _Costs:
    """The two ways to run one chain. Sizes and tables are known by the merge's side they enter."""

    def __init__(self, chain: Chain, chains: dict[Node, Chain], context: PlanningContext) -> None:
        self._chain, self._chains, self._context = chain, chains, context
        self._axes = axes_of(chain)
        ops = lower_nodes([merge.inputs[side] for merge, side in chain.tables], context)
        self._sizes = {table: op.size for table, op in zip(chain.tables, ops, strict=True)}
        self._results: dict[Merge, Size] = {}
        for merge in chain.merges:
            for side in (LEFT, RIGHT):
                if Table(merge, side) not in chain.tables:
                    before = chains[merge.inputs[side]].merges[-1]
                    self._sizes[Table(merge, side)] = self._results[before]
            self._results[merge] = self._result_size(merge)

    def on_grid(self) -> dict[Node, _Cells]:
        """Nothing, if merging pair by pair is as cheap."""
        chain, context = self._chain, self._context
        loads = [
            Load(self._work(size) + self._traffic(size) * (side in chain.tables), self._cut(side))
            for side, size in self._sizes.items()
        ]
        grid = choose_grid(context.ranks, len(self._axes), loads)
        seconds = grid_seconds(grid, loads) + context.machine.barrier
        pairwise = sum(map(self._seconds_alone, chain.merges))
        if seconds >= pairwise:
            return {}
        names = " x ".join("+".join(next(iter(axis.values()))) for axis in self._axes)
        reason = (
            f"cycle of {len(chain.tables)} tables on grid {grid} ({names}):\n"
            f"{seconds:.2g} s in one shuffle, against {pairwise:.2g} s merge by merge"
        )
        return {m: self._cells(m, grid, reason * (m is chain.merges[-1])) for m in chain.merges}

    def _cells(self, merge: Merge, grid: Grid, reason: str) -> _Cells:
        sides = [Table(merge, side) for side in (LEFT, RIGHT)]
        left, right = (self._sizes[side].bytes * grid.copies(self._cut(side)) for side in sides)
        covered = sorted({axis for side in sides for axis in self._cut(side)})
        in_cells = CellMerge(
            origin=merge.origin,
            merge=merge.replace(inputs=()),
            build=LEFT if left < right else RIGHT,
            rows=self._results[merge].rows * grid.copies(covered),
            reason=reason,
        )
        copies = {
            table.side: ToCells(
                origin=merge.origin,
                names=merge.reads(table.side) or (),
                shape=grid.shape,
                cuts=tuple((axis, self._axes[axis][table]) for axis in self._cut(table)),
            )
            for table in sides
            if table in self._chain.tables
        }
        return _Cells(in_cells, copies)

    def _cut(self, side: Table) -> tuple[int, ...]:
        """The axes on which each row that enters there has one coordinate."""
        tables = _under(*side, self._chains)
        return tuple(n for n, axis in enumerate(self._axes) if not axis.keys().isdisjoint(tables))

    def _result_size(self, merge: Merge) -> Size:
        sides = [self._sizes[Table(merge, side)] for side in (LEFT, RIGHT)]
        rows = max(size.rows for size in sides)
        linked = [self._sizes[t].rows for pair in self._chains[merge].equal[-1:] for t, _ in pair]
        peers = linked and max(linked) < _PEERS * min(linked)
        if peers and not _closes_cycle(merge, self._chains):
            rows *= _GROWTH
        return Size(rows, rows * sum(size.bytes / max(size.rows, 1) for size in sides))

    def _seconds_alone(self, merge: Merge) -> float:
        """By a shuffle of both sides, or a broadcast of one."""
        ranks, sides = self._context.ranks, [Table(merge, side) for side in (LEFT, RIGHT)]
        small, large = sorted((self._sizes[side] for side in sides), key=lambda size: size.bytes)
        shuffle = sum(self._work(size) + self._traffic(size) for size in (small, large)) / ranks
        broadcast = self._work(small) + self._traffic(small) + self._work(large) / ranks
        return min(shuffle, broadcast) + self._context.machine.barrier

    def _work(self, size: Size) -> float:
        return size.rows * self._context.machine.match

    def _traffic(self, size: Size) -> float:
        machine = self._context.machine
        return size.rows * machine.route + size.bytes * machine.byte
