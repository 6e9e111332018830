"""Turns signals into exceptions that unwind a run, but never in the middle of a collective call.

A rank that abandoned a collective call would leave the others waiting, so such calls run inside
`with deferred_signals:`.
"""

import contextlib
import ctypes
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

# After a signal, a rank waits for other ranks for at most this long.
_GRACE_SECONDS = 3.0
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
# These deal in the addresses of C functions, and None stands for the default action.
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGUSR1 arrived during a run. The message is the signal's name."""


class _DeferredSignals:
    """A reentrant context manager that delays `interrupt` until the outermost block ends."""

    def __init__(self) -> None:
        self.depth = 0
        self.pending: BaseException | None = None
        # The `time.monotonic` time at which this rank stops waiting for other ranks.
        self.deadline = math.inf

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        self.check()

    def check(self) -> None:
        """Raises any pending exception, unless signals are being deferred."""
        if self.pending is not None and not self.depth:
            self._raise_pending()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Raises any pending exception, and stops deferring for the length of the block.

        Use it only around code that a rank can safely abandon at any point.
        """
        depth = self.depth
        try:
            self.depth = 0
            self._raise_pending()
            yield
        finally:
            self.depth = depth

    def _raise_pending(self) -> None:
        error, self.pending = self.pending, None
        if error is not None:
            raise error from None


deferred_signals = _DeferredSignals()


def interrupt(error: BaseException) -> None:
    """Raises `error` from a signal handler: at once, or when signals are no longer deferred."""
    if not deferred_signals.depth:
        raise error
    deferred_signals.pending = error


def _unhandled_signals() -> list[int]:
    """Asks the system, because `signal.getsignal` misses a handler that was set outside Python."""
    return [number for number in _ENDING_SIGNALS if not _get_handler(number)]


@contextlib.contextmanager
def discarding_new_handlers() -> Iterator[None]:
    """Leaves SIGTERM and SIGUSR1 with no handler after the block, if they had none before it.

    MPICH sets a handler for SIGUSR1 when it starts, which a run would take for the program's own.
    """
    unhandled = _unhandled_signals()
    yield
    for number in unhandled:
        # Unlike `signal.signal`, this works in any thread.
        _set_handler(number, None)


@contextlib.contextmanager
def signals_as_exceptions() -> Iterator[None]:
    """Turns SIGINT, SIGTERM and SIGUSR1 into exceptions, unless the program handles them itself.

    Use it only for the length of a run, because a Python handler cannot stop a process that is
    blocked in C code.
    """
    pid = os.getpid()

    def handler(number: int, frame: FrameType | None) -> None:
        if os.getpid() != pid:  # This is a child that a user's function forked.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        deferred_signals.deadline = min(
            deferred_signals.deadline, time.monotonic() + _GRACE_SECONDS
        )
        name = signal.Signals(number).name
        interrupt(KeyboardInterrupt() if number == signal.SIGINT else Terminated(name))

    def keep_interrupt(unraisable: Any) -> None:
        """Python drops an exception that is raised in a finalizer, so it is raised again later."""
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            deferred_signals.pending = unraisable.exc_value.with_traceback(None)
        else:
            previous_hook(unraisable)

    previous_hook = sys.unraisablehook
    default_handlers: dict[int, Any] = {
        signal.SIGINT: signal.default_int_handler,
        **dict.fromkeys(_unhandled_signals(), signal.SIG_DFL),
    }
    on_main_thread = threading.current_thread() is threading.main_thread()
    replaced = [
        n for n in default_handlers if on_main_thread and signal.getsignal(n) is default_handlers[n]
    ]
    try:
        for number in replaced:
            signal.signal(number, handler)
        if replaced:
            sys.unraisablehook = keep_interrupt
        yield
        deferred_signals.check()
    finally:
        if sys.unraisablehook is keep_interrupt:
            sys.unraisablehook = previous_hook
        for number in replaced:
            signal.signal(number, default_handlers[number])
        if replaced:
            deferred_signals.deadline = math.inf
