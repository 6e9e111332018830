"""Computes the priorities by which a `JobQueue` picks among its waiting jobs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class PriorityInputs(NamedTuple):
    """The properties of one waiting job that determine its priority."""

    fee: float
    # The estimated bytes of the job's sources.
    size: float
    seconds_waited: float
    # The time until the deadline. It is negative once that has passed, and infinite with no
    # deadline.
    seconds_left: float


def priorities(jobs: Sequence[PriorityInputs], weights: tuple[float, float]) -> list[float]:
    """Returns each job's priority: a weighted sum of the z-scores of fee per byte and urgency."""
    fee, size, seconds_waited, seconds_left = np.array(jobs, float).T
    fee_per_byte, urgency = fee / size, seconds_waited / (1 + np.maximum(seconds_left, 0))
    weighted: list[float] = (
        weights[0] * _z_scores(fee_per_byte) + weights[1] * _z_scores(urgency)
    ).tolist()
    return weighted


def _z_scores(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the standard score of each value, or zeros if all values are equal."""
    spread = np.ptp(values)
    # Values such as 0.3 / 3 and 0.1 / 1 differ only by rounding, which must not favour either job.
    if spread <= 1e-12 * np.abs(values).max():
        return np.zeros(len(values))
    scaled = (values - values.mean()) / spread
    scores: NDArray[np.float64] = scaled / scaled.std()
    return scores
