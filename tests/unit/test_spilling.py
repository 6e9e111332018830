"""Spools, their files and their packed rows, and splitting a spool into parts."""

import os
import random
import signal
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.memory.budget import Budget, Spool
from mrgraph.runtime.memory.free_space import FreeSpace

ROWS = 6000
FLAT = {
    pa.int64(): lambda n: -(2**63) + n * 2**19,
    pa.uint64(): lambda n: 2**63 - 99 + n % 200,
    pa.int32(): lambda n: 2**31 - 1 - n,
    pa.int8(): lambda n: n % 99,
    pa.timestamp("ns", "UTC"): lambda n: (n - 3000) * 2**51,
    pa.float64(): lambda n: n / 7,
    pa.bool_(): lambda n: n % 3 == 0,
    pa.decimal128(20, 2): Decimal,
    pa.string(): lambda n: "é" * (n % 9),
    pa.binary(): lambda n: b"",
}


def numbered(start, stop):
    return Batch({"n": columns.from_numbers(np.arange(start, stop))})


def values(batches, name):
    arrays = [batch[name] for batch in batches]
    arrays = [a.view(pa.int64()) if pa.types.is_timestamp(a.type) else a for a in arrays]
    return [value for array in arrays for value in array.to_pylist()]


@pytest.mark.parametrize("memory", [1 << 15, 1 << 20, 1 << 26])
@pytest.mark.parametrize("types", [FLAT, FLAT | {pa.list_(pa.int64()): lambda n: [n]}])
def test_a_split_keeps_each_parts_rows_in_order(memory, types, tmp_path):
    # Only the later batches have nulls, and part 0 gets most of the rows.
    table = Batch(
        {
            str(type): pa.array([None if n > 3500 and n % 5 else f(n) for n in range(ROWS)], type)
            for type, f in types.items()
        }
        | numbered(0, ROWS).columns
    )

    def part_of(batch):
        return (np.maximum(columns.numpy_view(batch["n"]) % 23 - 14, 0)).astype(np.uint32)

    budget = Budget(memory, str(tmp_path))
    spool = Spool(budget)
    for start in range(0, ROWS, 1501):
        spool.add(table.slice(start, start + 1501))
    spool.spill()
    for number, part in enumerate(partitions.split(spool, 10, part_of, budget)):
        expected = table.take(columns.rows_where(part_of(table) == number))
        assert part.rows == expected.rows
        part.spill(keep=part.resident // 2)
        for batches in list(part), list(part.drain()):
            assert all(batch.schema == table.schema for batch in batches)
            assert all(values(batches, name) == values([expected], name) for name in table.columns)
    assert budget.spooled == budget.reserved == 0


def test_a_split_keeps_the_order_of_batches_whose_types_differ(tmp_path):
    budget, parts = Budget(1 << 20, str(tmp_path)), np.zeros(2, np.uint32)
    splitter = partitions.Splitter(2, lambda batch: parts.repeat(batch.rows)[: batch.rows], budget)
    records = [[1, 2], [None], [3], ["a"], [(4,)], [5.0]]
    for some in records:
        splitter.add(Batch.of_records(some).packed())
    assert [batch.records() for batch in splitter.finish()[0].drain()] == records


def test_spilled_integers_are_narrowed_and_their_space_is_reused(tmp_path, monkeypatch):
    ends, write = [], os.pwritev

    def short_write(file, buffers, start):
        ends.append(start + (count := write(file, [buffers[0][:9999]], start)))
        return count

    monkeypatch.setattr(os, "pwritev", short_write)
    budget = Budget(1 << 16, str(tmp_path))
    spool = Spool(budget)
    for start in range(0, 400_000, 20_000):
        spool.add(numbered(start, start + 20_000))
    size = budget.bytes_spilled
    assert size < 0.26 * spool.nbytes
    for _ in range(3):
        source, spool = spool, Spool(budget)
        for batch in source.drain():
            spool.add(batch)
    assert max(ends) < 1.2 * size
    assert [batch.rows for batch in spool] == [20_000] * 20
    assert np.array_equal(np.concatenate([batch["n"] for batch in spool]), np.arange(400_000))


def test_a_signal_that_arrives_in_a_finalizer_ends_the_run(tmp_path):
    class Signalling:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    hook = sys.unraisablehook
    with pytest.raises(KeyboardInterrupt, match="SIGTERM"):
        mr.from_sequence([1]).map(lambda n: str(bool(Signalling()))).to_text(tmp_path / "out")
    assert sys.unraisablehook is hook and not list(tmp_path.iterdir())


def test_a_signal_that_arrives_while_spill_space_is_freed_ends_the_run(monkeypatch):
    def interrupted(space, extents):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)

    table = mr.from_table({"k": np.random.default_rng(0).random(100_000)})
    monkeypatch.setattr(FreeSpace, "free", interrupted)
    with mr.Context(memory=1 << 19), pytest.raises(KeyboardInterrupt):
        table.sort("k").compute()


def test_a_dropped_spool_frees_its_space_in_a_shared_file(tmp_path):
    budget = Budget(1 << 16, str(tmp_path))
    kept = Spool(budget)
    kept.add(numbered(0, 100_000))
    size = budget.bytes_spilled
    for _ in range(3):
        Spool(budget).add(numbered(7, 100_007))
    assert [file.space.file_size for file in budget._open_files] == [2 * size]
    assert np.array_equal(kept[0]["n"], np.arange(100_000))


def test_extents_in_use_never_overlap():
    rng, space, used = random.Random(0), FreeSpace(), []
    for _ in range(2000):
        if len(used) > rng.randrange(40):
            space.free(used.pop(rng.randrange(len(used))))
        used.append(space.allocate(size := rng.choice([8, 20_000, rng.randrange(1, 300_000)])))
        assert sum(stop - start for start, stop in used[-1]) == size
        ends = [end for extent in sorted(e for extents in used for e in extents) for end in extent]
        assert ends == sorted(ends) and ends[-1] <= space.file_size
    assert space.file_size < 40 * 300_000


def test_rows_that_bypass_a_spilling_combine_give_the_same_results():
    # Keys repeat only far apart, and every tie between values of `by` goes to the earlier row.
    rows = np.arange(24_000)
    table = mr.from_table({"k": rows % 8000 * 7919, "n": rows, "by": rows % 2 * 1.0})
    aggregates = {"rows": mr.count(), "mean": mr.mean("n"), "first": mr.min_by("n", "by")}
    results = []
    for memory in 1 << 30, 1 << 19:
        with mr.Context(memory=memory):
            results.append(table.combine("k", **aggregates).compute().sort_by("k"))
            assert bool(mr.last_run().bytes_spilled) == (memory == 1 << 19)
    assert results[0].equals(results[1])
