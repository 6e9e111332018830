"""The record of a run."""

import functools
import pickle
from collections import Counter
from collections.abc import Sequence

from mrgraph.lowering.outline import Outline
from mrgraph.runtime.measures import RankMeasure


class Run:
    """What a run did, over all ranks. The same on every rank."""

    def __init__(self, outline: Outline, measures: Sequence[bytes], seconds: float) -> None:
        self._outline = outline
        self._pickled_measures = measures
        self.seconds = seconds

    @functools.cached_property
    def _measures(self) -> list[RankMeasure]:
        return [pickle.loads(measure) for measure in self._pickled_measures]

    @functools.cached_property
    def counts(self) -> Counter[str]:
        """Events by name, such as "shuffles", "sorts" and "scans"."""
        counts: Counter[str] = Counter()
        for rank in self._measures:
            for operator in rank.operators:
                counts.update(operator.counts)
        return counts

    @property
    def supersteps(self) -> int:
        return len(self._outline.costs)

    @property
    def shuffles(self) -> int:
        return self.counts["shuffles"]

    @property
    def bytes_sent(self) -> int:
        return sum(step.bytes_sent for rank in self._measures for step in rank.supersteps)

    @property
    def bytes_spilled(self) -> int:
        return sum(step.bytes_spilled for rank in self._measures for step in rank.supersteps)

    @property
    def peak_memory(self) -> int:
        """The largest rank's resident bytes."""
        return max(step.peak_memory for rank in self._measures for step in rank.supersteps)

    @property
    def predicted_seconds(self) -> float:
        return sum(cost.seconds for cost in self._outline.costs)

    def rows_by_rank(self, kind: str) -> list[tuple[list[int], list[int]]]:
        """Each rank's rows in, and rows out, for every operator of a kind such as "Exchange"."""
        return [
            (
                [rank.operators[number].rows_in for rank in self._measures],
                [rank.operators[number].rows_out for rank in self._measures],
            )
            for number, vertex in enumerate(self._outline.vertices)
            if vertex.kind == kind
        ]
