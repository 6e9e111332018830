"""The probes: small jobs that together depend on every constant of the cost model."""

import operator
from pathlib import Path

import numpy as np
import pyarrow as pa

import mrgraph as mr

# The probes of Python functions run on `rows` divided by this number.
_PYTHON_ROWS_DIVISOR = 16
_IDLE_RUNS = 10
_WORDS_PER_LINE = 10


def run_probes(folder: Path, rows: int) -> None:
    """Collective. Runs every probe, with `rows` rows for each rank.

    Every call makes the same runs in the same order, so that repeated calls can be compared.
    """
    rng = np.random.default_rng(mr.rank())
    for _ in range(_IDLE_RUNS):
        mr.from_sequence(range(8)).frequencies().compute()
    _probe_points(folder, rows, rng)
    _probe_words(folder, rows * 2, rng)
    _probe_tables(folder, rows, rng)
    _probe_python(folder, max(rows // _PYTHON_ROWS_DIVISOR, 1))


def _probe_points(folder: Path, rows: int, rng: np.random.Generator) -> None:
    """Writes and reads points as text, and counts them by octree cell."""
    axes = {axis: rng.normal(size=rows // 2).round(6) for axis in "xyz"}
    path = folder / "points"
    mr.from_local_table(axes).to_csv(path, delimiter=" ", header=False, overwrite=True)
    mr.read_csv(path, delimiter=" ", header=False).persist()
    key = mr.octree_key(*map(mr.col, axes), bounds=(-8, 8))
    keys = mr.read_numbers(path, columns=list(axes)).select(key=key).persist()
    for level in 3, 6, 9:
        cells = keys.select(cell=mr.col("key") >> 3 * (15 - level))
        cells.combine("cell", count=mr.count()).persist()


def _probe_words(folder: Path, count: int, rng: np.random.Generator) -> None:
    """Counts words of 2 to 9 letters. The k-th word is about 1/k as frequent as the first."""
    vocabulary_size = max(count // 16, 2)
    # The fixed seed gives all ranks the same vocabulary.
    shared_rng = np.random.default_rng(0)
    ends = np.cumsum([0, *(shared_rng.integers(2, 10, vocabulary_size) + 1)])
    letters = shared_rng.integers(ord("a"), ord("z") + 1, ends[-1], np.uint8)
    letters[ends[1:] - 1] = ord(" ")
    words = _string_array(ends, letters).take(
        (vocabulary_size ** rng.random(count)).astype(int) - 1
    )
    starts = np.frombuffer(words.buffers()[1], np.int64)[: count + 1 : _WORDS_PER_LINE]
    lines = mr.from_local_table({"line": _string_array(starts.copy(), words.buffers()[2])})
    lines.to_csv(folder / "words", header=False, quote=False, overwrite=True)
    counts = mr.read_text(folder / "words").flat_map(str.split).frequencies()
    counts.to_table("word", "count").to_csv(folder / "counts", overwrite=True)


def _string_array(offsets: object, text: object) -> pa.Array:
    """Wraps 64-bit offsets and UTF-8 bytes as an Arrow array, without copying."""
    offset_buffer, text_buffer = pa.py_buffer(offsets), pa.py_buffer(text)
    return pa.Array.from_buffers(
        pa.large_string(), offset_buffer.size // 8 - 1, [None, offset_buffer, text_buffer]
    )


def _probe_tables(folder: Path, rows: int, rng: np.random.Generator) -> None:
    """Joins, aggregates, filters and sorts Parquet tables of events and the items they refer to."""
    count = max(rows // 4, 1)
    total = count * mr.size()
    items = {"id": rng.permutation(count) + count * mr.rank(), "kind": rng.integers(0, 999, count)}
    events = {"id": rng.integers(0, total, rows), "value": rng.integers(0, 1 << 20, rows)}
    for name, columns in ("items", items), ("events", events):
        mr.from_local_table(columns).to_parquet(folder / name, overwrite=True)
    left, right = mr.read_parquet(folder / "events"), mr.read_parquet(folder / "items")
    left.merge(right, on="id").combine("kind", largest=mr.max("value")).persist()
    left.combine("id", count=mr.count(), largest=mr.max("value")).persist()
    left.filter(mr.col("value") * 3 + 1 > 1 << 20).persist()
    right.sort("kind").persist()


def _probe_python(folder: Path, rows: int) -> None:
    """Passes records through Python functions, and writes and reads them as JSON."""
    numbers = mr.from_local(range(rows))
    numbers.map(lambda n: (n % 100, n)).combine(operator.add).compute()
    numbers.map(lambda n: {"n": n}).to_json(folder / "records", overwrite=True)
    mr.read_json(folder / "records").count().compute()
