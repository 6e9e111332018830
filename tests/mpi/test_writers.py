"""Tests writing files from several ranks. A write either completes or changes nothing."""

import datetime
import decimal
import math
import os
import resource

import pyarrow as pa
import pytest
from outputs import AWKWARD, snapshot, written

import mrgraph as mr
from harness import on_ranks

WRITERS = {
    "text": lambda bag, path, **options: bag.to_text(path, **options),
    "json": lambda bag, path, **options: bag.to_json(path, **options),
    "csv": lambda bag, path, **options: as_table(bag).to_csv(path, **options),
    "parquet": lambda bag, path, **options: as_table(bag).to_parquet(path, **options),
    "checkpoint": lambda bag, path, **options: bag.checkpoint(path, **options),
}


def as_table(bag):
    return bag.to_table(schema={"n": int})


@on_ranks(1, 2, 3, 5)
def test_text_reads_back_in_order(tmp_path):
    lines = ["\ufeffa", "", "\ufeff", "b\rc", " é日 ", "\x0c\u2028", ""]
    for number, records in enumerate([lines, lines[:2], [], [f"{n}" for n in range(9000)]]):
        assert mr.from_sequence(records).to_text(tmp_path / f"a/b/{number}") is None
        assert mr.read_text(tmp_path / f"a/b/{number}").compute() == records


@on_ranks(1, 3)
def test_json_reads_back(tmp_path):
    records = [{"a": [1, None, True], "b": {"c": 2**70}}, *AWKWARD, "\udc80", "\u2028", None, 1.0]
    mr.from_sequence(records).to_json(tmp_path / "out")
    assert mr.read_json(tmp_path / "out").compute() == records


def every_flat_type():
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 678)
    samples = {
        pa.string(): AWKWARD,
        pa.large_string(): AWKWARD[::-1],
        pa.int8(): [-128, 127],
        pa.int16(): [-1],
        pa.int32(): [2**31 - 1],
        pa.int64(): [-(2**63)],
        pa.uint8(): [255],
        pa.uint16(): [65535],
        pa.uint32(): [2**32 - 1],
        pa.uint64(): [2**64 - 1],
        pa.float32(): [0.1, 3e38, 1e-40, 123456792.0],
        pa.float64(): [0.1, 1.0, math.inf, 5e-324],
        pa.bool_(): [True, False],
        pa.date32(): [moment.date()],
        pa.timestamp("us"): [moment],
        pa.timestamp("us", "UTC"): [moment],
        pa.time64("us"): [moment.time()],
        pa.decimal128(12, 2): [decimal.Decimal("-1.50")],
        pa.binary(): [b"x,y"],
        pa.null(): [None],
    }
    return pa.table(
        {
            f'c{number},"': pa.array([None, *([*values, None] * 20)[:20]], type)
            for number, (type, values) in enumerate(samples.items())
        }
    )


@on_ranks(1, 3)
@pytest.mark.parametrize("delimiter", [",", "\t", ":", " "])
def test_csv_reads_back(tmp_path, delimiter):
    whole = every_flat_type()
    for number, table in enumerate([whole, whole.select([0]), whole.slice(0, 0)]):
        out = tmp_path / str(number)
        mr.from_table(table).to_csv(out, delimiter=delimiter)
        options = {"types": table.schema, "nulls": "", "keep_empty_rows": True}
        assert mr.read_csv(out, delimiter=delimiter, **options).compute() == table


@on_ranks(1, 2)
def test_csv_without_quotes(tmp_path):
    def write(words, name):
        counts = mr.from_sequence([(word, 1) for word in words]).to_table("word", "count")
        counts.to_csv(tmp_path / name, delimiter="\t", header=False, quote=False)

    write(['"a', "b,c", '5"'], "out")
    assert written(tmp_path / "out") == '"a\t1\nb,c\t1\n5"\t1\n'
    for word in "a\tb", "a\n", "\r":
        with pytest.raises(
            mr.TaskError, match=r"column 'word' contains the delimiter.*quote=False"
        ):
            write(["fine", word], "refused")


@on_ranks(1, 3)
def test_parquet_reads_back(tmp_path):
    whole = every_flat_type()
    whole = whole.append_column("v", pa.array([[1.0, 2.0]] * 21, pa.list_(pa.float64(), 2)))
    for rows in 21, 1, 0:
        mr.from_table(whole.slice(0, rows)).to_parquet(tmp_path / str(rows))
        assert mr.read_parquet(tmp_path / str(rows)).compute() == whole.slice(0, rows)
    assert os.listdir(tmp_path / "0") == ["part-00000.parquet"]


