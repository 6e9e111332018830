"""Shows the progress of long runs on standard error.

A terminal gets a progress bar, and anything else gets an occasional line. A background thread does
the writing, so that updates continue while this rank waits or runs a user's function.
"""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mrgraph.lowering.physical.plan import Plan
from mrgraph.report.units import counted, duration, printable, size
from mrgraph.runtime.execution.position import Position
from mrgraph.runtime.launch.launcher import current_launch

_SECONDS_BETWEEN_UPDATES = 0.25
_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BEFORE_LINE = 20.0
_MAX_SECONDS_BETWEEN_LINES = 600.0
# The rate is that of this last part of the superstep's time, since cheap records tend to end first.
_RECENT_SHARE = 1 / 3
_LAUNCHERS = ("mpiexec", "mpirun", "prterun", "orterun")


class Progress:
    """The progress display of one context.

    `setting` is False for no display, True to print the first line as early as a bar would appear,
    and None to print lines only for long runs.
    """

    def __init__(self, setting: bool | None) -> None:
        self._setting = setting
        # This lock is held to change `_display` or `_thread`, and while anything is written.
        self._lock = threading.Lock()
        self._display: _Display | None = None
        self._thread: threading.Thread | None = None

    @contextlib.contextmanager
    def tracking(
        self, operation: str, plan: Plan, position: Callable[[], Position]
    ) -> Iterator[None]:
        """Shows the progress of one run for the duration of the block."""
        if self._setting is False:
            yield
            return
        first_line_delay = _SECONDS_BEFORE_BAR if self._setting else _SECONDS_BEFORE_LINE
        display = _Display(operation, plan, position, first_line_delay)
        try:
            with self._lock:
                self._display = display
                # Quick consecutive runs reuse one thread.
                if not (self._thread and self._thread.is_alive()):
                    self._thread = threading.Thread(target=self._update_loop, daemon=True)
                    self._thread.start()
            yield
        finally:
            # A broken standard error must not make the run fail.
            with self._lock, contextlib.suppress(OSError):
                self._display = None
                display.close()

    def _update_loop(self) -> None:
        """Updates the display at intervals, and ends the thread when no run is in progress."""
        while True:
            time.sleep(_SECONDS_BETWEEN_UPDATES)
            with self._lock, contextlib.suppress(OSError):
                if self._display is None:
                    self._thread = None
                    return
                self._display.update()


class _Pace(NamedTuple):
    """The recent speed of a superstep. A field is None if it cannot be told yet."""

    rows_per_second: float | None
    seconds_left: float | None


class _Display:
    """The progress bar, or the progress lines, of one run."""

    def __init__(
        self, operation: str, plan: Plan, position: Callable[[], Position], first_line_delay: float
    ) -> None:
        self._operation, self._plan, self._position = operation, plan, position
        self._start = time.monotonic()
        self._next_line_at = first_line_delay
        self._on_terminal: bool | None = None
        self._has_written = False
        # Earlier positions at which the work had advanced. The first is where the rate starts.
        self._history: deque[Position] = deque()

    def update(self) -> None:
        """Redraws the bar, or prints a line if one is due. Lines get rarer as the run goes on."""
        elapsed = time.monotonic() - self._start
        if elapsed < _SECONDS_BEFORE_BAR:
            return
        if self._on_terminal is None:
            self._on_terminal = _reaches_terminal()
        position, steps = self._position(), len(self._plan.supersteps)
        pace = self._pace(position)
        # Never show 100%, because sizes are estimates and other ranks may be behind.
        position = position._replace(fraction=position.fraction and min(position.fraction, 0.99))
        step_text = f"superstep {position.superstep + 1}/{steps}"
        if self._on_terminal:
            self._write(_bar(f"{self._operation}: {step_text}", position, pace, elapsed))
        elif elapsed >= self._next_line_at:
            self._next_line_at += min(self._next_line_at, _MAX_SECONDS_BETWEEN_LINES)
            work = _work_text(position, pace, is_last=position.superstep + 1 == steps)
            self._write(f"{self._title()}: {step_text}{work}, after {duration(elapsed)}\n")

    def _pace(self, now: Position) -> _Pace:
        history = self._history
        if not history or history[0].superstep != now.superstep:
            history.clear()
            history.append(Position(now.superstep, 0.0, 0, 0.0))
        has_advanced = (now.rows, now.fraction or 0) > (history[-1].rows, history[-1].fraction or 0)
        if has_advanced and now.seconds > 1.01 * history[-1].seconds:
            history.append(now)
        # The period includes at least two advances, so that one long task does not stop the rate.
        while len(history) > 3 and history[1].seconds < (1 - _RECENT_SHARE) * now.seconds:
            history.popleft()
        then = history[0]
        seconds, rows = now.seconds - then.seconds, now.rows - then.rows
        done = (now.fraction or 0) - (then.fraction or 0)
        return _Pace(
            rows / seconds if rows > 0 else None,
            seconds * max(1 - now.fraction, 0) / done if now.fraction and done > 0 else None,
        )

    def close(self) -> None:
        """Erases the bar or prints a final line, if anything was written."""
        if self._has_written and self._on_terminal:
            self._write("\x1b[K")
        elif self._has_written:
            self._write(
                f"{self._title()}: ended after {duration(time.monotonic() - self._start)}\n"
            )

    def _title(self) -> str:
        place = os.path.basename(self._plan.sinks[0].origin.place)
        return f"mrgraph: {self._operation} at {printable(place)}"

    def _write(self, text: str) -> None:
        self._has_written = True
        print(text, end="", file=sys.stderr, flush=True)


