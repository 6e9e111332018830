"""What each writer puts in its files, and what it refuses to replace."""

import dataclasses
import json
import math
import os
import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from outputs import AWKWARD, snapshot, written

import mrgraph as mr
from mrgraph.runtime.io.sinks.part_file import part_name


def awkward_floats():
    draw = random.Random(1)
    floats = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(500)]
    floats += [draw.uniform(-1, 1) * 10 ** draw.randint(-6, 18) for _ in range(500)]
    return [*floats, 0.0, -0.0, 1.0, 1e-4, 1e15, 1e16, 2.0**53 + 2, math.inf, -math.inf, -math.nan]


@pytest.mark.parametrize(
    "records",
    [awkward_floats(), [0, -(2**63), 2**63 - 1], [2**70, None, True, b"x"], [("a", 1), ("b", 2.5)]],
    ids=["floats", "integers", "objects", "pairs"],
)
def test_text_is_what_str_gives(tmp_path, records):
    mr.from_sequence(records).persist().to_text(tmp_path / "out")
    assert written(tmp_path / "out") == "".join(f"{record}\n" for record in records)


@pytest.mark.parametrize(
    ("record", "reason"), [("a\nb", "line end"), ("a\r", "line end"), ("\udc80", "surrogates")]
)
def test_text_refuses_what_would_not_read_back(tmp_path, record, reason):
    with pytest.raises(mr.TaskError, match=reason):
        mr.from_sequence(["fine", record]).to_text(tmp_path / "out")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("records", [AWKWARD, awkward_floats(), [(t, len(t)) for t in AWKWARD]])
def test_native_json_is_what_python_writes(tmp_path, records):
    mr.from_sequence(records).persist().to_json(tmp_path / "out")
    lines = (json.dumps(r, ensure_ascii=False, separators=(",", ":")) + "\n" for r in records)
    assert written(tmp_path / "out") == "".join(lines)


def test_json_of_rows_arrays_and_dataclasses(tmp_path):
    point = dataclasses.make_dataclass("Point", ["x"])
    rows = mr.from_table({"k": ["a"], "v": [1]}).to_bag()
    others = mr.from_sequence([np.arange(2), point(np.float32(0.5))])
    mr.concat([rows, others]).to_json(tmp_path / "out")
    assert mr.read_json(tmp_path / "out").compute() == [{"k": "a", "v": 1}, [0, 1], {"x": 0.5}]
    with pytest.raises(mr.TaskError, match="JSON cannot represent"):
        mr.from_sequence([{1}]).to_json(tmp_path / "sets")


def test_csv_quotes_only_where_needed_and_keeps_floats_floats(tmp_path):
    table = mr.from_table({"t": ["a", "", None, 'b"', "c,d"], "x": [1.0, 2.0, None, 3.0, 4.0]})
    table.to_csv(tmp_path / "out")
    assert written(tmp_path / "out") == 't,x\na,1.0\n"",2.0\n,""\n"b""",3.0\n"c,d",4.0\n'


def test_mistakes_raise_when_the_graph_is_built(tmp_path):
    table, out = mr.from_table({"a,b": [1], "v": np.ones((1, 2))}), tmp_path / "out"
    with pytest.raises(TypeError, match=r"column 'v'.*CSV cannot hold"):
        table.to_csv(out, compute=False)
    with pytest.raises(ValueError, match="'a,b'"):
        table.select("a,b").to_csv(out, quote=False, compute=False)
    for delimiter in "", "ab", "é", '"', ".", "1", None:
        with pytest.raises(ValueError, match="delimiter"):
            table.to_csv(out, delimiter=delimiter, compute=False)
    with pytest.raises(TypeError, match="to_parquet"):
        mr.from_table({"i": pa.nulls(1, pa.month_day_nano_interval())}).to_parquet(out)
    with pytest.raises(TypeError, match="overwrite must be True or False"):
        table.to_parquet(out, overwrite="no")
    for path in "", "scheme://place":
        with pytest.raises(ValueError, match="path of a folder"):
            table.to_parquet(path)


def test_parquet_row_groups_fit_the_budget(tmp_path):
    with mr.Context(memory="1MB"):
        mr.from_table({"n": np.arange(200_000)}).to_parquet(tmp_path / "out")
    file = pq.ParquetFile(tmp_path / "out/part-00000.parquet")
    assert file.num_row_groups > 5
    assert file.read()["n"].to_pylist() == list(range(200_000))


def test_parts_sort_in_rank_order():
    names = [part_name([rank], 100_001, ".txt") for rank in (0, 9, 10, 99_999, 100_000)]
    assert names == sorted(names)


def test_overwriting_through_a_link_keeps_the_link_and_the_mode(tmp_path):
    (tmp_path / "real").mkdir(0o700)
    (tmp_path / "link").symlink_to("real")
    mr.from_sequence([1]).to_text(tmp_path / "link", overwrite=True)
    assert (tmp_path / "link").is_symlink()
    assert written(tmp_path / "real") == "1\n"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o700


def test_paths_that_are_not_output_folders_are_not_overwritten(tmp_path, monkeypatch):
    for folder in "work", "home", "project/src", "scripts":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "scripts/job.py").touch()
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    before = snapshot(tmp_path)
    reasons = {".": "working", "..": "working", "../home": "home", "../file": "is a file"}
    for path, reason in (reasons | {"../project": "'src'", "../scripts": "'job.py'"}).items():
        with pytest.raises(FileExistsError, match=reason):
            mr.from_sequence([1]).to_text(path, overwrite=True)
    with pytest.raises(NotADirectoryError):
        mr.from_sequence([1]).to_text("../file/out")
    assert snapshot(tmp_path) == before


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.docx").write_text("years of work")
    with pytest.raises(FileExistsError, match=r"contains 'thesis\.docx'"):
        mr.from_sequence([1]).to_text(tmp_path, overwrite=True)
    assert os.listdir(tmp_path) == ["thesis.docx"]


def test_row_groups_have_the_size_that_is_asked_for(tmp_path):
    table = mr.from_table({"x": list(range(25))})
    table.to_parquet(tmp_path / "out", row_group_size=10)
    file = pq.ParquetFile(next((tmp_path / "out").iterdir()))
    assert [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)] == [10, 10, 5]
    assert file.read().equals(table.compute())
    with pytest.raises(ValueError, match="row_group_size must be 1 or more"):
        table.to_parquet(tmp_path / "other", row_group_size=0)
