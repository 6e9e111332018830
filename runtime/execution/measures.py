"""The measurements of a run: those that each rank takes, and those of all ranks as arrays.

The field names of `OperatorMeasure` and `SuperstepMeasure` are keys in saved run records, so they
must not change.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.ir.node import Origin
from mrgraph.ir.scan import SKIPPED_TOPIC
from mrgraph.runtime.execution.function_measures import (
    FunctionMeasure,
    RankFunctions,
    functions_of_ranks,
    merge_functions,
)

FloatArray = NDArray[np.float64]

# This many skipped files get a warning each. One more warning counts the others.
_MAX_SKIP_WARNINGS = 20


@dataclass(slots=True, eq=False, repr=False)
class OperatorMeasure:
    """The input, output and time of one operator on one rank."""

    rows_in: int = 0
    bytes_in: int = 0
    rows_out: int = 0
    bytes_out: int = 0
    seconds: float = 0.0


class SuperstepMeasure(NamedTuple):
    """The time, traffic and memory of one superstep on one rank."""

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
# A rank's time in a superstep is divided into these phases.
PHASES = SUPERSTEP_FIELDS[:3]


class RankMeasure(NamedTuple):
    """One rank's measurements of a run, in the form that is sent to every rank.

    The numbers are packed as doubles, so that those of thousands of ranks are quick to concatenate.
    """

    seconds: float
    supersteps: bytes
    operators: bytes
    # Both are keyed by operator number and name.
    counts: Mapping[tuple[int, str], int]
    notes: Mapping[tuple[int, str], str | tuple[Origin, str]]
    functions: RankFunctions


def pack_supersteps(measures: Iterable[SuperstepMeasure]) -> bytes:
    return array("d", chain.from_iterable(measures)).tobytes()


def pack_operators(measures: Iterable[OperatorMeasure]) -> bytes:
    return array("d", chain.from_iterable(map(attrgetter(*OPERATOR_FIELDS), measures))).tobytes()


class Measures(NamedTuple):
    """All ranks' measurements of one run, or of several runs of one plan. Never mutated."""

    # The time on the slowest rank, including planning.
    seconds: float
    # Each field name maps to an array that is indexed by rank, then by superstep or operator.
    supersteps: Mapping[str, FloatArray]
    operators: Mapping[str, FloatArray]
    # The counts summed over all ranks, keyed by operator number and name.
    counts: Counter[tuple[int, str]]
    # The number of ranks that made each run-time choice, keyed by operator number, name and value.
    notes: Counter[tuple[int, str, str]]
    # The user's functions, in the plan's order.
    functions: tuple[FunctionMeasure, ...]
    # The bad files that were left out, in the order of their paths, each with the reason.
    skipped: tuple[tuple[str, str], ...]
    # The distinct warnings, each with its operator's origin. Saved run records omit them.
    warnings: tuple[tuple[Origin, str], ...] = ()

    @classmethod
    def of_ranks(cls, ranks: Sequence[RankMeasure]) -> Measures:
        counts: Counter[tuple[int, str]] = Counter()
        notes: Counter[tuple[int, str, str]] = Counter()
        warnings: dict[tuple[int, str], tuple[Origin, str]] = {}
        skipped: dict[str, tuple[Origin, str]] = {}
        for rank in ranks:
            counts.update({key: int(count) for key, count in rank.counts.items()})
            for key, note in rank.notes.items():
                if not isinstance(note, tuple):
                    notes[*key, str(note)] += 1
                elif key[1].startswith(SKIPPED_TOPIC):
                    skipped.setdefault(key[1].removeprefix(SKIPPED_TOPIC), note)
                else:
                    warnings.setdefault(key, note)
        skipped = dict(sorted(skipped.items()))
        return cls(
            max(rank.seconds for rank in ranks),
            _unpack([rank.supersteps for rank in ranks], SUPERSTEP_FIELDS),
            _unpack([rank.operators for rank in ranks], OPERATOR_FIELDS),
            counts,
            notes,
            functions_of_ranks([rank.functions for rank in ranks]),
            tuple((path, reason) for path, (_, reason) in skipped.items()),
            (*_skip_warnings(skipped), *dict.fromkeys(warnings.values())),
        )

    def merged_with(self, later: Measures) -> Measures:
        """Returns the totals of these runs and later runs of the same plan.

        Only the later notes are kept, because notes could differ in every run.
        """
        return Measures(
            self.seconds + later.seconds,
            _merge_fields(self.supersteps, later.supersteps),
            _merge_fields(self.operators, later.operators),
            self.counts + later.counts,
            later.notes,
            merge_functions(self.functions, later.functions),
            tuple(sorted(dict(self.skipped + later.skipped).items())),
            later.warnings,
        )


def _skip_warnings(skipped: Mapping[str, tuple[Origin, str]]) -> Iterator[tuple[Origin, str]]:
    for number, (path, (origin, reason)) in enumerate(skipped.items()):
        if number == _MAX_SKIP_WARNINGS:
            others = f"{len(skipped) - number:,} more"
            yield origin, f"skipped {others}; mr.last_run().skipped lists all the bad files"
            return
        # A reason may name the file as the subject of its sentence, or before a place in it.
        lead = "a file: " if reason.startswith(f"{path} ") else f"{path}: "
        names_place = reason.startswith((f"{path},", f"{path}:"))
        yield origin, f"skipped {'' if names_place else lead}{reason}"


def _unpack(packed_by_rank: Sequence[bytes], names: Sequence[str]) -> dict[str, FloatArray]:
    """Returns an array for each field name, indexed by rank, then by superstep or operator."""
    numbers = np.frombuffer(b"".join(packed_by_rank)).reshape(len(packed_by_rank), -1, len(names))
    return {name: numbers[:, :, index] for index, name in enumerate(names)}


def _merge_fields(
    first: Mapping[str, FloatArray], second: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    """Adds the arrays field by field, except that peak memory takes the maximum."""
    return {
        name: (np.maximum if name == "peak_memory" else np.add)(first[name], second[name])
        for name in first
    }
