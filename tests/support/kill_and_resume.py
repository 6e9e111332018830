"""Kills resumable jobs with SIGKILL at random moments, and resumes them on other numbers of ranks.

Each job must end with the right rows in order, and must never redo finished work.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import resumable_jobs as jobs

from harness import TIMEOUT, start

# A slice takes about 5 ms, and may be twice the one before it.
CALL_SECONDS, MAX_LOST_CALLS = 0.002, 16


def descendants(pid):
    """Returns the processes below one. Launchers give their ranks process groups of their own."""
    children = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, file.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def state_of(out):
    if not out.exists():
        return "starting"
    if (out / "_checkpoint.json").exists():
        return "complete"
    return "copying" if any(p.is_dir() for p in out.glob("_unfinished/*")) else "working"


def wait_to_kill(process, out, calls, rng):
    """Waits for a random moment. Some are chosen within the short phases at the start and end."""
    triggers = [
        (lambda: True, 1.5),
        *((lambda: any(calls.iterdir()), delay) for delay in (0.03, 0.1, 0.2, 0.4)),
        (lambda: state_of(out) != "starting", 0.05),
        (lambda: state_of(out) in ("copying", "complete"), 0.04),
    ]
    is_due, max_delay = rng.choice(triggers)
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            if is_due():
                break
        time.sleep(0.001)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(rng.uniform(0, max_delay))


def run_job(kind, folder, rng, kills):
    """Runs attempts until one ends by itself. Counts each kill under the phase that it hit."""
    jobs.write_inputs(kind, folder)
    attempts, ranks, out = [], 0, folder / "out"
    while True:
        ranks = rng.choice([count for count in (None, 2, 3, 4, 5) if count != ranks])
        attempts.append(calls := folder / f"calls-{len(attempts)}")
        calls.mkdir()
        env = {
            "CALL_LOG": str(calls),
            "CALL_SECONDS": str(CALL_SECONDS),
            "PYTHONHASHSEED": "random",
        }
        process = start(
            [jobs.__file__, kind, folder],
            ranks,
            env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        wait_to_kill(process, out, calls, rng)
        victims = [*descendants(process.pid), process.pid] if process.poll() is None else []
        # Killing a single process leaves the others to run on for a while.
        for pid in rng.sample(victims, rng.choice([1, len(victims)])) if victims else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        output, _ = process.communicate(timeout=TIMEOUT)
        if not process.returncode and state_of(out) == "complete":
            break
        assert victims and "AssertionError" not in output, f"an attempt failed:\n{output}"
        kills[state_of(out)] += 1
    jobs.assert_no_finished_work_is_redone(attempts, MAX_LOST_CALLS)
    assert not (out / "_unfinished").exists()
    return len(attempts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, kills, kinds = random.Random(arguments.seed), Counter(), []
    while kills.total() < arguments.kills:
        kinds = kinds or rng.sample(jobs.KINDS, len(jobs.KINDS))
        with tempfile.TemporaryDirectory() as folder:
            attempts = run_job(kind := kinds.pop(), Path(folder), rng, kills)
        print(f"{kind}: right after {attempts} attempts. Kills so far: {dict(kills)}", flush=True)


if __name__ == "__main__":
    main()
