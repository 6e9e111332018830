"""Prepares the copies of mrgraph to measure: the working tree and a baseline revision."""

import compileall
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from processes import ENVIRONMENT, measure, python_command

BENCHMARKS = Path(__file__).resolve().parent
REPOSITORY = BENCHMARKS.parent
BASELINES = REPOSITORY / "build" / "bench" / "baselines"


class Install(NamedTuple):
    """A source tree, and the virtual environment that has an editable install of it."""

    name: str
    source: Path
    python: Path


WORKING_TREE = Install("mrgraph", REPOSITORY, Path(sys.executable))


def install_baseline(revision):
    """Checks out and installs a git revision, unless an earlier run has done so.

    The baseline gets every package of this environment, at the same version. Optional packages
    matter too: PyArrow, for example, imports pandas if it finds it.
    """
    commit = _find_commit(revision)
    source = BASELINES / f"{commit}-{Path(sys.prefix).name.lstrip('.')}"
    baseline = Install(f"baseline {commit[:7]}", source, source / ".venv" / "bin" / "python")
    packages = _run(sys.executable, "-m", "pip", "freeze", "--exclude-editable")
    requirements = f"# Python {sys.version}\n{packages.decode()}"
    installed, pending = source / ".venv" / "installed.txt", source / ".venv" / "pending.txt"
    if installed.exists() and installed.read_text() == requirements:
        return baseline

    print(f"Installing {revision} in {source}.", file=sys.stderr)
    if source.exists():
        shutil.rmtree(source)
    source.mkdir(parents=True)
    _run("tar", "-x", "-C", source, input=_run("git", "archive", commit))
    _run(sys.executable, "-m", "venv", source / ".venv")
    pending.write_text(requirements)
    _run(baseline.python, "-m", "pip", "install", "--requirement", pending, "--editable", source)
    # The rename comes last, so that the next run repeats an install that was interrupted.
    pending.rename(installed)
    return baseline


def compile_bytecode(install):
    """pip compiles the packages that it installs, but not the sources of an editable install."""
    package = install.source / "mrgraph"
    # compileall does not follow links, and some subpackages are links.
    links = [path.resolve() for path in package.iterdir() if path.is_symlink()]
    for folder in package, *links, BENCHMARKS / "jobs":
        if not compileall.compile_dir(folder, quiet=1):
            sys.exit(f"The Python files in {folder} could not be compiled.")


def verify(installs):
    """Exits unless each install runs its own compiled code, and all have the same libraries."""
    script = BENCHMARKS / "jobs" / "describe_install.py"
    versions = {}
    for install in installs:
        # A script imports from its own folder first. With -m or -c, the working folder is first.
        for arguments in [script], ["-c", f"import runpy; runpy.run_path({str(script)!r})"]:
            command = python_command(*arguments, ranks=1, python=install.python)
            description = json.loads(measure(command).stdout)
            _verify_files(install, description)
        versions[install.name] = description["versions"]
    if any(found != versions[installs[0].name] for found in versions.values()):
        sys.exit(f"The installs have different libraries: {versions}")


def _verify_files(install, description):
    environment = install.python.parents[1].resolve()
    for file in description["sources"]:
        path = Path(file).resolve()
        # Baselines and environments lie inside the working tree, but are not its sources.
        is_nested = any(
            path.is_relative_to(folder) for folder in (install.source / "build", environment)
        )
        if is_nested or not path.is_relative_to(install.source):
            sys.exit(f"{install.python} imports {file} instead of the code in {install.source}.")
    if not Path(description["kernels"]).resolve().is_relative_to(environment):
        sys.exit(f"{install.python} imports {description['kernels']} instead of its own kernels.")
    for file in description["bytecode"]:
        if not Path(file).exists():
            sys.exit(f"The bytecode file {file} is missing.")


def _find_commit(revision):
    command = ["git", "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{revision!r} is not a revision of the git repository in {REPOSITORY}.")
    return result.stdout.strip()


def _run(*command, input=None):
    """Returns the command's output. If the command fails, this exits with its error messages."""
    result = subprocess.run(
        command, cwd=REPOSITORY, env=ENVIRONMENT, input=input, capture_output=True
    )
    if result.returncode:
        errors = result.stderr.decode(errors="replace")
        sys.exit(f"This command failed: {' '.join(map(str, command))}\n{errors}")
    return result.stdout
