"""Describes any value in a short text and a short time, however large or ill-behaved it is."""

import contextlib
import dataclasses
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from mrgraph.data.sizes import object_size

_MAX_CHARACTERS = 300
_MAX_DEPTH = 6
# A larger value is taken apart here, because its own `repr` would write out all of it.
_MAX_REPR_BYTES = 1 << 16
_MAX_SECONDS = 0.5


class _TooSlow(BaseException):
    """It derives from BaseException, so that an `except Exception` in a `repr` lets it pass."""


def short_repr(value: Any) -> str:
    """Returns the start of `repr(value)`, or else of a text like it."""
    text = ""
    try:
        with _time_limit():
            for piece in _pieces(value, _MAX_DEPTH):
                text += piece
                if len(text) > _MAX_CHARACTERS:
                    return text[: _MAX_CHARACTERS - 3] + "..."
    except (Exception, SystemExit, _TooSlow):
        return text[: _MAX_CHARACTERS - 3] + "..." if text else _placeholder(value)
    return text


def _placeholder(value: Any) -> str:
    return f"<{type(value).__name__:.80} object>"


def _pieces(value: Any, depth: int) -> Iterator[str]:
    """Yields the text in pieces, so that no more of it is made than the caller takes."""
    name = type(value).__name__
    if isinstance(value, str | bytes | bytearray) and len(value) > _MAX_CHARACTERS:
        # Text within another value leaves room for what follows it.
        yield repr(value[: _MAX_CHARACTERS // (1 if depth == _MAX_DEPTH else 3)]) + "..."
    elif not depth:
        yield "..."
    elif type(value) not in (tuple, list, dict) and (text := _own_repr(value)) is not None:
        yield text
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        yield from _fields(value, value._fields, depth)
    elif dataclasses.is_dataclass(value):
        yield from _fields(value, (f.name for f in dataclasses.fields(value) if f.repr), depth)
    elif isinstance(value, dict):
        yield from _members("{", value.items(), "}", depth)
    elif isinstance(value, tuple):
        yield from _members("(", zip(value), ",)" if len(value) == 1 else ")", depth)
    elif isinstance(value, list):
        yield from _members("[", zip(value), "]", depth)
    elif isinstance(value, set | frozenset | deque | np.ndarray):
        yield from _members(f"{name}([", zip(value), "])", depth)
    else:
        yield _placeholder(value)


def _own_repr(value: Any) -> str | None:
    with contextlib.suppress(Exception):
        if object_size(value) <= _MAX_REPR_BYTES:
            return repr(value)[: _MAX_CHARACTERS + 1]
    return None


def _members(start: str, entries: Iterable[tuple[Any, ...]], end: str, depth: int) -> Iterator[str]:
    """Yields the text of a container. Each entry is a member, or a key and its value."""
    yield start
    for position, entry in enumerate(entries):
        for part, member in enumerate(entry):
            yield ": " if part else ", " if position else ""
            yield from _pieces(member, depth - 1)
    yield end


def _fields(value: Any, names: Iterable[str], depth: int) -> Iterator[str]:
    yield f"{type(value).__name__}("
    for position, name in enumerate(names):
        yield f", {name}=" if position else f"{name}="
        yield from _pieces(getattr(value, name), depth - 1)
    yield ")"


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """Interrupts its block with _TooSlow, and then restores any alarm of the program's own.

    Only the main thread gets signals, and a handler that was set outside Python cannot be restored.
    """

    def interrupt(*_: object) -> NoReturn:
        raise _TooSlow

    handler = signal.getsignal(signal.SIGALRM)
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    start = time.monotonic()
    delay, interval = signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, _MAX_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, handler)
        if delay:
            left = max(delay - (time.monotonic() - start), 1e-6)
            signal.setitimer(signal.ITIMER_REAL, left, interval)
