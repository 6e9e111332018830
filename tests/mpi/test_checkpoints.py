"""Writing checkpoints and reading them back on several ranks."""

import dataclasses
import datetime
import shutil

import numpy as np
import pyarrow as pa
import pytest
from checkpoint_cases import VERSION_1, refusal

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io import checkpoint_format

TABLE = pa.table(
    {
        "k": ["a", None, "é", "a"],
        "n": [1, None, 3, 2**62],
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
        "v": pa.array([[0.5, 1], [2, 3], [4, 5], [6, 7]], pa.list_(pa.float64(), 2)),
    }
)
RECORDS = [1, 2.5, "a", b"b", None, (1, "x"), {"k": [1]}, 2**70, frozenset([3])]
PAIRS = [(f"key {n}", n) for n in range(20)]


def by_key(bag):
    return sorted(bag.repartition("key").local())


@on_ranks(1, 2, 3, 5)
def test_version_1_opens():
    assert mr.read_checkpoint(VERSION_1 / "table").compute() == TABLE
    assert mr.read_checkpoint(VERSION_1 / "records").compute() == RECORDS
    assert [row.k for row in mr.read_checkpoint(VERSION_1 / "rows").compute()] == [
        "a",
        None,
        "é",
        "a",
    ]
    assert by_key(mr.read_checkpoint(VERSION_1 / "pairs")) == by_key(mr.from_sequence(PAIRS))


@on_ranks(1, 3)
def test_values_keep_their_types_and_order(tmp_path):
    @dataclasses.dataclass
    class Local:
        x: int

    records = [*range(6000), *map(str, range(6000)), *PAIRS * 300, *RECORDS, Local(1), *range(6000)]
    with mr.Context(memory="64KB"):
        found = mr.from_sequence(records).checkpoint(tmp_path / "bag").compute()
    assert found == records
    assert list(map(type, found)) == list(map(type, records))
    (array,) = mr.from_sequence([np.arange(9000)]).checkpoint(tmp_path / "array").compute()
    array += 1
    assert array.tolist() == list(range(1, 9001))


@on_ranks(3)
def test_other_rank_counts_get_even_shares_in_order(tmp_path):
    from mpi4py import MPI

    numbers = np.arange(30_000)
    with mr.Context(memory="256KB"):
        mr.from_table({"n": numbers}).filter(mr.col("n") < 12_000).checkpoint(tmp_path / "t")
    assert mr.read_checkpoint(tmp_path / "t").local().num_rows == 4000
    comm = MPI.COMM_WORLD.Split(mr.rank() // 2)
    with mr.Context(comm=comm):
        table = mr.read_checkpoint(tmp_path / "t")
        assert table.compute()["n"].to_pylist() == list(range(12_000))
        assert table.local().num_rows == 12_000 // mr.size()
    comm.Free()


@on_ranks(1, 3)
def test_empty_collections_and_schemas(tmp_path):
    assert mr.from_sequence([]).checkpoint(tmp_path / "bag").compute() == []
    empty = mr.from_table(TABLE.slice(0, 0)).checkpoint(tmp_path / "table")
    assert empty.schema == TABLE.schema
    assert empty.compute() == TABLE.slice(0, 0)
    assert mr.from_sequence([]).to_table("a").checkpoint(tmp_path / "names").columns == ["a"]
    inferred = mr.from_sequence([1]).to_table("a").checkpoint(tmp_path / "inferred")
    assert inferred.schema == pa.schema({"a": pa.int64()})


@on_ranks(2, 3)
def test_a_stored_partitioning_is_reused_only_if_still_valid(tmp_path):
    def shuffles(stored, pairs=PAIRS):
        placed = by_key(stored)
        count = mr.last_run().shuffles
        assert placed == by_key(mr.from_sequence(pairs))
        return count

    bag = mr.from_sequence(PAIRS)
    assert shuffles(bag.repartition("key").checkpoint(tmp_path / "hashed")) == 0
    assert shuffles(bag.checkpoint(tmp_path / "loose")) == 1
    custom = bag.repartition("key", partitioner=lambda key, ranks: 0)
    assert shuffles(custom.checkpoint(tmp_path / "custom")) == 1
    objects = [((key, 1), value) for key, value in PAIRS]
    placed = mr.from_sequence(objects).repartition("key")
    assert shuffles(placed.checkpoint(tmp_path / "objects"), objects) == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint_format, "placement_fingerprint", lambda ranks: -1)
        assert shuffles(mr.read_checkpoint(tmp_path / "hashed")) == 1


@on_ranks(1, 2)
def test_a_loop_overwrites_the_checkpoint_that_it_reads(tmp_path):
    first = state = mr.from_sequence([1, 2, 3]).checkpoint(tmp_path / "state")
    for _ in range(3):
        state = state.map(lambda n: 2 * n).checkpoint(tmp_path / "state", overwrite=True)
    assert state.compute() == [8, 16, 24]
    with pytest.raises(mr.InputError, match="replaced since it was opened"):
        first.compute()


@on_ranks(2)
def test_damage_on_one_rank_raises_on_all(tmp_path):
    if mr.rank() == 0:
        shutil.copytree(VERSION_1 / "table", tmp_path / "copy")
        with open(tmp_path / "copy/part-00001.arrows", "r+b") as file:
            file.write(b"x")
    mr.from_sequence([]).compute()
    assert "part-00001.arrows fails its checksum" in refusal(tmp_path / "copy")
