"""Runs every benchmark of docs/performance.md, and writes all their tables to one Markdown file.

Each section is saved as soon as it has finished. A later run keeps the saved sections and runs only
the others, so a stopped run goes on where it stopped. Sections that are named run again.
"""

import argparse
import contextlib
import importlib.metadata
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import bodo_peer
import inputs
import psutil
from installs import BENCHMARKS, REPOSITORY, WORKING_TREE, compile_bytecode
from processes import command_environment, python_command
from run import all_benchmarks

PACKAGES = "duckdb polars dask distributed pyspark h5py numpy pyarrow mpi4py mpich openmpi"


class Section(NamedTuple):
    heading: str
    command: list[str]
    # This command runs first, and its output is not kept.
    preparation: list[str] | None = None


def script(name, *arguments, ranks=None):
    return python_command(BENCHMARKS / f"{name}.py", *arguments, ranks=ranks)


def all_sections(chart):
    """The commands run in a temporary folder, so what they write to a relative path is dropped."""
    busy = "words-1m", "join", "--busy", "--peers", "duckdb", "--repeats", 9, "--chart", "busy.svg"
    calibrate = python_command("-m", "mrgraph", "calibrate", "--output", "costs.json", ranks=2)
    return {
        "peers": Section(
            "Against other engines", script("run", *all_benchmarks(), "--chart", chart)
        ),
        "breakdown": Section("Where the time goes", script("breakdown")),
        "tpch": Section("Tables: TPC-H", script("run", "tpch")),
        "group-bys": Section("Tables: group-bys", script("run", "group-bys", "skewed-group-bys")),
        "everyday": Section("Python functions: everyday jobs", script("run", "everyday")),
        "science": Section("Python functions: science jobs", script("run", "science")),
        "overhead": Section(
            "Python functions: word count and overhead",
            script("run", "lambdas-against-kernels", "overhead"),
        ),
        "screen": Section("A virtual screen", script("run", "screen", "--repeats", 9)),
        "hdf5": Section("HDF5", script("run", "hdf5")),
        "balancing": Section("Uneven work", script("balancing", ranks=4)),
        "messages": Section("Uneven work: messages", script("balancing", "messages", ranks=64)),
        "busy": Section("Uneven work: a busy core", script("run", *busy)),
        "combiner": Section("Combiner modes", script("combiner")),
        "spill": Section("Past the memory budget", script("spill", "combine", "sort", "merge")),
        "band-join": Section("Band joins", script("band_join", ranks=8)),
        "shared-scan": Section("Shared scans", script("shared_scan", ranks=2)),
        "predictions": Section("Predictions", script("predictions", ranks=2), calibrate),
        "many-ranks": Section("Many ranks", script("many_ranks")),
    }


def describe_commit():
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    found = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    return found.stdout.strip() or "unknown"


def describe_machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = psutil.virtual_memory().total / 2**30
    cpu = model[1] if model else platform.machine()
    return f"{psutil.cpu_count()} cores of {cpu}, with {memory:.0f} GB"


def describe_versions():
    versions = []
    for name in PACKAGES.split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    if bodo_peer.is_installed():
        versions.append(f"bodo {bodo_peer.VERSION}")
    return ", ".join([f"Python {platform.python_version()}", *versions])


def run_section(section):
    """Returns the section's text, or None if it failed. Its output is also shown as it comes."""
    commit, start, lines = describe_commit(), time.monotonic(), []
    with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
        settings = {"calibration": Path(folder, "costs.json")} if section.preparation else {}
        options = {"cwd": folder, "env": command_environment(section.command, **settings)}
        options["env"] |= {
            "BENCH_DATA": str(inputs.FOLDER),
            "BENCH_LOGS": str(inputs.LOGS.resolve()),
        }
        if section.preparation and subprocess.run(section.preparation, **options).returncode:
            return None
        with subprocess.Popen(section.command, stdout=subprocess.PIPE, text=True, **options) as run:
            for line in run.stdout:
                print(line, end="", flush=True)
                lines.append(line)
    if run.returncode:
        return None
    tables = re.sub(r"^The chart is in .*", "", "".join(lines), flags=re.MULTILINE).strip()
    minutes = (time.monotonic() - start) / 60
    return (
        f"{tables}\n\nThis took {minutes:.1f} minutes at commit {commit}, on {describe_machine()}."
    )


def load(file):
    """Returns the text of each saved section, by its heading."""
    text = file.read_text() if file.exists() else ""
    parts = re.split(r"^## (.*)\n", text, flags=re.MULTILINE)[1:]
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def save(file, sections, texts):
    parts = ["# Benchmark results", f"BENCH_SCALE is {inputs.SCALE:g}.", f"{describe_versions()}."]
    headings = (section.heading for section in sections.values())
    parts += [f"## {heading}\n\n{texts[heading]}" for heading in headings if heading in texts]
    # The rename keeps the earlier sections safe if the run is stopped while it writes.
    unfinished = file.with_name(f"unfinished-{file.name}")
    unfinished.write_text("\n\n".join(parts) + "\n")
    unfinished.replace(file)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, known = parser.add_argument, list(all_sections(chart=""))
    add("sections", nargs="*", metavar="SECTION", help=f"run only these, out of {', '.join(known)}")
    add("--restart", action="store_true", help="drop all saved sections first")
    # Each scale has its own file, so a trial's figures are never taken for finished sections.
    name = "results.md" if inputs.SCALE == 1 else f"results-{inputs.SCALE:g}.md"
    file = REPOSITORY / "build" / "bench" / name
    add("--output", type=Path, default=file, metavar="FILE", help=f"(default: build/bench/{name})")
    options = parser.parse_intermixed_args()
    if unknown := set(options.sections) - set(known):
        parser.error(f"there is no section called {unknown.pop()}")
    return options


def main():
    options = parse_options()
    file, failed = options.output.resolve(), []
    for folder in file.parent, inputs.FOLDER:
        folder.mkdir(parents=True, exist_ok=True)
    if options.restart:
        file.unlink(missing_ok=True)
    sections, texts = all_sections(chart=file.with_suffix(".svg")), load(file)
    compile_bytecode(WORKING_TREE)
    for name in options.sections or [
        n for n, each in sections.items() if each.heading not in texts
    ]:
        print(f"\n## {sections[name].heading}\n", flush=True)
        if text := run_section(sections[name]):
            texts[sections[name].heading] = text
            save(file, sections, texts)
        else:
            failed.append(name)
    print(f"\n{file} has {len(texts)} of the {len(sections)} sections.")
    if failed:
        sys.exit(f"These sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
