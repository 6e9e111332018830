"""The methods of `expr.dt`, and their entries in the table of functions."""

from datetime import timedelta
from functools import partial

from mrgraph.functions import time_parts, truncation, zones
from mrgraph.functions.function import Function, checked
from mrgraph.ir.function_table import ExprT, Namespace, defines, text_option, unary_method


def _part(name: str) -> Function:
    rule, kernel = partial(time_parts.part_type, name), partial(time_parts.part, name)
    return checked(f"dt.{name}", rule, kernel, can_raise=False)


class TimeFunctions(Namespace[ExprT]):
    """The functions on dates and times. A time with a zone is read on that zone's clock."""

    year = unary_method(_part("year"), "Gives the year.")
    month = unary_method(_part("month"), "Gives the month, from 1 to 12.")
    day = unary_method(_part("day"), "Gives the day of the month, from 1 to 31.")
    weekday = unary_method(_part("weekday"), "Gives 1 for Monday, and so on to 7 for Sunday.")
    hour = unary_method(_part("hour"), "Gives the hour, from 0 to 23.")
    minute = unary_method(_part("minute"), "Gives the minute, from 0 to 59.")
    second = unary_method(_part("second"), "Gives the whole second, from 0 to 59.")

    @defines(checked("dt.truncate", truncation.truncate_type, truncation.truncate))
    def truncate(self, every: str | timedelta) -> ExprT:
        """Gives the start of the period that each time is in, for a length such as "15m" or "1mo".

        The units are ns, us, ms, s, m, h, d, w, mo, q and y. Periods are counted from the start of
        1970, and weeks start on Monday.
        """
        every = truncation.period_text(every)
        truncation.parse_period(every)
        return self._call("dt.truncate", options=(every,))

    @defines(
        checked(
            "dt.convert_time_zone", time_parts.in_zone_type, time_parts.in_zone, can_raise=False
        )
    )
    def convert_time_zone(self, time_zone: str) -> ExprT:
        """Gives the same moments in another zone. A time with no zone is read as UTC."""
        time_zone = text_option("time_zone", time_zone)
        zones.check_zone(time_zone)
        return self._call("dt.convert_time_zone", options=(time_zone,))
