"""Splits batches by the destination rank of each row, for the operators that feed a shuffle.

A *frame* is one encoded batch as the transport sends it.
"""

import operator
from collections.abc import Iterator

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Rows
from mrgraph.lowering.physical.op import Partitioning
from mrgraph.runtime.environment import Environment

# Each frame costs some microseconds of Python, whatever its size, so frames should not be small.
TARGET_FRAME_BYTES = 1 << 17
# With more ranks than this, frames shrink, down to the minimum size, so that the memory for one
# frame per destination does not grow.
_MAX_RANKS_WITH_FULL_FRAMES = 4
_MIN_FRAME_BYTES = 1 << 15


def owner_ranks(batch: Batch, partitioning: Partitioning, ranks: int) -> Rows:
    """Returns the rank that `partitioning` assigns to each row.

    A user's partitioner gets the key's value, or a tuple if the key has several columns.
    """
    key_columns = [batch[name] for name in partitioning.keys or batch.columns]
    if (partitioner := partitioning.partitioner) is None:
        return keys.buckets(key_columns, ranks)
    values = [columns.to_list(column) for column in key_columns]
    destinations = []
    for key in values[0] if len(values) == 1 else zip(*values, strict=True):
        rank = partitioner(key, ranks)
        if not hasattr(rank, "__index__") or not 0 <= operator.index(rank) < ranks:
            raise ValueError(
                f"a partitioner must return a rank from 0 to {ranks - 1},"
                f" but returned {rank!r} for the key {key!r:.80}"
            )
        destinations.append(rank)
    return np.array(destinations, np.uint32)


def scatter(batch: Batch, destinations: Rows, count: int) -> Iterator[Batch]:
    """Yields one addressed batch for each destination in `range(count)` that has rows."""
    return (part.addressed((to,)) for to, part in keys.scatter(batch, destinations, count))


def shuffle_coalescer(env: Environment) -> Coalescer:
    """Returns a coalescer that merges batches until each rank's share of them can fill a frame."""
    frame_bytes = max(
        TARGET_FRAME_BYTES
        * _MAX_RANKS_WITH_FULL_FRAMES
        // max(env.ranks, _MAX_RANKS_WITH_FULL_FRAMES),
        _MIN_FRAME_BYTES,
    )
    min_bytes = min(env.buffer // 4, env.ranks * frame_bytes)
    return Coalescer(min_bytes, env.ranks * BATCH_ROWS, env.ranks, env.budget.memory // 16)
