"""What the ranks tell each other about one side of a merge."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import Column
from mrgraph.lowering.cost.size import Size


class RankStatistics(NamedTuple):
    """One rank's."""

    rows: int
    bytes: int
    schema: Any
    # Key columns of a uniform sample of its rows.
    sample: dict[str, Column]


class SideStatistics(NamedTuple):
    """All ranks'."""

    size: Size
    schema: Any
    sample: Batch
    # How many rows each sampled row stands for.
    weights: NDArray[np.float64]

    @staticmethod
    def of(answers: Sequence[RankStatistics]) -> "SideStatistics":
        samples = [Batch(answer.sample) for answer in answers]
        counts = [sample.rows for sample in samples]
        rows = [answer.rows for answer in answers]
        return SideStatistics(
            Size(sum(rows), sum(answer.bytes for answer in answers), bounded=True),
            next((answer.schema for answer in answers if answer.schema is not None), None),
            concat(samples),
            np.repeat(np.divide(rows, np.maximum(counts, 1)), counts),
        )
