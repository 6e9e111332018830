"""Which edits to a script keep it from resuming its checkpoint, and what the refusal says."""

import itertools
import os
import re
import runpy
import sys
import threading
from collections import Counter
from operator import itemgetter
from types import SimpleNamespace

import numpy as np
import pytest

import mrgraph as mr
from mrgraph.driver.job_identity import jobs
from mrgraph.driver.job_identity.values import Digester

SCRIPT = '''
import argparse, collections, dataclasses, enum, functools, logging, os, random, re, sqlite3
import tempfile, threading
import numpy as np
import pyarrow as pa
import mrgraph as mr
import helpers_of_job

SCALE, WORDS, TABLE = 2, {"a", "b", frozenset("xyz")}, np.arange(6.0)
ARGS = argparse.Namespace(offset=1, workers=4)
SHARED, PATTERN, COLUMN = mr.broadcast({"k": np.ones(3)}), re.compile("a+"), pa.array([7, 8])
RESOURCES = [
    threading.Lock(), open(os.devnull), logging.getLogger(os.urandom(4).hex()), random.Random(),
    sqlite3.connect(":memory:"), tempfile.TemporaryDirectory(), np.random.default_rng(), os,
]
cache, calls, stats, seen = {}, 0, {"calls": 0, "limit": 5}, collections.defaultdict(list)

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Model:
    weight: float = 0.0
    uses: int = 0

    def fit(self, weight):
        self.weight, self.lock, self.memo = weight, threading.Lock(), {}

    def __call__(self, x):
        self.uses += 1
        return self.memo.setdefault(x, x * self.weight)

MODEL = Model()
MODEL.fit(0.5)

@functools.lru_cache
def helper(x):
    return x + 10

def counting(step):
    count = 0
    def counted(x):
        nonlocal count
        count += 1
        return x + step
    return counted

def score(x, power=3, memo={}):
    """Scores a record."""
    global calls
    import late_helper
    calls += 1
    stats["calls"] += 1
    cache[x] = memo[x] = x ** power
    seen[x].append(x)
    used = WORDS, TABLE, RESOURCES, SHARED.value, PATTERN, COLUMN, Mode.FAST, stats["limit"]
    return helper(x) * SCALE + ARGS.offset + MODEL(x) + helpers_of_job.shift(x)

bag = mr.from_sequence([1, 2, 3]).map(score).map(counting(100))
bag = bag.map(functools.partial(round, ndigits=4))
table = bag.to_table("x").filter(mr.col("x") > -1)
table.checkpoint("out", resume=True)
'''
FILES = {
    "job.py": SCRIPT,
    "helpers_of_job.py": "SHIFT = 77\ndef shift(x): return x + SHIFT\ndef unused(): return 11\n",
    "late_helper.py": "LATE = 'early'\n",
}
numbers = itertools.count()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def run_job(old="", new=""):
    """Runs the script from a new folder, with one edit to it or to its modules."""
    assert not old or "".join(FILES.values()).count(old) == 1
    os.mkdir(sources := os.path.abspath(f"sources-{next(numbers)}"))
    for name, text in FILES.items():
        with open(os.path.join(sources, name), "w") as file:
            file.write(text.replace(old, new) if old else text)
        sys.modules.pop(name.removesuffix(".py"), None)
    sys.path.insert(0, sources)
    return runpy.run_path(os.path.join(sources, "job.py"))


def test_harmless_edits_resume():
    assert run_job()["calls"] == 3
    for old, new in [
        ("", ""),
        ("class Mode(", "\n\n# A comment.\nclass Mode("),
        ("Scores a record.", "Gives a score."),
        ("helper(x) * SCALE", "(\n helper(x)  # A comment.\n * SCALE)"),
        ("def helper(x):", "def helper(x: int) -> int:"),
        ("workers=4", "workers=8"),
        ("return 11", "return 12"),
        ("LATE = 'early'", '# A comment.\nLATE = "early"'),
        ('{"calls": 0, "limit": 5}', '{"limit": 5, "calls": 0}'),
    ]:
        assert run_job(old, new)["calls"] == 0, new
    # The functions fill their caches and counters before the checkpoint is reached.
    assert run_job("table = bag", "bag.take(2)\ntable = bag")["calls"] > 0


