"""Functions that call Python's `hash`, which has another seed in each process."""

import dataclasses
import warnings
from functools import partial

import pytest

import mrgraph as mr
from harness import on_ranks, run_script

WORDS = ["a", "b", "c"] * 10


def bucket(count, word):
    return hash(word) % count


class Hashed:
    def __init__(self, word):
        self.value = hash(word)


@dataclasses.dataclass(frozen=True)
class Commit:
    hash: str


@on_ranks(3)
def test_a_function_that_calls_hash_draws_a_warning():
    words = mr.from_sequence(WORDS)
    for function in hash, partial(bucket, 9), lambda w: bucket(9, w), lambda w: Hashed(w).value:
        with pytest.warns(mr.MrgraphWarning, match=r"map has .* hash\(\).*PYTHONHASHSEED") as found:
            words.map(function).count().compute()
        assert found[0].filename == __file__
    with pytest.warns(mr.MrgraphWarning, match=r"foldby has .* hash\(\)"):
        words.foldby(hash, max, "", max).compute()


@on_ranks(3)
def test_other_uses_of_the_name_draw_no_warning():
    with warnings.catch_warnings(action="error", category=mr.MrgraphWarning):
        assert mr.from_sequence(WORDS).map(lambda word: Commit(word).hash).compute() == WORDS
        pairs = mr.from_sequence([(1, 2), (1, 3)])
        assert pairs.combine(max, partitioner=lambda k, n: hash(k) % n).compute() == [(1, 3)]


def test_started_ranks_share_one_seed(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    script = f"""
        import warnings, mrgraph as mr
        with mr.Context(ranks=3), warnings.catch_warnings(action="error"):
            print(mr.from_sequence({WORDS}).map(hash).distinct().count().compute())
    """
    assert run_script(script).stdout == "3\n"
