"""Tests reading text and JSON lines, wherever the files are split."""

import gzip
import json
import os
import random

import pyarrow as pa
import pytest
from scanning import always, always_fails, batches_by_rank, scanned, write
from text_cases import CASES, FASTQ

import mrgraph as mr
from harness import DATA, needs_data
from mrgraph.runtime.io.sources import encoded, stream


@pytest.mark.parametrize(("content", "options", "expected"), CASES)
def test_records_at_every_block_size_and_split_point(tmp_path, content, options, expected):
    path = write(tmp_path, "in.txt", content)
    records = always(mr.read_text(path, include_position=True, **options), path)
    assert records == [(record, position) for position, record in enumerate(expected)]


def test_delimiters_that_overlap_themselves(tmp_path, monkeypatch):
    monkeypatch.setattr(encoded, "HEAD_BYTES", 3)
    rng = random.Random(1)
    for _ in range(150):
        content = "".join(rng.choices(["a", "a", "b", "\n", "\r\n"], k=rng.randint(1, 24)))
        delimiter = rng.choice(["aa", "aaa", "aba", "\n\n", "a\na", "\na\n"])
        *records, rest = content.replace("\r\n", "\n").split(delimiter)
        bag = mr.read_text(write(tmp_path, "in.txt", content), delimiter=delimiter)
        for ranks in 2, len(content):
            assert scanned(bag, ranks, rng.randint(1, 5)) == records + [rest] * bool(rest)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("é\nĊ\n".encode("utf-16"), {}, "line 1: .*encoding="),
        (b"a\r\nb\r\n\xe6\x97\xa5\xe9\r\nd", {}, "line 3: .*0xe9.*errors='replace'"),
        (b"a\nb\nc\n\x81\ne", {"encoding": "cp1252"}, "line 4: the text is not cp1252"),
        ("a\nb\nc".encode("utf-16")[:-1], {"encoding": "utf-16"}, "line 3: .*truncated"),
        (FASTQ + "@r4\nA\n", {"lines_per_record": 4}, "line 13: .*2 of a record's 4 lines"),
    ],
)
def test_bad_text_is_reported_with_its_line(tmp_path, content, options, message):
    path = write(tmp_path, "in.txt", content)
    always_fails(mr.read_text(path, **options), path, message)


def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MAX_RECORD_BYTES", 1000)
    bag = mr.read_text(write(tmp_path, "in.txt", "a\n" + "b" * 1000 + "\n" + "c" * 300_000))
    for ranks in 1, 4:
        with pytest.raises(mr.InputError, match=r"line 3: .*limit of 1,000 bytes"):
            scanned(bag, ranks, block=64)


def test_gzip_members_are_joined_and_a_truncated_file_raises(tmp_path):
    members = [gzip.compress(text) for text in (b"a\nb", b"c\n", b"d\n")]
    whole = b"".join(members)
    path = write(tmp_path, "in.txt.gz", whole)
    assert always(mr.read_text(path), path) == ["a", "bc", "d"]
    for size in {*range(1, len(whole))} - {len(members[0]), len(members[0] + members[1])}:
        with pytest.raises(mr.InputError, match=r"cut\.gz is truncated"):
            scanned(mr.read_text(write(tmp_path, "cut.gz", whole[:size])))


@pytest.mark.parametrize(("suffix", "codec"), [("bz2", "bz2"), ("zst", "zstd"), ("LZ4", "lz4")])
def test_other_codecs(tmp_path, suffix, codec):
    path = tmp_path / f"in.{suffix}"
    with pa.CompressedOutputStream(str(path), codec) as file:
        file.write(b"a\nb\n")
    assert always(mr.read_text(path), path) == ["a", "b"]
    with pytest.raises(mr.InputError, match="truncated"):
        scanned(mr.read_text(write(tmp_path, path.name, path.read_bytes()[:-3])))