def _work_text(position: Position, pace: _Pace, is_last: bool) -> str:
    """Describes the finished work, its rate and the time left, as far as they are known."""
    if position.bytes_spilled and not position.rows:
        # A sort or a merge partitions all its input on disk before it yields the first record.
        return f", {size(position.bytes_spilled)} spilled so far"
    text = f", {counted(position.rows, 'record')} done"
    if position.fraction is not None:
        text += f" (about {position.fraction:.0%})"
    if pace.rows_per_second:
        text += f", {_rate_text(pace.rows_per_second)}"
    if pace.seconds_left:
        scope = "" if is_last else " in this superstep"
        text += f", about {duration(pace.seconds_left)} left{scope}"
    return text


def _rate_text(rate: float) -> str:
    unit, seconds = ("s", 1) if rate >= 1 else ("min", 60) if rate >= 1 / 60 else ("h", 3600)
    return f"{rate * seconds:,.{int(rate * seconds < 100)}f} records/{unit}"


def _bar(title: str, position: Position, pace: _Pace, elapsed: float) -> str:
    """Returns the progress bar as one line that leaves the cursor at its start.

    The terminal is therefore in a usable state even if the job is killed.
    """
    # rich is slow to import, and most runs never show a bar.
    from rich.console import Console
    from rich.progress_bar import ProgressBar

    fraction = position.fraction
    console = Console(force_terminal=True, force_jupyter=False)
    with console.capture() as bar:
        console.print(ProgressBar(None if fraction is None else 1, fraction or 0, width=16), end="")
    done = "" if fraction is None else f" {fraction:.0%}"
    rate = f", {_rate_text(pace.rows_per_second)}" if pace.rows_per_second else ""
    left = f", {duration(pace.seconds_left)} left" if pace.seconds_left else f", {elapsed:.0f} s"
    return f"{title} {bar.get()}{done}{rate}{left}\x1b[K\r"


def _reaches_terminal() -> bool:
    """Returns whether standard error ends up on a terminal.

    mpiexec connects its ranks to pipes, so in that case the launcher's own standard error is
    checked.
    """
    if os.environ.get("TERM", "dumb") == "dumb":
        return False
    if sys.stderr.isatty():
        return True
    pid = os.getppid() if current_launch() and Path("/proc/self/fd/2").is_fifo() else 0
    with contextlib.suppress(OSError):
        while pid > 1:
            name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
            if name.startswith(_LAUNCHERS):
                return os.readlink(f"/proc/{pid}/fd/2").startswith(("/dev/pts/", "/dev/tty"))
            pid = int(rest.split()[1])
    return False
