"""Signals as exceptions that unwind a run, but never from the middle of a collective step."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

# How long a rank that was told to stop still waits for the others.
_PATIENCE = 3.0


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived during a run."""


class _DeferredSignals:
    """`with shield:` holds back what `interrupt` raises, until the outermost block ends."""

    def __init__(self) -> None:
        self.depth = 0
        self.held: BaseException | None = None
        # On the `time.monotonic` clock: when to stop waiting for other ranks.
        self.deadline = math.inf

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if self.held is not None and not self.depth:
            self._release()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """For a stretch from which a rank can drop out at any point."""
        depth = self.depth
        try:
            self.depth = 0
            self._release()
            yield
        finally:
            self.depth = depth

    def _release(self) -> None:
        error, self.held = self.held, None
        if error is not None:
            raise error from None


deferred_signals = _DeferredSignals()


def interrupt(error: BaseException) -> None:
    """For signal handlers: raises `error` now, or once the step under way is complete."""
    if not deferred_signals.depth:
        raise error
    deferred_signals.held = error


@contextlib.contextmanager
def signals_as_exceptions() -> Iterator[None]:
    """Turns SIGINT and SIGTERM into exceptions, unless the program handles them itself.

    Only for the length of a run: a handler in Python cannot stop a process that is blocked in C.
    """
    process = os.getpid()

    def stop(number: int, frame: FrameType | None) -> None:
        if os.getpid() != process:  # A user's function has forked.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        deferred_signals.deadline = min(deferred_signals.deadline, time.monotonic() + _PATIENCE)
        interrupt(KeyboardInterrupt() if number == signal.SIGINT else Terminated("SIGTERM"))

    defaults: dict[int, Any]
    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    on_main_thread = threading.current_thread() is threading.main_thread()
    taken = [n for n in defaults if on_main_thread and signal.getsignal(n) is defaults[n]]
    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        for number in taken:
            signal.signal(number, defaults[number])
        if taken:
            deferred_signals.deadline = math.inf
