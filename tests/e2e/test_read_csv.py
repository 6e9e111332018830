"""Slow tests of CSV reading: edge cases split at every byte, random files and public files."""

import csv
import io
import json
import random

import pytest
from csv_cases import CASES
from scanning import always, scanned, write

import mrgraph as mr
from harness import DATA, needs_data


@pytest.mark.parametrize(("content", "options", "expected"), CASES)
def test_rows_at_every_block_size_and_split_point(tmp_path, content, options, expected):
    path = write(tmp_path, "in.csv", content)
    rows = always(mr.read_csv(path, include_position=True, **options), path)
    assert rows == [(*row, position) for position, row in enumerate(expected)]


@needs_data
def test_public_files():
    for path in (DATA / "csv-spectrum" / "csvs").iterdir():
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text())
        table = mr.read_csv(path, types=str)
        assert [
            dict(zip(table.schema.names, r, strict=True)) for r in always(table, path)
        ] == expected
    edges = scanned(mr.read_csv(DATA / "graph" / "lastfm_asia_edges.csv"), 3, 30_000)
    assert (len(edges), len({node for edge in edges for node in edge})) == (27806, 7624)


def test_random_files_agree_with_the_csv_module(tmp_path):
    rng = random.Random(1)
    for _ in range(15):
        fields = ["".join(rng.choices('a,"\n\r', k=rng.randrange(5))) for _ in range(12)]
        rows = [(str(n), *fields[2 * n : 2 * n + 2]) for n in range(6)]
        text = io.StringIO()
        csv.writer(text).writerows([("n", "a", "b"), *rows])
        table = mr.read_csv(write(tmp_path, "in.csv", text.getvalue()), types=str)
        for ranks in 2, 3, 20:
            assert scanned(table, ranks, rng.randint(1, 20)) == rows
