"""Measures `mrgraph screen` on many ligands, and on one ligand with very many poses.

The commands of each comparison take turns. The first round is not timed, and measures memory.
"""

import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import inputs
from processes import measure, median_ratio, print_table, python_command

RANKS = 2
READ_POSES = Path(__file__).resolve().parent / "jobs" / "read_poses.py"


class Command(NamedTuple):
    source: Path
    # This takes the output folder, and returns the command line.
    build: Callable[[Path], list[str]]


def screen(source):
    arguments = "-m", "mrgraph", "screen", source
    return Command(source, lambda out: python_command(*arguments, "-o", out, ranks=RANKS))


def read(source, *columns):
    return Command(source, lambda out: python_command(READ_POSES, source, *columns, ranks=RANKS))


def zcat(source):
    script = 'find "$0" -name "*.gz" -print0 | xargs -0 zcat > /dev/null'
    return Command(source, lambda out: [shutil.which("sh"), "-c", script, str(source)])


def comparisons():
    """Yields the title and command of a screen, and those of what it is compared with."""
    if inputs.has_logs():
        few, many = inputs.logs(10_000), inputs.logs(100_000)
        yield "10,000 logs", screen(few), {"zcat": zcat(few)}
        yield "100,000 logs", screen(many), {"10,000 logs": screen(few)}
    for title, source in ("spread", inputs.poses()), ("tight", inputs.clustered_poses()):
        readers = {
            "reading types and coordinates": read(source, "energy", "types", "coordinates"),
            "reading slopes": read(source, "energy", "x", "y", "z"),
        }
        yield f"a million poses, {title} clusters", screen(source), readers


def rows(repeats):
    for title, command, others in comparisons():
        commands = {title: command} | others
        times, peaks, order = {name: [] for name in commands}, {}, list(commands)
        for is_first in [True] + [False] * repeats:
            for name in order:
                with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
                    source, build = commands[name]
                    run = measure(build(Path(folder, "out")), is_first, reads=source)
                if is_first:
                    peaks[name] = max(run.peak_resident, default=0)
                else:
                    times[name].append(run.seconds)
            order.reverse()
        figures = {
            name: f"{statistics.median(times[name]):.3g} s"
            + (f", {peaks[name] >> 20:,} MB" if peaks[name] else "")
            for name in commands
        }
        row = [title, figures[title]]
        for name in others:
            ratio = median_ratio(times[title], times[name])
            yield *row, f"{name}: {figures[name]}", f"{ratio:.2f}"
            row = ["", ""]


def main(repeats):
    if not inputs.has_logs():
        print("Set BENCH_LOGS to a folder of AutoDock-GPU's .dlg.gz files to measure many ligands.")
    print_table(["screen", "time, largest rank", "compared with", "ratio of times"], rows(repeats))
