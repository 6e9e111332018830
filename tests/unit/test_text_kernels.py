"""The text and number kernels against Python's own string methods."""

import math
import random
import struct
import sys

import numpy as np
import pyarrow as pa
import pytest

from mrgraph._kernels import numbers, text
from mrgraph.data.columns import from_buffers, pack, to_list

CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
SPACES = [character for character in CHARACTERS if character.isspace()]


def strings(offsets, data):
    return to_list(from_buffers(pa.string(), len(offsets) - 1, offsets, data))


def test_every_character_is_a_space_or_not_as_in_python():
    line = "x".join(CHARACTERS)
    assert strings(*text.split_words(pack([line]))) == line.split()


def test_words_of_sliced_columns_never_run_across_strings():
    rng = random.Random(1)
    alphabets = [[*SPACES, *"abé日\0\u200b😀" * 4], "a ", "a" * 90 + " ", "a"]
    for _ in range(400):
        alphabet = rng.choice(alphabets)
        lengths = rng.choices([0, 1, 2, 64, rng.randrange(200), rng.randrange(5000)], k=5)
        lines = ["".join(rng.choices(alphabet, k=length)) for length in lengths]
        start, stop = sorted(rng.choices(range(6), k=2))
        words = strings(*text.split_words(pack(lines)[start:stop]))
        assert words == " ".join(lines[start:stop]).split()


def test_utf8_is_valid_as_far_as_python_decodes_it():
    rng = random.Random(2)
    edges = b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff"
    for _ in range(20000):
        good = "".join(rng.choices("aaaaaaé日😀", k=rng.randrange(70))).encode()
        data = good + bytes(rng.choices(edges, k=rng.randrange(5))) + good[: rng.randrange(3)]
        try:
            valid = len(data.decode().encode())
        except UnicodeDecodeError as error:
            valid = error.start
        assert text.valid_utf8_length(data) == valid


def test_records_are_split_as_by_str_split():
    rng = random.Random(3)
    for _ in range(2000):
        data = "".join(rng.choices("aab\r\n", k=rng.randrange(200)))
        delimiter = "".join(rng.choices("ab\n", k=rng.randint(1, 3)))
        *records, rest = data.split(delimiter)
        arguments = (data.encode(), delimiter.encode(), 1)
        assert strings(*text.split_records(*arguments)) == records + [rest] * bool(rest)
        assert text.count_records(*arguments) == (len(records), len(data) - len(rest))
        assert text.crlf_to_lf(data.encode()) == data.replace("\r\n", "\n").encode()


def parse(fields, point="."):
    data = "".join(f"{field}\n" for field in fields).encode()
    (column,), rows, stop = numbers.parse(data, np.ones(1, bool), point, b"#")
    return column[:rows].tolist() if stop == len(data) else None


def test_numbers_are_rounded_as_by_float():
    rng = random.Random(4)
    fields = [repr(struct.unpack("d", rng.randbytes(8))[0]) for _ in range(5000)]
    fields += [f"{rng.random():.18e}" for _ in range(30000)]
    fields += [f"{rng.randrange(10**19)}e{rng.randint(-22, 22)}" for _ in range(30000)]
    for _ in range(30000):
        whole, fraction = ("".join(rng.choices("0123456789", k=rng.randint(1, n))) for n in (9, 24))
        exponent = rng.choice(["", "", f"e{rng.randint(-30, 30)}", f"E+{rng.randrange(400):03}"])
        fields.append(f"{rng.choice(['', '-', '+'])}{whole}.{fraction}{exponent}")
    fields += [f"{rng.gauss(0, 10 ** rng.randrange(9)):.{rng.randrange(10)}f}" for _ in range(9000)]
    fields += [
        "9007199254740993",
        "1e-400",
        "-1e400",
        "4.9e-324",
        "-0",
        "5.",
        ".5",
        "1e99999999999",
    ]
    fields += ["18446744073709551616", "0." + "0" * 400 + "1e401", "-Infinity", "NaN"]
    expected = [repr(float(field)) for field in fields]
    assert list(map(repr, parse(fields))) == expected
    assert list(map(repr, parse([field.replace(".", ",") for field in fields], ","))) == expected


def test_fortran_exponents():
    fields = ["1.5D+03", "-2d-2", "0.12345678901234567890D1", "1.5-103", "1.5+103", "1D999"]
    assert parse(fields) == [1500, -0.02, 1.2345678901234567, 1.5e-103, 1.5e103, math.inf]


@pytest.mark.parametrize(
    "field",
    [
        "-",
        ".",
        "1e",
        "1e+",
        "e5",
        "--1",
        "1.2.3",
        "1,5",
        "0x10",
        "1_0",
        "1-2",
        "12-345",
        "1\0",
        "é",
    ],
)
def test_what_is_not_a_number_stops_the_parser(field):
    assert parse(["1", field, "2"]) is None