@on_ranks(2)
def test_empty_result_of_unknown_types_keeps_its_names(tmp_path):
    table = mr.from_sequence([]).to_table("a", "b")
    mr.compute(
        table.to_csv(tmp_path / "c", compute=False), table.to_parquet(tmp_path / "p", compute=False)
    )
    assert written(tmp_path / "c") == "a,b\n"
    assert mr.read_parquet(tmp_path / "p").columns == ["a", "b"]


@on_ranks(1, 2)
def test_lazy_writers_share_a_run(tmp_path):
    seen = []
    bag = mr.from_sequence(range(6)).map(lambda n: seen.append(n) or n)
    writes = bag.to_text(tmp_path / "t", compute=False), bag.to_json(tmp_path / "j", compute=False)
    assert not snapshot(tmp_path)
    assert mr.compute(*writes, bag) == (None, None, list(range(6)))
    assert len(seen) == 6 // mr.size()
    assert written(tmp_path / "t") == written(tmp_path / "j") == "0\n1\n2\n3\n4\n5\n"
    assert "to_text t" in writes[0].explain()


@on_ranks(1, 2)
def test_two_writers_to_one_path_are_refused(tmp_path):
    bag = mr.from_sequence([1])
    if mr.rank() == 0:
        (tmp_path / "link").symlink_to(tmp_path)
    for other in "out", "out/", "out/inner", "link/out":
        writes = [bag.to_text(f"{tmp_path}/{name}", compute=False) for name in ("out", other)]
        with pytest.raises(ValueError, match="folder of its own"):
            mr.compute(*writes)
    assert os.listdir(tmp_path) == ["link"]


@on_ranks(1, 3)
@pytest.mark.parametrize("writer", WRITERS)
def test_existing_output_survives_refused_and_failed_writes(tmp_path, writer):
    write, out, seen = WRITERS[writer], tmp_path / "out", []
    write(mr.from_sequence(range(9)), out)
    before = snapshot(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(mr.from_sequence(range(9)).map(seen.append), out)
    assert not seen
    for bad in 0, 15_000, 29_999:
        failing = mr.from_sequence(range(-bad, 30_000 - bad)).map(lambda n: 1 // n)
        for path in out, tmp_path / "new":
            with pytest.raises(mr.TaskError, match="ZeroDivisionError"):
                write(failing, path, overwrite=True)
    assert snapshot(tmp_path) == before


@on_ranks(1, 3)
@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_size_limit_on_one_rank_leaves_the_old_output_intact(tmp_path, writer):
    write, out = WRITERS[writer], tmp_path / "out"
    write(mr.from_sequence(range(9)), out)
    before = snapshot(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if mr.rank() == mr.size() - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, limits[1]))
    try:
        with pytest.raises(mr.TaskError, match=f"cannot write {out}: File too large"):
            write(mr.from_sequence(range(90_000)), out, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot(tmp_path) == before


@on_ranks(1, 2)
def test_a_failed_commit_rolls_back_earlier_commits(tmp_path):
    mr.from_sequence(["old"]).to_text(tmp_path / "a")
    before = snapshot(tmp_path)
    bag = mr.from_sequence(["new"]).map(lambda text: (tmp_path / "c").mkdir() or text)
    writes = [bag.to_text(tmp_path / n, overwrite=n == "a", compute=False) for n in "abc"]
    with pytest.raises(mr.TaskError, match="The output exists"):
        mr.compute(*writes)
    assert snapshot(tmp_path) == before | {tmp_path / "c": False}


@on_ranks(1, 3)
def test_overwriting_the_input(tmp_path):
    out = tmp_path / "out"
    mr.from_sequence(range(5000)).to_text(out)
    mr.read_text(out).filter(lambda n: n == "7").to_text(out, overwrite=True)
    assert list(filter(None, snapshot(tmp_path).values())) == [b"7\n"]
    assert os.listdir(tmp_path) == ["out"]


@on_ranks(2)
def test_a_part_that_rank_0_cannot_see_fails_the_write(tmp_path):
    def records():
        yield from range(50_000)
        for part in tmp_path.glob(".*/part-00001.txt"):
            part.unlink(missing_ok=True)

    with pytest.raises(mr.TaskError, match="file system that all ranks share"):
        mr.from_local(records()).to_text(tmp_path / "out")
