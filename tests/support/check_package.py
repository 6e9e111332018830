"""Installs the package outside the checkout, and runs the main job there.

    python tests/support/check_package.py [wheel] [sdist] [git]

Each source goes into a new virtual environment, first without MPI and then with it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALLED = """
import importlib.resources, sys, mrgraph, mrgraph.runtime.execution.executor as deep
assert deep.__file__.startswith(sys.prefix), deep.__file__
assert (importlib.resources.files(mrgraph) / "py.typed").is_file()
assert (importlib.resources.files(mrgraph) / "_kernels/text.pyi").is_file()
"""


def check(source, folder):
    def run(*command):
        return subprocess.check_output(command, cwd=folder, text=True, timeout=900)

    run(sys.executable, "-m", "venv", "venv")
    python, command = (folder / "venv" / "bin" / name for name in ("python", "mrgraph"))
    pip = [python, "-m", "pip", "install", "--quiet"]
    requirement = f"git+{ROOT.as_uri()}"
    if source != "git":
        run(*pip, "build")
        run(python, "-m", "build", f"--{source}", "--outdir", "dist", ROOT)
        (requirement,) = (folder / "dist").iterdir()
    run(*pip, requirement)
    run(python, "-c", INSTALLED)

    (folder / "points.xyz").write_text("0.1 0.1 0.1\n" * 3 + "0.9 0.9 0.9\n")
    job = [command, "octree", "points.xyz", "--min-count", "3", "--json", "--report", "run.html"]
    alone = json.loads(run(*job))
    assert (alone["level"], alone["cells"][0]["count"]) == (15, 3), alone
    run(*pip, "mpich")
    assert json.loads(run(*job, "-n", "3")) == alone
    (folder / "a.rows").write_text("pose_1 0 0 0 1 2 3 -7.5 0\n")
    assert "-7.50" in run(command, "screen", "a.rows", "--output", "hits", "-n", "3")
    assert "<style>" in (folder / "hits" / "report.html").read_text()
    print(f"{source}: installs, and runs with MPI and without, on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["wheel", "sdist", "git"]:
        with tempfile.TemporaryDirectory() as scratch:
            check(name, Path(scratch))
