"""Folders named `key=value` give columns."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from outputs import barrier
from scanning import parquet, scanned, write

import mrgraph as mr
from harness import on_ranks


def write_folders(root, *folders, **columns):
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True, exist_ok=True)
        parquet(root / folder, "part.parquet", {"n": [number], **columns})
    return root


@on_ranks(1, 3)
def test_a_partitioned_table_reads_back(tmp_path):
    data = pa.table(
        {
            "n": range(12),
            "city": ["São Paulo", "a/b=c%20", "", None] * 3,
            "_day": [datetime.date(2024, 1, 31), datetime.date(999, 2, 1), None] * 4,
            "size": [-1, 10] * 6,
        }
    )
    if mr.rank() == 0:
        pq.write_to_dataset(data, tmp_path / "t", ["city", "_day", "size"])
    barrier()
    table = mr.read_parquet(tmp_path / "t")
    assert table.sort("n").compute() == data
    city, n, size = mr.col("city"), mr.col("n"), mr.col("size")
    for condition in city.is_null(), ~(city == ""), (size > 2) | (n == 0), size < n, size == 7:
        assert table.filter(condition).sort("n").compute() == (
            mr.from_table(data).filter(condition).compute()
        )
    sizes = table.combine("size", rows=mr.count()).sort("size").compute()
    assert sizes.to_pydict() == {"size": [-1, 10], "rows": [6, 6]}


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "10", "__HIVE_DEFAULT_PARTITION__"], [1, 10, None]),
        (["01", "10"], None),
        (["1", "x"], None),
        (["1", "9" * 19], None),
        (["1", "1e-05", "2.5"], [1.0, 1e-05, 2.5]),
        (["1.10", "1.2"], None),
        (["1", "1.0"], None),
        (["1e5", "2e5"], None),
        (["false", "true"], [False, True]),
        (["True", "true"], None),
        (["2024-02-29", "2024-02-30"], None),
        (["a+b", "c%3A00"], ["a+b", "c:00"]),
    ],
)
def test_a_keys_type_fits_all_its_folders(tmp_path, texts, values):
    table = mr.read_parquet(write_folders(tmp_path, *(f"k={text}" for text in texts)))
    assert repr([k for _, k in sorted(scanned(table, 2))]) == repr(values or texts)


def test_only_folders_below_the_path_give_columns(tmp_path, monkeypatch):
    root = write_folders(tmp_path / "[a]/run=5/t", "y=1/m=1", "y=1/m=2", "y=2/m=1")
    monkeypatch.chdir(root)
    for paths, names in [
        (".", "n y m"),
        ("**/*.parquet", "n y m"),
        ("y=*/m=1/part.parquet", "n y m"),
        ("y=1", "n m"),
        ("y=1/*/*", "n m"),
        ("y=1/m=1/part.parquet", "n"),
        (["y=1", "y=2"], "n y m"),
        (["y=1/m=1/part.parquet", "y=1/m=2/part.parquet"], "n m"),
        (["y=1/m=1", write_folders(tmp_path, "other") / "other"], "n"),
    ]:
        assert mr.read_parquet(paths).columns == names.split(), paths
    assert scanned(mr.read_parquet(".", columns=["m", "n"])) == [(1, 0), (2, 1), (1, 2)]
    assert scanned(mr.read_parquet(".", columns=["y"], types={"y": str})) == [(y,) for y in "112"]


def test_a_stored_column_wins_and_a_missing_folder_gives_null(tmp_path):
    table = mr.read_parquet(write_folders(tmp_path, "a", "k=1/j=2", k=["stored"]))
    assert scanned(table) == [(0, "stored", None), (1, "stored", 2)]
    assert table.filter(mr.col("k") == "stored").count().compute() == 2


def test_a_filter_opens_no_file_in_other_folders(tmp_path):
    write_folders(tmp_path, "y=1", "y=2")
    write(tmp_path, "y=3/part.parquet", "not Parquet")
    table = mr.read_parquet(tmp_path).filter((mr.col("y") < 3) & (mr.col("n") > 0))
    assert table.compute().to_pylist() == [{"n": 1, "y": 2}]
    assert mr.last_run().counts["row_groups_read"] == 1


def test_folders_that_do_not_fit_are_refused(tmp_path):
    table = mr.read_parquet(write_folders(tmp_path, "k=7"))
    write_folders(tmp_path, "k=007")
    with pytest.raises(mr.InputError, match="k=007: the key 'k' is read as int64"):
        table.compute()
    with pytest.raises(mr.InputError, match="two values for the key 'k'"):
        mr.read_parquet(write_folders(tmp_path, "k=7/k=8"))


def test_csv_files_get_their_folders_columns_at_any_split_point(tmp_path):
    texts = {"y=1/c=007": 'n,t\n1,"a\nb"\n2,c\n', "y=2/c=x": "n,t\n", "y=3/c=x": "t,n\nd,3\n"}
    for folder, text in texts.items():
        write(tmp_path, f"{folder}/part.csv", text)
    table = mr.read_csv(tmp_path, types={"y": "int8"}, include_position=True)
    assert table.schema.field("y").type == pa.int8()
    rows = [(1, "a\nb", 1, "007", 0), (2, "c", 1, "007", 1), (3, "d", 3, "x", 0)]
    for way in (1, 1 << 20), (2, 3), (5, 1), (40, 1 << 20):
        assert scanned(table, *way) == rows
        assert scanned(table, *way, keep=("c",)) == [row[3:4] for row in rows]
    write(tmp_path, "y=4/c=x/part.csv", "other\n1\n")
    assert table.filter(mr.col("y") == 3).select("n").compute().to_pydict() == {"n": [3]}
    assert table.filter(mr.col("y") > 4).count().compute() == 0
