"""Gives each task of a graph a rank and a superstep, knowing neither its time nor its size.

Chains of tasks are fused first. They are then taken in *waves*, stretches of the graph's own order
that are as long as they can be while few values wait for a later superstep. A tree of sums is one
wave, in which each rank works through a subtree; a running total is many.

Within a wave, a *peer group* is chains of one level and layer: they do like work, and none needs
another. Each group is shared evenly among the ranks, and its members go where their inputs are.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from mrgraph.ir.task_graph import Shape

# A rank may take one part in this many above its share of a group, to save moving values.
_SHARE_SLACK = 16
# And one part in this many ahead of the other ranks, to save holding values.
_LEAD_SLACK = 4
# Between ranks that hold equally much, the one with the deeper input wins.
_DEPTH_BONUS = 1e-9
_SMALL_LAYERS = -1


@dataclass(slots=True, eq=False)
class Chain:
    """Tasks of which each but the first has one input, and is that input's only consumer."""

    place: int
    tasks: list[int]
    layer: int
    inputs: list["Chain"]
    pinned: bool = False
    consumers: list["Chain"] = field(default_factory=list)
    level: int = 0
    rank: int = 0
    step: int = 0


def assign(shape: Shape, ranks: int, waiting_limit: int) -> list[Chain]:
    """The chains in order. At most about `waiting_limit` values are held only for a barrier."""
    chains = _fuse(shape)
    _set_levels(chains)
    start, length, step = 0, len(chains), 0
    while wave := chains[start : start + length]:
        for group in _peer_groups(wave, ranks):
            _place(group, ranks)
            _time(group, step)
        waiting = _most_waiting(wave, step)
        if waiting > waiting_limit:
            length = len(wave) // 2
        else:
            start, step = start + len(wave), max(chain.step for chain in wave)
            length *= 2 if 2 * waiting <= waiting_limit else 1
    return chains


def _fuse(shape: Shape) -> list[Chain]:
    needs = [set(inputs) - shape.literals for inputs in shape.inputs]
    uses = Counter(source for inputs in (*needs, shape.outputs) for source in inputs)
    chains: list[Chain] = []
    chain_of: dict[int, Chain] = {}
    for task, inputs in enumerate(needs):
        if task in shape.literals:
            continue
        if len(inputs) == 1 and uses[source := min(inputs)] == 1:
            chain = chain_of[source]
            chain.tasks.append(task)
        else:
            chain = Chain(len(chains), [task], shape.layers[task], [chain_of[s] for s in inputs])
            chains.append(chain)
            for earlier in chain.inputs:
                earlier.consumers.append(chain)
        chain.pinned |= task in shape.pinned
        chain_of[task] = chain
    return chains


def _set_levels(chains: Sequence[Chain]) -> None:
    """Each chain is above its inputs, and as near its layer's highest as its consumers allow."""
    highest: dict[int, int] = defaultdict(int)
    for chain in chains:
        chain.level = 1 + max([source.level for source in chain.inputs], default=-1)
        highest[chain.layer] = max(highest[chain.layer], chain.level)
    for chain in reversed(chains):
        if chain.inputs:
            chain.level = min([highest[chain.layer], *[c.level - 1 for c in chain.consumers]])


def _peer_groups(wave: Sequence[Chain], ranks: int) -> list[list[Chain]]:
    """From the lowest level up. Layers too small to share make one group between them."""
    sizes = Counter((chain.level, chain.layer) for chain in wave)
    groups = defaultdict(list)
    for chain in wave:
        is_large = sizes[chain.level, chain.layer] >= ranks
        groups[chain.level, chain.layer if is_large else _SMALL_LAYERS].append(chain)
    return [groups[key] for key in sorted(groups)]


def _place(group: Sequence[Chain], ranks: int) -> None:
    """Pinned chains stay on rank 0."""
    free = [chain for chain in group if not chain.pinned]
    if ranks == 1 or not free:
        return
    if not free[0].inputs:
        # Neighbours in the order are likely to meet in a later task.
        for place, chain in enumerate(free):
            chain.rank = place * ranks // len(free)
        return
    share = -(-len(free) // ranks)
    load: dict[int, int] = defaultdict(int)
    vacant = 0
    for pull, chain in sorted(((_pull(c), c) for c in free), key=lambda pair: -pair[0][0][0]):
        for _, rank in pull:
            if load[rank] < share + share // _SHARE_SLACK:
                chain.rank = rank
                break
        else:
            while load[vacant] >= share:
                vacant += 1
            chain.rank = vacant
        load[chain.rank] += 1


def _pull(chain: Chain) -> list[tuple[float, int]]:
    """The ranks with its inputs, strongest first. One copy of a value serves all its consumers."""
    pull: dict[int, float] = defaultdict(float)
    for source in chain.inputs:
        pull[source.rank] += 1 / len(source.consumers) + _DEPTH_BONUS * source.level
    return sorted(zip(pull.values(), pull, strict=True), reverse=True)


def _time(group: Sequence[Chain], first_step: int) -> None:
    """As early as inputs allow, but no rank works through its share while another cannot."""
    ready_at = defaultdict(list)
    for chain in group:
        arrivals = [source.step + (source.rank != chain.rank) for source in chain.inputs]
        chain.step = max([first_step, *arrivals])
        ready_at[chain.step].append(chain)
    if len(ready_at) == 1:
        return
    left = Counter(chain.rank for chain in group)
    ready: dict[int, list[Chain]] = defaultdict(list)
    for step in sorted(ready_at):
        for chain in ready_at[step]:
            ready[chain.rank].append(chain)
        held_up = [len(ready[rank]) for rank in left if len(ready[rank]) < left[rank]]
        count = min(held_up, default=len(group))
        count += count // _LEAD_SLACK
        for rank, chains in ready.items():
            for chain in chains[:count]:
                chain.step = step
                left[rank] -= 1
            del chains[:count]


def _most_waiting(wave: Sequence[Chain], first_step: int) -> int:
    """The most values at any barrier that are both made and used up within the wave."""
    changes = [0] * (max(chain.step for chain in wave) - first_step + 1)
    for chain in wave:
        if chain.consumers and chain.consumers[-1].place <= wave[-1].place:
            changes[chain.step - first_step] += 1
            changes[max([consumer.step for consumer in chain.consumers]) - first_step] -= 1
    return max(accumulate(changes))
