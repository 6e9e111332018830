"""`partition_by=` writes `key=value` folders that mrgraph and its peers read back."""

import os
import resource
import uuid
from collections import Counter
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from outputs import AWKWARD, barrier, snapshot
from stealing import dawdle, eager_stealing

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sinks import flushing
from mrgraph.runtime.memory.budget import Budget
from mrgraph.runtime.operators import write_partitions

ODD_KEYS = [
    *AWKWARD,
    *(None, " a ", "a/b", "=", "k=v", "%", "%41", "A", "a", "a+b", ".", "..", "*?[", "007"),
    *("NULL", "null", "__hive_default_partition__"),
]
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_by_peers(folder, format):
    """Yields the rows as DuckDB, Polars and Arrow read them, sorted by `n`."""
    import duckdb
    import polars
    import pyarrow.dataset

    query = f"from read_{format}('{folder}/**/*.{format}', hive_partitioning = true)"
    tables = [
        duckdb.sql(query).to_arrow_table(),
        pyarrow.dataset.dataset(folder, format=format, partitioning="hive").to_table(),
    ]
    if format == "parquet":  # Polars takes no columns from the folders of CSV files.
        tables.append(polars.read_parquet(folder, hive_partitioning=True).to_arrow())
    return [table.sort_by("n").to_pylist() for table in tables]


def by_partition(table, *keys):
    """Returns each partition's values of `n`, in the Table's order."""
    found = {}
    for row in table.to_pylist():
        found.setdefault(repr([row[key] for key in keys]), []).append(row["n"])
    return found


@on_ranks(3)
def test_odd_keys_are_read_back_by_every_reader(tmp_path):
    rows = range(3 * len(ODD_KEYS))
    name = "é k%+*"
    data = pa.table({name: ODD_KEYS * 3, "n": rows, "day": [[1, None][n % 2] for n in rows]})
    with mr.Context(buffer=256):
        mr.from_table(data).to_parquet(tmp_path / "parquet", partition_by=[name, "day"])
        mr.from_table(data).to_csv(tmp_path / "csv", partition_by=[name, "day"])
    stored = mr.read_parquet(tmp_path / "parquet")
    assert stored.sort("n").compute() == data
    assert mr.read_csv(tmp_path / "csv").sort("n").compute().to_pylist() == data.to_pylist()
    assert stored.filter(mr.col(name) == "007").count().compute() == 3
    assert "folders that may have" in stored.filter(mr.col("day") == 1).explain()
    for format in ("parquet", "csv") if mr.rank() == 0 else ():
        for found in read_by_peers(tmp_path / format, format):
            assert found == data.to_pylist()


def test_folders_that_peers_write_are_read_back(tmp_path):
    import duckdb
    import polars
    import pyarrow.parquet as pq

    keys = [key for key in ODD_KEYS if "\0" not in (key or "")]
    data = pa.table({"n": range(len(keys)), "a é": keys})
    polars.from_arrow(data).write_parquet(tmp_path / "polars", partition_by="a é")
    pq.write_to_dataset(data, tmp_path / "arrow", ["a é"])
    for writer in "polars", "arrow":
        assert (
            mr.read_parquet(tmp_path / writer).sort("n").compute().to_pylist() == data.to_pylist()
        )
    # Only DuckDB tells this text from a null.
    data = pa.concat_tables([data, pa.table({"n": [len(keys)], "a é": [HIVE_NULL]})])
    for format, read in ("parquet", mr.read_parquet), ("csv", mr.read_csv):
        duckdb.sql(f"""copy data to '{tmp_path / format}' (format {format}, partition_by "a é")""")
        assert read(tmp_path / format).sort("n").compute() == data


@on_ranks(1, 3)
def test_rows_keep_their_order_in_large_and_small_partitions(tmp_path):
    """A key may be large on one rank and small on the next, or become large half way."""
    random = np.random.default_rng(0)
    hot = np.repeat([0, 1, 99, 99, 2, 0, 3, 99, 1, 4, 5, 6, 7, 0, 2], 800)
    keys = np.where(
        (hot == 99) | (random.random(len(hot)) < 0.3), random.integers(0, 40, 12000), hot
    )
    data = pa.table({"n": range(len(keys)), "k": keys, "partition": keys % 2, "source": keys})
    expected = by_partition(data, "k")
    with mr.Context(memory="512KB", buffer="8KB", block="4KB"):
        mr.from_table(data).to_parquet(tmp_path / "parquet", partition_by=["partition", "k"])
        mr.from_table(data).to_csv(tmp_path / "csv", partition_by="k", compression="gzip")
    assert by_partition(mr.read_parquet(tmp_path / "parquet").compute(), "k") == expected
    assert by_partition(mr.read_csv(tmp_path / "csv").compute(), "k") == expected
    writers = Counter(int(file.name[11:16]) for file in tmp_path.glob("csv/*/*.csv.gz"))
    assert writers.keys() == set(range(mr.size() + 1))  # Both ways of writing were used.


