"""`single_file=True` writes one file, and `compression=` chooses the codec."""

import bz2
import errno
import gzip
import os
import resource
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from outputs import AWKWARD, barrier, snapshot

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sinks.single_file import OutputFile

SUFFIXES = {None: "", "gzip": ".gz", "bz2": ".bz2", "zstd": ".zst", "lz4": ".lz4"}


@on_ranks(3)
def test_text_formats_read_back_with_every_codec(tmp_path):
    data = pa.table({"n": range(3 * len(AWKWARD)), "text": AWKWARD * 3})
    table, lines = mr.from_table(data), [f"\ufeff{n}" for n in range(7)]
    bag, nothing = mr.from_sequence(lines), mr.from_sequence([])
    for codec, suffix in SUFFIXES.items():
        folder = tmp_path / str(codec)
        mr.compute(
            table.to_csv(folder / "csv", compression=codec, compute=False),
            bag.to_text(folder / "text", compression=codec, compute=False),
            bag.to_json(folder / "json", compression=codec, compute=False),
            table.to_csv(folder / f"one.csv{suffix}", single_file=True, compute=False),
            bag.to_text(folder / f"one{suffix}", single_file=True, compute=False),
            bag.to_json(folder / f"one.json{suffix}", single_file=True, compute=False),
            nothing.to_text(folder / f"empty{suffix}", single_file=True, compute=False),
        )
        assert min(os.listdir(folder / "csv")) == f"part-00000.csv{suffix}"
        assert mr.compute(
            mr.read_csv(folder / "csv"),
            mr.read_csv(folder / f"one.csv{suffix}"),
            mr.read_text([folder / "text", folder / f"one{suffix}", folder / f"empty{suffix}"]),
            mr.read_json([folder / "json", folder / f"one.json{suffix}"]),
        ) == (data, data, lines * 2, lines * 2)
        assert len(os.listdir(folder)) == 7 or mr.rank()
    if mr.rank() == 0:
        check_text_with_peers(tmp_path, data)


def check_text_with_peers(folder, data):
    import duckdb
    import polars

    plain = (folder / "None/one.csv").read_bytes()
    assert gzip.decompress((folder / "gzip/one.csv.gz").read_bytes()) == plain
    assert bz2.decompress((folder / "bz2/one.csv.bz2").read_bytes()) == plain
    for file in folder / "gzip/one.csv.gz", folder / "zstd/one.csv.zst":
        query = f"from read_csv('{file}', allow_quoted_nulls = false)"
        assert duckdb.sql(query).to_arrow_table().to_pylist() == data.to_pylist()
        assert polars.read_csv(file).to_dicts() == data.to_pylist()


@on_ranks(3)
def test_the_file_starts_properly_whichever_ranks_have_rows(tmp_path):
    table = mr.from_table({"text": [f"\ufeff{n}" for n in range(6)], "n": range(6)})
    for first in 2, 5, 6:
        rows, out = table.filter(mr.col("n") >= first), tmp_path / str(first)
        mr.compute(
            rows.to_csv(out / "a.csv.gz", single_file=True, compute=False),
            rows.to_csv(out / "b.csv", header=False, single_file=True, compute=False),
            rows.to_parquet(out / "c", single_file=True, compute=False),
        )
        lines = "".join(f"\ufeff{n},{n}\n" for n in range(first, 6))
        assert gzip.decompress((out / "a.csv.gz").read_bytes()).decode() == f"text,n\n{lines}"
        assert (out / "b.csv").read_text("utf-8-sig") == lines
        assert pq.read_table(out / "c") == rows.compute()


@on_ranks(3)
def test_row_groups_of_all_ranks_make_one_parquet_file(tmp_path):
    rows = range(3000)
    data = pa.table(
        {"n": rows, "s": [str(n % 7) for n in rows], "l": [[n] * (n % 3) for n in rows]}
    )
    codecs = {"snappy": "SNAPPY", "ZSTD": "ZSTD", "gzip": "GZIP", "brotli": "BROTLI"}
    for codec, stored in (codecs | {"lz4": "LZ4", None: "UNCOMPRESSED"}).items():
        file = tmp_path / f"{codec}.parquet"
        size = 100 if codec == "snappy" else None
        mr.from_table(data).to_parquet(
            file, compression=codec, single_file=True, row_group_size=size
        )
        assert mr.read_parquet(file).compute() == data
        metadata = pq.read_metadata(file)
        assert (metadata.num_rows, metadata.num_row_groups) == (3000, 30 if size else 3)
        assert metadata.row_group(2).column(0).compression == stored
        if mr.rank() == 0:
            import duckdb
            import polars

            assert duckdb.sql(f"from '{file}' where n > 2500").to_arrow_table().num_rows == 499
            assert duckdb.sql(f"from '{file}'").to_arrow_table().to_pylist() == data.to_pylist()
            assert polars.read_parquet(file).to_dicts() == data.to_pylist()
    mr.from_table(data).to_parquet(tmp_path / "default")
    assert pq.read_metadata(min(tmp_path.glob("default/*"))).row_group(0).column(0).compression == (
        "SNAPPY"
    )


