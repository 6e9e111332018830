"""A script that runs a launcher, and stops it once the process that wanted it has gone.

    python watchdog.py PARENT FOLDER COMMAND...

The ranks cannot see to that themselves: all may be stuck in calls that hold the interpreter lock.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

_SECONDS_BETWEEN_LOOKS = 0.1
# For the ranks to remove what they staged.
_GRACE = 4.0


def keep(parent: int, folder: str, command: list[str]) -> int:
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    launcher = subprocess.Popen(command)
    while launcher.returncode is None and os.getppid() == parent and not stops:
        with contextlib.suppress(subprocess.TimeoutExpired):
            launcher.wait(_SECONDS_BETWEEN_LOOKS)
    shutil.rmtree(folder, ignore_errors=True)
    launcher.terminate()
    try:
        return launcher.wait(_GRACE)
    except subprocess.TimeoutExpired:
        launcher.kill()  # Its ranks do not outlive it.
        return launcher.wait()


if __name__ == "__main__":
    sys.exit(keep(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
