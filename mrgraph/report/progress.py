"""Progress of long runs, on standard error: a bar on a terminal, else a line now and then.

A thread does the showing, so that it goes on while this rank waits or is in a user's function.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from mrgraph.lowering.physical.plan import Plan
from mrgraph.report.units import duration, printable
from mrgraph.runtime.launch.launcher import current_launch

# A superstep's number, and about what share of it is done.
Position = Callable[[], tuple[int, float | None]]

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BEFORE_LINE = 20.0
_MOST_SECONDS_BETWEEN_LINES = 600.0
_LAUNCHERS = ("mpiexec", "mpirun", "prterun", "orterun")


class Progress:
    """One context's display. `setting` is False for none, and True for lines without delay."""

    def __init__(self, setting: bool | None) -> None:
        self._setting = setting
        # Held to change either of the two below, and while anything is shown.
        self._lock = threading.Lock()
        self._display: _Display | None = None
        self._thread: threading.Thread | None = None

    @contextlib.contextmanager
    def watching(self, operation: str, plan: Plan, position: Position) -> Iterator[None]:
        if self._setting is False:
            yield
            return
        first_line = _SECONDS_BEFORE_BAR if self._setting else _SECONDS_BEFORE_LINE
        display = _Display(operation, plan, position, first_line)
        try:
            with self._lock:
                self._display = display
                # A loop of quick runs shares one thread.
                if not (self._thread and self._thread.is_alive()):
                    self._thread = threading.Thread(target=self._look, daemon=True)
                    self._thread.start()
            yield
        finally:
            # Progress is no reason to fail a run, whatever became of standard error.
            with self._lock, contextlib.suppress(OSError):
                self._display = None
                display.close()

    def _look(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._lock, contextlib.suppress(OSError):
                if self._display is None:
                    self._thread = None
                    return
                self._display.update()


class _Display:
    def __init__(self, operation: str, plan: Plan, position: Position, first_line: float) -> None:
        self._operation, self._plan, self._position = operation, plan, position
        self._start = time.monotonic()
        self._next_line = first_line
        self._on_terminal: bool | None = None
        self._shown = False

    def update(self) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed < _SECONDS_BEFORE_BAR:
            return
        if self._on_terminal is None:
            self._on_terminal = _reaches_terminal()
        step, share = self._position()
        # Sizes are estimates, and other ranks may be behind.
        share = share and min(share, 0.99)
        where = f"superstep {step + 1}/{len(self._plan.supersteps)}"
        if self._on_terminal:
            self._write(_bar(f"{self._operation}: {where}", share, elapsed))
        elif elapsed >= self._next_line:
            self._next_line += min(self._next_line, _MOST_SECONDS_BETWEEN_LINES)
            done = "" if share is None else f", about {share:.0%}"
            self._write(f"{self._title()}: {where}{done}, after {duration(elapsed)}\n")

    def close(self) -> None:
        if self._shown and self._on_terminal:
            self._write("\x1b[K")
        elif self._shown:
            self._write(
                f"{self._title()}: ended after {duration(time.monotonic() - self._start)}\n"
            )

    def _title(self) -> str:
        place = os.path.basename(self._plan.sinks[0].origin.place)
        return f"mrgraph: {self._operation} at {printable(place)}"

    def _write(self, text: str) -> None:
        self._shown = True
        print(text, end="", file=sys.stderr, flush=True)


def _bar(title: str, share: float | None, elapsed: float) -> str:
    """One line, with the cursor left at its start: a job that is killed leaves a sane terminal."""
    from rich.console import Console
    from rich.progress_bar import ProgressBar

    console = Console(force_terminal=True, force_jupyter=False)
    with console.capture() as bar:
        console.print(ProgressBar(None if share is None else 1, share or 0, width=28), end="")
    done = "" if share is None else f" {share:.0%}"
    return f"{title} {bar.get()}{done} {elapsed:.0f} s\x1b[K\r"


def _reaches_terminal() -> bool:
    """mpiexec gives its ranks pipes, so there it is the launcher's own stream that counts."""
    if os.environ.get("TERM", "dumb") == "dumb":
        return False
    if sys.stderr.isatty():
        return True
    process = os.getppid() if current_launch() and Path("/proc/self/fd/2").is_fifo() else 0
    with contextlib.suppress(OSError):
        while process > 1:
            name, _, rest = (
                Path(f"/proc/{process}/stat").read_text().partition("(")[2].rpartition(")")
            )
            if name.startswith(_LAUNCHERS):
                return os.readlink(f"/proc/{process}/fd/2").startswith(("/dev/pts/", "/dev/tty"))
            process = int(rest.split()[1])
    return False
