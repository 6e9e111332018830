"""Decides when functions are *hot*: when compiling them is likely to save more than it costs."""

import functools
import math
import sys
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

from mrgraph.ir.node import Origin, function_name
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.function_status import FunctionStatus

# LLVM is loaded only if the interpreter would take this long for all the functions of a run.
_SECONDS_TO_LOAD = 1.0
# A pace is steady after this many rows, if the latest took at least this share of the mean time.
_MIN_ROWS, _STEADY_SHARE = 64, 0.6
_MAX_PROFILES = 256
_REASONS = {
    "auto": "ran too briefly to repay compiling",
    "always": "got no records",
    "off": 'the setting compile is "off"',
}


class NotCompiled(Exception):
    """The reason why functions stay in the interpreter.

    `step` is the position of the one that is responsible, or None if they all are.
    """

    def __init__(self, reason: str, step: int | None = None) -> None:
        self.reason, self.step = reason, step


class Profile:
    """What the runs of this process have learned about some functions."""

    def __init__(self) -> None:
        # The time in the interpreter since they were last compiled.
        self.seconds = 0.0
        # Their machine code for various types, latest first.
        self.executables: list[Any] = []


_profiles: OrderedDict[Hashable, Profile] = OrderedDict()


def _innermost(function: Any) -> Any:
    while type(function) in (functools.partial, MethodType):
        function = function.func if type(function) is functools.partial else function.__func__
    return function


def _profile_key(function: Any) -> Hashable:
    """Returns a key that a function shares with its like in other runs, and that holds no data."""
    function = _innermost(function)
    if type(function) is FunctionType:
        return function.__code__
    return type(function).__name__, function_name(function)


def status_of(
    function: Any, origin: Origin, env: Environment, is_listed: bool = True
) -> FunctionStatus:
    """Returns the entry of a user's function in the run's record, which is added if it is new."""
    inner = _innermost(function)
    code = inner.__code__ if type(inner) is FunctionType else None
    file, line = (code.co_filename, code.co_firstlineno) if code else (origin.file, origin.line)
    status = FunctionStatus(function_name(inner), file, line, reason=_REASONS[env.settings.compile])
    return env.functions.setdefault((id(function), origin), status) if is_listed else status


def refuse(status: FunctionStatus, reason: str) -> None:
    status.compiled, status.reason, status.is_refused, status.is_pure = False, reason, True, False


class Tier:
    """Measures functions that one operator runs together in the interpreter."""

    def __init__(
        self, kind: Hashable, functions: Sequence[Any], op: Op, env: Environment, min_seconds: float
    ) -> None:
        """The functions are compiled only if they would take `min_seconds` themselves."""
        self._op, self._env, self._min_seconds = op, env, min_seconds
        key = kind, tuple(map(_profile_key, functions))
        self.profile = _profiles[key] = _profiles.pop(key, Profile())
        if len(_profiles) > _MAX_PROFILES:
            _profiles.popitem(last=False)
        # The rows that have arrived, and the rows and seconds of the interpreter in this run.
        self.rows_received = self._rows = 0
        self._seconds = self._latest_seconds_per_row = 0.0
        self._expected_seconds, self._hot_seconds = math.inf, min_seconds

    @property
    def seconds_per_row(self) -> float | None:
        """The interpreter's pace, once it has run for long enough to tell."""
        return self._seconds / self._rows if self._seconds >= self._min_seconds / 10 else None

    def record(self, rows: int, seconds: float) -> None:
        self._rows += rows
        self._seconds += seconds
        self._latest_seconds_per_row = seconds / max(rows, 1)
        self.profile.seconds += seconds

    def is_hot(self) -> bool:
        if self._env.settings.compile == "always":
            return True
        self._expected_seconds = self.profile.seconds + self._seconds_to_come()
        all_expected = self._env.expected_seconds
        all_expected[self.profile] = self._expected_seconds
        is_loaded = "llvmlite.binding" in sys.modules
        is_worth_loading = is_loaded or sum(all_expected.values()) >= _SECONDS_TO_LOAD
        return self._expected_seconds >= self._hot_seconds and is_worth_loading

    @property
    def seconds_to_spare(self) -> float:
        """The time that compiling hot functions may take."""
        return max(self._expected_seconds / 2, self._min_seconds)

    def postpone(self) -> None:
        """Waits for much more work, because the functions would take long to compile."""
        self._hot_seconds = 3 * self._expected_seconds

    def _seconds_to_come(self) -> float:
        """The first records may be the slowest, so a pace counts only once it is steady."""
        pace, latest = self.seconds_per_row, self._latest_seconds_per_row
        is_steady = pace and self._rows >= _MIN_ROWS and latest >= _STEADY_SHARE * pace
        if not pace or not (is_steady or self._seconds >= _SECONDS_TO_LOAD / 4):
            return 0.0
        fraction = self._env.fraction_read(self._op) or 1.0
        return (self.rows_received / fraction - self._rows) * min(pace, latest)
