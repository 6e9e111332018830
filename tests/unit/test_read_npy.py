"""The values of every kind of NumPy array survive `read_npy`, or are refused."""

import datetime
import gzip

import numpy as np
import pytest
from scanning import scanned, write

import mrgraph as mr

pytestmark = pytest.mark.filterwarnings("ignore:Stored array in format")


def saved(folder, array):
    """Returns the paths of a plain and a gzipped copy."""
    np.save(path := folder / "in.npy", array)
    return path, write(folder, "in.npy.gz", gzip.compress(path.read_bytes()))


@pytest.mark.parametrize(
    "array",
    [
        np.array([b"a\0b", b"\0\xff", b"", b"e "]),
        np.array(["a\0b", "\0é", "", "\ufeff日\U0001f600 "], ">U5"),
        np.array([["a\0b", "c"], ["", "d"]], order="F"),
        np.array([b"a\0\0", b"\0\0\0"], "V3"),
        np.array([0.5, 65504, -np.inf], ">f2"),
        *(np.array([-3, "NaT", 5], f">M8[{unit}]") for unit in ("Y", "W", "D", "h", "10ms", "us")),
        *(np.array([-3, "NaT", 5], f"m8[{unit}]") for unit in ("W", "m", "ms")),
    ],
    ids=lambda array: array.dtype.str,
)
def test_values_are_those_that_numpy_loads(tmp_path, array):
    for path in saved(tmp_path, array):
        assert scanned(mr.read_npy(path), 2, 20) == [(value,) for value in array.tolist()]


def test_fields_may_nest_and_have_any_name(tmp_path):
    place = np.dtype([("tag", "S3"), ("day", "M8[D]")], align=True)
    array = np.array([((b"a\0b", 1), [b"\0c", b""])], [("位置", place), ("keys", "S2", 2)])
    expected = {"位置": {"tag": b"a\0b", "day": datetime.date(1970, 1, 2)}, "keys": [b"\0c", b""]}
    for path in saved(tmp_path, array):
        assert mr.read_npy(path).compute().to_pylist() == [expected]


@pytest.mark.parametrize(
    "array",
    [
        np.array([1], "M8[ps]"),
        np.array([1], "m8[M]"),
        np.array([2**40], "M8[D]"),
        np.array([2**62], "m8[h]"),
        np.array(["\udc80"]),
    ],
    ids=lambda array: array.dtype.str,
)
def test_values_that_no_column_holds_are_refused(tmp_path, array):
    with pytest.raises(mr.InputError, match=r"in\.npy, column 'value'"):
        scanned(mr.read_npy(saved(tmp_path, array)[0]))


def test_arrays_appended_to_one_file_are_refused(tmp_path):
    for path in saved(tmp_path, np.arange(3)):
        path.write_bytes(path.read_bytes() * 2)
        with pytest.raises(mr.InputError, match="holds several arrays"):
            scanned(mr.read_npy(path))
