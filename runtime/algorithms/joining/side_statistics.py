"""Runtime statistics of one side of a merge, which the ranks gather to choose a routing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import Column
from mrgraph.lowering.cost.size import Size


class RankStatistics(NamedTuple):
    """The statistics of one side's rows on one rank."""

    rows: int
    bytes: int
    schema: Any
    # The key columns of a uniform sample of the rank's rows.
    sample: dict[str, Column]


class SideStatistics(NamedTuple):
    """The statistics of one side over all ranks."""

    size: Size
    schema: Any
    sample: Batch
    # How many rows each sampled row stands for.
    weights: NDArray[np.float64]

    @staticmethod
    def of(per_rank: Sequence[RankStatistics]) -> "SideStatistics":
        samples = [Batch(statistics.sample) for statistics in per_rank]
        counts = [sample.rows for sample in samples]
        rows = [statistics.rows for statistics in per_rank]
        return SideStatistics(
            Size(sum(rows), sum(statistics.bytes for statistics in per_rank), bounded=True),
            next(
                (statistics.schema for statistics in per_rank if statistics.schema is not None),
                None,
            ),
            concat(samples),
            np.repeat(np.divide(rows, np.maximum(counts, 1)), counts),
        )
