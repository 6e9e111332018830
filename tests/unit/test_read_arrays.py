"""Numbers in text, .npy files and Parquet files."""

import datetime
import math
import operator
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from scanning import always, always_fails, batches_by_rank, parquet, scanned, write

import mrgraph as mr
from harness import DATA, needs_data

XYZ = ["x", "y", "z"]
POINTS = [(1, 2, 3), (-0.5, 50, 6)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1 2 3\n-.5 5e1 6", {}),
        ("\ufeff# é\r\n\r\n\t1\t2  3 \r\n # 7 8 9\r\n-0.5 0.5D+02 +6.#\r\n", {}),
        ("a b c\n1 2 3 red\n-0.5 50 6 7 8\n", {}),
        ("id Z y X\n\n7 3 2 1\n8 6 50 -0.5\n", {}),
        ("# made by hand\n# id x y z\n7 1 2 3\n8 -0.5 50 6\n", {}),
        ("//X Y Z\n1 2 3\n-0.5 50 6\n", {}),
        ("2\n1 1 1\nC 1 2 3\nH -0.5 50 6\n", {"skip_rows": 2, "columns": [None, *XYZ]}),
        ("% note\n1,0 2 3\n-0,5 50 6\n", {"decimal": ",", "comment": "%"}),
        ("1 2 3 0\r-0.5 50 6 0\r", {}),
        ("1 2 3\n-0.5 50 6\nSum 1\n\n#\n", {"skip_footer": 1}),
        ("x y z\n1 2 3\n-0.5 50 6\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_numbers_at_every_block_size_and_split_point(tmp_path, content, options):
    path = write(tmp_path, "in.txt", content)
    table = mr.read_numbers(path, include_position=True, **{"columns": XYZ} | options)
    assert always(table, path) == [(*point, position) for position, point in enumerate(POINTS)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3\n\n4 5\n6 7 8\n", "line 3: expected 3 numbers, but '4 5' has 2"),
        ("1 2 3\r\n4 five 6\r\n", "line 2: 'five' is not a number"),
        ("1,5 2,5 3,5\n", "line 1: .*decimal=','"),
        ("1;2;3\n", "line 1: .*read_csv"),
        ("My run\nx y z\n1 2 3\n", "line 2: .*skip_rows="),
        ("id x y h\n7 1 2 3\n", "line 1: the header .*columns="),
        ("1 2 3\n#DIV/0! 5 6\n", "line 2: .*spreadsheet error value"),
        ("1\t2\t3\t0\n\t\t\t\n4\t\t6\t0\n", "line 3: .*empty field"),
        ("1 2 3\r4 x 6\r", "line 2: 'x' is not a number"),
        ("1 2 1,234.5\n", "line 1: .*thousands=','"),
        ("1 2 3\nTotal 2 3\n", "line 2: .*'Total'.*skip_footer="),
    ],
)
def test_bad_numbers_are_reported_with_their_line(tmp_path, content, message):
    path = write(tmp_path, "in.txt", content)
    always_fails(mr.read_numbers(path, columns=XYZ), path, message)


def test_column_names_come_from_the_header_or_are_generated(tmp_path):
    assert mr.read_numbers(write(tmp_path, "a", "u v\n1 2\n")).schema.names == ["u", "v"]
    assert mr.read_numbers(write(tmp_path, "b", "# c d\n1\n")).schema.names == ["column_0"]


@needs_data
def test_public_points():
    path = DATA / "points" / "bunny.xyz"
    assert np.array_equal(scanned(mr.read_numbers(path), 3, 50_000), np.loadtxt(path))


def save(folder, name, array):
    np.save(folder / name, array)
    return folder / name


@pytest.mark.parametrize("dtype", ["<f8", ">f4", ">i2", "u1", "?", "<U2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_layouts(tmp_path, dtype, order):
    array = np.arange(21).reshape(7, 3).astype(dtype, order)
    path, flat = save(tmp_path, "in.npy", array), save(tmp_path, "flat.npy", array[:, 0])
    for way in (1, 1 << 20), (2, 1), (3, 50), (11, 50):
        assert scanned(mr.read_npy(path, columns=XYZ), *way) == list(map(tuple, array.tolist()))
        assert scanned(mr.read_npy(path), *way) == [(row,) for row in array.tolist()]
        rows = scanned(mr.read_npy(flat, include_position=True), *way)
        assert rows == list(zip(array[:, 0].tolist(), range(7), strict=True))


def test_structured_and_empty_npy(tmp_path):
    array = np.array([(1, [2, 3], "é")], [("id", ">i4"), ("place", "f8", 2), ("name", "U3")])
    save(tmp_path, "0.npy", array[:0])
    save(tmp_path, "1.npy", array)
    assert scanned(mr.read_npy(tmp_path), 3) == [(1, [2, 3], "é")]


def test_bad_npy_files(tmp_path):
    good = save(tmp_path, "good.npy", np.zeros((4, 3)))
    for path, options, message in [
        (write(tmp_path, "cut.npy", good.read_bytes()[:-1]), {}, "not a complete .npy"),
        (write(tmp_path, "text.npy", "1 2 3\n" * 9), {}, "not a complete .npy"),
        (save(tmp_path, "objects.npy", np.array([{}])), {}, "plain values"),
        (save(tmp_path, "cube.npy", np.zeros((2, 2, 2))), {}, "shape"),
        (save(tmp_path, "complex.npy", np.zeros(2, complex)), {}, "complex"),
        (good, {"columns": ["x", "y"]}, r"shape \(4, 3\), which does not fit 2 columns"),
    ]:
        with pytest.raises(mr.InputError, match=f"{path.name}.*{message}"):
            mr.read_npy(path, **options)
    with pytest.raises(mr.InputError, match=r"ints\.npy has the columns"):
        scanned(mr.read_npy([good, save(tmp_path, "ints.npy", np.zeros((4, 3), int))]))


def test_parquet_rows_at_any_split_point(tmp_path):
    columns = {
        "n": range(50),
        "nested": [{"a": [n], "b": None} for n in range(50)],
        "nested.a": pa.array(["p", None] * 25).dictionary_encode(),
    }
    table = mr.read_parquet(
        parquet(tmp_path, "in", columns, row_group_size=20), include_position=True
    )
    expected = [(n, {"a": [n], "b": None}, None if n % 2 else "p", n) for n in range(50)]
    for way in (1, 1 << 20), (2, 1), (3, 40), (60, 1 << 20):
        assert scanned(table, *way) == expected
        assert scanned(table, *way, keep=("nested.a",)) == [row[2:3] for row in expected]
    assert sum(batch.rows for part in batches_by_rank(table, 3, keep=()) for batch in part) == 50


def test_a_huge_row_group_is_split_among_ranks_and_read_in_small_batches(tmp_path):
    path = parquet(tmp_path, "in", {"text": ["x" * 1000] * 8000})
    for batches in batches_by_rank(mr.read_parquet(path), 4, block=10_000):
        assert sum(batch.rows for batch in batches) == 2000
        assert max(batch.nbytes for batch in batches) <= 100_000
        assert batches[-2].to_arrow().get_total_buffer_size() <= 100_000


def test_parquet_files_must_agree(tmp_path):
    parquet(tmp_path, "0", {"v": pa.nulls(0)})
    parquet(tmp_path, "1", {"v": [1]})
    parquet(tmp_path, "2", {"w": ["extra"], "v": pa.array([2], pa.int8())})
    parquet(tmp_path, "3", {"v": [None]})
    assert scanned(mr.read_parquet(tmp_path), 2) == [(1,), (2,), (None,)]
    for columns, message in ({"v": [0.5]}, "4: column 'v' is double"), ({"w": [1]}, "4 lacks"):
        parquet(tmp_path, "4", columns)
        with pytest.raises(mr.InputError, match=message):
            scanned(mr.read_parquet(tmp_path))
    with pytest.raises(mr.InputError, match="cut cannot be read as Parquet"):
        mr.read_parquet(write(tmp_path, "cut", (tmp_path / "1").read_bytes()[:-5]))


def test_skipped_row_groups_hold_no_matching_row(tmp_path):
    rng = random.Random(1)
    kinds = {
        "int": [-1, 0, 1, 2**60, 2**60 + 1],
        "float": [-0.0, 0.1, 2.5, math.nan, math.inf],
        "text": ["", "a", "z", "é"],
        "date": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        "decimal": [Decimal("-1.50"), Decimal("0.10"), Decimal("2.00")],
    }
    columns = {name: rng.choices([*values, None], k=40) for name, values in kinds.items()}
    table = mr.read_parquet(
        parquet(tmp_path, "in", columns, row_group_size=2), include_position=True
    )
    for name, values in kinds.items():
        skipped = 0
        for compare in map(vars(operator).get, ["lt", "le", "gt", "ge", "eq", "ne"]):
            for value in values:
                predicate = compare(mr.lit(value), mr.col(name))
                read = {n for (n,) in scanned(table, predicate=predicate, keep=("position",))}
                rows = enumerate(columns[name])
                assert read >= {n for n, v in rows if v is not None and compare(value, v)}
                skipped += 40 - len(read)
        assert skipped
