"""Lowers a Dask graph to supersteps.

Rank 0 first distributes the tasks. In each later superstep, every rank runs its tasks and then
sends the values that other ranks need. `lowering.cost.task_placement` decides where and when each
task runs.
"""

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
from mrgraph.lowering.rules.results import gather_result

# Dask's default block size. The number of blocks that fit in a rank's memory limits how many values
# may wait at a barrier.
_DASK_BLOCK_BYTES = 128 << 20
_MIN_WAITING_VALUES = 4
# These are guesses for the cost model only, since nothing is known about tasks before they run.
_GUESSED_VALUE_BYTES = 1024
_CALLS_PER_TASK = 100
_MAX_LAYERS_IN_LABEL = 4


@dataclass(eq=False, repr=False)
class RankStep:
    """What one rank does in one superstep."""

    tasks: list[int] = field(default_factory=list)
    # The values that the rank sends afterwards, by task number. Each lists the ranks that first
    # need it in the next superstep.
    sends: dict[int, list[int]] = field(default_factory=dict)


@frozen
class DistributeTasks(Op):
    """On rank 0, addresses each task and each literal to the ranks that need it."""

    graph: logical.TaskGraph
    # The work of each superstep, by rank. A rank with nothing to do is left out.
    rank_steps: Sequence[dict[int, RankStep]]
    # The rank that ends up with each requested value, by task number.
    output_ranks: dict[int, int]

    def label(self) -> str:
        return f"distribute {len(self.graph.metadata.inputs):,} Dask tasks"


@frozen
class RunTasks(Op):
    """Receives tasks or values, runs one superstep's tasks, and yields the values to send.

    In the last superstep, it yields the graph's outputs instead.
    """

    distribution: DistributeTasks
    step: int

    def _task_counts(self) -> list[tuple[str, int]]:
        """Returns the name of each layer with its number of tasks, the largest first."""
        shape = self.distribution.graph.metadata
        rank_steps = self.distribution.rank_steps[self.step].values()
        layers = (shape.layers[task] for rank_step in rank_steps for task in rank_step.tasks)
        return Counter(shape.layer_names[layer] for layer in layers).most_common()

    def other_unknown_work(self) -> list[str]:
        return [name for name, _ in self._task_counts()[:_MAX_LAYERS_IN_LABEL]]

    def label(self) -> str:
        counts = self._task_counts()
        lines = [f"run {count:,} of {name}" for name, count in counts[:_MAX_LAYERS_IN_LABEL]]
        if other_tasks := sum(count for _, count in counts[_MAX_LAYERS_IN_LABEL:]):
            lines.append(f"run {other_tasks:,} more")
        return "\n".join(lines) or "run no tasks"

    def seconds(self, machine: Machine) -> float:
        rank_steps = self.distribution.rank_steps[self.step].values()
        tasks = sum(len(rank_step.tasks) for rank_step in rank_steps)
        return tasks * _CALLS_PER_TASK * machine.call


def _rank_steps(chains: Sequence[Chain]) -> list[dict[int, RankStep]]:
    """Returns the work of each rank in each superstep.

    A value is sent as late as possible, so that few copies of it exist at a time.
    """
    last = max((chain.step for chain in chains), default=0)
    rank_steps: list[dict[int, RankStep]] = [defaultdict(RankStep) for _ in range(last + 1)]
    for chain in chains:
        rank_steps[chain.step][chain.rank].tasks += chain.tasks
        first_use: dict[int, int] = {}
        for consumer in chain.consumers:
            if consumer.rank != chain.rank:
                first_use[consumer.rank] = min(consumer.step, first_use.get(consumer.rank, last))
        for rank, step in first_use.items():
            rank_steps[step - 1][chain.rank].sends.setdefault(chain.tasks[-1], []).append(rank)
    return list(map(dict, rank_steps))


def _estimated_size(values: int) -> Size:
    return Size(values, values * _GUESSED_VALUE_BYTES)


def lower_task_graph(node: logical.TaskGraph, planner: Planner) -> Op:
    shape: logical.TaskGraphShape = node.metadata
    origin, ranks = node.origin, planner.context.ranks
    max_waiting = max(_MIN_WAITING_VALUES, planner.context.memory // _DASK_BLOCK_BYTES)
    chains = assign(shape, ranks, max_waiting * ranks)
    rank_of = {chain.tasks[-1]: chain.rank for chain in chains}
    output_ranks = {task: rank_of.get(task, 0) for task in shape.outputs}
    rank_steps, size = _rank_steps(chains), _estimated_size(len(shape.inputs))
    distribution = DistributeTasks(
        origin=origin, size=size, graph=node, rank_steps=rank_steps, output_ranks=output_ranks
    )
    op: Op = distribution
    for step, by_rank in enumerate(rank_steps):
        exchange = addressed_shuffle(op, origin, f"{'values' if step else 'tasks'} to their ranks")
        sent = sum(len(to) for rank_step in by_rank.values() for to in rank_step.sends.values())
        size = _estimated_size(sent if step + 1 < len(rank_steps) else len(output_ranks))
        op = RunTasks(
            inputs=(exchange,), origin=origin, size=size, distribution=distribution, step=step
        )
    return gather_result(op, origin)
