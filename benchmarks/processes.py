"""Running a command, and measuring the whole of it from outside."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

# Installed packages have their bytecode, so the checkout must too.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
    "POLARS_MAX_THREADS": "2",
    "PYSPARK_PYTHON": sys.executable,
}


class Measured(NamedTuple):
    seconds: float
    printed: str
    # The peak resident bytes of each process but the launcher's, if they were watched.
    peaks: list[int]
    # The same without libraries and MPI's shared segments, which each process counts in full.
    private_peaks: list[int]


def python(*arguments, ranks=None):
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", ranks] if ranks else []
    return list(map(str, [*launcher, sys.executable, *arguments]))


def measure(command, watch_memory=False, **settings):
    """Watching memory takes processor time, so a run is good for its time or for its memory."""
    environment = ENVIRONMENT | {f"MRGRAPH_{k.upper()}": str(v) for k, v in settings.items()}
    peaks, private = {}, {}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdout=out, stderr=err)
        while watch_memory and process.poll() is None:
            for pid, status in _statuses(process.pid).items():
                peaks[pid] = _bytes(status, "VmHWM")
                private[pid] = max(private.get(pid, 0), _bytes(status, "RssAnon"))
            time.sleep(0.005)
        process.wait()
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        printed, errors = out.read(), err.read()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{errors}")
    warm = re.findall(r"warm seconds: (\S+)", errors)
    seconds = max(map(float, warm), default=seconds)
    return Measured(seconds, printed, list(peaks.values()), list(private.values()))


def _bytes(status, name):
    return int(re.search(rf"{name}:\s*(\d+)", status)[1]) << 10


def _statuses(pid):
    statuses = {}
    with contextlib.suppress(psutil.Error, OSError):  # Any of them may have just ended.
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if process.name().startswith(("python", "java")) and "VmHWM" in status:
                statuses[process.pid] = status
    return statuses


def print_table(titles, rows):
    for row in titles, ["---"] * len(titles):
        print("|", " | ".join(row), "|", flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