@on_ranks(3)
def test_work_that_ranks_share_is_written_in_order(tmp_path):
    pause = dawdle(0, 1200)
    bag = mr.from_sequence(range(1200)).map(lambda n: pause(n) or (n % 5, n))
    table = bag.to_table("k", "n")
    with eager_stealing(0), mr.Context(memory="64KB"):
        table.to_parquet(tmp_path / "out", partition_by="k")
    found = mr.read_parquet(tmp_path / "out").compute()["n"].to_pylist()
    assert found == sorted(range(1200), key=lambda n: n % 5)


@on_ranks(3)
def test_many_partitions_need_few_descriptors_and_few_files(tmp_path):
    data = pa.table({"k": np.arange(40_000) * 7 % 1000, "n": range(40_000)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 16, limits[1]))
    try:
        with mr.Context(memory="1MB"):
            mr.from_table(data).to_parquet(tmp_path / "out", partition_by="k")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(list(tmp_path.glob("out/*/*"))) < 1000 + mr.size()
    assert by_partition(mr.read_parquet(tmp_path / "out").compute(), "k") == by_partition(data, "k")


def test_the_files_of_large_partitions_share_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(write_partitions, "_MEMORY_PER_OPEN_FILE", 1 << 18)
    monkeypatch.setattr(write_partitions, "_MEMORY_PER_OPEN_COLUMN", 1)
    used = []
    monkeypatch.setattr(Budget, "enforce", lambda self, _: used.append(self.reserved / self.limit))
    rows = np.arange(400_000)
    data = pa.table({"k": rows % 50} | dict.fromkeys("abcd", rows))
    with mr.Context(memory="16MB", buffer="256KB"):
        mr.from_table(data).to_parquet(tmp_path / "out", partition_by="k")
    assert len(list(tmp_path.glob("out/*/part-00000-00001.parquet"))) == 50  # None was sorted.
    assert max(used) < 1
    assert mr.read_parquet(tmp_path / "out").sort("a").compute() == data


def test_a_wide_table_has_fewer_open_files():
    assert write_partitions._max_open_files(256 << 20, 10) > 8
    assert write_partitions._max_open_files(256 << 20, 500) < 8


def test_many_files_that_replace_an_output_are_flushed_together(tmp_path, monkeypatch):
    flush_all = mock.Mock(wraps=flushing._flush_file_system)
    monkeypatch.setattr(flushing, "_flush_file_system", flush_all)
    monkeypatch.setattr(flushing, "_MAX_SEPARATE_FLUSHES", 3)
    monkeypatch.setattr(os, "fsync", flush_one := mock.Mock())
    table = mr.from_table({"k": list("abcdefgh"), "text": list("abcdefgh")})
    table.to_csv(tmp_path / "csv", partition_by="k")
    assert (flush_one.call_count, flush_all.call_count) == (0, 0)
    table.to_csv(tmp_path / "csv", partition_by="k", overwrite=True)
    assert (flush_one.call_count, flush_all.call_count) == (3, 1)
    for _ in range(2):
        table.to_bag().to_files(tmp_path / "files", overwrite=True)
    assert flush_all.call_count == 2


def test_uuids_name_folders_as_they_do_in_duckdb(tmp_path):
    import duckdb

    ids = [uuid.UUID(int=2**127 + 5).bytes, None, b"plain text bytes"]
    data = pa.table({"n": range(3), "k": pa.array(ids, pa.uuid())})
    mr.from_table(data).to_parquet(tmp_path / "ours", partition_by="k")
    duckdb.sql(f"copy data to '{tmp_path}/theirs' (format parquet, partition_by k)")
    assert sorted(os.listdir(tmp_path / "ours")) == sorted(os.listdir(tmp_path / "theirs"))
    assert mr.read_parquet(tmp_path / "ours").sort("n").compute() == data
    assert mr.read_parquet(tmp_path / "theirs", types={"k": pa.uuid()}).sort("n").compute() == data


def test_keys_keep_their_types_and_places(tmp_path):
    floats = [0.0, -0.0, float("nan"), -float("nan"), float("-inf"), 1e300, 1.0, None]
    data = pa.table({"_f": floats, "n": range(8), "a/=%41?": ["1", "01"] * 4, "m": range(8)})
    mr.from_table(data).to_parquet(tmp_path / "out", partition_by=["a/=%41?", "_f"])
    assert repr(mr.read_parquet(tmp_path / "out").sort("n").compute()) == repr(data)
    inner = mr.read_parquet(tmp_path / "out/a%2F%3D%2541%3F=1")
    assert inner.schema == pa.schema({"_f": pa.float64(), "n": pa.int64(), "m": pa.int64()})
    chosen = mr.read_parquet(tmp_path / "out", columns=["n", "_f"], types={"_f": str})
    assert chosen.sort("n").take(2).to_pydict() == {"n": [0, 1], "_f": ["0.0", "-0.0"]}

    # The type that one output records must not change the values of another.
    mr.from_table({"k": [7], "n": [0]}).to_parquet(tmp_path / "two/a", partition_by="k")
    mr.from_table({"k": ["007"], "n": [1]}).to_parquet(tmp_path / "two/b", partition_by="k")
    assert mr.read_parquet(tmp_path / "two").compute()["k"].to_pylist() == ["7", "007"]


