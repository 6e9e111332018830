"""Splits batches by the rank that each row must go to."""

import operator
from collections.abc import Iterator

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Rows
from mrgraph.lowering.physical.op import Partitioning
from mrgraph.runtime.environment import Environment

# A frame costs some microseconds of Python, whatever its size.
TARGET_FRAME_BYTES = 1 << 17
# With more ranks than this, frames shrink, so that memory need not grow.
_FEW_RANKS, _LEAST_FRAME = 4, 1 << 15


def owners(batch: Batch, partitioning: Partitioning, ranks: int) -> Rows:
    """The rank of each row. A partitioner gets the key, or a tuple if it has several columns."""
    key_columns = [batch[name] for name in partitioning.keys or batch.columns]
    if (partitioner := partitioning.partitioner) is None:
        return keys.buckets(key_columns, ranks)
    values = [columns.to_list(column) for column in key_columns]
    chosen = []
    for key in values[0] if len(values) == 1 else zip(*values, strict=True):
        rank = partitioner(key, ranks)
        if not hasattr(rank, "__index__") or not 0 <= operator.index(rank) < ranks:
            raise ValueError(
                f"a partitioner must return a rank from 0 to {ranks - 1},"
                f" but gave {rank!r} for the key {key!r:.80}"
            )
        chosen.append(rank)
    return np.array(chosen, np.uint32)


def scatter(batch: Batch, destinations: Rows, count: int) -> Iterator[Batch]:
    """One addressed batch for each destination below `count` that has rows."""
    return (part.addressed((to,)) for to, part in keys.scatter(batch, destinations, count))


def shuffle_coalescer(env: Environment) -> Coalescer:
    """Joins batches until each rank's part of them is worth a frame."""
    frame = max(TARGET_FRAME_BYTES * _FEW_RANKS // max(env.ranks, _FEW_RANKS), _LEAST_FRAME)
    return Coalescer(min(env.buffer // 4, env.ranks * frame), env.ranks * BATCH_ROWS)
