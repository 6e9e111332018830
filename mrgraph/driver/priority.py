"""The dynamic priority of waiting jobs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class PriorityInputs(NamedTuple):
    fee: float
    size: float
    waited: float
    # Seconds until the deadline: negative once it has passed, and infinite if there is none.
    left: float


def priorities(bids: Sequence[PriorityInputs], weights: tuple[float, float]) -> list[float]:
    fee, size, waited, left = np.array(bids, float).T
    density, urgency = fee / size, waited / (1 + np.maximum(left, 0))
    found: list[float] = (weights[0] * _z(density) + weights[1] * _z(urgency)).tolist()
    return found


def _z(values: NDArray[np.float64]) -> NDArray[np.float64]:
    spread = np.ptp(values)
    # Values such as 0.3 / 3 and 0.1 / 1 are equal, and their rounding must not count as a lead.
    if spread <= 1e-12 * np.abs(values).max():
        return np.zeros(len(values))
    scaled = (values - values.mean()) / spread
    scores: NDArray[np.float64] = scaled / scaled.std()
    return scores
