"""`Bag.to_files` writes a file for each record."""

import os
from pathlib import Path

import pytest
from outputs import snapshot

import mrgraph as mr
from harness import on_ranks


def read_back(folder):
    files = mr.read_files(folder).map(Path)
    return dict(
        files.map(lambda file: (str(file.relative_to(folder)), file.read_bytes())).compute()
    )


@on_ranks(1, 3)
def test_files_read_back_and_can_be_written_again(tmp_path):
    out = tmp_path / "out"
    records = [("a b\n.txt", "é\r\n"), (Path("d/e/f"), b"\0\xff"), ("./d//g", ""), ("..a.", "x")]
    records += [(f"d/{n % 3}/{n}", bytearray(n)) for n in range(20)]
    expected = {"a b\n.txt": b"\xc3\xa9\r\n", "d/e/f": b"\0\xff", "d/g": b""}
    expected |= {f"d/{n % 3}/{n}": bytes(n) for n in range(20)}
    mr.from_sequence(records).to_files(out)
    assert read_back(out) == expected
    assert (out / "..a.").read_text() == "x"
    with pytest.raises(FileExistsError, match="overwrite=True"):
        mr.from_sequence(records).to_files(out)

    sizes = mr.read_files(out / "d/1").map(
        lambda path: (Path(path).name, str(os.stat(path).st_size))
    )
    mr.compute(sizes.to_files(out, overwrite=True, compute=False))
    assert read_back(out) == {str(n): b"%d" % n for n in range(1, 20, 3)}
    for _ in range(2):
        mr.from_sequence([]).to_files(out, overwrite=True)
        assert snapshot(tmp_path) == {out: False}


@on_ranks(3)
def test_a_clash_of_names_fails_and_leaves_the_earlier_output(tmp_path):
    out = tmp_path / "out"
    mr.from_sequence([("old", "1")]).to_files(out)
    before = snapshot(tmp_path)
    for names, message in [
        (["a", "b", "./a"], "two records have the name 'a'"),
        (["a", "a", *"bcde"], "two records have the name 'a'"),
        (["a/b", "c", "a/b/c/d"], "a file and a folder have the name 'a/b'"),
        (["a/b", "a", *"cdef"], "a file and a folder have the name 'a'"),
        (["a", "a/b", *"cdef"], "a file and a folder have the name 'a'"),
    ]:
        with pytest.raises(mr.TaskError, match=message):
            mr.from_sequence([(name, "") for name in names]).to_files(out, overwrite=True)
        assert snapshot(tmp_path) == before


def test_only_files_that_it_wrote_are_overwritten(tmp_path):
    out, bag = tmp_path / "out", mr.from_sequence([("d/a", "1"), ("b", "2")])
    bag.to_files(out)
    for foreign in "d/b", "part-00000.txt", ".hidden":
        (out / foreign).touch()
        with pytest.raises(FileExistsError, match=f"contains '{foreign}'"):
            bag.to_files(out, overwrite=True)
        (out / foreign).unlink()
    with pytest.raises(FileExistsError, match="not an output file"):
        bag.to_text(out, overwrite=True)
    (out / "b").unlink()
    bag.to_files(out, overwrite=True)

    manifest = out / ".mrgraph-files"
    assert manifest.read_bytes().startswith(b"mrgraph files 1\n")
    manifest.write_bytes(manifest.read_bytes().replace(b"files 1", b"files 2"))
    for _ in range(2):
        with pytest.raises(FileExistsError, match="not an output file"):
            bag.to_files(out, overwrite=True)
        manifest.unlink(missing_ok=True)
    assert read_back(out) == {"b": b"2", "d/a": b"1"}


def test_bad_records_are_refused_by_name(tmp_path):
    out = tmp_path / "deep/out"
    for record, message in [
        ((str(tmp_path / "x"), ""), "/x' is absolute"),
        (("a/../../x", ""), r"'a/\.\./\.\./x' contains '\.\.'"),
        (("", ""), "'' is empty"),
        (("a/", ""), "'a/' names a folder"),
        ((Path(), ""), r"'\.' names a folder"),
        (("a\0", ""), r"'a\\x00' contains a NUL"),
        (("é" * 128, ""), "éé' is too long"),
        (("a/" * 600 + "b", ""), "a/a/.* is too long"),
        (("\ud800", ""), "cannot be encoded"),
        (("./.mrgraph-files", ""), "is reserved"),
        ((1, ""), "must be text or a path, not 1"),
        (("a", None), "contents of 'a' must be text or bytes"),
        (("a", "\ud800"), "text of 'a' cannot be UTF-8"),
        ("ab", r"records of \(name, text or bytes\), not 'ab'"),
    ]:
        with pytest.raises(mr.TaskError, match=message):
            mr.from_sequence([("good", ""), record]).to_files(out)
        assert list(tmp_path.rglob("*")) == [out.parent]