def test_changes_are_refused_by_name():
    run_job()
    for old, new, message in [
        ("* SCALE", "/ SCALE", "the code of score has changed"),
        ("x + 10", "x + 11", "the code of helper has changed"),
        ("= 2, {", "= 2.0, {", "the global SCALE of score has changed from 2 to 2.0"),
        ('"xyz"', '"xy"', "the global WORDS of score"),
        ("arange(6.0)", "arange(1.0, 7.0)", "the global TABLE of score"),
        ("offset=1", "offset=2", "the global ARGS.offset of score"),
        ("np.ones(3)", "np.zeros(3)", "the global SHARED of score"),
        ('"a+"', '"a*"', "the global PATTERN of score"),
        ("[7, 8]", "[7, 9]", "the global COLUMN of score"),
        ('"limit": 5', '"limit": 6', "the global stats of score"),
        ("FAST = 1", "FAST = 2", "the attribute FAST of Mode"),
        ("fit(0.5)", "fit(0.6)", "the attribute weight of Model"),
        ("x * self.weight", "x + self.weight", "the code of Model.__call__"),
        ("power=3", "power=4", "the default power of score has changed from 3 to 4"),
        ("counting(100)", "counting(101)", "the closure variable step of counted"),
        ("ndigits=4", "ndigits=3", "the argument ndigits of round"),
        ("SHIFT = 77", "SHIFT = 78", "the global SHIFT of shift"),
        ("'early'", "'late'", "the module late_helper"),
        ("[1, 2, 3]", "[1, 3, 2]", "the data of from_sequence"),
        ("> -1", "> -2", "and are now from_sequence -> map score"),
        (".map(score)", ".map(score).map(abs)", "map score -> map abs"),
        ('to_table("x")', 'to_table(schema={"x": float})', "the step to_table has changed"),
    ]:
        with pytest.raises(mr.InputError, match=f"{re.escape(message)}.*overwrite=True"):
            run_job(old, new)


def test_a_function_without_source_is_known_by_its_bytecode():
    def attempt(text):
        return mr.from_sequence([1]).map(eval(text, {})).checkpoint("out", resume=True).compute()

    assert attempt("lambda x: x in {'a', 1}") == attempt("\n(lambda x:x in {1, 'a'})") == [True]
    with pytest.raises(mr.InputError, match="the code of <lambda>"):
        attempt("lambda x: x in {'a', 2}")


@pytest.mark.parametrize("is_small", [True, False])
def test_changed_files_and_options_are_named(tmp_path, monkeypatch, is_small):
    def attempt(**options):
        return mr.read_text("*.txt", **options).map(int).checkpoint("out", resume=True).compute()

    def refuses(message, **options):
        with pytest.raises(mr.InputError, match=message):
            attempt(**options)

    if not is_small:
        monkeypatch.setattr(jobs, "_MAX_CHECKSUMMED_BYTES", 0)
    a, b, c = (tmp_path / f"{name}.txt" for name in "abc")
    a.write_text("1\n")
    b.write_text("2\n")
    assert attempt() == attempt() == [1, 2]
    refuses("the option encoding of read_text", encoding="latin-1")
    refuses("the option include_path of read_text", include_path=True)
    c.write_text("3\n")
    refuses(r"c\.txt was added")
    c.unlink()
    os.utime(a, (0, 0))
    if is_small:
        assert attempt() == [1, 2]
        a.write_text("7\n")
    refuses(r"a\.txt has changed")
    a.unlink()
    refuses(r"a\.txt was removed")


def test_values_of_many_kinds_differ_only_by_their_contents():
    class Vertex:
        def __init__(self, number):
            self.number, self.neighbours = number, set()

    def values(n):
        graph = [Vertex(n + number) for number in range(5)]
        for vertex in graph:
            vertex.neighbours = set(graph) - {vertex}
        padded = np.array([(n, 2.0)], np.dtype("i1,f8", align=True))
        return [
            *(graph, padded, {"a": n}.items(), memoryview(bytes([n])), Counter({n: 1})),
            *(SimpleNamespace(n=n, lock=threading.Lock()), itemgetter(n), str(n).join),
            *(mr.col("a").isin({n, 5}), np.vectorize(lambda x: x + n), [(n, "a")] * 100),
        ]

    for first, same, other in zip(values(0), values(0), values(1), strict=True):
        assert Digester().digest(first) == Digester().digest(same) != Digester().digest(other)
