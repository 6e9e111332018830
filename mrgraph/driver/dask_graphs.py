"""Runs a Dask graph, and gives each rank the outputs in the order in which it asked for them.

Only rank 0's graph runs. A script that loops over a set asks for the same outputs in a different
order on each rank, and would otherwise take one output for another.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import dask

from mrgraph.driver.engine import Engine
from mrgraph.ir.task_graph import GraphSource, TaskGraph
from mrgraph.runtime.dask.fingerprints import fingerprints
from mrgraph.runtime.dask.random_streams import separate_random_streams
from mrgraph.runtime.operators.task_graph import outputs_of


def run_graph(engine: Engine, sink: TaskGraph) -> list[Any]:
    """Collective. Returns the values of the keys that this rank requested."""
    # A task that itself computes a Dask collection must do so locally, on its own rank.
    with dask.config.set(scheduler=dask.get):
        with separate_random_streams(engine.rank, engine.size):
            (batches,) = engine.run([sink], "dask_get")
        outputs = outputs_of(batches)
        return [outputs[position] for position in _positions_on_rank_0(engine, sink.source)]


def _positions_on_rank_0(engine: Engine, source: GraphSource) -> Sequence[int]:
    """Collective. Returns where each of this rank's outputs is among those of rank 0.

    Outputs that differ from rank 0's in more than their order keep their positions.
    """
    positions = None
    for own in _descriptions(source) if engine.size > 1 and len(source.keys) > 1 else ():
        others = engine.decide("dask_get", 0, own.copy)
        positions = positions or _positions_among(own, others)
        if all(engine.transport.allgather(b"found" if positions else b"")):
            break
    return positions or range(len(source.keys))


def _descriptions(source: GraphSource) -> Iterator[list[Hashable]]:
    """Yields ways to recognize the outputs, from the most exact to the least."""
    yield source.keys
    for with_data in True, False:
        try:
            found: list[Hashable] = list(fingerprints(source, with_data=with_data))
        except Exception:  # Only rank 0's graph has to be valid.
            found = []
        yield found


def _positions_among(own: Sequence[Hashable], others: Sequence[Hashable]) -> list[int] | None:
    """Returns the position in `others` of each of `own`, or None if one has no counterpart."""
    positions: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, item in enumerate(others):
        positions[item].append(position)
    try:
        return [positions[item].popleft() for item in own]
    except IndexError:
        return None
