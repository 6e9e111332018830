"""Runs a shell script beside a rank, to act when the rank cannot."""

import contextlib
import io
import os
import signal
from collections.abc import Iterator, Mapping, Sequence


@contextlib.contextmanager
def shell(
    script: str, arguments: Sequence[str], *, env: Mapping[str, str] = {}, stdout: int = 1
) -> Iterator[None]:
    """Runs `script` in bash, which costs much less than Python, and kills it after the block.

    The script's input ends if this process dies, and gives no data before that.
    """
    owner = os.getpid()
    reading, writing = map(io.FileIO, os.pipe(), "rw")
    # A forked child could outlive this process, and would keep the input open.
    os.register_at_fork(after_in_child=writing.close)
    pid = 0
    with reading, contextlib.suppress(OSError):  # A job can run where no process can be started.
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
    with writing:
        try:
            yield
        finally:
            if pid and os.getpid() == owner:
                # A program that ignores SIGCHLD has no child to wait for.
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def after_exit(script: str, arguments: Sequence[str]) -> None:
    """Runs `script` in sh once this process and its forked children have ended in any way.

    The waiting shell is not a child of this process, so a program can wait for all its children.
    """
    # The writing end is never closed, so it outlasts even MPI_Finalize.
    reading, _ = os.pipe()
    with io.FileIO(reading):
        pid = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", f"exec 3<&0; (read _ <&3; {script}) &", "mrgraph", *arguments],
            os.environ,
            # A launcher kills a rank's whole process group, and waits for its output to end.
            setpgroup=0,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, reading, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
        )
    with contextlib.suppress(ChildProcessError):  # The program may ignore SIGCHLD.
        os.waitpid(pid, 0)
