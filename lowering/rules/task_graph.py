"""A task graph as supersteps: rank 0 deals out the tasks, and then ranks run and exchange."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from mrgraph.ir import task_graph as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.cost.task_placement import Chain, assign
from mrgraph.lowering.physical.exchange import addressed_shuffle
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.results import gathered

# Dask's default size of a block, which sets how many values may wait at a barrier.
_BLOCK_BYTES = 128 << 20
_LEAST_WAITING = 4
# For the cost model only: nothing is known of tasks before they run.
_GUESSED_VALUE_BYTES = 1024
_CALLS_A_TASK = 100
_LAYERS_SHOWN = 4


@dataclass
class RankStep:
    """What one rank does in one superstep."""

    tasks: list[int] = field(default_factory=list)
    # The values that it sends afterwards, each with the ranks that first need it next.
    sends: dict[int, list[int]] = field(default_factory=dict)


@frozen
class DistributeTasks(Op):
    """Rank 0 addresses each task, and each literal, to the ranks that need it."""

    graph: logical.TaskGraph
    # For each superstep, by rank. A rank with nothing to do is left out.
    turns: Sequence[dict[int, RankStep]]
    # Where each wanted value ends up.
    homes: dict[int, int]

    def label(self) -> str:
        return f"deal {len(self.graph.metadata.inputs):,} Dask tasks"


@frozen
class RunTasks(Op):
    """Takes tasks and values, runs a turn, and yields what it sends; or at last, the outputs."""

    deal: DistributeTasks
    step: int

    def label(self) -> str:
        shape, turns = self.deal.graph.metadata, self.deal.turns[self.step].values()
        names = Counter(shape.layer_names[shape.layers[t]] for turn in turns for t in turn.tasks)
        lines = [f"run {count:,} of {name}" for name, count in names.most_common(_LAYERS_SHOWN)]
        if rest := sum(count for _, count in names.most_common()[_LAYERS_SHOWN:]):
            lines.append(f"run {rest:,} more")
        return "\n".join(lines) or "hold values"

    def seconds(self, machine: Machine) -> float:
        tasks = sum(len(turn.tasks) for turn in self.deal.turns[self.step].values())
        return tasks * _CALLS_A_TASK * machine.call


def _turns(chains: Sequence[Chain]) -> list[dict[int, RankStep]]:
    """A value travels as late as it can, so that it has few copies."""
    last = max((chain.step for chain in chains), default=0)
    turns: list[dict[int, RankStep]] = [defaultdict(RankStep) for _ in range(last + 1)]
    for chain in chains:
        turns[chain.step][chain.rank].tasks += chain.tasks
        first_use: dict[int, int] = {}
        for consumer in chain.consumers:
            if consumer.rank != chain.rank:
                first_use[consumer.rank] = min(consumer.step, first_use.get(consumer.rank, last))
        for rank, step in first_use.items():
            turns[step - 1][chain.rank].sends.setdefault(chain.tasks[-1], []).append(rank)
    return list(map(dict, turns))


def _size(values: int) -> Size:
    return Size(values, values * _GUESSED_VALUE_BYTES)


def lower_task_graph(node: logical.TaskGraph, planner: Planner) -> Op:
    shape: logical.Shape = node.metadata
    origin, ranks = node.origin, planner.context.ranks
    if shape.fills_an_array and ranks > 1:
        raise ValueError(
            f"the Dask graph at {origin.place} stores into a NumPy array, of which each rank would"
            " fill a copy: assign the result of compute() to it, or store into files"
        )
    waiting = max(_LEAST_WAITING, planner.context.memory // _BLOCK_BYTES)
    chains = assign(shape, ranks, waiting * ranks)
    rank_of = {chain.tasks[-1]: chain.rank for chain in chains}
    homes = {task: rank_of.get(task, 0) for task in shape.outputs}
    turns, size = _turns(chains), _size(len(shape.inputs))
    deal = DistributeTasks(origin=origin, size=size, graph=node, turns=turns, homes=homes)
    op: Op = deal
    for step, by_rank in enumerate(turns):
        arriving = addressed_shuffle(op, origin, f"{'values' if step else 'tasks'} to their ranks")
        sent = sum(len(to) for turn in by_rank.values() for to in turn.sends.values())
        size = _size(sent if step + 1 < len(turns) else len(homes))
        op = RunTasks(inputs=(arriving,), origin=origin, size=size, deal=deal, step=step)
    return gathered(op, origin)
