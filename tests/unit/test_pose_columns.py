"""Tests the further columns of `read_poses`, its archives, and its rows for errors."""

import bz2
import gzip
import os
import random
import tarfile

import docked
import pyarrow as pa
import pytest
from poses import ways
from scanning import batches_by_rank, scanned, write
from screens import FORMATS, ligand, text_of, write_tar

import mrgraph as mr
from mrgraph.runtime.io.sources import tar
from mrgraph.runtime.io.sources.poses import PosesSource
from mrgraph.runtime.operators.scan import Scan

POSES = ligand("aspirin", 5)
TEXT = text_of("pdbqt", POSES)


def read(paths, *columns, way=(1, 1 << 20), **options):
    """Returns the rows as dicts. `file` and `position` must be the last columns."""
    table = mr.read_poses(paths, columns=columns, **options)
    while table._node.inputs:
        table = mr.Table(table._node.inputs[0])
    return [dict(zip(table.columns, row, strict=True)) for row in scanned(table, *way)]


def column(paths, name, **options):
    return [row[name] for row in read(paths, name, **options)]


def errors(paths, **options):
    rows = read(paths, "file", include_error=True, **options)
    return {os.path.basename(row["file"]): row["error"] for row in rows if row["error"]}


@pytest.mark.parametrize("format", FORMATS)
def test_every_column_on_any_number_of_ranks(tmp_path, format):
    text = text_of(format, POSES)
    path = write(tmp_path, f"a.{format}", text)
    names = ["ligand", "heavy_atoms", "types", "coordinates", "text", "offset", "length"]
    for way in ways(400):
        rows = read(path, *names, "file", "position", way=way)
        assert rows == read(path, *names, "file", "position")
        assert [row["position"] for row in rows] == list(range(5))
        for row, pose in zip(rows, POSES, strict=True):
            assert (row["ligand"], row["file"], row["heavy_atoms"]) == ("aspirin", str(path), 6)
            assert (row["types"], row["coordinates"]) == (list(pose.types), pose.atoms.tolist())
            written = text[row["offset"] :][: row["length"]]
            assert row["text"] == written.replace("DOCKED: ", "")
            alone = write(tmp_path, f"b.{format.replace('dlg', 'pdbqt')}", row["text"])
            assert column(alone, "energy") == [pose.energy]


def test_columns_come_in_the_order_that_is_asked_for(tmp_path):
    path = write(tmp_path, "a.pdbqt", TEXT)
    table = mr.read_poses(path, columns=["position", "file", "x"], include_path=True)
    assert table.columns == ["position", "file", "x", "path"]
    assert table.take(1).to_pylist()[0]["path"] == str(path)
    assert mr.read_poses(path).columns == ["x", "y", "z", "energy"]
    assert mr.read_poses(path, columns=["coordinates"]).schema.types == [
        pa.list_(pa.list_(pa.float64(), 3))
    ]
    with pytest.raises(ValueError, match="poses have no column 'name'; there are x, "):
        mr.read_poses(path, columns=["name"])
    with pytest.raises(ValueError, match="there is a column 'x' already"):
        mr.read_poses(path, include_path="x")


@pytest.mark.parametrize(
    "content",
    [gzip.compress(TEXT.encode()), TEXT.replace("\n", "\r\n"), f"\ufeff{TEXT}"],
    ids=["gzip", "CRLF", "BOM"],
)
def test_text_that_is_not_the_files_own_bytes_has_no_offset(tmp_path, content):
    path = write(tmp_path, "a.pdbqt" + ".gz" * isinstance(content, bytes), content)
    assert column(path, "offset") == column(path, "length") == [None] * 5
    assert "".join(column(path, "text")) == TEXT


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        ("run.1.pdbqt", "REMARK  Name = aspirin\n", "", "run.1"),
        ("a.pdbqt", "aspirin", "", "a"),
        ("a.sdf", "aspirin", " ", "a"),
        ("a.sdf", "aspirin\n", "", "a"),
        ("a.sdf", "aspirin", "two words ", "two words"),
        ("a.sdf", "aspirin", "caf\udce9", "caf\\xe9"),
        ("a.mol2", "aspirin", "*****", "a"),
        ("a.mol2", "aspirin", "Z1|lib|mol2|7|dock12", "Z1|lib|mol2|7"),
        ("a.mol2", "aspirin", "Z1_entry_00007_conf_01", "Z1_entry_00007"),
        ("a.pdb", "aspirin", "MOL_ID: 1;", "a"),
        ("a.dlg", "Ligand name:    in/aspirin", "DPF> move in/b.pdbqt  # small molecule", "b"),
        ("a.dlg", "Ligand name:    in/aspirin", "Ligand name: b\nDPF> move c.pdbqt", "b"),
        ("a.dlg", "Ligand name:    in/aspirin", "", "a"),
    ],
)
def test_names(tmp_path, file, old, new, name):
    text = text_of(file.rpartition(".")[2], POSES).replace(old, new)
    path = write(tmp_path, f"{file}.gz", gzip.compress(text.encode(errors="surrogateescape")))
    assert column(path, "ligand") == [name] * 5


