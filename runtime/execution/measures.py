"""What one rank measures of a run, and all ranks' measures side by side."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


@dataclass(slots=True)
class OperatorMeasure:
    rows_in: int = 0
    bytes_in: int = 0
    rows_out: int = 0
    bytes_out: int = 0
    seconds: float = 0.0


class SuperstepMeasure(NamedTuple):
    seconds_computing: float
    seconds_exchanging: float
    seconds_waiting: float
    bytes_sent: int
    bytes_received: int
    rounds: int
    messages_between_hosts: int
    bytes_spilled: int
    peak_memory: int


OPERATOR_FIELDS = tuple(field.name for field in fields(OperatorMeasure))
SUPERSTEP_FIELDS = SuperstepMeasure._fields
# What a rank's time in a superstep divides into.
PHASES = SUPERSTEP_FIELDS[:3]


class RankMeasure(NamedTuple):
    """As it travels to every rank. Numbers are packed, so that thousands of ranks join quickly."""

    seconds: float
    supersteps: bytes
    operators: bytes
    # By operator number and name.
    counts: Mapping[tuple[int, str], int]
    notes: Mapping[tuple[int, str], str]


def pack_supersteps(measures: Iterable[SuperstepMeasure]) -> bytes:
    return array("d", chain.from_iterable(measures)).tobytes()


def pack_operators(measures: Iterable[OperatorMeasure]) -> bytes:
    return array("d", chain.from_iterable(map(attrgetter(*OPERATOR_FIELDS), measures))).tobytes()


class Measures(NamedTuple):
    """Of all ranks, in one run or in several runs of one plan. Never changed in place."""

    # On the slowest rank, planning included.
    seconds: float
    # For each field, an array indexed by rank, then by superstep or by operator.
    supersteps: Mapping[str, Numbers]
    operators: Mapping[str, Numbers]
    # By operator number and name, summed over ranks.
    counts: Counter[tuple[int, str]]
    # By operator number, name and value: how many ranks made that choice.
    notes: Counter[tuple[int, str, str]]

    @classmethod
    def of_ranks(cls, ranks: Sequence[RankMeasure]) -> Measures:
        counts: Counter[tuple[int, str]] = Counter()
        for rank in ranks:
            counts.update({key: int(count) for key, count in rank.counts.items()})
        return cls(
            max(rank.seconds for rank in ranks),
            _unpack([rank.supersteps for rank in ranks], SUPERSTEP_FIELDS),
            _unpack([rank.operators for rank in ranks], OPERATOR_FIELDS),
            counts,
            Counter((*key, str(value)) for rank in ranks for key, value in rank.notes.items()),
        )

    def then(self, later: Measures) -> Measures:
        """Both together. Of notes, the later stand: they could differ in every run."""
        return Measures(
            self.seconds + later.seconds,
            _joined(self.supersteps, later.supersteps),
            _joined(self.operators, later.operators),
            self.counts + later.counts,
            later.notes,
        )


def _unpack(ranks: Sequence[bytes], names: Sequence[str]) -> dict[str, Numbers]:
    numbers = np.frombuffer(b"".join(ranks)).reshape(len(ranks), -1, len(names))
    return {name: numbers[:, :, index] for index, name in enumerate(names)}


def _joined(first: Mapping[str, Numbers], second: Mapping[str, Numbers]) -> dict[str, Numbers]:
    return {
        name: (np.maximum if name == "peak_memory" else np.add)(first[name], second[name])
        for name in first
    }
