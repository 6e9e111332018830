"""Runs a command and measures its time and memory from outside."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import page_cache
import psutil

# Every job must use cached bytecode, and must import mrgraph from its own environment.
UNSET_VARIABLES = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name not in UNSET_VARIABLES},
    "POLARS_MAX_THREADS": "2",
    "PYSPARK_PYTHON": sys.executable,
}


class Measurement(NamedTuple):
    seconds: float
    stdout: str
    # These are the peak bytes of each Python or Java process. They are empty unless watched.
    peak_resident: list[int]
    # Private memory leaves out libraries and MPI's shared memory, which count in every process.
    peak_private: list[int]


def python_command(*arguments, ranks=None, python=sys.executable):
    """If `ranks` is given, the command uses the mpiexec that is installed beside `python`."""
    launcher = [Path(python).with_name("mpiexec"), "-n", ranks] if ranks else []
    return list(map(str, [*launcher, python, *arguments]))


def command_environment(command, **settings):
    """Returns the variables that give a command the mrgraph settings and its own programs."""
    environment = ENVIRONMENT | {f"MRGRAPH_{k.upper()}": str(v) for k, v in settings.items()}
    environment["PATH"] = os.pathsep.join([str(Path(command[0]).parent), *os.get_exec_path()])
    return environment


def measure(command, watch_memory=False, reads=None, **settings):
    """Runs a command with the given mrgraph settings. Paths in the command must be absolute.

    The command runs in an empty folder, because `python -m` imports from the working folder first.
    Watching memory slows the command down, so do not use the time of such a run.
    The file or folder `reads` is brought into the page cache before the clock starts.
    """
    if reads:
        page_cache.fill(reads)
    environment = command_environment(command, **settings)
    resident, private = {}, {}
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)
        while watch_memory and process.poll() is None:
            for pid, status in _read_statuses(process.pid).items():
                resident[pid] = _status_bytes(status, "VmHWM")
                private[pid] = max(private.get(pid, 0), _status_bytes(status, "RssAnon"))
            time.sleep(0.005)
        process.wait()
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read(), err.read()
    if process.returncode:
        sys.exit(f"This command failed: {' '.join(command)}\n{stderr}")
    # Some jobs time themselves. The slowest rank's time then replaces that of the whole process.
    reported = re.findall(r"seconds without start-up: (\S+)", stderr)
    seconds = max(map(float, reported), default=seconds)
    return Measurement(seconds, stdout, list(resident.values()), list(private.values()))


def _status_bytes(status, name):
    return int(re.search(rf"{name}:\s*(\d+)", status)[1]) << 10


def _read_statuses(pid):
    statuses = {}
    with contextlib.suppress(psutil.Error, OSError):  # A process may end at any moment.
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if process.name().startswith(("python", "java")) and "VmHWM" in status:
                statuses[process.pid] = status
    return statuses


def median_ratio(numerators, denominators):
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def print_table(titles, rows):
    """Prints a Markdown table. Each row appears as soon as `rows` yields it."""
    print("|", " | ".join(titles), "|")
    print("|---" * len(titles) + "|", flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
