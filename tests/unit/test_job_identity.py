"""Which edits to a script keep it from resuming its checkpoint, and what the refusal says."""

import itertools
import linecache
import os
import random
import re
import runpy
import struct
import sys
import threading
from collections import Counter, defaultdict
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from mrgraph.driver.job_identity import arrays, jobs, state
from mrgraph.driver.job_identity.values import Digester

SCRIPT = '''
import argparse, collections, dataclasses, enum, functools, logging, os, re, sqlite3
import tempfile, threading
import numpy as np
import pyarrow as pa
import mrgraph as mr
import helpers_of_job

SCALE, WORDS, TABLE = 2, {"a", "b", frozenset("xyz")}, np.arange(6.0)
ARGS = argparse.Namespace(offset=1, workers=4)
SHARED, PATTERN, COLUMN = mr.broadcast({"k": np.ones(3)}), re.compile("a+"), pa.array([7, 8])
RESOURCES = [
    threading.Lock(), open(os.devnull), logging.getLogger(os.urandom(4).hex()),
    sqlite3.connect(":memory:"), tempfile.TemporaryDirectory(), os.environ, os,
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
pytestmark = pytest.mark.filterwarnings("error::mrgraph.MrgraphWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(state, "_original", {})


def run_files(files):
    """Runs job.py from a new folder, as a new process would."""
    sources = Path(f"sources-{next(numbers)}").absolute()
    for name, text in files.items():
        (sources / name).parent.mkdir(parents=True, exist_ok=True)
        (sources / name).write_text(text)
    state._original.clear()
    sys.path.insert(0, str(sources))
    try:
        return runpy.run_path(str(sources / "job.py"))
    finally:
        sys.path.remove(str(sources))
        packages = {Path(name).parts[0].removesuffix(".py") for name in files}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]


def run_job(old="", new=""):
    """Runs the script with one edit to it or to its modules."""
    assert not old or "".join(FILES.values()).count(old) == 1
    return run_files({name: text.replace(old, new) for name, text in FILES.items()})


def resumed(function, records=(1, 2, 3), path="out"):
    return mr.from_sequence(records).map(function).checkpoint(path, resume=True).compute()


def digest_of(value):
    digester = Digester()
    return digester.digest(value), digester.parts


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
    ]:
        assert run_job(old, new)["calls"] == 0, new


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
        ("'early'", "'late'", "the global LATE of late_helper"),
        ('"calls": 0, "limit": 5', '"limit": 5, "calls": 0', "order of a dict in the global stats"),
        ("calls, stats, seen = {}, 0", "calls, stats, seen = {}, 1", "calls of score has changed"),
        ("[1, 2, 3]", "[1, 3, 2]", "the data of from_sequence"),
        ("> -1", "> -2", "and are now from_sequence -> map score"),
        (".map(score)", ".map(score).map(abs)", "map score -> map abs"),
        ('to_table("x")', 'to_table(schema={"x": float})', "the step to_table has changed"),
    ]:
        with pytest.raises(mr.InputError, match=f"{re.escape(message)}.*overwrite=True"):
            run_job(old, new)


MODULES = {
    "job_config.py": "K = @\n",
    "job_scoring.py": "from job_config import K\ndef score(x): return x * K\n",
    "job_folder/inner.py": "def score(x):\n from .deep import K\n return x * K\n",
    "job_folder/deep.py": "K = @\n",
}
EDITED_SCRIPTS = {
    "setter": """
class Model:
    def __setitem__(self, key, value): self.scale = value
    def __call__(self, x): return x * self.scale
f = Model()
f["scale"] = @""",
    "copied default": "def f(x, p={'k': @}):\n p = dict(p)\n p.update(x=x)\n return p['k']",
    "work array": "A = np.array([@, 0])\ndef f(x):\n A[1] = x\n return int(A.sum())",
    "changed records": "records = [[@]]\ndef f(x): x.append(1)",
    "seeds": "records, f = np.random.SeedSequence(@).spawn(2), id",
    "generators": "import random\nrecords, f = [random.Random(@)], id",
    "mapped file": "np.save('w', [@])\nW = np.load('w.npy', 'r+')\nf = lambda x: int(W[0])",
    "namespace package": "import job_folder.inner\nf = lambda x: job_folder.inner.score(x)",
    "inner from": "def f(x):\n from job_folder import inner\n return inner.score(x)",
    "inner import": "def f(x):\n import job_scoring\n return job_scoring.score(x)",
    "module passed on": "import job_config\nf = lambda x: (lambda c: c.K)(job_config)",
    "module in a list": "import job_config\nALL = [job_config]\nf = lambda x: ALL[0].K",
    "getattr": "import job_scoring\nf = lambda x: getattr(job_scoring, 'score')(x)",
}


@pytest.mark.parametrize("name", EDITED_SCRIPTS)
def test_an_edited_parameter_is_noticed(name):
    script = f"""import numpy as np, mrgraph as mr
records = [1, 2]
{EDITED_SCRIPTS[name]}
mr.from_sequence(records).map(f).checkpoint("out", resume=True)"""

    def attempt(value):
        files = MODULES | {"job.py": script}
        run_files({name: text.replace("@", value) for name, text in files.items()})

    attempt("0")
    attempt("0")
    with pytest.raises(mr.InputError, match="has changed"):
        attempt("2")


def test_only_what_a_run_has_changed_is_excused():
    table = defaultdict(int, {1: 5})

    def attempt():
        resumed(lambda x: table[x], path="first")
        return resumed(lambda x: table[x + 1], path="second")

    assert attempt() == attempt() == [0, 0, 0] and len(table) == 4
    table[2] = 7
    with pytest.raises(mr.InputError, match="the closure variable table"):
        attempt()
    # A new process skips the first run, and so has not filled the table before the second.
    table = defaultdict(int, {1: 5})
    state._original.clear()
    assert attempt() == [0, 0, 0] and len(table) == 1


@pytest.mark.parametrize("value", [struct.Struct("i"), random.Random(1), np.random.default_rng()])
def test_an_object_that_cannot_be_compared_gets_one_warning(value):
    with pytest.warns(mr.MrgraphWarning, match=f"{type(value).__name__} in the closure") as caught:
        resumed(lambda x: bool([value, value]))
    # The garbage collector may meanwhile warn of the files that earlier scripts left open.
    assert sum(warning.category is not ResourceWarning for warning in caught) == 1


@pytest.mark.parametrize("lost_in", [0, 1])
def test_a_script_may_be_edited_while_it_runs(lost_in):
    script = "from types import SimpleNamespace\nA = SimpleNamespace(k=1)\nf = lambda x: x + A.k"
    for attempt in range(2):
        Path("job.py").write_text(script)
        function = runpy.run_path("job.py")["f"]
        Path("job.py").write_text("# A comment.\n" * (attempt == lost_in) + script)
        linecache.clearcache()
        assert resumed(function) == [2, 3, 4]


def test_arrow_data_is_compared_without_its_layout():
    def columns(n):
        texts, lists = ["a", None, "b", str(n)], [[1], None, [], [None, n]]
        return [
            *(pa.array([1, None, 2, n]), pa.array([True, None, False, bool(n)]), pa.array(texts)),
            *(pa.array(lists), pa.array([{"a": each} for each in lists])),
            *(pa.array(texts, pa.string_view()), pa.array(texts).dictionary_encode()),
            pa.array([[("k", 1)], None, [], [("k", n)]], pa.map_(pa.string(), pa.int8())),
            pa.array([[1, 2], None, [3, 4], [5, n]], pa.list_(pa.int8(), 2)),
        ]

    for column, other in zip(columns(0), columns(1), strict=True):
        chunks = [pa.array(column[a:b].to_pylist(), column.type) for a, b in [(0, 3), (3, 4)]]
        padded = pa.concat_arrays([other, column, other]).slice(4, 4)
        assert digest_of(column) == digest_of(pa.chunked_array(chunks)) != digest_of(other)
        assert digest_of(column) == digest_of(padded), column.type
    masked = [pa.array(np.array([1, n]), mask=np.array([False, True])) for n in range(2)]
    assert digest_of(masked[0]) == digest_of(masked[1])


def test_a_large_mapped_file_is_known_by_its_time_and_the_part_in_view(monkeypatch):
    monkeypatch.setattr(arrays, "_MAX_READ_MAPPED_BYTES", 0)
    np.save("zeros", np.zeros(9))
    mapped = np.load("zeros.npy", "r")
    before = digest_of(mapped[1:3])
    assert before == digest_of(np.load("zeros.npy", "r")[1:3]) != digest_of(mapped[2:4])
    os.utime("zeros.npy", (0, 0))
    assert before != digest_of(mapped[1:3])


def test_a_kd_tree_is_known_by_its_points():
    tree = pytest.importorskip("scipy.spatial").KDTree
    first, same, other = (tree(np.arange(300.0).reshape(-1, 3) * n) for n in (1, 1, 2))
    assert digest_of(first) == digest_of(same) != digest_of(other)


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
            *(compile(f"x + {n}", "", "eval"), np.random.default_rng(n), np.random.SeedSequence(n)),
            *([dict.fromkeys([n, 1 - n])], type("Model", (), {"f": staticmethod([min, max][n])})),
        ]

    for first, same, other in zip(values(0), values(0), values(1), strict=True):
        assert digest_of(first) == digest_of(same) != digest_of(other)
