"""The benchmarks' inputs by name. Each is generated on first use, and then kept."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("BENCH_DATA") or HERE.parent / "build" / "bench" / "data")
# Smaller inputs, for trying the benchmarks themselves.
SCALE = float(os.environ.get("BENCH_SCALE", 1))


def words(vocabulary, count=100_000_000, kind="words"):
    count, vocabulary = (max(1, int(number * SCALE)) for number in (count, vocabulary))
    name = f"{kind}-{count}-of-{vocabulary}.txt"
    return _generated(name, kind, "--count", count, "--vocabulary", vocabulary)


def points(suffix, count=1 << 24):
    count = int(count * SCALE)
    return _generated(f"points-{count}{suffix}", "points", "--count", count)


def poses(count=1_000_000):
    count = int(count * SCALE)
    return _generated(f"poses-{count}.pdbqt", "poses", "--count", count)


def tpch(scale=5):
    scale *= SCALE
    generator = Path(sys.executable).with_name("tpchgen-cli")
    return _made(f"tpch-{scale:g}", [generator, "parquet", "-s", f"{scale:g}", "--output-dir"])


def _generated(name, *arguments):
    return _made(name, [sys.executable, HERE / "generate.py", *map(str, arguments)])


def _made(name, command):
    """The command takes the path to write as its last argument."""
    path, unfinished = FOLDER / name, FOLDER / f"unfinished-{name}"
    if not path.exists():
        print(f"generating {path}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, unfinished], check=True)
        unfinished.rename(path)
    return path
