"""The progress that a script shows in a log and on a terminal."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from harness import run_script, start

# The map waits until the display has shown something, so no test depends on a clock.
JOB = """
import threading
import mrgraph as mr
from mrgraph.report import progress

progress._SECONDS_BEFORE_BAR = progress._SECONDS_BETWEEN_UPDATES = 0.01
shown, write = threading.Event(), progress._Display._write
progress._Display._write = lambda *arguments: (write(*arguments), shown.set())

def slow(n):
    assert mr.rank() or shown.wait(60)
    return n

mr.from_sequence(range(10)).map(slow).compute()
"""


def test_rank_0_logs_progress_lines_to_stderr_only():
    result = run_script(JOB, ranks=2, env={"MRGRAPH_PROGRESS": "on"})
    *lines, last = result.stderr.splitlines()
    assert result.stdout == "" and "\x1b" not in result.stderr
    assert re.fullmatch(r"mrgraph: compute at job.py:\d+: ended after .*s", last)
    assert lines and all(re.search(r": superstep 1/1.*, after ", line) for line in lines)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_terminal_gets_a_bar_that_is_then_erased(ranks):
    reader, terminal = pty.openpty()
    process = start(["-c", JOB], ranks, {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    shown = b""
    # On Linux, reading a pseudo-terminal raises an error once its other end is closed.
    with contextlib.suppress(OSError):
        while more := os.read(reader, 1 << 16):
            shown += more
    os.close(reader)
    assert process.communicate(timeout=60)[0] == "" and process.returncode == 0
    assert "compute: superstep 1/1" in shown.decode() and b"\n" not in shown
    assert shown.endswith(b"\r\x1b[K")


def test_a_job_that_writes_or_sorts_its_rows_shows_a_percentage(tmp_path):
    setup, bag = JOB.rsplit("\n\n", 1)[0], "mr.from_sequence(range(10)).map(slow)"
    setup = setup.replace("shown.set()", '"%" in arguments[-1] and shown.set()')
    endings = "persist()", "sort().compute()", f"checkpoint({str(tmp_path / 'c')!r}, resume=True)"
    job = "".join(f"\nshown.clear()\n{bag}.{ending}" for ending in endings)
    result = run_script(setup + job, env={"MRGRAPH_PROGRESS": "on"})
    with_percentage = re.findall(r"mrgraph: (\w+) at .*\d%", result.stderr)
    assert set(with_percentage) == {"persist", "compute", "checkpoint"}, result.stderr
