import dataclasses
import datetime
import decimal
import json
import math
import os
import random
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrgraph as mr
from harness import IS_OPEN_MPI, on_ranks, run_script, start, stop
from mrgraph.runtime.operators.write import part_name

AWKWARD = [
    "\ufeffbom",
    "",
    " ",
    "a,b",
    'say "x"',
    '"',
    "x\ny",
    "x\r\ny",
    "\r",
    "NA",
    "é日",
    "\\",
    "\0\x1f",
]
WRITERS = {
    "text": lambda bag, path, **options: bag.to_text(path, **options),
    "json": lambda bag, path, **options: bag.to_json(path, **options),
    "csv": lambda bag, path, **options: as_table(bag).to_csv(path, **options),
    "parquet": lambda bag, path, **options: as_table(bag).to_parquet(path, **options),
    "checkpoint": lambda bag, path, **options: bag.checkpoint(path, **options),
}


def as_table(bag):
    return bag.to_table(schema={"n": int})


def barrier():
    mr.from_sequence([]).compute()


def written(folder):
    return b"".join(part.read_bytes() for part in sorted(Path(folder).iterdir())).decode()


def snapshot(folder):
    """Everything under a folder, hidden or not, while no rank is at work on it."""
    barrier()
    found = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    barrier()
    return found


def awkward_floats():
    draw = random.Random(1)
    floats = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(500)]
    floats += [draw.uniform(-1, 1) * 10 ** draw.randint(-6, 18) for _ in range(500)]
    return [*floats, 0.0, -0.0, 1.0, 1e-4, 1e15, 1e16, 2.0**53 + 2, math.inf, -math.inf, -math.nan]


@on_ranks(1, 2, 3, 5)
def test_text_reads_back_in_order(tmp_path):
    lines = ["\ufeffa", "", "\ufeff", "b\rc", " é日 ", "\x0c\u2028", ""]
    for number, records in enumerate([lines, lines[:2], [], [f"{n}" for n in range(9000)]]):
        assert mr.from_sequence(records).to_text(tmp_path / f"a/b/{number}") is None
        assert mr.read_text(tmp_path / f"a/b/{number}").compute() == records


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


@on_ranks(1, 3)
def test_json_reads_back(tmp_path):
    records = [{"a": [1, None, True], "b": {"c": 2**70}}, *AWKWARD, "\udc80", "\u2028", None, 1.0]
    mr.from_sequence(records).to_json(tmp_path / "out")
    assert mr.read_json(tmp_path / "out").compute() == records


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
    with pytest.raises(mr.TaskError, match="JSON has no form for"):
        mr.from_sequence([{1}]).to_json(tmp_path / "sets")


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


def test_csv_quotes_only_where_needed_and_keeps_floats_floats(tmp_path):
    table = mr.from_table({"t": ["a", "", None, 'b"', "c,d"], "x": [1.0, 2.0, None, 3.0, 4.0]})
    table.to_csv(tmp_path / "out")
    assert written(tmp_path / "out") == 't,x\na,1.0\n"",2.0\n,\n"b""",3.0\n"c,d",4.0\n'


@on_ranks(1, 2)
def test_csv_without_quotes(tmp_path):
    def write(words, name):
        counts = mr.from_sequence([(word, 1) for word in words]).to_table("word", "count")
        counts.to_csv(tmp_path / name, delimiter="\t", header=False, quote=False)

    write(['"a', "b,c", '5"'], "out")
    assert written(tmp_path / "out") == '"a\t1\nb,c\t1\n5"\t1\n'
    for word in "a\tb", "a\n", "\r":
        with pytest.raises(mr.TaskError, match=r"column 'word' has the delimiter.*quote=False"):
            write(["fine", word], "refused")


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
    with pytest.raises(TypeError, match="overwrite is True or False"):
        table.to_parquet(out, overwrite="no")
    for path in "", "scheme://place":
        with pytest.raises(ValueError, match="path of a folder"):
            table.to_parquet(path)


