"""Tests the sources, maps and actions of Bags and Tables on several ranks."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks

MIXED = [1, 2.5, True, None, "a", b"a", (1, 2), [1], {"k": 1}, 2**80, Fraction(1, 3), np.int8(3)]


@on_ranks(1, 3, 8)
def test_values_come_back_in_order_with_their_types():
    for records in (
        MIXED,
        [1, 2.0],
        [True, 1],
        ["a", b"b"],
        ["\ud800"],
        [(1, "a"), (2.0, "b")],
        [],
    ):
        result = mr.from_sequence(records).repartition().persist().compute()
        assert repr(result) == repr(records)


@on_ranks(3)
def test_values_of_a_local_class_arrive_as_that_class():
    @dataclass(frozen=True)
    class Point:
        x: int

    points = mr.from_sequence(range(6)).map(Point).compute()
    assert points == [Point(x) for x in range(6)]


@on_ranks(1, 3)
def test_compute_with_a_root_and_local_and_take():
    numbers = mr.from_sequence(range(9))
    last = mr.size() - 1
    assert numbers.compute(root=last) == (list(range(9)) if mr.rank() == last else None)
    share = 9 // mr.size()
    assert numbers.local() == list(range(share * mr.rank(), share * (mr.rank() + 1)))
    assert (numbers.take(4), numbers.take(0), numbers.take(20)) == ([0, 1, 2, 3], [], [*range(9)])
    assert mr.from_table({"a": range(9)}).take(2).to_pydict() == {"a": [0, 1]}
    assert mr.from_sequence(range(10**15)).map(str).take(2) == ["0", "1"]


@on_ranks(1, 3)
def test_a_seeded_sample_depends_on_positions_alone():
    numbers = mr.from_sequence(range(2000))
    uneven = mr.from_local(range(2000) if mr.rank() == 0 else [])
    sample = numbers.sample(0.25, seed=4).compute()
    assert 400 < len(sample) < 600
    assert sample == uneven.sample(0.25, seed=4).compute()
    assert sample != numbers.sample(0.25, seed=5).compute()


@on_ranks(3)
def test_repartition_balances_ranks_or_follows_a_partitioner():
    lopsided = mr.from_local(range(30) if mr.rank() == 1 else [])
    assert lopsided.repartition().local() == list(range(10 * mr.rank(), 10 * mr.rank() + 10))
    placed = lopsided.repartition(lambda n: n % 3, partitioner=lambda key, ranks: key)
    assert sorted(placed.local()) == list(range(mr.rank(), 30, 3))
    with pytest.raises(mr.TaskError, match="a rank from 0 to 2"):
        lopsided.repartition(abs, partitioner=lambda key, ranks: key).compute()


@on_ranks(1, 3)
def test_closures_and_borrowed_arrays_are_read_when_the_graph_runs():
    values, offset = np.zeros(2), 0
    table = mr.from_local_table({"v": values})
    shifted, kept = table.to_bag().map(lambda row: row.v + offset), table.persist()
    values[:], offset = 1, 10
    assert shifted.compute() == [11] * 2 * mr.size()
    assert kept.compute()["v"].to_pylist() == [0] * 2 * mr.size()


@on_ranks(1, 3)
def test_persist_spills_past_the_budget_and_leaves_no_file(tmp_path):
    with mr.Context(memory="256KB", spill_dir=tmp_path):
        kept = mr.from_table({"a": np.arange(300_000)}).persist()
        assert mr.last_run().bytes_spilled > 1_000_000
        for _ in range(2):
            assert np.array_equal(kept.compute()["a"], np.arange(300_000))
    assert not list(tmp_path.iterdir())


@on_ranks(2)
def test_a_result_too_large_for_memory_is_refused():
    with mr.Context(memory="1MB"), pytest.raises(mr.TaskError, match="result is too large"):
        mr.from_sequence(range(10**6)).map(lambda _: bytes(1 << 16)).compute()


@on_ranks(1, 3, 8)
def test_to_table_gives_a_column_one_type_on_all_ranks():
    table = mr.from_sequence([(1, None), (2.5, "x"), (3, None)]).to_table("a", "b").compute()
    assert table == pa.table({"a": [1.0, 2.5, 3.0], "b": [None, "x", None]})
    assert mr.from_sequence([]).to_table("a", schema={"a": int}).compute().schema.types == ["int64"]
    rows = mr.from_sequence([{"a": 1, "b": 2}]).to_table("b", "a").to_bag().compute()
    assert (rows, rows[0].a) == ([(2, 1)], 1)
    with pytest.raises(mr.TaskError, match="type"):
        mr.from_sequence([1, "a"]).to_table("a").compute()


@on_ranks(1, 3)
def test_map_batches_takes_vectors_and_gives_any_number_of_rows():
    table = mr.from_table({"p": np.arange(12.0).reshape(6, 2)})
    flat = table.map_batches(lambda batch: {"v": batch["p"].ravel()})
    assert flat.filter(mr.col("v") > 8).compute().to_pydict() == {"v": [9, 10, 11]}
    assert table.map_batches(lambda batch: batch, format="arrow").compute() == table.compute()
    none = table.map_batches(lambda batch: {"v": []}, schema={"v": "int8"}).compute()
    assert (none.num_rows, none.schema.types) == (0, ["int8"])


@on_ranks(1, 3)
def test_batches_are_checked():
    table = mr.from_table({"a": [1, 2, 3]})
    faults = {
        "read-only": table.map_batches(lambda batch: batch["a"].fill(0)),
        "has nulls": mr.from_table({"a": [1, None]}).map_batches(dict),
        "no column 'b'": table.map_batches(dict).select("b"),
        "must have the same length": table.map_batches(lambda batch: {"a": [1], "b": [1, 2]}),
    }
    if mr.size() > 1:
        faults["pass schema="] = table.map_batches(lambda batch: {f"a{batch['a'][0]}": [0]})
    for message, faulty in faults.items():
        with pytest.raises(mr.TaskError, match=message):
            faulty.compute()


@on_ranks(1, 3)
def test_concat_keeps_order_and_widens_types():
    first, second = mr.from_table({"a": [1, 2], "b": [0, 0]}), mr.from_table({"b": [1], "a": [0.5]})
    expected = {"a": [1.0, 2.0, 0.5], "b": [0, 0, 1]}
    assert mr.concat([first, second]).compute().to_pydict() == expected
    assert mr.concat([first, second.map_batches(dict)]).compute().to_pydict() == expected


@on_ranks(3)
def test_replicated_inputs_that_differ_between_ranks_are_refused():
    mine = np.random.default_rng(mr.rank()).permutation(1000)
    rows = [{"name": f"ligand {n}"} for n in mine]
    for source in mr.from_table({"x": mine}), mr.from_sequence(mine), mr.from_sequence(rows):
        with pytest.raises(
            (ValueError, mr.TaskError), match=r"other data on rank \d than on rank 0"
        ):
            source.count().compute()
    alike = [{"b", "a", "c"}, object(), float("nan"), dict.fromkeys({"x", "y", "z"}, 1)]
    assert mr.from_sequence(alike).count().compute() == 4


@on_ranks(1, 3)
def test_sums_of_numpy_scalars_are_exact():
    assert mr.from_sequence(np.full(4, 2**62)).sum().compute() == 2**64
    assert mr.from_sequence(np.arange(10.0)).map(lambda v: v > 3).sum().compute() == 6
