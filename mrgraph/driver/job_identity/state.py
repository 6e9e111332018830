"""Remembers what this process's resumable checkpoints have done to the variables of functions.

A run may fill a cache or advance a counter. A later attempt skips that run, so such a variable may
be found with either value. Nothing is guessed from the code, so any other change is noticed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Part(NamedTuple):
    """The digest of some code or of a variable, and another digest that is as good."""

    digest: str
    alternative: str
    # The variable's name, which other functions that use it share.
    variable: str = ""


Parts = Mapping[str, Sequence[Part]]

# Maps a variable's name and its digest after a run to its digest before any run.
_original: dict[tuple[str, str], str] = {}


def variable_part(variable: str, digest: str) -> Part:
    return Part(digest, _original.get((variable, digest), digest), variable)


def note_run(before: Parts, after: Parts) -> None:
    """Takes the differences between two descriptions of one job to be the work of its functions."""
    for label, parts in after.items():
        if len(before.get(label, ())) == len(parts):
            for old, new in zip(before[label], parts, strict=True):
                if new.variable and new.digest != old.digest:
                    _original[new.variable, new.digest] = old.alternative
