"""Reading text files on several ranks."""

import pytest
from scanning import write
from text_cases import CASES

import mrgraph as mr
from harness import on_ranks


@on_ranks(1, 2, 3, 5)
def test_records_on_real_ranks(tmp_path):
    for number, (content, options, expected) in enumerate(CASES):
        path = write(tmp_path, f"{mr.rank()}-{number}.tmp", content).rename(tmp_path / f"{number}")
        with mr.Context(block=1 + number % 7):
            records = mr.read_text(path, include_path=True, include_position=True, **options)
            assert records.compute() == [(r, str(path), at) for at, r in enumerate(expected)]


@on_ranks(3)
def test_a_bad_line_fails_the_run_on_every_rank(tmp_path):
    path = write(tmp_path, f"{mr.rank()}", b"ok\n" * 50 + b"\xff\n").rename(tmp_path / "in.txt")
    with pytest.raises(mr.MrgraphError, match=r"in\.txt, line 51: "):
        mr.read_text(path).count().compute()
