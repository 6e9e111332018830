"""Resumable checkpoints in one process: their journals, their folder, and simulated kills."""

import os
import random
import shutil
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pytest

import mrgraph as mr
from mrgraph import col
from mrgraph.data.batch import Batch
from mrgraph.data.markers import Finished
from mrgraph.runtime.io import journal_format
from mrgraph.runtime.io.finished_work import FinishedWork

STORED = Path(__file__).parents[1] / "data" / "resumable-v1"
calls, failing = [], set()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls.clear()
    failing.clear()


def pair(number):
    calls.append(number)
    if number in failing:
        failing.remove(number)
        raise RuntimeError("not yet")
    return number, {"square": number**2}


def pairs(path="out", count=40, **options):
    return mr.from_sequence(range(count)).map(pair).checkpoint(path, resume=True, **options)


def begin(path="out", stop_at=33):
    failing.add(stop_at)
    with pytest.raises(mr.TaskError, match="not yet"):
        pairs(path)
    calls.clear()


PAIRS = [(n, {"square": n**2}) for n in range(40)]


def test_a_later_function_loses_one_small_slice_and_then_single_rows():
    def attempt():
        kept = mr.from_table({"n": range(5000)}).filter(col("n") >= 4000).to_bag()
        return kept.map(lambda row: row.n).map(pair).checkpoint("out", resume=True)

    failing.update([4500, 4501])
    for _ in range(2):
        with pytest.raises(mr.TaskError, match="not yet"):
            attempt()
    assert len(calls) <= 502 + 256
    calls.clear()
    assert [n for n, _ in attempt().compute()] == list(range(4000, 5000))
    assert calls == list(range(4501, 5000))


def write_journal(path, cuts):
    """Writes a record for the rows between each two cuts, with a block for each row."""
    writer = journal_format.JournalWriter(path)
    for start, stop in pairwise(cuts):
        for row in range(start, stop):
            writer.add_block(Batch.of_records([row]))
        writer.end_record(Finished((0, start), (0, stop)))
    writer.close()
    return writer.extents


def rows_of(extents):
    ranges = ((e.path, e.first_byte, e.end_byte, range(e.rows)) for e in extents)
    return [row for r in ranges for b in journal_format.read_rows(*r) for row in b.records()]


def test_a_journal_that_is_cut_or_damaged_at_any_byte_keeps_the_records_before_it():
    assert write_journal("whole", [0, 1, 3, 4]) == journal_format.read_extents("whole")
    data, records = Path("whole").read_bytes(), list(journal_format.read_records("whole"))
    for size in range(len(data)):
        kept = list(range(max([r.stop[1] for r in records if r.end_byte <= size], default=0)))
        for tail in b"", bytes([data[size] ^ 0x40]) + data[size + 1 :]:
            Path("cut").write_bytes(data[:size] + tail)
            assert rows_of(journal_format.read_extents("cut")) == kept
            os.remove("cut")


def test_overlapping_journals_neither_double_nor_lose_rows():
    rng = random.Random(0)
    for trial in range(30):
        work = FinishedWork()
        for job in range(3):
            work.add(write_journal(f"{trial}-{job}", sorted(rng.sample(range(30), 5))))
        for (_, start), (index, stop) in work.gaps(1):
            work.add(write_journal(f"{trial}-gap-{start}", [start, 30 if index else stop]))
        assert work.gaps(1) == (((0, 30), (1, 0)),) and rows_of(work.extents) == list(range(30))
    # Only the record that overlaps is dropped, and not the rest of its extent.
    work = FinishedWork()
    work.add(write_journal("first", [0, 5]) + write_journal("second", [4, 6, 9]))
    assert rows_of(work.extents) == [0, 1, 2, 3, 4, 6, 7, 8]


