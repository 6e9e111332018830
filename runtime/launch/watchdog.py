"""A script that runs a launcher, and stops it when the process that started the script dies.

    python watchdog.py PARENT_PID SOCKET_FOLDER COMMAND...

The ranks cannot watch that process themselves, because all of them may be stuck in calls that hold
the GIL. The script also removes the socket folder, which a killed parent may leave behind. It runs
without site-packages, so it can import only the standard library.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

_POLL_SECONDS = 0.1
# The grace period between SIGTERM and SIGKILL lets the ranks remove their staged files.
_GRACE_SECONDS = 4.0


def supervise(parent_pid: int, folder: str, command: list[str]) -> int:
    """Runs the launcher until it exits, the parent dies or SIGTERM arrives. Returns its status."""
    received_signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: received_signals.append(number))
    launcher = subprocess.Popen(command)
    while launcher.returncode is None and os.getppid() == parent_pid and not received_signals:
        with contextlib.suppress(subprocess.TimeoutExpired):
            launcher.wait(_POLL_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    launcher.terminate()
    try:
        return launcher.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        launcher.kill()  # The ranks die with their launcher.
        return launcher.wait()


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
