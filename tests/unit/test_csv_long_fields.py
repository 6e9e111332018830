"""A very long CSV field is read like a short one, and is not copied many times."""

import csv
import io
import random
import tracemalloc

import pyarrow as pa
import pytest
from scanning import write

import mrgraph as mr
from mrgraph.runtime.io.sources.csv_long_fields import LONG_BYTES


def long_text(unit):
    return unit * (LONG_BYTES // len(unit) + 99)


@pytest.mark.parametrize("seed", range(8))
def test_long_fields_keep_their_values_and_their_places(tmp_path, seed):
    choose = random.Random(seed).choice
    delimiter, ending, header = ",;\t|"[seed % 4], choose(["\n", "\r\n", "\r"]), seed % 3 > 0
    units = ["xyz" * 9, "aé€" * 5, '{"k": "", "v": 1}', 'x"', f"{'a b' * 9}{delimiter}\r\n"]
    rows = [(choose(["a", "b c"]), n, "z") for n in range(6)]
    for n in (seed % 3, 3, 5):
        rows[n] = (choose(["a", long_text(choose(units))]), n, long_text(choose(units)))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([*[("a", "n", "b")] * header, *rows[:4], (), *rows[4:]])
    path = write(tmp_path, "long.csv", text.getvalue().removesuffix(ending * (seed % 2)).encode())
    options = {} if header else {"columns": ["a", "n", "b"], "header": False}
    table = mr.read_csv(path, types={"b": choose([pa.string(), pa.large_string()])}, **options)
    assert table.schema.types[:2] == [pa.string(), pa.int64()]
    result = table.compute()
    result.validate(full=True)
    assert [tuple(row.values()) for row in result.to_pylist()] == rows
    assert table.select("n").compute()["n"].to_pylist() == list(range(6))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,{}", "line 4: .*'n' is read as int64, but 'x'"),
        ("{},b", "line 4: .*'n' is read as int64, but 'yyy"),
        ("3,{},c", "line 4: expected 2 fields"),
        ('3,"{}', "line 4: the quote .* is not closed"),
    ],
)
def test_a_bad_row_is_found_among_long_ones(tmp_path, row, message):
    value = long_text("y")
    path = write(tmp_path, "bad.csv", f"n,b\n1,{value}\n2,b\n{row.format(value)}\n")
    with pytest.raises(mr.InputError, match=message):
        mr.read_csv(path, types={"n": "int64"}).compute()


def test_a_long_field_is_in_memory_once(tmp_path):
    size = 8 * LONG_BYTES
    path = write(tmp_path, "long.csv", f"n,b\n1,a\n2,{'x' * size}\n3,c\n")
    tracemalloc.start()
    try:
        assert mr.read_csv(path).filter(mr.col("b") != "a").select("n").count().compute() == 2
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.9 * size