def test_logs_in_one_file_and_ligands_docked_together_have_their_own_names(tmp_path):
    logs = write(tmp_path, "a.dlg", text_of("dlg", POSES[:1]) + text_of("dlg", ligand("b", 2)))
    assert column(logs, "ligand", way=(3, 64)) == ["aspirin", "b", "b"]
    trees = docked.tree(docked.chain(3)), docked.tree(docked.chain(4, (0, 9, 0)))
    named = f"REMARK  Name = x\n{trees[0]}REMARK  Name = y\n{trees[1]}"
    both = write(tmp_path, "c.pdbqt", docked.model("".join(trees)) + docked.model(named))
    assert column(both, "ligand") == ["c", "c#2", "x", "y"]


def test_types_and_formulas(tmp_path):
    types = ["A", "OA", "HD", "SA", "CL", "CG0", "G0", "W", "H5", "A2", "Zn"]
    atoms = [a._replace(type=t) for a, t in zip(docked.chain(11), types, strict=True)]
    text = docked.model(docked.tree(atoms))
    real = ["A", "OA", "HD", "SA", "Cl", "CG0", "H5", "A2", "Zn"]
    for name, content, extra in ("a.pdbqt", text, []), ("a.dlg", docked.log(text), ["G0", "W"]):
        path = write(tmp_path, name, content)
        assert column(path, "types") == [real]
        (row,) = read(path, "formula", "heavy_atoms", "types", "x", pseudo_atoms=True)
        assert list(row.values()) == ["C3ClOSZn", 7, real + extra, *column(path, "x")]
    named = [a._replace(name=n, type="") for a, n in zip(atoms, ["CL1", "CA", "1HB"], strict=False)]
    assert column(write(tmp_path, "a.pdb", docked.pdb(named)), "types") == [["Cl", "C", "H"]]
    assert column(write(tmp_path, "a.rows", "p 0 0 0 1 1 1 -1 0\n"), "types") == [["X", "X"]]


MEMBERS = {
    "./run/a.pdbqt": TEXT,
    "run/notes.txt": "not poses",
    "run/._a.pdbqt": "a resource fork",
    f"run/{'long' * 40}.sdf.gz": gzip.compress(text_of("sdf", POSES[:2]).encode()),
    "b.mol2.zst": pa.compress(text_of("mol2", POSES[:1]).encode(), "zstd", asbytes=True),
    "c.dlg": text_of("dlg", POSES[:3]).replace("\n", "\r"),
}


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz", "s.TGZ", "s.tar.bz2", "s.tar.zst"])
def test_an_archive_is_read_as_its_folder_would_be(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tar, "_MAX_BYTES_IN_MEMORY", 1000)
    data = write_tar(tmp_path / "plain", MEMBERS).read_bytes()
    zstd = pa.compress(data, "zstd", asbytes=True)
    packed = {"tar": data, "bz2": bz2.compress(data), "zst": zstd}.get(name[-3:])
    path = write(tmp_path, name, packed or gzip.compress(data))
    files = [f"{path}/{os.path.normpath(member)}" for member in MEMBERS]
    counts = dict(zip(files, [5, 0, 0, 2, 1, 3], strict=True))
    expected = [(POSES[n].energy, file, n) for file in files for n in range(counts[file])]
    for way in ways(100):
        for include_error in False, True:
            rows = read(path, "energy", "file", "position", way=way, include_error=include_error)
            assert [(row["energy"], row["file"], row["position"]) for row in rows] == expected
    chosen = mr.read_poses(path, columns=["file"]).filter(mr.col("file").isin(files[3:5]))
    assert chosen.count().compute() == 3


