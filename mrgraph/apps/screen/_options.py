"""The options that say how a screen's poses are grouped and clustered."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from mrgraph.apps.octree._cube import checked_shifts
from mrgraph.apps.octree._search import Threshold
from mrgraph.errors import Message, Option

METHODS, POOLS = ("rmsd", "octree"), ("name", "all")
_DEFAULT_TOLERANCE = 2.0
# A cell with one pose would be dense at every level, so the default needs two.
_DEFAULT_THRESHOLD = Threshold(Fraction(1, 10), min_count=2)


class Options(NamedTuple):
    """Checked options. `threshold` is None for the rmsd method."""

    tolerance: float
    threshold: Threshold | None
    shifts: int
    pool: str | None
    strict: bool

    @staticmethod
    def of(
        method: str,
        tolerance: float | None,
        pool: str | None,
        density: float | Fraction | Decimal | None,
        min_count: int | None,
        shifts: int,
        strict: bool,
    ) -> Options:
        if method not in METHODS:
            raise ValueError(f"method must be 'rmsd' or 'octree', not {method!r}")
        if pool not in (None, *POOLS):
            raise ValueError(f"pool must be 'name', 'all' or None, not {pool!r}")
        if tolerance is not None and not 0 < tolerance < math.inf:
            raise ValueError(Message(Option("tolerance"), f" must be above 0, not {tolerance}"))
        for name, is_given, its_method in (
            ("tolerance", tolerance is not None, "rmsd"),
            ("density", density is not None, "octree"),
            ("min_count", min_count is not None, "octree"),
            ("shifts", checked_shifts(shifts) > 1, "octree"),
        ):
            if is_given and method != its_method:
                raise ValueError(Message(Option(name), " needs ", Option("method", its_method)))
        threshold = _DEFAULT_THRESHOLD if method == "octree" else None
        if density is not None or min_count is not None:
            threshold = Threshold.of(density, min_count)
        tolerance = float(tolerance or _DEFAULT_TOLERANCE)
        return Options(tolerance, threshold, checked_shifts(shifts), pool, bool(strict))
