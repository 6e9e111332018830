"""Every public name of every release is still there, and takes the calls that it took."""

import importlib.metadata
import json

import pytest

import public_names
from harness import run
from public_names import breaks, describe_object, parameters_of
from recorded_releases import each_release, read_json


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return json.loads(run([public_names.__file__], cwd=tmp_path_factory.mktemp("names")).stdout)


@each_release
def test_no_public_name_is_broken(release, current):
    assert breaks(read_json(release / "names.json"), current) == []


@each_release
def test_no_extra_is_gone(release):
    extras = importlib.metadata.metadata("mrgraph").get_all("Provides-Extra")
    assert set(read_json(release / "package.json")["extras"]) <= set(extras)


def breaks_between(*signatures):
    functions = (eval(f"lambda {signature}: None") for signature in signatures)
    return breaks(*({"f": {"kind": "callable", "parameters": parameters_of(f)}} for f in functions))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("a, b", "a", "b is gone"),
        ("a, b", "a, c", "b is gone"),
        ("a, b", "b, a", "a has moved"),
        ("a, b=1", "a, c=2, b=1", "b has moved"),
        ("a=1", "a=2", "default of a"),
        ("a=1", "a=True", "default of a"),
        ("a=1", "a", "default of a"),
        ("a, b=1", "a, *, b=1", "is now keyword only"),
        ("a", "a, /", "a is gone"),
        ("a", "a, b", "b is required"),
        ("a", "a, *, b", "b is required"),
        ("*items", "", "var positional is gone"),
        ("*items", "first=None, *items", "went to *arguments"),
        ("**columns", "*, strict=False, **columns", "give to a column"),
    ],
)
def test_the_check_catches_a_broken_signature(old, new, complaint):
    assert any(complaint in found for found in breaks_between(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a", "a, b=1, *, c=2"),
        ("a", "a=1"),
        ("a", "a, *more, **options"),
        ("*, a=1, b=2", "*, b=2, c=3, a=1"),
        ("a, /, *items, **columns", "b, /, *things, **expressions"),
    ],
)
def test_the_check_lets_a_signature_grow(old, new):
    assert breaks_between(old, new) == []


def test_the_check_tells_a_broken_class_from_a_rearranged_one():
    class Released(ValueError):
        size = property(lambda self: 1)

        def take(self, n): ...
        def __add__(self, other): ...
        @classmethod
        def load(cls): ...

    class Base(ValueError):
        def take(this, n: int, skip=0): ...
        def __add__(left, right): ...

    class Rearranged(Base):
        size = 1

        @staticmethod
        def load(): ...
        def more(self): ...

    class Broken(Exception):
        __hash__ = None

        def size(self): ...
        def load(self): ...

    old, rearranged, broken = (
        describe_object("X", kind(), {}) for kind in (Released, Rearranged, Broken)
    )
    assert breaks(old, rearranged) == []
    assert sorted(breaks(old, broken)) == [
        "X is a ValueError: this is gone",
        "X.__add__: this is gone",
        "X.__hash__: this is gone",
        "X.load needs no instance: this is gone",
        "X.size: a value became a callable",
        "X.take: this is gone",
    ]
