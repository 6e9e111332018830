"""Small jobs that between them depend on every constant of the cost model."""

import operator
from pathlib import Path

import numpy as np
import pyarrow as pa

import mrgraph as mr

# Python functions get this share of the rows.
_PYTHON_SHARE = 16
_IDLE_RUNS = 10
_WORDS_A_LINE = 10


def run_probes(folder: Path, rows: int) -> None:
    """Collective. `rows` is for each rank. The same runs every time, in the same order."""
    rng = np.random.default_rng(mr.rank())
    for _ in range(_IDLE_RUNS):
        mr.from_sequence(range(8)).frequencies().compute()
    _points(folder, rows, rng)
    _words(folder, rows * 2, rng)
    _tables(folder, rows, rng)
    _python(folder, max(rows // _PYTHON_SHARE, 1))


def _points(folder: Path, rows: int, rng: np.random.Generator) -> None:
    axes = {axis: rng.normal(size=rows // 2).round(6) for axis in "xyz"}
    path = folder / "points"
    mr.from_local_table(axes).to_csv(path, delimiter=" ", header=False, overwrite=True)
    mr.read_csv(path, delimiter=" ", header=False).persist()
    key = mr.octree_key(*map(mr.col, axes), bounds=(-8, 8))
    keys = mr.read_numbers(path, columns=list(axes)).select(key=key).persist()
    for level in 3, 6, 9:
        cells = keys.select(cell=mr.col("key") >> 3 * (15 - level))
        cells.combine("cell", count=mr.count()).persist()


def _words(folder: Path, count: int, rng: np.random.Generator) -> None:
    """Words of 2 to 9 letters, the k-th about 1/k as common as the first."""
    vocabulary = max(count // 16, 2)
    alike = np.random.default_rng(0)
    ends = np.cumsum([0, *(alike.integers(2, 10, vocabulary) + 1)])
    letters = alike.integers(ord("a"), ord("z") + 1, ends[-1], np.uint8)
    letters[ends[1:] - 1] = ord(" ")
    spelled = _strings(ends, letters).take((vocabulary ** rng.random(count)).astype(int) - 1)
    starts = np.frombuffer(spelled.buffers()[1], np.int64)[: count + 1 : _WORDS_A_LINE]
    lines = mr.from_local_table({"line": _strings(starts.copy(), spelled.buffers()[2])})
    lines.to_csv(folder / "words", header=False, quote=False, overwrite=True)
    counts = mr.read_text(folder / "words").flat_map(str.split).frequencies()
    counts.to_table("word", "count").to_csv(folder / "counts", overwrite=True)


def _strings(offsets: object, text: object) -> pa.Array:
    ends, letters = pa.py_buffer(offsets), pa.py_buffer(text)
    return pa.Array.from_buffers(pa.large_string(), ends.size // 8 - 1, [None, ends, letters])


def _tables(folder: Path, rows: int, rng: np.random.Generator) -> None:
    """Events, and the items that they refer to."""
    count = max(rows // 4, 1)
    total = count * mr.size()
    items = {"id": rng.permutation(count) + count * mr.rank(), "kind": rng.integers(0, 999, count)}
    events = {"id": rng.integers(0, total, rows), "value": rng.integers(0, 1 << 20, rows)}
    for name, columns in ("items", items), ("events", events):
        mr.from_local_table(columns).to_parquet(folder / name, overwrite=True)
    left, right = mr.read_parquet(folder / "events"), mr.read_parquet(folder / "items")
    left.merge(right, on="id").combine("kind", most=mr.max("value")).persist()
    left.combine("id", count=mr.count(), most=mr.max("value")).persist()
    left.filter(mr.col("value") * 3 + 1 > 1 << 20).persist()
    right.sort("kind").persist()


def _python(folder: Path, rows: int) -> None:
    numbers = mr.from_local(range(rows))
    numbers.map(lambda n: (n % 100, n)).combine(operator.add).compute()
    numbers.map(lambda n: {"n": n}).to_json(folder / "records", overwrite=True)
    mr.read_json(folder / "records").count().compute()
