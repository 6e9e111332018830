"""The folders of the releases, for tests that run over all of them."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent / "releases"
RELEASES = sorted(path for path in FOLDER.iterdir() if path.is_dir())

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def read_json(path):
    return json.loads(path.read_bytes())


def each(argument, names_in):
    """Runs a test for every release, and for every name that `names_in(release)` gives."""
    cases = [
        pytest.param(release, name, id=f"{release.name}-{name}")
        for release in RELEASES
        for name in names_in(release)
    ]
    return pytest.mark.parametrize(("release", argument), cases)


def as_released(found, released):
    """A JSON value without the keys that were added after the release."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: as_released(found[key], released[key]) for key in released if key in found}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(as_released, found, released))
    return found