def test_a_kill_at_any_file_operation_is_resumed_without_redoing_work(monkeypatch):
    def attempt(path):
        results, failures = mr.from_sequence(range(5)).try_map(lambda n: 6 // pair(n)[0])
        table = results.to_table("x").assign(y=col("x") + 1).checkpoint(path, resume=True)
        assert table.compute()["y"].to_pylist() == [7, 4, 3, 2]
        assert [failure.record for failure in failures.compute()] == [0]
        assert sorted(os.listdir(path)) == [
            "_checkpoint.json",
            "_job.json",
            "_side-0",
            "part-00000.arrows",
        ]

    # A copy of the folder is what a kill at that moment would leave.
    states, copying = [], []

    def copied_first(operation):
        def call(*arguments, **options):
            if not copying:
                copying.append(True)
                shutil.copytree("job", f"killed-{len(states)}")
                states.append(len(calls))
                copying.clear()
            return operation(*arguments, **options)

        return call

    os.mkdir("job")
    with monkeypatch.context() as patch:
        for name in "rename", "remove", "unlink", "rmdir", "mkdir", "fsync":
            patch.setattr(os, name, copied_first(getattr(os, name)))
        attempt("job/out")
    assert calls == list(range(5)) and len(states) > 30
    for number, calls_before in enumerate(states):
        calls.clear()
        attempt(f"killed-{number}/out")
        # The journal is created once the first record's slice is done.
        assert not calls if calls_before == 5 else calls[-1] == 4


def test_an_error_keeps_finished_work_and_a_complete_checkpoint_is_only_opened():
    begin()
    with pytest.raises(mr.InputError, match="is unfinished"):
        mr.read_checkpoint("out")
    assert pairs().compute() == PAIRS and calls == list(range(calls[0], 40)) and calls[0]
    calls.clear()
    assert pairs().compute() == pairs(overwrite=True).compute() == PAIRS and not calls
    assert mr.read_checkpoint("out").compute() == PAIRS


def test_a_second_job_may_finish_first():
    begin()
    read_records, patch = journal_format.read_records, pytest.MonkeyPatch()

    def after_another_job(*arguments):
        patch.undo()
        os.rename("out", "slow")
        os.rename("fast", "out")
        return read_records(*arguments)

    shutil.copytree("out", "fast")
    pairs("fast")
    patch.setattr(journal_format, "read_records", after_another_job)
    assert pairs().compute() == PAIRS and os.path.isdir("slow")


def test_overwriting():
    begin()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        mr.from_sequence([1]).checkpoint("out")
    assert pairs(count=3, overwrite=True).compute() == PAIRS[:3] and calls == [0, 1, 2]
    Path("out/_job.json").write_text("{")
    with pytest.raises(mr.InputError, match="damaged"):
        pairs(count=3)
    assert pairs(overwrite=True).compute() == PAIRS
    begin("other")
    assert mr.from_sequence([1]).checkpoint("other", overwrite=True).compute() == [1]
    with pytest.raises(FileExistsError, match=r"not written with resume=True.*read_checkpoint"):
        pairs("other")
    assert pairs("other", overwrite=True).compute() == PAIRS
    os.mkdir("empty")
    assert pairs("empty").compute() == PAIRS
    Path("empty/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        pairs("empty", count=3, overwrite=True)
    assert sorted(os.listdir()) == ["empty", "other", "out"]
    with pytest.raises(TypeError, match="resume must be True or False"):
        mr.from_sequence([1]).checkpoint("new", resume="no")


def test_other_graphs_are_refused():
    bag = mr.from_sequence([1, 2])
    for verb, other in {
        "frequencies": bag.frequencies(),
        "map_partitions": bag.map_partitions(list),
        "persist": bag.persist(),
        "from_local": mr.from_local([1]),
        "concat": mr.concat([bag, bag]),
        "sample": bag.sample(0.5),
    }.items():
        with pytest.raises(ValueError, match=rf"has {verb} at .*test_resuming\.py"):
            other.map(str).checkpoint("out", resume=True)
    with pytest.raises(ValueError, match="has a window function in assign at"):
        mr.from_table({"x": [1]}).assign(y=mr.col("x").cum_sum()).checkpoint("out", resume=True)
    assert not os.listdir()


def late_text(batch):
    return {"n": batch["n"], "text": [str(n) if n > 70 else None for n in batch["n"].tolist()]}


def test_a_table_is_the_same_as_without_resume():
    table = mr.from_table({"n": range(100), "list": [[1, 2]] * 100})
    nothing = table.filter(col("n") < 0)
    ordered = pa.DictionaryArray.from_arrays([1, 0] * 20, ["b", "a"], ordered=True)
    for number, case in enumerate(
        [
            *(table, nothing, table.explode("list"), mr.from_table({"c": ordered})),
            table.map_batches(late_text).filter(col("n") > 5).rename(text="words"),
            table.map_batches(late_text).map_batches(lambda b: b.slice(0), format="arrow"),
            nothing.map_batches(late_text).assign(m=col("n") + 1),
            nothing.map_batches(late_text, schema={"n": int, "text": str}),
            mr.from_sequence([]).to_table("a").assign(b=col("a")),
            mr.from_sequence([None] * 20 + [1] * 20 + [0.5]).to_table("a"),
        ]
    ):
        resumed, plain = case.checkpoint(f"r{number}", resume=True), case.checkpoint(f"p{number}")
        assert resumed.schema == plain.schema and resumed.compute() == plain.compute(), number


def test_both_sides_of_a_try_map_are_checkpointed_in_one_pass():
    for _ in range(2):
        results, failures = mr.from_sequence(range(4)).try_map(lambda n: 6 // pair(n)[0])
        assert results.map(str).checkpoint("good", resume=True).compute() == ["6", "3", "2"]
        (failure,) = failures.checkpoint("bad", resume=True).compute()
        assert failure.error == "ZeroDivisionError" and calls == [0, 1, 2, 3]
    assert results.checkpoint("good", overwrite=True).compute() == [6, 3, 2]


def test_stored_unfinished_work_of_version_1_is_resumed():
    shutil.copytree(STORED, "out")
    assert pairs().compute() == PAIRS and calls == list(range(20, 40))


def test_a_journal_of_a_later_version_is_refused():
    begin()
    (journal,) = Path("out/_unfinished").iterdir()
    journal.write_bytes(journal.read_bytes().replace(b"journal 1", b"journal 2"))
    with pytest.raises(mr.InputError, match="upgrade mrgraph"):
        pairs()


@pytest.mark.filterwarnings("ignore:.*skipped")
def test_the_bad_files_of_all_attempts_are_listed():
    def attempt():
        numbers = mr.read_json("*.json", on_error="skip").map(pair).map(lambda p: p[0])
        return numbers.to_table("n").checkpoint("out", resume=True)

    for name, text in {"a": "1\n{", "b": "2\n", "c": "3\n", "d": "4\n]"}.items():
        Path(f"{name}.json").write_text(text)
    failing.add(3)
    with pytest.raises(mr.TaskError, match="not yet"):
        attempt()
    for _ in range(2):
        table = attempt()
        assert [Path(file.path).name for file in mr.last_run().skipped] == ["a.json", "d.json"]
        assert table.compute()["n"].to_pylist() == [2, 3] and calls == [2, 3, 3]
