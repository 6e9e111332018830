"""A file that changes during a run gives its listed contents or an error, and never a mixture."""

import functools
import gzip
import io
import os
import shutil
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scanning import scanned, write

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sources import stamps

ROWS = 3000


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def lines(digit):
    return b"%d\n" % digit * ROWS


# Each format's reader, and the contents of a file whose values all equal one digit.
FORMATS = {
    "txt": (functools.partial(mr.read_text, include_position=True), lines),
    "txt.gz": (mr.read_text, lambda digit: gzip.compress(lines(digit), 0)),
    "jsonl": (mr.read_json, lines),
    "csv": (mr.read_csv, lambda digit: b"x\n" + lines(digit)),
    "xyz": (mr.read_numbers, lines),
    "npy": (mr.read_npy, lambda digit: saved(lambda file: np.save(file, np.full(ROWS, digit)))),
    "parquet": (
        mr.read_parquet,
        lambda digit: saved(
            lambda file: pq.write_table(pa.table({"x": np.full(ROWS, digit)}), file, 500)
        ),
    ),
}


def next_tick():
    """Waits until the file system's clock has certainly advanced."""
    time.sleep(0.011)


def rewrite(path, content):
    """Changes the file in place, and then restores its modification time."""
    status = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace(path, content):
    other = write(path.parent, ".next", content)
    shutil.copystat(path, other)
    other.replace(path)


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


CHANGES = [
    rewrite,
    replace,
    lambda path, content: path.write_bytes(content * 2),
    lambda path, content: path.write_bytes(content[: len(content) // 2]),
    lambda path, content: path.unlink(),
]


def on_rank_0(action):
    if mr.rank() == 0:
        action()
    mr.broadcast(None)


def meanwhile(collection, action):
    """Returns the records as a Bag that calls `action` when the last rank reads its first one."""
    once = functools.cache(action) if mr.rank() == mr.size() - 1 else lambda: None
    bag = collection if isinstance(collection, mr.Bag) else collection.to_bag()
    return bag.map(lambda record: (once(), record)[1])


@on_ranks(1, 3)
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_changed_file_is_an_error_on_every_rank(tmp_path, suffix):
    read, content = FORMATS[suffix]
    paths = [tmp_path / f"{number}.{suffix}" for number in range(4)]
    for change in CHANGES:
        on_rank_0(lambda: ([path.write_bytes(content(1)) for path in paths], next_tick()))
        with mr.Context(block=512), pytest.raises(mr.InputError, match=rf"3\.{suffix} .* while"):
            action = functools.partial(change, paths[-1], content(2))
            meanwhile(read(paths), action).count().compute()


@on_ranks(1, 3)
def test_a_log_is_read_to_the_end_of_its_last_listed_line(tmp_path):
    path = tmp_path / "log"
    for end, last in (b"", []), (b"12", ["1234"]):
        on_rank_0(functools.partial(path.write_bytes, lines(1) + end))
        with mr.Context(block=512):
            log = mr.read_text(path, include_position=True)
            records = meanwhile(log, lambda: append(path, b"34\n56\n")).compute()
        assert records == [(line, at) for at, line in enumerate(["1"] * ROWS + last)]


def test_a_job_that_stops_early_is_checked_too(tmp_path):
    paths = [write(tmp_path, name, lines(1)) for name in "ab"]
    with mr.Context(block=512), pytest.raises(mr.InputError, match="b was replaced"):
        meanwhile(mr.read_text(paths), lambda: replace(paths[1], lines(2))).take(ROWS + 1)


def test_a_longer_file_with_the_same_ends_is_not_taken_for_a_log(tmp_path):
    path = write(tmp_path, "in", lines(1) * 9)
    content = lines(1) * 4 + lines(2) + lines(1) * 5
    with mr.Context(block=512), pytest.raises(mr.InputError, match="in was rewritten"):
        meanwhile(mr.read_text(path), lambda: path.write_bytes(content)).compute()


def test_a_folder_that_is_replaced_while_it_is_listed_is_refused(tmp_path, monkeypatch):
    for name in "data/a", "next/a", "next/b":
        write(tmp_path, name, name)
    bag, expand_paths = mr.read_text(tmp_path / "data/*"), stamps.expand_paths

    def expand_and_replace(paths):
        files = list(expand_paths(paths))
        (tmp_path / "data").rename(tmp_path / "old")
        (tmp_path / "next").rename(tmp_path / "data")
        return files

    monkeypatch.setattr(stamps, "expand_paths", expand_and_replace)
    with pytest.raises(mr.InputError, match="data was replaced"):
        bag.compute()


def test_new_permissions_and_links_change_nothing(tmp_path):
    path = write(tmp_path, "in", lines(1))
    for change in lambda: path.chmod(0o600), lambda: os.link(path, tmp_path / "backup"):
        next_tick()
        with mr.Context(block=512):
            assert meanwhile(mr.read_text(path), change).count().compute() == ROWS


def test_read_files_leaves_the_files_to_the_user(tmp_path):
    paths = [write(tmp_path, name, "x") for name in "ab"]
    with mr.Context(block=1):
        assert mr.read_files(paths).map(os.remove).count().compute() == 2


def test_files_without_a_sample_are_checked_by_their_times(tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "SAMPLED_FILES", 0)
    for change in *CHANGES, append:
        path = write(tmp_path, "in", lines(1))
        next_tick()
        with mr.Context(block=512), pytest.raises(mr.InputError, match="while the job"):
            meanwhile(mr.read_text(path), functools.partial(change, path, lines(2))).compute()


def test_a_replaced_checkpoint_is_not_called_damaged(tmp_path):
    for name in "old", "new":
        with mr.Context(memory="1MB"):
            mr.concat([mr.from_sequence([name * 999] * 99)] * 3).checkpoint(tmp_path / name)
    stored = mr.read_checkpoint(tmp_path / "old")

    def overwrite():
        shutil.copytree(tmp_path / "new", tmp_path / "old", dirs_exist_ok=True)

    with pytest.raises(mr.InputError, match="has been replaced"):
        meanwhile(stored, overwrite).compute()


def test_another_host_may_have_its_own_copy_if_it_was_there_before(tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "SAMPLED_FILES", 0)
    listed, copy, _ = (str(write(tmp_path, f"{name}/in", "x")) for name in "abc")
    (tmp_path / "link").symlink_to("b")
    next_tick()
    listed_at, packed = time.time_ns(), stamps.pack(stamps.stamp_files([listed])[1].values())
    next_tick()

    def check(path):
        stamps.ChangeDetector(packed, listed_at, True, on_other_host=True).check(0, str(path))

    write(tmp_path, "b/output", "")
    check(copy)
    check(tmp_path / "link/in")
    (tmp_path / "c").rename(tmp_path / "moved")
    (tmp_path / "new link").symlink_to("b")
    write(tmp_path, "b/late", "x")
    for name in "moved/in", "new link/in", "b/late":
        with pytest.raises(mr.InputError, match="does not see the file that rank 0 sees"):
            check(tmp_path / name)


def test_a_small_file_costs_one_stat_to_check(tmp_path, monkeypatch):
    for number in range(50):
        write(tmp_path, f"{number}.txt", "x")
    bag, checks = mr.read_text(tmp_path), []
    monkeypatch.setattr(stamps.ChangeDetector, "check", lambda _, *file: checks.append(file))
    assert len(scanned(bag)) == len(checks) == 50
