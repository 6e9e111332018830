"""Compares the three combiner modes, and measures memory under weak scaling.

Memory is the mean of the ranks' peaks. The table of modes subtracts idle memory, which is the peak
of the same job on a tiny input.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import inputs
from processes import measure, print_table, python_command

MODES = ["pipeline", "naive", "off"]
MEMORY_RANKS, TIME_RANKS = 8, 2
WORDS_PER_RANK, VOCABULARY_PER_RANK = 3_000_000, 300_000


class Job(NamedTuple):
    source: Path
    # This takes the output folder, and returns the arguments of the mrgraph command.
    arguments: Callable[[Path], list]


def word_count(source):
    return Job(source, lambda out: ["wordcount", source, "--output", out])


def octree(source, density):
    return Job(source, lambda out: ["octree", source, "--bounds", -4, 4, "--density", density])


def run(job, ranks, **options):
    with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
        command = python_command("-m", "mrgraph", *job.arguments(Path(folder, "out")), ranks=ranks)
        return measure(command, reads=job.source, **options)


def mean_megabytes(peaks, ranks):
    """Leaves out the small watchdog processes, which start if MPI is slow to."""
    return statistics.mean(sorted(peaks)[-ranks:]) / 2**20


def peak_megabytes(job, ranks, **settings):
    return mean_megabytes(run(job, ranks, watch_memory=True, **settings).peak_resident, ranks)


def mode_rows(repeats):
    idle_words = peak_megabytes(word_count(inputs.words(100, 10_000)), MEMORY_RANKS)
    idle_points = peak_megabytes(octree(inputs.points(".txt", 10_000), 0.01), MEMORY_RANKS)
    jobs = [
        (f"words, vocabulary {size / 1e6:g}M", word_count(inputs.words(size)), idle_words)
        for size in (100_000, 1_000_000, 10_000_000)
    ] + [
        (f"octree, density {100 * density:g}%", octree(inputs.points(".txt"), density), idle_points)
        for density in (0.01, 0.001, 0.0001)
    ]
    for title, job, idle in jobs:
        memory = [peak_megabytes(job, MEMORY_RANKS, combiner=mode) - idle for mode in MODES]
        times = [[run(job, TIME_RANKS, combiner=m).seconds for m in MODES] for _ in range(repeats)]
        yield [
            title,
            " / ".join(f"{size:.0f}" for size in memory),
            f"{memory[0] / memory[1] - 1:+z.0%}",
            " / ".join(f"{statistics.median(seconds):.2f}" for seconds in zip(*times, strict=True)),
            f"{statistics.median(pipeline / naive for pipeline, naive, _ in times) - 1:+z.0%}",
        ]


def scaling_rows():
    """The default buffer size depends on the number of ranks per host, so this sets a fixed one."""
    for ranks in 2, 4, 8, 16, 32:
        job = word_count(inputs.words(VOCABULARY_PER_RANK * ranks, WORDS_PER_RANK * ranks))
        runs = [run(job, ranks, watch_memory=True, combiner=m, buffer="8MB") for m in MODES[:2]]
        peaks = (sizes for result in runs for sizes in (result.peak_resident, result.peak_private))
        yield [ranks, *(f"{mean_megabytes(sizes, ranks):.1f}" for sizes in peaks)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["modes", "scaling"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    if options.only != "scaling":
        modes = " / ".join(MODES)
        memory = f"MB on {MEMORY_RANKS} ranks: {modes}"
        time = f"seconds on {TIME_RANKS} ranks: {modes}"
        titles = ["job", memory, "pipeline against naive", time, "pipeline against naive"]
        print_table(titles, mode_rows(options.repeats))
        print()
    if options.only != "modes":
        print_table(
            [
                "ranks",
                "resident MB per rank",
                "private MB",
                "naive: resident MB",
                "naive: private MB",
            ],
            scaling_rows(),
        )


if __name__ == "__main__":
    main()
