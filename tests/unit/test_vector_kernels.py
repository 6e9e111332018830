"""The kernels that work on several rows at once, against plain Python."""

import random
import re

import numpy as np
import pyarrow as pa
import pytest

from mrgraph._kernels import lines, numbers, text
from mrgraph.data import keys
from mrgraph.data.columns import NO_ROW, from_buffers

NOT_NUMBERS = [
    "-",
    ".",
    "-.",
    "--1",
    "1-",
    "1-2",
    "1..2",
    "1.2.3",
    ".-5",
    "1:",
    "/1",
    "é",
    "1\x0b2",
]


def random_decimal(rng, longest):
    digits = "".join(rng.choices("0123456789", k=rng.randint(1, longest)))
    point = rng.randint(0, len(digits))
    digits = rng.choice([digits, f"{digits[:point]}.{digits[point:]}"])
    return rng.choice(["", "-"]) + digits


@pytest.mark.parametrize("seed", range(60))
def test_lines_of_decimals_are_parsed_up_to_the_first_bad_field(seed):
    rng = random.Random(seed)
    width, longest = rng.choice([(1, 17), (3, 9), (3, 16), (5, 8), (20, 1), (31, 1)])
    wanted = np.array([rng.random() < 0.7 for _ in range(width - 1)] + [True])
    rows = [[random_decimal(rng, longest) for _ in range(width)] for _ in range(200)]
    good = rng.choice([len(rows), rng.randrange(len(rows))])
    if good < len(rows):
        rows[good][-1] = rng.choice([*NOT_NUMBERS, ""]) if width > 1 else rng.choice(NOT_NUMBERS)
    endings = ["\n"] * 40 + [" \n", "\n\n", "\n# 1 2 3\n", "#1.5\n"]
    written = [rng.choice([" ", " ", "\t", "  "]).join(row) + rng.choice(endings) for row in rows]
    point = rng.choice(".,")
    data = "".join(written).replace(".", point).encode()

    columns, count, stop = numbers.parse(data, wanted, point, b"#")
    assert count == good
    assert (
        len("".join(written[:good]).encode()) <= stop <= len("".join(written[: good + 1]).encode())
    )
    for column, field in zip(columns, np.flatnonzero(wanted), strict=True):
        assert repr(column[:good].tolist()) == repr([float(row[field]) for row in rows[:good]])


@pytest.mark.parametrize(
    "field", ["7", "-12.5", "-123456789012345.", "1234567.890123456", *NOT_NUMBERS]
)
def test_a_field_is_read_alike_at_every_place_in_a_long_line(field):
    before, after = "1 2\n" * 9, "3 4 and some words after the fields, " * 3 + "\n"
    for gap in range(1, 70):
        data = f"{before}5{' ' * gap}{field}\n{after * 3}".encode()
        (_, values), count, _ = numbers.parse(data, np.ones(2, bool), ".", b"#")
        rest = [] if field in NOT_NUMBERS else [float(field), 4, 4, 4]
        assert values[:count].tolist() == [2] * 9 + rest


def test_short_keys_hash_as_their_python_values_do():
    rng = random.Random(0)
    rising = [2**bits + step for bits in range(63) for step in (-1, 0, 1) for _ in range(2)]
    words = ["".join(rng.choices("ab\0\x7fé", k=rng.randrange(10))) for _ in range(3000)]
    for values in rising, rising[::-1], [*rising[:99], -1, *rising], words, [*words[:9], None] * 9:
        for start in range(4):
            column = pa.array(values)[start:]
            assert keys.hashes([column]).tolist() == keys.hashes([values[start:]]).tolist()


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
def test_found_and_missing_rows_are_listed_in_order(share):
    rng = np.random.default_rng(0)
    for rows in *range(20), 1000:
        groups = rng.integers(0, NO_ROW, rows, np.uint32)
        groups[is_missing := rng.random(rows) < share] = NO_ROW
        expected = groups[~is_missing], np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
        assert [a.tolist() for a in keys.split_found(groups)] == [a.tolist() for a in expected]


def test_records_of_any_length_are_copied_whole():
    rng = random.Random(0)
    for _ in range(50):
        records = ["".join(rng.choices("abc", k=rng.randrange(300))) for _ in range(20)]
        offsets, joined = text.split_records("\n".join([*records, ""]).encode(), b"\n", 1)
        assert from_buffers(pa.string(), len(records), offsets, joined).to_pylist() == records


@pytest.mark.parametrize("delimiter", ",\t|")
def test_a_field_is_quoted_wherever_its_special_character_is(delimiter):
    fields = [
        "x" * before + character + "y" * after
        for character in ',\t|"\n\r !é'
        for before in (0, 1, 14, 15, 16)
        for after in (0, 1, 15)
    ]
    counts = pa.array(range(-5, len(fields) - 5))
    joined, _, _ = lines.join([pa.array(fields), counts], lines.Style.quoted, delimiter)

    def quoted(field):
        needs_quotes = re.search(f'^[ \t]|["\n\r{delimiter}]', field)
        return '"{}"'.format(field.replace('"', '""')) if needs_quotes else field

    expected = (f"{quoted(field)}{delimiter}{n}\n" for n, field in enumerate(fields, -5))
    assert bytes(joined).decode() == "".join(expected)
