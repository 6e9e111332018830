"""Runs a shell script beside a rank, to act when the rank cannot.

A shell that waits as long as the rank runs is never its child, because the program may wait for
all its children.
"""

import contextlib
import io
import os
import signal
from collections.abc import Iterator, Mapping, Sequence


@contextlib.contextmanager
def shell(script: str, arguments: Sequence[str], env: Mapping[str, str]) -> Iterator[None]:
    """Runs `script` in a child, and kills it after the block.

    The script's input ends if this process dies, and gives no data before that.
    """
    owner = os.getpid()
    with _bash(script, arguments, env=env) as (pid, _):
        try:
            yield
        finally:
            if pid and os.getpid() == owner:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                _reap(pid)


@contextlib.contextmanager
def on_death(script: str, arguments: Sequence[str], stdout: int = 1) -> Iterator[None]:
    """Runs `script` if this process dies during the block. `$PPID` is this process's id."""
    with _bash(_detached(script), arguments, stdout=stdout) as (pid, pipe):
        if pid:
            _reap(pid)
        try:
            yield
        finally:
            if not pipe.closed:  # It is closed in a forked child.
                pipe.write(b"\n")


def after_exit(script: str, arguments: Sequence[str]) -> None:
    """Runs `script` in sh once this process and its forked children have ended in any way."""
    # The writing end is never closed, so it outlasts even MPI_Finalize.
    reading, _ = os.pipe()
    with io.FileIO(reading):
        pid = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", _detached(script), "mrgraph", *arguments],
            os.environ,
            # A launcher kills a rank's whole process group, and waits for its output to end.
            setpgroup=0,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, reading, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
        )
    _reap(pid)


def _detached(script: str) -> str:
    """Returns a script that ends at once, and leaves a subshell to wait for the end of its input.

    The subshell then runs `script`, unless a line came first.
    """
    return f"exec 3<&0; (read _ <&3 && exit; {script}) &"


@contextlib.contextmanager
def _bash(
    script: str, arguments: Sequence[str], *, env: Mapping[str, str] = {}, stdout: int = 1
) -> Iterator[tuple[int, io.FileIO]]:
    """Starts bash, which costs much less than Python. Yields its process id or 0, and its input."""
    reading, writing = map(io.FileIO, os.pipe(), "rw")
    # A forked child could outlive this process, and would keep the input open.
    os.register_at_fork(after_in_child=writing.close)
    pid = 0
    with contextlib.suppress(OSError):  # A job can run where no process can be started.
        # The options keep bash from running the user's start-up files.
        pid = os.posix_spawnp(
            "bash",
            ["bash", "--norc", "-p", "-c", script, "mrgraph", *arguments],
            {**os.environ, **env},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, reading.fileno(), 0),
                (os.POSIX_SPAWN_DUP2, stdout, 1),
            ],
        )
    # The reading end stays open too, so that a write cannot raise SIGPIPE.
    with reading, writing:
        yield pid, writing


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):  # The program may ignore SIGCHLD.
        os.waitpid(pid, 0)
