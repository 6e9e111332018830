"""Assigns each task of a graph to a rank and a superstep, without knowing its time or its size.

Linear sequences of tasks are first fused into *chains*. The chains are then scheduled in *waves*. A
wave is a contiguous range of the graph's own order, and is as long as it can be while few values
wait for a later superstep. A tree of sums is one wave, in which each rank works through a subtree.
A running total takes many waves.

Within a wave, a *peer group* is the chains that have the same level (depth in the graph) and the
same Dask layer. They do similar work, and none depends on another. Each group is divided evenly
among the ranks, and a chain goes to the rank that has its inputs where possible.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from mrgraph.ir.task_graph import TaskGraphShape

# To avoid moving values, a rank may exceed its even load of a group by 1/16.
_LOAD_SLACK_DIVISOR = 16
# To avoid holding values, a rank may run 1/4 more of a group's chains than a blocked rank can.
_LEAD_SLACK_DIVISOR = 4
# This breaks ties between ranks with equal affinity, in favour of the one with the deeper input.
_DEPTH_BONUS = 1e-9
# This stands for the layer in the key of a group that combines small layers.
_SMALL_LAYERS_KEY = -1


@dataclass(slots=True, eq=False, repr=False)
class Chain:
    """Tasks that run one after another on one rank.

    Each task after the first has one input, the previous task, and is the only consumer of that
    input.
    """

    # The chain's position in the list of all chains.
    index: int
    tasks: list[int]
    layer: int
    inputs: list["Chain"]
    # A pinned chain has a task that relies on its process's state, so it must run on rank 0.
    pinned: bool = False
    consumers: list["Chain"] = field(default_factory=list)
    level: int = 0
    rank: int = 0
    step: int = 0


def assign(shape: TaskGraphShape, ranks: int, waiting_limit: int) -> list[Chain]:
    """Returns the graph's chains in order, each with its rank and its superstep.

    At most about `waiting_limit` values are kept in memory only because they wait for a barrier.
    """
    chains = _fuse(shape)
    _set_levels(chains)
    start, length, step = 0, len(chains), 0
    while wave := chains[start : start + length]:
        for group in _peer_groups(wave, ranks):
            _assign_ranks(group, ranks)
            _assign_steps(group, step)
        waiting = _peak_waiting_values(wave, step)
        if waiting > waiting_limit:
            length = len(wave) // 2
        else:
            start, step = start + len(wave), max(chain.step for chain in wave)
            length *= 2 if 2 * waiting <= waiting_limit else 1
    return chains


def _fuse(shape: TaskGraphShape) -> list[Chain]:
    """Fuses the tasks into chains. Literals belong to no chain and do not count as inputs."""
    task_inputs = [set(inputs) - shape.literals for inputs in shape.inputs]
    uses = Counter(source for inputs in (*task_inputs, shape.outputs) for source in inputs)
    chains: list[Chain] = []
    chain_of: dict[int, Chain] = {}
    for task, inputs in enumerate(task_inputs):
        if task in shape.literals:
            continue
        if len(inputs) == 1 and uses[source := min(inputs)] == 1:
            chain = chain_of[source]
            chain.tasks.append(task)
        else:
            chain = Chain(len(chains), [task], shape.layers[task], [chain_of[s] for s in inputs])
            chains.append(chain)
            for producer in chain.inputs:
                producer.consumers.append(chain)
        chain.pinned |= task in shape.pinned
        chain_of[task] = chain
    return chains


def _set_levels(chains: Sequence[Chain]) -> None:
    """Gives each chain a level above those of its inputs.

    A chain that has inputs is then raised as close to the highest level in its layer as its
    consumers allow.
    """
    max_level: dict[int, int] = defaultdict(int)
    for chain in chains:
        chain.level = 1 + max([source.level for source in chain.inputs], default=-1)
        max_level[chain.layer] = max(max_level[chain.layer], chain.level)
    for chain in reversed(chains):
        if chain.inputs:
            chain.level = min([max_level[chain.layer], *[c.level - 1 for c in chain.consumers]])


def _peer_groups(wave: Sequence[Chain], ranks: int) -> list[list[Chain]]:
    """Returns the wave's peer groups, from the lowest level up.

    Within a level, the layers that have fewer chains than there are ranks form one group together.
    """
    sizes = Counter((chain.level, chain.layer) for chain in wave)
    groups = defaultdict(list)
    for chain in wave:
        is_large = sizes[chain.level, chain.layer] >= ranks
        groups[chain.level, chain.layer if is_large else _SMALL_LAYERS_KEY].append(chain)
    return [groups[key] for key in sorted(groups)]


def _assign_ranks(group: Sequence[Chain], ranks: int) -> None:
    """Divides a peer group evenly among the ranks. Pinned chains stay on rank 0."""
    unpinned = [chain for chain in group if not chain.pinned]
    if ranks == 1 or not unpinned:
        return
    if not unpinned[0].inputs:
        # Chains that are adjacent in the order are likely to feed the same later task.
        for index, chain in enumerate(unpinned):
            chain.rank = index * ranks // len(unpinned)
        return
    even_load = -(-len(unpinned) // ranks)
    load: dict[int, int] = defaultdict(int)
    next_free_rank = 0
    # The chain with the highest affinity for any rank chooses first.
    candidates = ((_rank_affinities(chain), chain) for chain in unpinned)
    for affinities, chain in sorted(candidates, key=lambda pair: -pair[0][0][0]):
        for _, rank in affinities:
            if load[rank] < even_load + even_load // _LOAD_SLACK_DIVISOR:
                chain.rank = rank
                break
        else:
            while load[next_free_rank] >= even_load:
                next_free_rank += 1
            chain.rank = next_free_rank
        load[chain.rank] += 1


def _rank_affinities(chain: Chain) -> list[tuple[float, int]]:
    """Returns (affinity, rank) for each rank that has an input of the chain, highest first.

    An input's weight is divided among its consumers, because one copy of a value serves them all.
    """
    affinities: dict[int, float] = defaultdict(float)
    for source in chain.inputs:
        affinities[source.rank] += 1 / len(source.consumers) + _DEPTH_BONUS * source.level
    return sorted(zip(affinities.values(), affinities, strict=True), reverse=True)


def _assign_steps(group: Sequence[Chain], first_step: int) -> None:
    """Gives each chain of a peer group the earliest superstep that its inputs allow.

    However, no rank runs far ahead through its part of the group while another rank is blocked on
    inputs, because the ranks would then work in turn instead of in parallel.
    """
    ready_at = defaultdict(list)
    for chain in group:
        arrivals = [source.step + (source.rank != chain.rank) for source in chain.inputs]
        chain.step = max([first_step, *arrivals])
        ready_at[chain.step].append(chain)
    if len(ready_at) == 1:
        return
    unscheduled = Counter(chain.rank for chain in group)
    ready: dict[int, list[Chain]] = defaultdict(list)
    for step in sorted(ready_at):
        for chain in ready_at[step]:
            ready[chain.rank].append(chain)
        blocked_counts = [
            len(ready[rank]) for rank in unscheduled if len(ready[rank]) < unscheduled[rank]
        ]
        count = min(blocked_counts, default=len(group))
        count += count // _LEAD_SLACK_DIVISOR
        for rank, chains in ready.items():
            for chain in chains[:count]:
                chain.step = step
                unscheduled[rank] -= 1
            del chains[:count]


def _peak_waiting_values(wave: Sequence[Chain], first_step: int) -> int:
    """Returns the largest number of values that wait at any one barrier.

    Only values that are both produced and last used within the wave count.
    """
    changes = [0] * (max(chain.step for chain in wave) - first_step + 1)
    for chain in wave:
        if chain.consumers and chain.consumers[-1].index <= wave[-1].index:
            changes[chain.step - first_step] += 1
            changes[max([consumer.step for consumer in chain.consumers]) - first_step] -= 1
    return max(accumulate(changes))
