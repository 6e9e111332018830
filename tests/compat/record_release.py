"""Fills the folder of the installed release. Run it once, with that release's own Python.

    python tests/compat/record_release.py CHECKOUT

CHECKOUT is the source of the release. Its folder under `releases` must hold `scripts` and
`programs.toml`, and nothing else.
"""

import importlib.metadata
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE.parent / "support")]

from frozen_programs import ENTRY_POINT, cases_of, outcome  # noqa: E402
from harness import run  # noqa: E402

# The command lines whose `--checkpoint` folders are kept. Each names its input first.
OCTREE_JOBS = {
    "points": ["points.xyz", "--density", "0.1"],
    "poses": ["poses.pdbqt", "--min-count", "8", "--depth", "12"],
}
# Run records and pickled code keep the names of source files, so this gives a script a relative
# name. A pickled named tuple or dataclass brings code of the standard library, which gets one too.
WITHOUT_PATHS = """
import collections.abc, dataclasses, inspect

def renamed(code, name):
    inner = tuple(renamed(c, name) if inspect.iscode(c) else c for c in code.co_consts)
    return code.replace(co_filename=name, co_consts=inner)

collections.__path__ = ["collections"]
for module in collections, dataclasses:
    module.__file__ = module.__name__ + ".py"
    for function in filter(inspect.isfunction, vars(module).values()):
        function.__code__ = renamed(function.__code__, module.__file__)
exec(compile(open({script!r}).read(), {script!r}, "exec"))
"""


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_json_by_line(path, entries):
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def run_without_paths(script, folder, *arguments, ranks=None):
    shutil.copy(script, folder)
    run(["-c", WITHOUT_PATHS.format(script=script.name), *arguments], ranks, cwd=folder)
    (folder / script.name).unlink()


def record_surface(release, scratch):
    names, commands = (
        json.loads(run([HERE / script], cwd=scratch).stdout)
        for script in ("public_names.py", "command_flags.py")
    )
    write_json_by_line(release / "names.json", names)
    write_json(release / "commands.json", commands)
    package = importlib.metadata.metadata("mrgraph")
    python = list(sys.version_info[:2])
    write_json(
        release / "package.json", {"python": python, "extras": package.get_all("Provides-Extra")}
    )


def record_programs(release, checkout, scratch):
    shutil.copytree(
        checkout / "examples", release / "examples", ignore=shutil.ignore_patterns("__pycache__")
    )
    (release / "pages").mkdir()
    # The page on the architecture extends internal modules, which may change.
    manual = [page for page in checkout.glob("docs/*.md") if page.name != "architecture.md"]
    for page in [checkout / "README.md", *manual]:
        if blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S):
            (release / "pages" / f"{page.stem}.py").write_text("\n".join(blocks))
    (release / "inputs").mkdir()
    run([release / "scripts" / "make_inputs.py"], cwd=release / "inputs")
    outcomes = {name: outcome(release, name, scratch / name) for name in cases_of(release)}
    write_json(release / "outcomes.json", outcomes)


def record_stored_files(release, scratch):
    scripts = release / "scripts"
    for kind in "checkpoints", "runs", "calibrations", "octree":
        (scratch / kind).mkdir(parents=True)
    checkpoints = scratch / "checkpoints"
    run_without_paths(scripts / "checkpoints.py", checkpoints, "write", ranks=2)
    run_without_paths(scripts / "checkpoints.py", checkpoints, "write-on-started-ranks")
    run_without_paths(scripts / "write_runs.py", scratch / "runs", ranks=3)
    for ranks in 1, 2:
        words = ["calibrate", "--rows", 100_000, "--output", f"ranks-{ranks}.json"]
        run([ENTRY_POINT, *words], ranks, cwd=scratch / "calibrations")
    for name, words in OCTREE_JOBS.items():
        record_octree_job(release, words, scratch / "octree" / name)
    shutil.copytree(scratch, release / "stored")


def record_octree_job(release, words, folder):
    """The checkpoint names its input by an absolute path, whose folder becomes `{folder}`."""
    folder.mkdir()
    source = Path(shutil.copy(release / "inputs" / words[0], folder))
    modified = 1_000_000_000
    os.utime(source, (modified, modified))
    words = ["octree", *words, "--checkpoint", "checkpoint", "--json"]
    result = json.loads(run([ENTRY_POINT, *words], 2, cwd=folder).stdout)
    stamp = {"name": source.name, "size": source.stat().st_size, "modified": modified}
    write_json(folder / "command.json", {"words": words, "input": stamp, "result": result})
    manifest = folder / "checkpoint" / "job.json"
    manifest.write_text(manifest.read_text().replace(str(folder), "{folder}"))
    source.unlink()


def main(checkout):
    release = HERE / "releases" / importlib.metadata.version("mrgraph")
    if {path.name for path in release.glob("*")} != {"scripts", "programs.toml"}:
        sys.exit(f"{release} must hold scripts and programs.toml, and nothing else")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        # The calibration of this machine must not shape what is recorded.
        os.environ.pop("MRGRAPH_CALIBRATION", None)
        os.environ["XDG_CONFIG_HOME"] = str(scratch)
        record_surface(release, scratch)
        record_programs(release, checkout, scratch / "programs")
        record_stored_files(release, scratch / "stored")
    for file in filter(Path.is_file, release.rglob("*")):
        for path in scratch, checkout, HERE, sys.prefix, sys.base_prefix + "/lib":
            if os.fsencode(path) in file.read_bytes():
                sys.exit(f"{file} holds the path {path}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