def test_an_archive_that_is_cut_anywhere_is_an_error_once(tmp_path):
    data = write_tar(tmp_path / "whole", {"a.pdbqt": TEXT, "b.pdbqt": TEXT}).read_bytes()
    end = -(-len(data.rstrip(b"\0")) // 512) * 512
    for size in [*range(1, end, 293), *range(512, end + 1, 512)]:
        path = write(tmp_path, "s.tar", data[:size])
        for way in (1, 1 << 20), (5, 64):
            with pytest.raises(mr.InputError, match=r"s\.tar is truncated, damaged or not tar"):
                read(path, "x", way=way)
        assert list(errors(path)) == ["s.tar"]
    assert "not gzip" in errors(write(tmp_path, "s.tgz", gzip.compress(data)[:-4]))["s.tgz"]


def test_no_member_is_read_from_compressed_data_that_fails_its_checksum(tmp_path):
    members = {f"{n}.pdbqt": TEXT * 100 for n in range(4)}
    packed = gzip.compress(write_tar(tmp_path / "whole", members).read_bytes(), compresslevel=0)
    path = write(tmp_path, "s.tgz", packed.replace(b"RESULT: -", b"RESULT: +", 1))
    (row,) = read(path, "x", include_error=True)
    assert "incorrect data check" in row["error"]
    *poses, last = read(write(tmp_path, "s.tgz", packed[:-30_000]), "x", include_error=True)
    assert len(poses) >= 1000 and "truncated" in last["error"]


def test_archives_may_be_joined_and_the_later_of_two_members_counts(tmp_path):
    first = write_tar(tmp_path / "1", {"a.pdbqt": TEXT[:-9], "_b.pdbqt": TEXT}).read_bytes()
    second = write_tar(tmp_path / "2", {"./a.pdbqt": TEXT * 2}).read_bytes()
    for path in (
        write(tmp_path, "s.tar", first + second + b"\0"),
        write(tmp_path, "s.tgz", gzip.compress(first) + gzip.compress(second)),
    ):
        for way in ways(80):
            files = column(path, "file", way=way)
            assert files == [f"{path}/_b.pdbqt"] * 5 + [f"{path}/a.pdbqt"] * 10
    assert (
        "expected a header" in errors(write(tmp_path, "s.tar", bytes(512) + first[512:]))["s.tar"]
    )


def test_an_error_in_a_member_names_the_member_and_the_line(tmp_path):
    path = write_tar(tmp_path / "s.tar.gz", {"in/a.pdbqt": TEXT[:-7], "e.sdf": ""}, "w:gz")
    line = TEXT[: TEXT.rindex("MODEL")].count("\n") + 1
    with pytest.raises(mr.InputError, match=rf"s\.tar\.gz/in/a\.pdbqt, line {line}: this MODEL"):
        read(path, "x")
    assert errors(path)["e.sdf"] == "is empty"
    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        (link := tarfile.TarInfo("l.pdbqt")).type = tarfile.SYMTYPE
        archive.addfile(link)
    assert "is a link" in errors(tmp_path / "links.tar")["l.pdbqt"]
    with pytest.raises(mr.InputError, match="holds no pose files"):
        read(write_tar(tmp_path / "maps.tar", {"a.map": "0"}), "x")


def test_each_bad_file_gives_one_row_and_other_files_none(tmp_path):
    contents = {
        "_good.pdbqt": TEXT,
        "cut.pdbqt": TEXT[:-20],
        "cut.sdf.gz": gzip.compress(text_of("sdf", POSES).encode())[:-30],
        "empty.dlg": "",
        "failed.dlg": "Error: cannot open the grid\n",
        "packed.zip": "PK",
        "packed.dlg.xz": "xz",
        "receptor.pdbqt": docked.typed_lines(docked.peptide(60)),
        "flexible.pdbqt": docked.flexible(docked.side_chain()),
        "joined.dlg": text_of("dlg", POSES).partition("DOCKED")[0] + text_of("dlg", POSES),
        "late receptor.pdbqt": TEXT + docked.typed_lines(docked.peptide(60)),
        "misnamed.sdf": gzip.compress(TEXT.encode()),
        "wide.pdbqt": TEXT.encode("utf-16"),
        "notes.txt": "notes",
        "receptor.C.map": "0.1",
    }
    for name, content in contents.items():
        write(tmp_path, name, content)
    os.symlink("nowhere", tmp_path / "broken.sdf")
    os.mkfifo(tmp_path / "pipe.sdf")
    (tmp_path / "empty folder").mkdir()
    starts = {
        "broken.sdf": "cannot be read: No such file",
        "cut.pdbqt": "line 53: this MODEL has no ENDMDL",
        "cut.sdf.gz": "is truncated",
        "empty.dlg": "is empty",
        "failed.dlg": "has no poses in the dlg format",
        "flexible.pdbqt": "is not a docking result",
        "joined.dlg": "line 73: a log ends before its last run",
        "late receptor.pdbqt": "line 66: this looks like a receptor",
        "misnamed.sdf": "is compressed with gzip",
        "packed.dlg.xz": "must be unpacked",
        "packed.zip": "must be unpacked",
        "pipe.sdf": "is not a regular file",
        "receptor.pdbqt": "is not a docking result",
        "wide.pdbqt": "is in UTF-16",
    }
    for way in (1, 1 << 20), (3, 50), (20, 7):
        rows = read(tmp_path, "types", "poses_in_file", "file", way=way, include_error=True)
        assert [row["poses_in_file"] for row in rows if not row["error"]] == [5] * 5
        bad = [row for row in rows if row["error"]]
        assert [os.path.basename(row["file"]) for row in bad] == list(starts)
        for row, start in zip(bad, starts.values(), strict=True):
            assert row["error"].startswith(start) and row["types"] is None
    twice = [tmp_path / "_good.pdbqt", tmp_path / "_g*", tmp_path / "empty folder"]
    assert len(read(twice, "x", include_error=True)) == 5
    assert errors(tmp_path / "notes.txt")["notes.txt"].startswith("is not a docking result")
    with pytest.raises(FileNotFoundError):
        mr.read_poses(tmp_path / "typo", include_error=True)


@pytest.mark.parametrize("format", ["pdbqt", "dlg", "sdf", "mol2"])
def test_a_file_that_is_cut_anywhere_gives_an_error_or_only_whole_poses(tmp_path, format):
    text, rng = text_of(format, POSES[:2]), random.Random(0)
    line_ends = [n + 1 for n, character in enumerate(text) if character == "\n"]
    for size in [*line_ends, *rng.sample(range(1, len(text)), 60)]:
        path = write(tmp_path, f"a.{format}", text[:size])
        rows = read(path, "energy", "coordinates", include_error=True)
        if not rows[0]["error"]:
            # Only a log says how many poses it has. A molfile need not have any data items.
            assert len(rows) == 2 or format != "dlg"
            for row, pose in zip(rows, POSES, strict=False):
                assert row["coordinates"] == pose.atoms.tolist()
                assert row["energy"] == pose.energy or text[:size].split()[-1] == "END"


def test_a_file_that_changes_after_it_is_listed_gives_an_error(tmp_path, monkeypatch):
    path, list_splits = write(tmp_path, "a.pdbqt", TEXT), PosesSource.list_splits

    def list_and_append(*arguments):
        listing = list_splits(*arguments)
        path.write_text(TEXT * 2)
        return listing

    monkeypatch.setattr(PosesSource, "list_splits", list_and_append)
    assert errors(path) == {"a.pdbqt": "changed while the job was running"}


def test_a_small_file_is_never_divided_among_batches(tmp_path):
    for number in range(9):
        write(tmp_path, f"{number}.pdbqt", TEXT * (1 + number))
    for options in {}, {"include_error": True}:
        table = mr.read_poses(tmp_path, columns=["poses_in_file"], include_position=True, **options)
        scan = mr.Table(table._node.inputs[0]) if table._node.inputs else table
        for batch in (batch for part in batches_by_rank(scan, 4, 64) for batch in part):
            rows = batch.to_arrow().to_pylist()
            assert not rows or rows[0]["position"] == 0
            assert not rows or rows[-1]["position"] + 1 == rows[-1]["poses_in_file"]


@pytest.mark.parametrize("include_error", [False, True])
def test_progress_follows_the_files_that_have_been_read(tmp_path, monkeypatch, include_error):
    for number in range(20):
        write(tmp_path, f"{number}.pdbqt.gz", gzip.compress(TEXT.encode()))
    scans, fractions, finish = [], [], Scan.finish
    monkeypatch.setattr(Scan, "finish", lambda scan: scans.append(scan) or finish(scan))

    def note_progress(batch):
        fractions.append(scans[0].progress())
        return batch

    poses = mr.read_poses(tmp_path, columns=["text"], include_error=include_error)
    with mr.Context(memory="64KB", block=100):
        assert poses.map_batches(note_progress, format="arrow").count().compute() == 100
    assert fractions == pytest.approx([number / 20 for number in range(20)], abs=0.06)


@pytest.mark.parametrize("pattern", ["", "*/*.pdbqt", "**/*.pdbqt", None])
def test_calling_a_reader_does_not_look_at_every_file(tmp_path, monkeypatch, pattern):
    files = [write(tmp_path, f"{n % 3}/{n}.pdbqt", "") for n in range(900)]
    looked_at = set()
    for name, original in ("stat", os.stat), ("lstat", os.lstat):

        def counting(path, *arguments, real=original, **options):
            looked_at.add(os.fspath(path))
            return real(path, *arguments, **options)

        monkeypatch.setattr(os, name, counting)
    for include_error in False, True:
        mr.read_poses(files if pattern is None else tmp_path / pattern, include_error=include_error)
    assert len(looked_at) < 20
    with pytest.raises(FileNotFoundError):
        mr.read_poses([*files, tmp_path / "0/missing.pdbqt"])
