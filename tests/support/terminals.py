"""Runs commands on a terminal, and types into interactive shells as a user does."""

import contextlib
import os
import select
import subprocess
import time

import pytest

from harness import ENVIRONMENT, stop


def run_on_terminal(command, typed=None, *, cwd, env=None, timeout=90):
    """Runs a command, and returns all that it shows. `typed` is a line to type at its prompt."""
    terminal, device = os.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", "--wait", *command],
        **dict.fromkeys(["stdin", "stdout", "stderr"], device),
        cwd=cwd,
        env=os.environ | ENVIRONMENT | {"HOME": str(cwd), "SHELL": "/bin/bash"} | (env or {}),
    )
    os.close(device)
    shown, deadline = b"", time.monotonic() + timeout
    try:
        with contextlib.suppress(OSError):  # Reading fails once every process has closed it.
            while select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0]:
                shown += os.read(terminal, 4096)
                if typed and shown.endswith((b"$ ", b"# ")):
                    os.write(terminal, f"{typed}; exit\n".encode())
                    typed = None
            pytest.fail(f"still running after {timeout} s: {command}\n{shown!r}")
    finally:
        stop(process)
        os.close(terminal)
    return shown.decode(errors="replace")
