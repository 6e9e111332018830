"""Installs and starts Bodo, which needs its own environment for its older pandas and PyArrow."""

import shutil
import subprocess
import sys
from pathlib import Path

import inputs
from processes import ENVIRONMENT

VERSION = "2026.10"
# Bodo allows pandas 3.1, but patches private names that this release no longer has.
REQUIREMENTS = [f"bodo=={VERSION}", "pandas==3.0.6"]
BENCHMARKS = Path(__file__).resolve().parent
FOLDER = BENCHMARKS.parent / "build" / "bench" / f"bodo-{sys.implementation.cache_tag}"
PYTHON, INSTALLED = FOLDER / "bin" / "python", FOLDER / "installed.txt"
VARIABLES = {
    # The ranks run the script themselves, which saves Bodo a third process that would spawn them.
    "BODO_SPAWN_MODE": 0,
    # Compiled code would otherwise go to the user's home folder.
    "BODO_PLATFORM_CACHE_LOCATION": FOLDER / "compiled",
    # Bodo has no telemetry, but its S3 library can ask a cloud's metadata service for credentials.
    "AWS_EC2_METADATA_DISABLED": "true",
}


def is_installed():
    return INSTALLED.exists() and INSTALLED.read_text().split() == REQUIREMENTS


def install():
    """Installs Bodo unless an earlier run has done so. If that fails, this returns the reason."""
    if is_installed():
        return None
    print(f"Installing Bodo {VERSION} in {FOLDER}.", file=sys.stderr)
    # Without a wheel, pip would spend a long time on a build that needs Arrow's C++ sources.
    pip = PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--only-binary", ":all:"
    for step in [sys.executable, "-m", "venv", "--clear", FOLDER], [*pip, *REQUIREMENTS]:
        result = subprocess.run(step, env=ENVIRONMENT, capture_output=True, text=True)
        if result.returncode:
            shutil.rmtree(FOLDER, ignore_errors=True)
            lines = (result.stdout + result.stderr).strip().splitlines() or ["no message"]
            errors = [line for line in lines if line.startswith("ERROR")] or lines
            return f"it could not be installed ({errors[-1]})."
    # This comes last, so that the next run repeats an install that was interrupted.
    INSTALLED.write_text("\n".join(REQUIREMENTS))
    return None


def readable_input(job, source):
    """Bodo refuses a Parquet file with `string_view` columns, even if it reads none of them."""
    return inputs.without_arrow_schema(source, "lineitem", "orders") if job == "join" else source


def command(job, source, out, ranks):
    script = BENCHMARKS / "jobs" / "bodo_jobs.py"
    launcher = FOLDER / "bin" / "mpiexec", "-n", ranks
    variables = (f"{name}={value}" for name, value in VARIABLES.items())
    return list(map(str, [*launcher, "env", *variables, PYTHON, script, job, source, out]))