def test_folders_globs_and_lists(tmp_path, monkeypatch):
    folder = tmp_path / "run[1]"
    for name in "b.txt", "a.txt", "sub/c.txt", "_SUCCESS", ".hidden", "_tmp/d.log", "e*.log":
        write(folder, name, name)
    monkeypatch.chdir(folder)
    bags = {
        "a.txt b.txt e*.log sub/c.txt": [folder, "*", "."],
        "a.txt b.txt": ["*.txt", "[ab].txt"],
        "a.txt b.txt sub/c.txt": ["**/*.txt"],
        "b.txt _SUCCESS sub/c.txt e*.log": [["b.txt", folder / "_SUCCESS", "sub/", "e*.log"]],
    }
    bags = [(names, mr.read_text(paths)) for names, ways in bags.items() for paths in ways]
    monkeypatch.chdir(tmp_path)
    for names, bag in bags:
        assert scanned(bag, 3) == names.split()
    assert scanned(mr.read_files(folder / "sub"), 2) == [str(folder / "sub" / "c.txt")]


def test_mistakes_raise_when_the_graph_is_built(tmp_path):
    path = write(tmp_path, "in.txt", "a")
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for missing in "*.csv", "absent.txt", "empty":
        with pytest.raises(FileNotFoundError, match="No file matches"):
            mr.read_text([path, tmp_path / missing])
    with pytest.raises(mr.InputError, match="not a regular file"):
        mr.read_text(tmp_path / "pipe")
    with pytest.raises(LookupError):
        mr.read_text(path, encoding="hex")
    for options in {"delimiter": ""}, {"lines_per_record": 0}, {"errors": "surrogateescape"}:
        with pytest.raises(ValueError, match=next(iter(options))):
            mr.read_text(path, **options)


def test_one_large_file_and_many_small_ones_spread_evenly(tmp_path):
    write(tmp_path, "large/in.txt", "123456789\n" * 100_000)
    for number in range(700):
        write(tmp_path, f"small/{number:03}.txt", f"{number}\n")
    for bag in mr.read_text(tmp_path / "large"), mr.read_files(tmp_path / "small"):
        rows = [sum(batch.rows for batch in part) for part in batches_by_rank(bag, 7)]
        assert max(rows) - min(rows) <= 2
    small = mr.read_text(tmp_path / "small")
    assert [len(part) for part in batches_by_rank(small, 7)] == [1] * 7
    assert scanned(small, 7) == [str(number) for number in range(700)]


def test_json_lines(tmp_path):
    values = [{"a": [1, 2.5]}, None, "x\u2028y", 2**70]
    content = "\r\n \r\n".join(json.dumps(value, ensure_ascii=False) for value in values)
    path = write(tmp_path, "in.jsonl", "\ufeff" + content)
    records = always(mr.read_json(path, include_position=True), path)
    assert records == [(value, position) for position, value in enumerate(values)]
    path = write(tmp_path, "bad.jsonl", '"é"\n\n[1,\n')
    always_fails(mr.read_json(path), path, "line 3: .*one value per line")


@needs_data
def test_public_files():
    book = scanned(mr.read_text(DATA / "text" / "frankenstein.txt"), 3, 50_000)
    assert book == (DATA / "text" / "frankenstein.txt").read_text("utf-8-sig").splitlines()
    reads = scanned(mr.read_text(DATA / "sequence" / "*.fq", lines_per_record=4), 5, 50_000)
    assert len(reads) == 2000 and all(read.split("\n")[2][0] == "+" for read in reads)
    assert len(scanned(mr.read_text(DATA / "sequence" / "28S.fasta", delimiter="\n>"), 3)) == 570
    sdf = DATA / "ligands" / "spyrmsd" / "1cbr_docking.sdf"
    poses = scanned(mr.read_text([sdf, f"{sdf}.gz"], delimiter="$$$$\n"), 5)
    assert len(poses) == 20 and poses[:10] == poses[10:]
    log = DATA / "ligands" / "autodock" / "1stp.dlg"
    lines = log.read_bytes().decode(errors="replace").removesuffix("\n").split("\n")
    assert scanned(mr.read_text(log, errors="replace"), 3, 50_000) == lines