def test_nulls_in_the_only_column_of_a_csv_file_are_kept(tmp_path):
    data = pa.table({"text": [None, "", "a", None], "k": [1, 1, 1, 2]})
    mr.from_table(data).to_csv(tmp_path / "out", partition_by="k")
    assert mr.read_csv(tmp_path / "out").compute() == data


@on_ranks(2)
def test_empty_tables_and_columns_that_are_known_only_in_the_run(tmp_path):
    data = pa.table({"k": pa.array([3, 4, 5], pa.int8()), "n": [0, 1, 2]})
    table, out = mr.from_table(data), tmp_path / "out"
    table.filter(mr.col("n") < 0).to_parquet(out, partition_by="k")
    assert mr.read_parquet(out).compute() == data.slice(0, 0)
    unknown = table.filter(mr.col("n") == 2).map_batches(lambda batch: batch)
    unknown.to_parquet(out, partition_by="k", overwrite=True)
    assert mr.read_parquet(out).compute() == data.slice(2)
    with pytest.raises(mr.TaskError, match="there is no column 'x'"):
        unknown.to_parquet(out, partition_by="x", overwrite=True)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"k": [[1]]}, {}, "column 'k' is list"),
        ({"k": ["x" * 254]}, {}, "column 'k' has the value 'xxx.* 256 bytes"),
        ({"k": [HIVE_NULL]}, {}, "column 'k' has the text '__HIVE"),
        ({"k": [b"\xff"]}, {}, "column 'k' has a value of type binary"),
        ({"k": pa.array([4_000_000], pa.date32())}, {}, "column 'k' has a value of type date32"),
        ({"k": [1]}, {"partition_by": ["k", "n"]}, r"all the columns, \['k', 'n'\]"),
        ({"k": [1]}, {"partition_by": ["k", "k"]}, "each named once"),
        ({"": [1]}, {"partition_by": ""}, "column '' has no name"),
        ({"j": [1]}, {}, "there is no column 'k'"),
        ({"k": [1]}, {"single_file": True}, "cannot go with single_file"),
    ],
)
def test_keys_that_cannot_name_folders_are_refused(tmp_path, columns, options, message):
    table = mr.from_table({**columns, "n": [0]})
    for write in table.to_parquet, table.to_csv:
        with pytest.raises((mr.TaskError, TypeError, ValueError, KeyError), match=message):
            write(tmp_path / "out", **{"partition_by": "k", **options})
    assert not os.listdir(tmp_path)


def test_a_file_system_that_ignores_case_merges_no_keys(tmp_path):
    def mkdir(path, mode=0o777, create=os.mkdir):
        parent, name = os.path.split(path)
        if name.lower() in map(str.lower, os.listdir(parent)):
            raise FileExistsError(path)
        create(path, mode)

    table = mr.from_table({"k": ["a", "A"], "n": [0, 1]})
    with mock.patch("os.mkdir", mkdir), pytest.raises(mr.TaskError, match="'k=A' and 'k=a'"):
        table.to_parquet(tmp_path / "out", partition_by="k")
    assert not os.listdir(tmp_path)


@on_ranks(3)
def test_overwriting_replaces_only_a_partitioned_output(tmp_path):
    out, table = tmp_path / "out", mr.from_table({"k": ["a", "b", "c"] * 50, "n": range(150)})
    table.to_csv(out, partition_by="k", compression="zstd")
    mr.read_csv(out).filter(mr.col("k") != "a").to_parquet(out, partition_by="k", overwrite=True)
    assert sorted(os.listdir(out)) == ["k=b", "k=c"]

    before = snapshot(tmp_path)
    bad = table.assign(k=mr.where(mr.col("n") == 149, "z" * 300, mr.col("k")))
    with mr.Context(memory="4KB"), pytest.raises(mr.TaskError, match="column 'k'"):
        bad.to_parquet(out, partition_by="k", overwrite=True)
    assert snapshot(tmp_path) == before

    # A folder that another write made as an output of its own is foreign too.
    for foreign in "k=b/notes.txt", "k=b/part-00000.parquet", "notes":
        if mr.rank() == 0:
            (out / foreign).touch()
        barrier()
        with pytest.raises(FileExistsError, match=foreign):
            table.to_parquet(out, partition_by="k", overwrite=True)
        if mr.rank() == 0:
            (out / foreign).unlink()
    plan = table.to_parquet(out, partition_by="k", overwrite=True, compute=False).explain()
    assert "large partitions by k" in plan
    assert "sort by partition" in plan