@on_ranks(1, 3)
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    out, bag = tmp_path / "out.txt.gz", mr.from_sequence(range(6))
    bag.to_text(out, single_file=True)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        bag.to_text(out, single_file=True)
    out.chmod(0o640)
    barrier()
    mr.read_text(out).map(lambda line: line * 2).to_text(out, single_file=True, overwrite=True)
    assert gzip.decompress(out.read_bytes()) == b"00\n11\n22\n33\n44\n55\n"
    assert out.stat().st_mode & 0o777 == 0o640

    bag.to_text(tmp_path / "folder")
    before = snapshot(tmp_path)
    with pytest.raises(mr.TaskError, match="ZeroDivisionError"):
        bag.map(lambda n: 1 / (5 - n)).to_text(out, single_file=True, overwrite=True)
    with pytest.raises(FileExistsError, match="is a folder"):
        bag.to_text(tmp_path / "folder", single_file=True, overwrite=True)
    with pytest.raises(FileExistsError, match="is a file"):
        bag.to_text(out, overwrite=True)
    # The two files have been published by the time that the folder fails.
    writes = [
        bag.to_text(out, single_file=True, overwrite=True, compute=False),
        bag.to_text(tmp_path / "new", single_file=True, compute=False),
        bag.to_text(tmp_path / "last", compute=False),
    ]
    with (
        mock.patch("mrgraph.runtime.io.sinks.folder.check_target", side_effect=OSError("late")),
        pytest.raises(mr.TaskError, match="late"),
    ):
        mr.compute(*writes)
    assert snapshot(tmp_path) == before


@on_ranks(3)
def test_a_file_size_limit_leaves_nothing_behind(tmp_path):
    """Each part fits in the higher limit, so only the joining fails."""
    table = mr.from_table(
        {"x": np.random.default_rng(0).random(30_000), "k": np.arange(30_000) % 2}
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit, write in [
        (150_000, lambda: table.to_parquet(tmp_path / "out", single_file=True)),
        (20_000, lambda: table.to_csv(tmp_path / "out.gz", single_file=True)),
        (20_000, lambda: table.to_csv(tmp_path / "out", partition_by="k", compression="zstd")),
        (20_000, lambda: mr.from_sequence([("a", bytes(30_000))]).to_files(tmp_path / "out")),
    ]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
        try:
            with pytest.raises(mr.TaskError, match=r"cannot write .*/out.*: File too large"):
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not snapshot(tmp_path)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_lost(tmp_path, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", mock.Mock(side_effect=OSError(errno.EPERM, "No links")))
    out, bag, check = tmp_path / "out", mr.from_sequence(["ours"]), OutputFile._check

    def check_and_be_overtaken(self, overwrite):
        check(self, overwrite)
        out.write_text("theirs")

    with monkeypatch.context() as patch, pytest.raises(mr.TaskError, match="exists"):
        patch.setattr(OutputFile, "_check", check_and_be_overtaken)
        bag.to_text(out, single_file=True)
    assert (os.listdir(tmp_path), out.read_text()) == (["out"], "theirs")
    bag.to_text(out, single_file=True, overwrite=True)
    assert (os.listdir(tmp_path), out.read_text()) == (["out"], "ours\n")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out", {"compression": "xz"}, "'gzip', 'bz2', 'zstd', 'lz4' or None, not 'xz'"),
        ("out", {"compression": True}, "compression must be"),
        ("out.csv", {"compression": "gzip", "single_file": True}, r"plain text.*end it in \.gz"),
        ("out.gz", {"compression": "zstd", "single_file": True}, r"gzip.*end it in \.zst"),
        ("out.gz", {"compression": "none", "single_file": True}, "for gzip by its name"),
        ("out.csv.xz", {"single_file": True}, "cannot be written"),
        ("out.tar.zst", {"single_file": True}, "cannot be written"),
        ("out/", {"single_file": True}, "the path of a file"),
        ("out", {"single_file": "no"}, "single_file must be True or False"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, name, options, message):
    bag, table = mr.from_sequence([1]), mr.from_table({"n": [1]})
    for write in bag.to_text, bag.to_json, table.to_csv:
        with pytest.raises((ValueError, TypeError), match=message):
            write(f"{tmp_path}/{name}", compute=False, **options)
    with pytest.raises(ValueError, match="'snappy', 'zstd', 'gzip', 'brotli', 'lz4' or None"):
        table.to_parquet(tmp_path, compression="bz2", compute=False)
