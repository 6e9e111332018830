"""With on_error="skip", a reader gives all the rows of the good files, and none of the others."""

import functools
import gzip
import io
import os
import pickle
import tarfile
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from poses import make_poses, pose_text

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sources import pose_reader
from mrgraph.runtime.io.sources.text import TextSource


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def lines(pattern, values):
    return "".join(pattern.format(value) + "\n" for value in values).encode()


def csv(values, header="x,y"):
    return f"{header}\n".encode() + lines('{},"1.5"', values)


def parquet(values, name="x"):
    table = pa.table({name: values, "y": np.array(values) / 7})
    return saved(lambda file: pq.write_table(table, file, 400, write_page_checksum=True))


def with_bad_last_page(data):
    footer = pq.read_metadata(io.BytesIO(data))
    chunk = footer.row_group(footer.num_row_groups - 1).column(1)
    end = chunk.dictionary_page_offset + chunk.total_compressed_size
    return data[: end - 4] + b"\xff\x00\xff\x00" + data[end:]


def npy(values, dtype=np.int64):
    return saved(lambda file: np.save(file, np.array(values, dtype)))


def poses(values):
    atoms = make_poses(1)[0][0]
    return pose_text("poses.pdbqt", [(atoms, value) for value in values]).encode()


def gz(make):
    return lambda values: gzip.compress(make(values))


text = functools.partial(lines, "{}")
numbers = functools.partial(lines, "{} 2")
# Each format's reader, what makes a good file of some numbers, and what makes each bad one.
FORMATS = {
    "txt": (mr.read_text, text, [lambda v: text(v) + b"\xff\n"]),
    "txt.gz": (mr.read_text, gz(text), [lambda v: gz(text)(v)[:-5], text]),
    "jsonl": (mr.read_json, text, [lambda v: text(v) + b'{"a": ']),
    "csv": (
        mr.read_csv,
        csv,
        [
            lambda v: csv(v, "x,z"),
            lambda v: csv(v) + b"1,oops\n",
            lambda v: csv(v) + b"1,2,3\n",
            lambda v: csv(v) + b'1,"2\n',
            lambda v: csv(v) + b"1,\xff\n" + lines("{},1", v),
            lambda v: b"not a table\nat all\n",
        ],
    ),
    "csv.gz": (mr.read_csv, gz(csv), [lambda v: gz(csv)(v)[:-5]]),
    "xyz": (
        mr.read_numbers,
        numbers,
        [lambda v: numbers(v) + b"1 x\n", lambda v: b"some\nwords\n"],
    ),
    "npy": (mr.read_npy, npy, [lambda v: npy(v)[:-1], lambda v: npy(v, "S4"), text]),
    "parquet": (
        mr.read_parquet,
        parquet,
        [
            lambda v: parquet(v)[:-9],
            lambda v: parquet(v, "other"),
            lambda v: with_bad_last_page(parquet(v)),
        ],
    ),
    "pdbqt": (
        functools.partial(mr.read_poses, columns=["energy"]),
        poses,
        [lambda v: poses(v) + b"MODEL 9\nATOM      1  C   LIG     1   oops\n", text],
    ),
}


def put(folder, files):
    """Collective. Writes files on rank 0. None stands for a broken link."""
    for name, data in files.items() if mr.rank() == 0 else ():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to("nowhere") if data is None else path.write_bytes(data)
    mr.from_local([0]).compute()
    return folder


