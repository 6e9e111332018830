"""The checkpoints that every release wrote open whole, on any number of ranks."""

import functools
import json
import os
import shutil
import sys

import pytest

from harness import run
from recorded_releases import FOLDER, as_released, each, read_json


def checkpoints_of(release):
    return sorted(path.name for path in (release / "stored" / "checkpoints").iterdir())


@functools.cache
def bytes_of(release, name):
    parts = sorted((release / "stored" / "checkpoints" / name).rglob("*"))
    return b"".join(part.read_bytes() for part in parts if part.is_file())


def with_stored_classes(release):
    """Those that hold a copy of a class, which serves a program that lacks the class."""
    return [
        name for name in checkpoints_of(release) if b"_make_skeleton_" in bytes_of(release, name)
    ]


def opens_on_this_python(release, name):
    """Pickled code runs only on the minor version of Python that compiled it."""
    is_same = read_json(release / "package.json")["python"] == list(sys.version_info[:2])
    return is_same or b"CodeType" not in bytes_of(release, name)


@functools.cache
def failures(release, script, names_in, ranks):
    """One job reads all the checkpoints, as starting it takes longer than reading them."""
    names = [name for name in names_in(release) if opens_on_this_python(release, name)]
    words = [release / "scripts" / script, "read", release / "stored" / "checkpoints", *names]
    result = run(words, ranks, check=False)
    return dict.fromkeys(names, result.stderr) if result.returncode else json.loads(result.stdout)


def check(release, name, script, names_in):
    if not opens_on_this_python(release, name):
        pytest.skip("it holds code that another version of Python compiled")
    for ranks in 1, 2, 3:
        if (failure := failures(release, script, names_in, ranks)[name]) is not None:
            pytest.fail(f"with {ranks} as the number of ranks:\n{failure}", pytrace=False)


@each("name", checkpoints_of)
def test_a_checkpoint_opens(release, name):
    check(release, name, "checkpoints.py", checkpoints_of)


@each("name", with_stored_classes)
def test_a_checkpoint_opens_in_a_program_without_its_classes(release, name):
    check(release, name, "checkpoints_without_classes.py", with_stored_classes)


@pytest.mark.parametrize(
    ("name", "module", "function"),
    [
        ("rows", b"mrgraph.runtime.rows", b"_make_row"),
        ("classes-of-a-function", b"mrgraph.runtime.local_classes", b"_find_twin"),
        ("shipped-classes-of-the-script", b"mrgraph.runtime.local_classes", b"_find_shipped"),
    ],
)
def test_the_first_checkpoints_name_the_functions_of_their_release(name, module, function):
    """If they were ever written again by later code, they would prove nothing."""
    stored = bytes_of(FOLDER / "0.1.0", name)
    assert module in stored and function in stored


@pytest.mark.parametrize("ranks", [1, 2, 3])
@each("name", lambda release: sorted(os.listdir(release / "stored" / "octree")))
def test_the_octree_command_resumes(release, name, ranks, tmp_path):
    folder = shutil.copytree(release / "stored" / "octree" / name, tmp_path.resolve() / name)
    command, manifest = read_json(folder / "command.json"), folder / "checkpoint" / "job.json"
    manifest.write_text(manifest.read_text().replace("{folder}", str(folder)))
    # The input has its size and time but not its contents, so only the checkpoint has the answer.
    stamp = command["input"]
    (folder / stamp["name"]).write_text("?" * stamp["size"])
    os.utime(folder / stamp["name"], (stamp["modified"], stamp["modified"]))
    found = json.loads(run(["-m", "mrgraph", *command["words"]], ranks, cwd=folder).stdout)
    assert as_released(found, command["result"]) == command["result"]
