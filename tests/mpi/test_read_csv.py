"""Reading CSV files on several ranks."""

from csv_cases import CASES
from scanning import write

import mrgraph as mr
from harness import on_ranks


@on_ranks(1, 2, 3, 5)
def test_rows_on_real_ranks(tmp_path):
    for number, (content, options, expected) in enumerate(CASES[:4]):
        path = write(tmp_path, f"{mr.rank()}-{number}.tmp", content).rename(tmp_path / f"{number}")
        with mr.Context(block=1 + number):
            rows = mr.read_csv(path, include_position="row", **options).compute().to_pylist()
        assert [tuple(row.values()) for row in rows] == [(*r, n) for n, r in enumerate(expected)]
