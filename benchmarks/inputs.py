"""Returns the paths of the benchmarks' inputs. Each is generated on first use and then kept."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("BENCH_DATA") or HERE.parent / "build" / "bench" / "data").resolve()
# A scale below 1 shrinks the inputs, which is useful for testing the benchmarks.
SCALE = float(os.environ.get("BENCH_SCALE", 1))
# A folder of gzipped AutoDock-GPU logs, of which a large screen is made.
LOGS = Path(os.environ.get("BENCH_LOGS") or HERE.parents[1] / "shared/data/screen/autodock-gpu")


def words(vocabulary, count=100_000_000, kind="words"):
    count, vocabulary = (max(1, int(number * SCALE)) for number in (count, vocabulary))
    name = f"{kind}-{count}-of-{vocabulary}.txt"
    return _generate(name, kind, "--count", count, "--vocabulary", vocabulary)


def points(suffix, count=1 << 24):
    count = int(count * SCALE)
    return _generate(f"points-{count}{suffix}", "points", "--count", count)


def poses(count=1_000_000):
    count = int(count * SCALE)
    return _generate(f"poses-{count}.pdbqt", "poses", "--count", count)


def clustered_poses(count=1_000_000):
    count = int(count * SCALE)
    return _generate(f"clustered-poses-{count}.pdbqt", "clustered-poses", "--count", count)


def hdf5(compression, count):
    count = int(count * SCALE)
    name = f"values-{count}-{compression}.h5"
    return _generate(name, "hdf5", "--count", count, "--compression", compression)


def has_logs():
    return any(LOGS.glob("*.dlg.gz"))


def logs(count):
    count = max(1, int(count * SCALE))
    return _generate(f"logs-{count}", "logs", "--count", count, "--originals", LOGS)


def tpch(scale=5):
    scale *= SCALE
    generator = Path(sys.executable).with_name("tpchgen-cli")
    command = [generator, "parquet", "-s", f"{scale:g}", "--output-dir"]
    return _create_once(f"tpch-{scale:g}", command)


def tiny_tpch():
    """This does not shrink with SCALE, since some tables would then be empty."""
    return tpch(0.001 / SCALE)


def without_arrow_schema(folder, *tables):
    """Returns a folder with copies of some Parquet tables, in which text has Arrow's plain type."""
    files = (folder / f"{table}.parquet" for table in tables)
    command = [sys.executable, HERE / "jobs" / "hide_arrow_schema.py", *files]
    return _create_once(f"plain-{folder.name}", command)


def groups(skewed=False, count=10_000_000):
    count, options = int(count * SCALE), ["--skewed"] * skewed
    command = [sys.executable, HERE / "jobs" / "group_bys.py", "--rows", str(count), *options]
    return _create_once(f"{'skewed-' * skewed}groups-{count}.parquet", command)


def python_jobs(scale=0.5):
    scale *= SCALE
    command = [sys.executable, HERE / "jobs" / "python_inputs.py", "--scale", f"{scale:g}"]
    return _create_once(f"python-{scale:g}", command)


def _generate(name, *arguments):
    return _create_once(name, [sys.executable, HERE / "generate.py", *map(str, arguments)])


def _create_once(name, command):
    """Runs the command unless the input exists. The output path becomes its last argument."""
    path, unfinished = FOLDER / name, FOLDER / f"unfinished-{name}"
    if not path.exists():
        print(f"Generating {path}.", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, unfinished], check=True)
        unfinished.rename(path)
    return path
