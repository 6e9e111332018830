"""The outputs in `formats` keep their meaning. The constants here are what they were made from."""

import datetime
import os
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import mrgraph as mr

FORMATS = Path(__file__).resolve().parent / "formats"
FILES = [("a.txt", "first\n"), ("more/b c.bin", b"\x00\x01")]
# The names of the folders alone would give no key its type or its place.
PARTITIONED = pa.table(
    {
        "code": ["1", "2"],
        "n": [0, 1],
        "time": pa.array([datetime.datetime(2024, 1, 2, 3), None], pa.timestamp("s", "UTC")),
        "price": pa.array([Decimal("1.50"), Decimal("0.00")], pa.decimal128(5, 2)),
        "level": pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True),
        "x": [0.5, 1.5],
    }
)


def test_version_1_of_the_list_of_files_tells_own_files_from_others(tmp_path):
    out = shutil.copytree(FORMATS / "files-1", tmp_path / "out")
    assert (out / ".mrgraph-files").read_bytes().startswith(b"mrgraph files 1\n")
    assert all((out / name).is_file() for name, _ in FILES)
    new = mr.from_sequence([("new", "")])
    (out / "more/added").touch()
    with pytest.raises(FileExistsError, match="more/added"):
        new.to_files(out, overwrite=True)
    (out / "more/added").unlink()
    new.to_files(out, overwrite=True)
    assert sorted(os.listdir(out)) == [".mrgraph-files", "new"]


def test_version_1_of_the_partition_keys_gives_types_and_places(tmp_path):
    out = shutil.copytree(FORMATS / "partition-keys-1", tmp_path / "out")
    assert b"mrgraph.partition_keys.1" in next(out.rglob("*.parquet")).read_bytes()
    assert mr.read_parquet(out).compute() == PARTITIONED
    mr.from_table(PARTITIONED).to_parquet(out, overwrite=True)
