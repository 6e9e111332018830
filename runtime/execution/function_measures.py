"""Combines the ranks' statuses of the user's functions into one measure of each function.

The field names of `FunctionMeasure` are keys in saved run records, so they must not change.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mrgraph.runtime.function_status import FunctionStatus


class FunctionMeasure(NamedTuple):
    """Whether one of the user's functions was compiled, over all ranks."""

    name: str
    file: str
    line: int
    # Whether any rank compiled it.
    compiled: bool
    # Why it was not compiled, such as "calls re.match, line 14". It is None if it was compiled.
    reason: str | None
    # The number of records that the interpreter redid, summed over the ranks.
    fallbacks: int


class RankFunctions(NamedTuple):
    """What one rank tells the others about the functions, which are numbered in the plan's order.

    Every rank receives this from every rank, so it leaves out what is the same on all of them.
    """

    # Each function's name, file, line and reason. Only rank 0 sends these.
    descriptions: Sequence[tuple[str, str, int, str | None]]
    compiled: Sequence[int]
    refusals: Mapping[int, str]
    fallbacks: Mapping[int, int]


def pack_functions(statuses: Iterable[FunctionStatus], rank: int) -> RankFunctions:
    numbered = list(enumerate(statuses))
    return RankFunctions(
        [(s.name, s.file, s.line, s.reason) for _, s in numbered if rank == 0],
        [number for number, s in numbered if s.compiled],
        {number: s.reason for number, s in numbered if s.is_refused and s.reason},
        {number: int(s.fallbacks) for number, s in numbered if s.fallbacks},
    )


def functions_of_ranks(ranks: Sequence[RankFunctions]) -> tuple[FunctionMeasure, ...]:
    """Returns a measure of each function. Ranks decide apart, so their statuses may differ.

    A rank with little work never tries to compile, so another rank's refusal is the better reason.
    """
    compiled: set[int] = set()
    refusals: dict[int, str] = {}
    fallbacks: dict[int, int] = {}
    for rank in ranks:
        compiled.update(rank.compiled)
        for number, refusal in rank.refusals.items():
            refusals.setdefault(number, refusal)
        for number, count in rank.fallbacks.items():
            fallbacks[number] = fallbacks.get(number, 0) + count
    return tuple(
        FunctionMeasure(
            name,
            file,
            line,
            number in compiled,
            None if number in compiled else refusals.get(number, reason),
            fallbacks.get(number, 0),
        )
        for number, (name, file, line, reason) in enumerate(ranks[0].descriptions)
    )


def merge_functions(
    earlier: Sequence[FunctionMeasure], later: Sequence[FunctionMeasure]
) -> tuple[FunctionMeasure, ...]:
    """Returns the later measures, with the earlier fallbacks of the same functions added.

    Two runs of one plan may have different functions, such as in a loop over functions.
    """
    fallbacks = {(n, f.name, f.file, f.line): f.fallbacks for n, f in enumerate(earlier)}
    return tuple(
        f._replace(fallbacks=f.fallbacks + fallbacks.get((n, f.name, f.file, f.line), 0))
        for n, f in enumerate(later)
    )