@on_ranks(1, 3)
def test_parquet_reads_back(tmp_path):
    whole = every_flat_type()
    whole = whole.append_column("v", pa.array([[1.0, 2.0]] * 21, pa.list_(pa.float64(), 2)))
    for rows in 21, 1, 0:
        mr.from_table(whole.slice(0, rows)).to_parquet(tmp_path / str(rows))
        assert mr.read_parquet(tmp_path / str(rows)).compute() == whole.slice(0, rows)
    assert os.listdir(tmp_path / "0") == ["part-00000.parquet"]


def test_parquet_row_groups_fit_the_budget(tmp_path):
    with mr.Context(memory="1MB"):
        mr.from_table({"n": np.arange(200_000)}).to_parquet(tmp_path / "out")
    file = pq.ParquetFile(tmp_path / "out/part-00000.parquet")
    assert file.num_row_groups > 5
    assert file.read()["n"].to_pylist() == list(range(200_000))


@on_ranks(2)
def test_empty_result_of_unknown_types_keeps_its_names(tmp_path):
    table = mr.from_sequence([]).to_table("a", "b")
    mr.compute(
        table.to_csv(tmp_path / "c", compute=False), table.to_parquet(tmp_path / "p", compute=False)
    )
    assert written(tmp_path / "c") == "a,b\n"
    assert mr.read_parquet(tmp_path / "p").columns == ["a", "b"]


def test_parts_sort_in_rank_order():
    names = [part_name(rank, 100_001, ".txt") for rank in (0, 9, 10, 99_999, 100_000)]
    assert names == sorted(names)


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
def test_earlier_data_outlives_refusals_and_failures(tmp_path, writer):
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
def test_no_room_on_one_rank(tmp_path, writer):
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
def test_a_failed_commit_takes_back_the_ones_before_it(tmp_path):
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


def test_overwriting_through_a_link_keeps_the_link_and_the_mode(tmp_path):
    (tmp_path / "real").mkdir(0o700)
    (tmp_path / "link").symlink_to("real")
    mr.from_sequence([1]).to_text(tmp_path / "link", overwrite=True)
    assert (tmp_path / "link").is_symlink()
    assert written(tmp_path / "real") == "1\n"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o700


def test_what_is_no_output_is_not_overwritten(tmp_path, monkeypatch):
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


@on_ranks(2)
def test_a_part_that_rank_0_cannot_see_fails_the_write(tmp_path):
    def records():
        yield from range(50_000)
        for part in tmp_path.glob(".*/part-00001.txt"):
            part.unlink(missing_ok=True)

    with pytest.raises(mr.TaskError, match="file system that all ranks share"):
        mr.from_local(records()).to_text(tmp_path / "out")


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_nothing_staged(tmp_path, ranks, number):
    out = tmp_path / "out"
    mr.from_sequence(["old"]).to_text(out)
    before = snapshot(tmp_path)
    job = f"""
import signal, time, mrgraph as mr
signal.signal(signal.SIGINT, signal.default_int_handler)
mr.from_local(range(10**6)).map(lambda n: time.sleep(0.001)).to_text({str(out)!r}, overwrite=True)
"""
    process = start(["-c", job], ranks, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        while len(list(tmp_path.glob(".*/part-*"))) < (ranks or 1):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        message = process.communicate(timeout=60)[1]
    finally:
        stop(process)
    assert process.returncode
    if not (ranks and IS_OPEN_MPI):  # Its launcher passes on no output once it has had a signal.
        assert ("SIGTERM" if number == signal.SIGTERM else "nterrupt") in message
    assert snapshot(tmp_path) == before


def test_writing_does_not_import_pandas(tmp_path):
    run_script(
        """
        import sys, mrgraph as mr
        bag = mr.from_sequence([("a", 1)])
        table = bag.to_table("word", "count")
        bag.to_text("t"), bag.to_json("j"), table.to_csv("c"), table.to_parquet("p")
        assert bag.checkpoint("k").compute() == [("a", 1)]
        assert not {"pandas", "pyarrow.compute"} & set(sys.modules)
        """,
        cwd=tmp_path,
    )


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.docx").write_text("years of work")
    with pytest.raises(FileExistsError, match=r"holds 'thesis\.docx'"):
        mr.from_sequence([1]).to_text(tmp_path, overwrite=True)
    assert os.listdir(tmp_path) == ["thesis.docx"]
