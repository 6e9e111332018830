"""Every command of every release still takes its flags. `test_released_programs.py` runs them."""

import argparse
import json
import re

import pytest

import command_flags
from command_flags import breaks, describe_parser
from frozen_programs import cases_of
from harness import run
from recorded_releases import each_release, read_json


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return json.loads(run([command_flags.__file__], cwd=tmp_path_factory.mktemp("flags")).stdout)


@each_release
def test_no_flag_is_broken(release, current):
    assert breaks(read_json(release / "commands.json"), current) == []


@each_release
def test_every_command_and_flag_is_in_a_line_that_is_run(release):
    runs = [case["run"] for case in cases_of(release).values()]
    lines = [line for run in runs for line in (run if isinstance(run, list) else [run])]
    # All commands share these, so one use of each is enough.
    shared = {"-h", "--help", "-n", "--ranks"}
    assert shared <= set(" ".join(lines).split())
    for command, flags in read_json(release / "commands.json").items():
        used = {word for line in lines if command in line for word in re.split("[ =]", line)}
        assert used and {flag for flag in flags if flag.startswith("-")} <= used | shared, command


def described(flags):
    parser = argparse.ArgumentParser()
    for spellings, options in flags.items():
        parser.add_argument(*spellings.split(), **options)
    return {"job": describe_parser(parser)}


FLAGS = {"inputs": {"nargs": "+"}, "-m --mode": {"choices": ["a", "b"], "default": "a"}}


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"inputs": {}}, "argument 1 had values '+'"),
        ({"-m --mode": {"choices": ["a"], "default": "a"}}, "fewer choices"),
        ({"-m --mode": {"choices": ["a", "b"], "default": "b"}}, "had default 'a'"),
        ({"-m --mode": {"default": "a", "nargs": 2}}, "had values 1"),
        ({"-m --mode": {"default": "a", "required": True}}, "is now required"),
        ({"--new": {"required": True}}, "the new --new is required"),
        ({"output": {}}, "the new argument 2 is required"),
    ],
)
def test_the_check_catches_a_changed_flag(changed, complaint):
    assert any(complaint in found for found in breaks(described(FLAGS), described(FLAGS | changed)))


def test_the_check_catches_what_is_gone():
    fewer = {"inputs": FLAGS["inputs"], "--mode": FLAGS["-m --mode"]}
    assert breaks(described(FLAGS), described(fewer)) == ["job: -m is gone"]
    assert breaks(described(FLAGS), {}) == ["job: this is gone"]


def test_the_check_lets_a_command_grow():
    mode = {"choices": ["c", "b", "a"], "default": "a", "dest": "way"}
    grown = {"files": {"nargs": "+"}, "-m --mode --way": mode, "--new": {}}
    assert breaks(described(FLAGS), described(grown) | {"other": {}}) == []
