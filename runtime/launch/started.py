"""Starts and controls the ranks of `Context(ranks=)`. The calling process is not one of them.

    this process -- watchdog -- mpiexec -- ranks, each with a Unix socket back to this process

The watchdog stops mpiexec if this process dies. The listening socket is in a folder that only this
user can enter, and which is removed once all ranks have connected.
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
from mrgraph.runtime.launch.mpiexec import SINGLE_HOST_DEFAULTS, python_on_ranks
from mrgraph.runtime.launch.signals import Terminated, deferred_signals, signals_as_exceptions

# A rank cancels its current run when it receives this signal.
CANCEL_SIGNAL = signal.SIGUSR1
# The number of a reply is its status. COMPLETED also covers errors that leave the ranks usable.
# After COLLECTIVE_ERROR the ranks must be stopped, and the body is the error's text.
COMPLETED, COLLECTIVE_ERROR = range(2)

_POLL_SECONDS = 0.2
_HINT_DELAY_SECONDS = 3.0
_EXIT_TIMEOUT_SECONDS = 5.0
# A socket's path is limited to about 100 bytes, which must also hold our folder and file names.
_MAX_TEMP_PATH_BYTES = 70


class StartedRanks:
    """Starts ranks on this host, sends them requests, and stops them."""

    def __init__(self, count: int, statement: str) -> None:
        """Starts `count` ranks, and waits for all of them to connect.

        Each rank runs the Python `statement`, which must call `join` with `sys.argv[1]` as address.
        """
        self._owner_pid = os.getpid()
        self._connections: dict[int, socket.socket] = {}
        self._pids: dict[int, int] = {}
        # The selector holds the connections of the ranks that have not replied yet.
        self._awaiting_reply = selectors.DefaultSelector()
        self._call_lock = threading.Lock()
        # The reason is empty until the ranks are stopped.
        self._close_reason = ""
        parent = None if len(os.fsencode(tempfile.gettempdir())) < _MAX_TEMP_PATH_BYTES else "/tmp"
        with (
            tempfile.TemporaryDirectory(prefix="mrgraph-", dir=parent) as folder,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            address = os.path.join(folder, "ranks")
            listener.bind(address)
            listener.listen(count)
            self._watchdog = _start_watchdog(count, ["-P", "-c", statement, address], folder)
            try:
                self._accept_ranks(listener, count)
            except BaseException:
                self.close("they did not start", immediately=True)
                raise

    def call(self, pieces: Sequence[bytes | memoryview]) -> list[memoryview]:
        """Sends a request to all ranks. Returns the replies that have a body, in rank order.

        An interrupt cancels the request and leaves the ranks running. SIGTERM stops the ranks.
        """
        if os.getpid() != self._owner_pid:
            raise CollectiveError("a forked process cannot use its parent's context")
        replies: dict[int, memoryview | None] = {}
        with self._call_lock, signals_as_exceptions():
            if self._close_reason:
                raise CollectiveError(
                    f"this context's ranks are gone, because {self._close_reason}"
                )
            try:
                with messages.body_file(pieces) as body, deferred_signals:
                    for rank, connection in self._connections.items():
                        self._awaiting_reply.register(connection, selectors.EVENT_READ, rank)
                        messages.send(connection, 0, body)
                while self._busy:
                    self._receive_replies(replies)
            except Terminated:
                self.close("this process was told to stop", immediately=True)
                raise
            except BaseException:
                self._cancel()
                raise
        return [body for _, body in sorted(replies.items()) if body]

    def notify(self, number: int) -> None:
        """Sends a number to all ranks, which do not reply. It is safe to call from a finalizer."""
        if os.getpid() == self._owner_pid and not self._close_reason:
            for connection in self._connections.values():
                messages.send(connection, number)

    def close(self, reason: str, *, immediately: bool = False) -> None:
        """Stops the ranks, and waits for the launcher to exit. Later calls raise with `reason`.

        Idle ranks get some time to exit by themselves, unless `immediately` is set.
        """
        if self._close_reason or os.getpid() != self._owner_pid:
            return
        immediately, self._close_reason = immediately or self._busy, reason
        self._awaiting_reply.close()
        for connection in self._connections.values():
            with connection, contextlib.suppress(OSError):
                # Closing is not enough, because a forked process may have the socket open too.
                connection.shutdown(socket.SHUT_RDWR)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._watchdog.wait(0 if immediately else _EXIT_TIMEOUT_SECONDS)
        finally:
            self._watchdog.terminate()
            self._watchdog.wait()

    @property
    def _busy(self) -> bool:
        return not self._close_reason and bool(self._awaiting_reply.get_map())

    def _accept_ranks(self, listener: socket.socket, count: int) -> None:
        """Accepts a connection from every rank, and reads the rank and process id that it sends."""
        listener.settimeout(_POLL_SECONDS)
        while len(self._connections) < count:
            if self._watchdog.poll() is not None:
                raise MrgraphError("the ranks could not start; their messages are on stderr")
            with contextlib.suppress(TimeoutError):
                connection = listener.accept()[0]
                connection.settimeout(None)
                if (rank := messages.receive(connection)) and (pid := messages.receive(connection)):
                    self._connections[rank.number], self._pids[rank.number] = connection, pid.number

    def _receive_replies(self, replies: dict[int, memoryview | None]) -> None:
        """Adds the replies that arrive within one polling interval to `replies`, by rank."""
        # A dead rank's child may keep the connection open, so the launcher is checked too.
        if not (ready := self._awaiting_reply.select(_POLL_SECONDS)) and self._watchdog.poll():
            self._close_and_raise("a rank died")
        for key, _ in ready:
            with deferred_signals:
                reply = messages.receive(self._connections[key.data])
                self._awaiting_reply.unregister(key.fileobj)
            if reply is None:
                self._close_and_raise("a rank died (was it killed, or out of memory?)")
            elif reply.number == COLLECTIVE_ERROR:
                self._close_and_raise(str(reply.body or b"", "utf-8"))
            else:
                replies[key.data] = reply.body

    def _close_and_raise(self, reason: str) -> None:
        self.close(reason, immediately=True)
        raise CollectiveError(f"{reason}; the ranks and their data are gone, so open a new Context")

    def _cancel(self) -> None:
        """Signals the busy ranks until all have replied. A second interrupt stops the ranks.

        One signal is not enough: a rank may not have begun the request yet, or a user's function
        may swallow the exception.
        """
        hint_time = time.monotonic() + _HINT_DELAY_SECONDS
        try:
            while self._busy:
                for key in self._awaiting_reply.get_map().values():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(self._pids[key.data], CANCEL_SIGNAL)
                self._receive_replies({})
                if time.monotonic() > hint_time:
                    hint_time = float("inf")
                    sys.stderr.write(
                        "mrgraph: a rank is in a call that cannot be cancelled;"
                        " interrupt again to stop the ranks and lose their data\n"
                    )
        except BaseException:
            self.close("a second interrupt stopped them", immediately=True)
            raise


def join(address: str, rank: int, on_cancel: Callable[[], None]) -> socket.socket:
    """Connects a started rank to the process that started it, and returns the connection.

    `on_cancel` becomes the handler of the cancel signal.
    """
    signal.signal(CANCEL_SIGNAL, lambda *_: on_cancel())
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    messages.send(connection, rank)
    messages.send(connection, os.getpid())
    return connection


def _start_watchdog(count: int, arguments: Sequence[str], folder: str) -> subprocess.Popen[bytes]:
    command, environment = python_on_ranks(count, arguments, SINGLE_HOST_DEFAULTS)
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    watchdog = Path(__file__).with_name("watchdog.py")
    return subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog, str(os.getpid()), folder, *command],
        env=environment,
        stdin=subprocess.DEVNULL,
        # An interrupt from a terminal or a notebook goes to a whole process group.
        start_new_session=True,
    )
