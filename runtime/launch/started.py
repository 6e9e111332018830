"""Ranks that this process has started on its host, and is not one of.

    this process -- watchdog -- mpiexec -- ranks, each with a Unix socket back to this process

The sockets meet in a folder that only this user can enter, and that goes once all have connected.
"""

import contextlib
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from mrgraph.errors import CollectiveError, MrgraphError
from mrgraph.runtime.launch import messages
from mrgraph.runtime.launch.mpiexec import ON_THIS_HOST, python_on_ranks
from mrgraph.runtime.launch.signals import Terminated, deferred_signals, signals_as_exceptions

# A rank cancels its run on this signal.
CANCEL = signal.SIGUSR1
# The numbers on a rank's replies.
ANSWERED, OUT_OF_STEP = range(2)

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BEFORE_HINT = 3.0
_SECONDS_TO_EXIT = 5.0
# Leaves room for the rest, within the hundred bytes of a socket's address.
_LONGEST_FOLDER = 70


class StartedRanks:
    def __init__(self, count: int, statement: str) -> None:
        """Each rank runs the Python statement, which must `join` with its first argument."""
        self._owner = os.getpid()
        self._lines: dict[int, socket.socket] = {}
        self._processes: dict[int, int] = {}
        # The lines of the ranks that owe a reply.
        self._owing = selectors.DefaultSelector()
        self._one_call = threading.Lock()
        self.ended = ""
        parent = None if len(os.fsencode(tempfile.gettempdir())) < _LONGEST_FOLDER else "/tmp"
        with (
            tempfile.TemporaryDirectory(prefix="mrgraph-", dir=parent) as folder,
            socket.socket(socket.AF_UNIX) as door,
        ):
            address = os.path.join(folder, "ranks")
            door.bind(address)
            door.listen(count)
            self._watchdog = _launch(count, ["-P", "-c", statement, address], folder)
            try:
                self._admit(door, count)
            except BaseException:
                self.close("they did not start", at_once=True)
                raise

    def call(self, pieces: Sequence[bytes | memoryview]) -> list[memoryview]:
        """Sends a request to all ranks. Returns the bodies of their replies, in rank order."""
        if os.getpid() != self._owner:
            raise CollectiveError("a forked process cannot use its parent's context")
        replies: dict[int, memoryview | None] = {}
        with self._one_call, signals_as_exceptions():
            if self.ended:
                raise CollectiveError(f"this context's ranks are gone, as {self.ended}")
            try:
                with messages.written(pieces) as body, deferred_signals:
                    for rank, line in self._lines.items():
                        self._owing.register(line, selectors.EVENT_READ, rank)
                        messages.send(line, 0, body)
                while self._busy:
                    self._collect(replies)
            except Terminated:
                self.close("this process was told to stop", at_once=True)
                raise
            except BaseException:
                self._cancel()
                raise
        return [body for _, body in sorted(replies.items()) if body]

    def notify(self, number: int) -> None:
        """Sends a number to all ranks, which do not reply. A finalizer may call it."""
        if os.getpid() == self._owner and not self.ended:
            for line in self._lines.values():
                messages.send(line, number)

    def close(self, why: str, *, at_once: bool = False) -> None:
        """Returns once the launcher has exited."""
        if self.ended or os.getpid() != self._owner:
            return
        at_once, self.ended = at_once or self._busy, why
        self._owing.close()
        for line in self._lines.values():
            with line, contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)  # A forked process may have it open too.
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._watchdog.wait(0 if at_once else _SECONDS_TO_EXIT)
        finally:
            self._watchdog.terminate()
            self._watchdog.wait()

    @property
    def _busy(self) -> bool:
        return not self.ended and bool(self._owing.get_map())

    def _admit(self, door: socket.socket, count: int) -> None:
        door.settimeout(_SECONDS_BETWEEN_LOOKS)
        while len(self._lines) < count:
            if self._watchdog.poll() is not None:
                raise MrgraphError("the ranks could not start; their messages are on stderr")
            with contextlib.suppress(TimeoutError):
                line = door.accept()[0]
                line.settimeout(None)
                if (rank := messages.receive(line)) and (process := messages.receive(line)):
                    self._lines[rank.number], self._processes[rank.number] = line, process.number

    def _collect(self, replies: dict[int, memoryview | None]) -> None:
        """Takes the replies that come within a short time."""
        # A child of a dead rank may hold its line open.
        if not (ready := self._owing.select(_SECONDS_BETWEEN_LOOKS)) and self._watchdog.poll():
            self._lose("a rank died")
        for key, _ in ready:
            with deferred_signals:
                reply = messages.receive(self._lines[key.data])
                self._owing.unregister(key.fileobj)
            if reply is None:
                self._lose("a rank died (was it killed, or out of memory?)")
            elif reply.number == OUT_OF_STEP:
                self._lose(str(reply.body or b"", "utf-8"))
            else:
                replies[key.data] = reply.body

    def _lose(self, why: str) -> None:
        self.close(why, at_once=True)
        raise CollectiveError(f"{why}; the ranks and their data are gone, so open a new Context")

    def _cancel(self) -> None:
        """Signals again and again: a rank may not have begun, or a function may swallow it."""
        hint = time.monotonic() + _SECONDS_BEFORE_HINT
        try:
            while self._busy:
                for key in self._owing.get_map().values():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(self._processes[key.data], CANCEL)
                self._collect({})
                if time.monotonic() > hint:
                    hint = float("inf")
                    sys.stderr.write(
                        "mrgraph: a rank is in a call that cannot be cancelled;"
                        " interrupt again to stop the ranks and lose their data\n"
                    )
        except BaseException:
            self.close("a second interrupt stopped them", at_once=True)
            raise


def join(address: str, rank: int, on_cancel: Callable[[], None]) -> socket.socket:
    """For a started rank: its line to the process that started it."""
    signal.signal(CANCEL, lambda *_: on_cancel())
    line = socket.socket(socket.AF_UNIX)
    line.connect(address)
    messages.send(line, rank)
    messages.send(line, os.getpid())
    return line


def _launch(count: int, arguments: Sequence[str], folder: str) -> subprocess.Popen[bytes]:
    command, environment = python_on_ranks(count, arguments, ON_THIS_HOST)
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    watchdog = Path(__file__).with_name("watchdog.py")
    return subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog, str(os.getpid()), folder, *command],
        env=environment,
        stdin=subprocess.DEVNULL,
        # An interrupt from a terminal or a notebook goes to a whole process group.
        start_new_session=True,
    )
