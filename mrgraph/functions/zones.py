"""Converts between times in a zone and the zone's wall clock.

Arrow knows only the changes of offset that a zone's file lists, and the list ends in 2037. Later
ones follow from a rule in the file, which Python's `zoneinfo` reads.
"""

from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.columns import numpy_view
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions.values import arrow, from_numpy, valid_rows

# In seconds: the start of 2038, and the 400 years after which the calendar repeats.
_END_OF_LIST, _CALENDAR_CYCLE = 2_145_916_800, 146_097 * 86_400
# A rule changes an offset only on a quarter of an hour.
_STEP_SECONDS = 900


def to_wall_clock(column: pa.Array) -> pa.Array:
    """Converts timestamps with a zone to those that its clocks show, with no zone."""
    local, ticks = arrow("local_timestamp", column), _ticks(column)
    per_second = 10**9 // NANOSECONDS_PER_TICK[column.type.unit]
    late = np.flatnonzero(ticks >= _END_OF_LIST * per_second)
    if not len(late) or column.type.tz[0] in "+-":
        return local
    from zoneinfo import ZoneInfo  # It is slow to import, and few jobs come this far.

    in_cycle = (ticks[late] // per_second - _END_OF_LIST) % _CALENDAR_CYCLE
    steps, positions = np.unique(in_cycle // _STEP_SECONDS, return_inverse=True)
    zone, seconds = ZoneInfo(column.type.tz), _END_OF_LIST + steps * _STEP_SECONDS
    offsets = np.array([datetime.fromtimestamp(s, zone).utcoffset() for s in seconds], "m8[s]")
    corrected = _ticks(local).copy()
    corrected[late] = ticks[late] + offsets.astype(np.int64)[positions] * per_second
    return from_numpy(corrected, valid_rows(column)).view(local.type)


def from_wall_clock(column: pa.Array, zone: str) -> pa.Array:
    """Converts timestamps with no zone to the times at which the zone's clocks show them."""
    guess = arrow("assume_timezone", column, timezone=zone)
    corrected = _ticks(guess) + _ticks(column) - _ticks(to_wall_clock(guess))
    return from_numpy(corrected, valid_rows(column)).view(guess.type)


def _ticks(column: pa.Array) -> NDArray[Any]:
    return numpy_view(column.view(pa.int64()))