def skipping(action):
    """Returns the result and the skipped files, after checking the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = action()
    skipped = mr.last_run().skipped
    assert len(caught) == len(skipped)
    for warning, file in zip(caught, skipped, strict=True):
        assert warning.category is mr.MrgraphWarning
        assert file in str(warning.message) and file.reason in str(warning.message)
    assert mr.from_local([skipped]).compute() == [skipped] * mr.size()
    return result, skipped


def first_and_last(result):
    if isinstance(result, pa.Table):
        return list(zip(result[0].to_pylist(), result[-1].to_pylist(), strict=True))
    return [(int(value), position) for value, position in result]


@pytest.mark.parametrize("suffix", FORMATS)
@on_ranks(1, 3)
def test_a_bad_file_is_left_out_wherever_it_is(tmp_path, suffix):
    read, good, faults = FORMATS[suffix]
    scale = 10 if suffix == "pdbqt" else 1
    # The bad file comes first, is shared by all ranks, or is a small one among others.
    layouts = [(0, [900, 30, 50]), (1, [20, 1500, 40]), (2, [900, 10, 10, 20, 30])]
    layouts = layouts if mr.size() > 1 else layouts[:1]
    for case, (fault, (bad, sizes)) in enumerate((f, x) for f in faults for x in layouts):
        values = [list(range(n, n + size // scale)) for n, size in enumerate(sizes)]
        files = {f"{n}.{suffix}": (fault if n == bad else good)(v) for n, v in enumerate(values)}
        folder = put(tmp_path / str(case), files | {f"00.{suffix}": None})
        del values[bad]
        expected = [(value, position) for v in values for position, value in enumerate(v)]
        with mr.Context(block=4096):
            source = read(folder, on_error="skip", include_position=True)
            result, skipped = skipping(source.compute)
            assert first_and_last(result) == expected
            assert skipped == sorted(str(folder / f"{n}.{suffix}") for n in (bad, "00"))
            assert first_and_last(skipping(lambda s=source: s.take(25))[0]) == expected[:25]
            if bad == 0:
                count = read(folder, on_error="skip").count()
                assert skipping(count.compute) == (len(expected), skipped)


@on_ranks(1, 3)
def test_a_first_file_that_lacks_a_column_is_outvoted(tmp_path):
    narrow = saved(lambda file: pq.write_table(pa.table({"x": [9]}), file))
    cases = [(mr.read_parquet, narrow, parquet([1])), (mr.read_numbers, b"9", numbers([1]))]
    for read, bad, good in cases:
        folder = put(tmp_path / read.__name__, {"a": bad, "b": good, "c": good})
        table, skipped = skipping(read(folder, on_error="skip").compute)
        assert (table.shape, skipped) == ((2, 2), [folder / "a"])
        folder = put(folder / "most", {"a": bad, "b": bad, "c": good})
        assert read(folder, on_error="skip").compute().shape == (3, 1)


@pytest.mark.parametrize(("read", "make"), [(mr.read_parquet, parquet), (mr.read_csv, csv)])
@on_ranks(1)
def test_the_folder_of_a_bad_file_does_not_change_the_keys(tmp_path, read, make):
    bad = {"k=1/0": b"\xff\n", "k=tmp/a": b"\xff\n", "z=3/a": b"\xff\n"}
    put(tmp_path, {f"k={k}/a": make([k]) for k in range(40)} | bad)
    table, skipped = skipping(read(tmp_path, on_error="skip").compute)
    assert table.column_names == ["x", "y", "k"] and table["k"] == table["x"] and len(table) == 40
    assert skipped == [tmp_path / name for name in bad]
    assert "z" in read(tmp_path, types={"z": "int64"}, on_error="skip").schema.names
    put(tmp_path, {"k=text/a": make([1])})
    assert read(tmp_path, on_error="skip").schema.field("k").type == pa.string()


@on_ranks(1, 3)
def test_a_file_too_large_to_hold_is_checked_first(tmp_path):
    data = gz(text)(range(300_000))
    put(tmp_path, {"a.gz": data[:-3], "b.gz": data})
    with mr.Context(memory="8MB", block=1 << 14):
        bag = mr.read_text(tmp_path, on_error="skip")
        assert skipping(bag.count().compute) == (300_000, [tmp_path / "a.gz"])


@on_ranks(1, 3)
def test_folders_give_columns_and_filters_hide_no_fault(tmp_path):
    values = list(range(1000))
    files = {"k=1/a": b"junk", "k=2/a": parquet(values), "k=x/a": parquet(values)}
    put(tmp_path, files | {"k=3/a": with_bad_last_page(parquet(values))})
    paths = [tmp_path / f"k={k}" for k in "1234x"]
    table = mr.read_parquet(paths, types={"k": "int64"}, on_error="skip")
    result, skipped = skipping(table.filter(mr.col("x") < 2).select("k", "x").compute)
    assert result.to_pydict() == {"k": [2, 2], "x": [0, 1]}
    assert skipped == [tmp_path / name for name in ("k=1/a", "k=3/a", "k=4", "k=x/a")]
    count, again = skipping(table.merge(table.select("x"), on="x").count().compute)
    assert (count, again) == (1000, skipped)


@on_ranks(1, 3)
def test_an_archive_loses_a_bad_member_and_a_damaged_archive_loses_all(tmp_path):
    def archive(file):
        members = {"a": poses([1, 2]), "b": FORMATS["pdbqt"][2][0](range(40)), "c": poses([3])}
        with tarfile.open(fileobj=file, mode="w") as tar:
            for name, data in members.items():
                header = tarfile.TarInfo(f"{name}.pdbqt")
                header.size = len(data)
                tar.addfile(header, io.BytesIO(data))

    data = saved(archive)
    cut = data[: data.index(b"c.pdbqt") + 600]
    put(tmp_path, {"1.tar": cut, "2.tar": data, "3.tgz": gzip.compress(cut), "notes": b"hello"})
    for small_bytes in pose_reader.SMALL_FILE_BYTES, 100:
        with pytest.MonkeyPatch.context() as patch, mr.Context(block=1024):
            patch.setattr(pose_reader, "SMALL_FILE_BYTES", small_bytes)
            result, skipped = skipping(mr.read_poses(tmp_path, on_error="skip").compute)
        assert result["energy"].to_pylist() == [1, 2, 3]
        assert skipped == [tmp_path / n for n in ("1.tar", "2.tar/b.pdbqt", "3.tgz", "notes")]


@on_ranks(3)
def test_a_checkpoint_loses_its_damaged_parts(tmp_path):
    mr.from_local(range(100 * mr.rank(), 100 * mr.rank() + 100)).checkpoint(tmp_path / "c")
    first, _, last = sorted((tmp_path / "c").glob("part*"))
    data = last.read_bytes()
    mr.from_local([0]).compute()
    put(tmp_path / "c", {first.name: b"", last.name: data[:200] + b"\xfe" * 8 + data[208:]})
    bag = mr.read_checkpoint(tmp_path / "c", on_error="skip")
    assert skipping(bag.compute) == (list(range(100, 200)), [first, last])


@on_ranks(1, 2)
def test_when_every_file_is_bad(tmp_path):
    put(tmp_path, {"a": b"\xff\n", "b": None})
    both = [tmp_path / "a", tmp_path / "b"]
    assert skipping(mr.read_text(tmp_path, on_error="skip").compute) == ([], both)
    assert skipping(mr.read_files(both, on_error="skip").compute) == ([str(both[0])], both[1:])
    for read in mr.read_csv, mr.read_numbers:
        table, skipped = skipping(read(tmp_path, columns=["x"], on_error="skip").compute)
        assert (table.to_pydict(), skipped) == ({"x": []}, both)
    for read in mr.read_csv, mr.read_numbers, mr.read_npy, mr.read_parquet:
        with pytest.raises(mr.InputError, match=f"every file is bad.*{both[0]}"):
            read(tmp_path, on_error="skip")
        with pytest.raises(mr.InputError, match="no file of b can be opened"):
            read(both[1], on_error="skip")
        with pytest.raises(FileNotFoundError):
            read(tmp_path / "typo*", on_error="skip")
        with pytest.raises(ValueError, match="on_error must be"):
            read(tmp_path, on_error="ignore")


@on_ranks(2)
def test_only_the_faults_of_files_are_skipped(tmp_path):
    bag = mr.read_text(put(tmp_path, {"a": b"1\n", "b": b"2\n"}), on_error="skip")

    def fail(error, *_):
        raise error

    with pytest.raises(mr.TaskError, match="mine"):
        bag.map(functools.partial(fail, mr.InputError("mine"))).compute()
    for error in MemoryError("no fault"), TimeoutError("no fault"), OSError(24, "no fault"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(TextSource, "read", functools.partial(fail, error))
            with pytest.raises(mr.TaskError, match="no fault"):
                bag.compute()


@on_ranks(1)
def test_a_warning_is_a_sentence_whatever_its_reason(tmp_path):
    folder = put(tmp_path, {"junk.pdbqt": b"junk\n", "latin.txt": b"\xff"})
    with pytest.warns(mr.MrgraphWarning, match=r"skipped a file: \S+junk\.pdbqt contains no"):
        mr.read_poses(folder / "junk.pdbqt", on_error="skip").compute()
    with pytest.warns(mr.MrgraphWarning, match=r"skipped \S+latin\.txt, line 1: "):
        mr.read_text(folder / "latin.txt", on_error="skip").compute()


def test_the_list_is_easy_to_use_and_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(put(tmp_path, {f"d/<b>{n:02}": b"\xff" for n in range(25)}))
    with pytest.warns(mr.MrgraphWarning) as caught:
        mr.read_text("d", on_error="skip").compute()
    assert len(caught) == 21 and "skipped 5 more" in str(caught[-1].message)
    mr.last_run().save("run.json")
    run = mr.Run.load("run.json")
    for skipped in run.skipped, pickle.loads(pickle.dumps(mr.last_run().skipped)):
        assert skipped == sorted(map(str, (tmp_path / "d").iterdir()))
        assert "d/<b>00" in skipped and tmp_path / "d/<b>24" in skipped and "d" not in skipped
        assert os.path.exists(skipped[3].path) and "line 1" in skipped[3].reason
    run.report("run.html")
    page = (tmp_path / "run.html").read_text()
    assert "25 bad files" in page and "&lt;b&gt;24, line 1" in page
    mr.from_sequence([1]).compute()
    assert mr.last_run().skipped == []
