"""Divides the time of word count and octree clustering into parts, on 1 rank and on 2.

The parts come from the run records. Start-up is the time outside all runs, including the exit.
Each column is the round with the median time, so that its parts add up.
"""

import json
import tempfile
from pathlib import Path

import inputs
from processes import measure, print_table, python_command

SCRIPT = Path(__file__).resolve().parent / "jobs" / "time_by_part.py"
PARTS = ["reading", "mapping", "hashing", "packing", "waiting", "output"]
ROUNDS = 5


def seconds_by_part(command, source, ranks):
    with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
        options = {
            "wordcount": ["--output", Path(folder, "out")],
            "octree": ["--bounds", -4, 4, "--density", 0.0001],
        }
        arguments = SCRIPT, command, source, *options[command]
        run = measure(python_command(*arguments, ranks=ranks), reads=source)
    measured = json.loads(run.stdout)
    parts = {part: measured.get(part, 0) for part in PARTS}
    return {
        "start-up": run.seconds - measured["in runs"],
        **parts,
        "the rest": measured["in runs"] - sum(parts.values()),
        "total": run.seconds,
    }


def main():
    jobs = {
        "words-1m": ("wordcount", inputs.words(1_000_000)),
        "words-10m": ("wordcount", inputs.words(10_000_000)),
        "octree-text": ("octree", inputs.points(".txt")),
    }
    titles, columns = ["seconds"], []
    for name, job in jobs.items():
        titles += [f"{name}: 1 rank", "2 ranks"]
        rounds = [[seconds_by_part(*job, ranks) for ranks in (1, 2)] for _ in range(ROUNDS)]
        for runs in zip(*rounds, strict=True):
            columns.append(sorted(runs, key=lambda seconds: seconds["total"])[ROUNDS // 2])
    print_table(titles, ([part, *(f"{c[part]:.2f}" for c in columns)] for part in columns[0]))


if __name__ == "__main__":
    main()
