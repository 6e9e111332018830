"""Parquet files as other programs write them: old layouts, odd footers, and types that differ."""

import base64
import datetime
import operator
import random
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_footers import (
    BINARY,
    OPTIONAL,
    REPEATED,
    REQUIRED,
    chunk_metadata,
    edited_footer,
    items,
    node,
)
from scanning import parquet, scanned

import mrgraph as mr
from mrgraph.runtime.io.sources import parquet_schema

INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
LIST, MAP, MAP_KEY_VALUE = 3, 1, 2


def required_list(type):
    return pa.list_(pa.field("element", type, nullable=False))


PAIR = pa.struct([pa.field("a", pa.int64(), nullable=False), ("b", pa.int64())])
PAIR_NODES = [node("a", REQUIRED), node("b", OPTIONAL)]
PAIRS = [[{"a": 1, "b": None}, {"a": 2, "b": 3}], [], [{"a": 4, "b": 5}]]
MAP_NODES = [node("key", REQUIRED), node("value", OPTIONAL)]
# Each layout has the same repetition and definition levels as the type that Arrow writes.
OLD_LAYOUTS = {
    "bare": (required_list(pa.int64()), [[1, 2], [], [3]], [node("v", REPEATED)]),
    "group": (required_list(PAIR), PAIRS, [node("v", REPEATED, 2), *PAIR_NODES]),
    "two levels": (
        required_list(pa.int64()),
        [[1, 2], [], [3]],
        [node("v", REQUIRED, 1, LIST), node("array", REPEATED)],
    ),
    "tuples": (
        required_list(PAIR),
        PAIRS,
        [node("v", REQUIRED, 1, LIST), node("v_tuple", REPEATED, 2), *PAIR_NODES],
    ),
    "map": (
        pa.map_(pa.int64(), pa.int64()),
        [[(1, None), (2, 3)], [], [(4, 5)]],
        [node("v", REQUIRED, 1, MAP_KEY_VALUE), node("map", REPEATED, 2), *MAP_NODES],
    ),
}


@pytest.mark.parametrize("layout", OLD_LAYOUTS)
def test_old_layouts_whose_footer_counts_no_rows(tmp_path, layout):
    type, values, nodes = OLD_LAYOUTS[layout]
    table = pa.table([pa.array(values, type)], pa.schema([pa.field("v", type, nullable=False)]))
    path = parquet(tmp_path, "old", table, store_schema=False, row_group_size=2)
    with edited_footer(path) as footer:
        items(footer, 2)[1:] = nodes
        footer[3][1] = 0
    for ranks in 1, 3:
        assert scanned(mr.read_parquet(tmp_path), ranks) == [(value,) for value in values]
    assert mr.read_parquet(path).count().compute() == 3


@pytest.mark.parametrize("rows", [0, 2, 4, -1])
def test_a_row_group_that_miscounts_its_rows_is_refused(tmp_path, rows):
    path = parquet(tmp_path, "in", {"list": [[1], [2, 3], []], "n": [1, 2, 3]})
    with edited_footer(path) as footer:
        items(footer, 4)[0][3][1] = rows
    for job in mr.read_parquet(path), mr.read_parquet(path).count():
        with pytest.raises(mr.InputError, match="in is damaged: row group 0"):
            job.compute()


def write_encrypted(path, **options):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class KeyStore(encryption.KmsClient):
        def wrap_key(self, key, name):
            return base64.b64encode(key)

    properties = encryption.CryptoFactory(lambda _: KeyStore()).file_encryption_properties(
        encryption.KmsConnectionConfig(), encryption.EncryptionConfiguration("footer", **options)
    )
    table = pa.table({"pay": [5, 6], "name": ["a", "b"], "id": [1, 2]})
    pq.write_table(table, path, encryption_properties=properties)
    return path


def test_encrypted_columns_are_refused_and_the_others_are_read(tmp_path):
    keys = {"column_keys": {"key": ["pay", "name"]}}
    path = write_encrypted(tmp_path / "some", plaintext_footer=True, **keys)
    table = mr.read_parquet(path)
    for job in table, table.select("name"), table.filter(mr.col("pay") > 5).select("id"):
        with pytest.raises(mr.InputError, match=r"some: column '(pay|name)' is encrypted"):
            job.compute()
    assert table.filter(mr.col("id") > 1).select("id").compute().to_pydict() == {"id": [2]}
    with pytest.raises(mr.InputError, match="footer is encrypted"):
        mr.read_parquet(write_encrypted(tmp_path / "footer", **keys))


def test_a_damaged_footer_is_read_or_refused(tmp_path):
    columns = {"n": range(6), "text": list("abcdef"), "list": [[1.5]] * 6}
    data = parquet(tmp_path, "in", columns, row_group_size=3, store_schema=False).read_bytes()
    length, rng, refused = int.from_bytes(data[-8:-4], "little"), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(data)
        damaged[-rng.randrange(1, length + 9)] = rng.randrange(256)
        (tmp_path / "in").write_bytes(damaged)
        try:
            scanned(mr.read_parquet(tmp_path / "in"), predicate=mr.col("n") >= 0)
        except mr.InputError:
            refused += 1
    assert 0 < refused < 150


def test_int96_keeps_nanoseconds_or_far_dates(tmp_path):
    far = [datetime.datetime(1, 1, 1), None, datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)]
    columns = {
        "fine": pa.array([-(2**63) + 10**15, None, 1_700_000_000_123_456_789], pa.timestamp("ns")),
        "far": far,
        "list": [far, None, []],
        "struct": [{"n": 1, "at": far[2]}, None, {"n": 2, "at": None}],
        "map": pa.array([[("k", far[0])], None, []], pa.map_(pa.string(), pa.timestamp("us"))),
    }
    table = mr.read_parquet(parquet(tmp_path, "in", columns, **INT96))
    assert table.compute() == pa.table(columns)
    assert scanned(table, 3, 1, keep=("list",)) == [(value,) for value in columns["list"]]
    assert table.filter(mr.col("far") > datetime.datetime(3000, 1, 1)).count().compute() == 1


def test_int96_dates_that_the_sample_missed_are_refused_until_a_type_is_given(tmp_path):
    years = [9999 if number == 1 else 2020 for number in range(20)]
    for number, year in enumerate(years):
        parquet(tmp_path, f"{number:02}", {"at": [datetime.datetime(year, 1, 1)]}, **INT96)
    with pytest.raises(mr.InputError, match=r"01: column 'at'.*1677 to 2262.*types="):
        scanned(mr.read_parquet(tmp_path))
    rows = scanned(mr.read_parquet(tmp_path, types={"at": "timestamp[us]"}))
    assert [at.year for (at,) in rows] == years
    fine = parquet(tmp_path, "fine", {"at": pa.array([1001], pa.timestamp("ns"))}, **INT96)
    with pytest.raises(mr.InputError, match=r"fine: column 'at'.*has a time with nanoseconds"):
        scanned(mr.read_parquet([fine, tmp_path / "01"]))


@pytest.mark.parametrize("microseconds", [-(10**18) - 7, 9_089_380_393_200_000_000])
def test_int96_with_a_negative_julian_day(tmp_path, microseconds):
    """Spark divides towards zero, after a sum that may wrap around."""
    options = {"compression": "none", "use_dictionary": False, **INT96}
    path = parquet(tmp_path, "in", {"at": pa.array([0], pa.timestamp("ns"))}, **options)
    day = 86_400 * 10**6
    days, rest = divmod(-(microseconds + 2_440_588 * day) % 2**64, day)
    stored = struct.pack("<qi", 0, 2_440_588), struct.pack("<qi", -rest * 1000, -days)
    path.write_bytes(path.read_bytes().replace(*stored))
    assert mr.read_parquet(path).compute()["at"][0].value == microseconds


@pytest.mark.parametrize(
    "values",
    [
        [None, "x"],
        [[], None, [None], [1]],
        [{"a": None, "b": 1}, {"a": [None], "b": None}, {"a": ["x"], "b": None}],
        [np.int8(1), np.uint8(200), 2**40],
        [np.float32(0.5), 0.1],
        [Decimal("1.5"), Decimal("100.25")],
    ],
)
def test_later_files_complete_or_widen_a_type(tmp_path, values):
    for number, value in enumerate(values):
        parquet(tmp_path, str(number), {"v": [value]})
    assert scanned(mr.read_parquet(tmp_path), 2) == [(value,) for value in values]


def test_the_guessed_type_of_a_column_of_nulls_gives_way(tmp_path):
    for number, values in enumerate(
        [pa.nulls(1, pa.float64()), [["x"]], pa.nulls(1, pa.float64())]
    ):
        parquet(tmp_path, str(number), {"v": values})
    assert scanned(mr.read_parquet(tmp_path), 2) == [(None,), (["x"],), (None,)]
    parquet(tmp_path, "3", {"v": [0.5]})
    with pytest.raises(mr.InputError, match="3: column 'v' is double"):
        scanned(mr.read_parquet(tmp_path))


def test_a_reader_opens_only_a_few_of_many_files(tmp_path, monkeypatch):
    for number in range(40):
        parquet(tmp_path, f"{number:02}", {"n": [number], "note": ["x" if number == 2 else None]})
    opened, open_file = [], parquet_schema.ParquetFile
    monkeypatch.setattr(parquet_schema, "ParquetFile", lambda p: opened.append(p) or open_file(p))
    mr.read_parquet(tmp_path, columns=["n"])
    assert len(opened) == 8
    assert scanned(mr.read_parquet(tmp_path))[1:3] == [(1, None), (2, "x")]


def test_types_reconcile_files_that_disagree(tmp_path):
    parquet(tmp_path, "0", {"v": [1], "old": ["a"]})
    parquet(tmp_path, "1", {"v": [0.5], "new": [True]})
    table = mr.read_parquet(tmp_path, types={"v": float, "old": str, "new": bool})
    assert scanned(table, 2) == [(1.0, "a", None), (0.5, None, True)]
    assert scanned(table, keep=("new",)) == [(None,), (True,)]
    with pytest.raises(mr.InputError, match="1: column 'v' is double, and cannot be read as int64"):
        scanned(mr.read_parquet(tmp_path, columns=["v"], types={"v": int}))
    with pytest.raises(mr.InputError, match=r"types= names \['typo'\]"):
        mr.read_parquet(tmp_path, types={"typo": int})


def test_a_delta_lake_table_draws_a_warning(tmp_path):
    parquet(tmp_path, "part-0", {"n": [1]})
    (tmp_path / "_delta_log").mkdir()
    with pytest.warns(UserWarning, match="is a Delta Lake table"):
        assert mr.read_parquet(tmp_path).count().compute() == 1


def test_a_stored_column_that_is_not_read_does_not_prune(tmp_path):
    path = parquet(tmp_path, "in", {"n": [1, 2], "position": [50, 60]})
    table = mr.read_parquet(path, columns=["n"], include_position=True)
    assert table.filter(mr.col("position") == 1).compute()["n"].to_pylist() == [2]


HOUR = 3600 * 10**9
ZONED = [datetime.datetime(1970, 1, 1, hour, tzinfo=datetime.UTC) for hour in (0, 1, 2)]
NAIVE = [moment.replace(tzinfo=None) for moment in ZONED]
STATISTICS_CASES = [
    (pa.uint8(), [0, 127, 255], [-1, 200, 255]),
    (pa.uint32(), [0, 2**31, 2**32 - 1], [1, 2**31]),
    (pa.uint64(), [0, 2**63, 2**64 - 1], [1, 2**63, 2.0**64]),
    (pa.int64(), [-1, 2**53, 2**53 + 1], [2.0**53, 0.5]),
    (pa.float32(), [-0.0, 0.1, float("nan"), 16777216], [0.0, 0.1, 16777217, float("nan")]),
    (pa.decimal128(5, 2), [Decimal("-1.28"), Decimal("0.05"), Decimal("1.28")], [0.05, 1]),
    (pa.decimal128(30, 0), [-(10**25), 127, 128], [Decimal("127.5"), 128]),
    (pa.timestamp("ns", "UTC"), [0, HOUR, HOUR + 1, 2 * HOUR], ZONED),
    (pa.timestamp("s"), [0, 3600, 7200], NAIVE),
    (pa.date32(), [-1, 0, 1], [NAIVE[0].date(), NAIVE[1]]),
    (pa.large_string(), ["", "z", "é", "日" * 2000], ["z", "é", "日"]),
    (pa.binary(), [b"\0", b"\x7f", b"\xff"], [b"\x7f", b"\x80"]),
]


@pytest.mark.parametrize(("type", "values", "constants"), STATISTICS_CASES)
def test_statistics_skip_row_groups_but_no_passing_row(tmp_path, type, values, constants):
    data = {"v": pa.array(random.Random(1).choices([*values, None], k=24), type), "n": range(24)}
    path = parquet(tmp_path, "in", data, row_group_size=2, store_decimal_as_integer=True)
    compares = map(vars(operator).get, ["lt", "le", "gt", "ge", "eq", "ne"])
    conditions = [compare(mr.col("v"), value) for compare in compares for value in constants]
    conditions.append(mr.col("v").isin(constants))
    outcomes = mr.from_table(data).assign(**{str(n): c for n, c in enumerate(conditions)}).compute()
    table, skipped = mr.read_parquet(path), 0
    for number, condition in enumerate(conditions):
        read = {n for (n,) in scanned(table, predicate=condition, keep=("n",))}
        assert read >= set(outcomes.filter(outcomes[str(number)])["n"].to_pylist()), condition
        skipped += 24 - len(read)
    assert skipped


def test_a_long_list_of_constants_skips_row_groups(tmp_path):
    table = mr.read_parquet(parquet(tmp_path, "in", {"n": range(1000)}, row_group_size=100))
    found = table.filter(mr.col("n").isin([*range(299, 99, -1), 100, None])).count().compute()
    assert (found, mr.last_run().counts["row_groups_read"]) == (200, 2)


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        # An old writer compared bytes, and unsigned numbers, as signed.
        ([Decimal("1.00"), Decimal("2.00")], {2: b"\0\xc8", 1: b"\0\xc8"}),
        (["a", "é"], {2: "é".encode(), 1: "é".encode()}),
        (np.array([1, 2**31], np.uint32), {2: b"\0\0\0\x80", 1: b"\0\0\0\x80"}),
        ([1.0, 2.0], {6: struct.pack("<d", 2.0), 5: struct.pack("<d", float("nan"))}),
        ([1, 2], {6: b"\2" * 9, 5: b"\2" * 9}),
        (["aé", "b"], {6: "aé".encode()[:2], 5: b"c"}),
    ],
)
def test_unreliable_statistics_lose_no_row(tmp_path, values, bounds):
    path = parquet(tmp_path, "in", {"v": values})
    with edited_footer(path) as footer:
        chunk_metadata(footer)[12][1] = {id: [BINARY, bound] for id, bound in bounds.items()}
    table = mr.read_parquet(path).filter(mr.col("v") == values[0])
    assert table.compute()["v"].to_pylist() == [values[0]]


def write_grades(folder, groups, **options):
    """Writes a row group for each pair of indices and ordered categories."""
    chunks = [pa.DictionaryArray.from_arrays(*group, ordered=True) for group in groups]
    columns = {"grade": pa.chunked_array(chunks)}
    return mr.read_parquet(parquet(folder, "in", columns, row_group_size=2, **options))


def test_a_later_row_group_may_add_categories(tmp_path):
    table = write_grades(tmp_path, [([1, 0], ["low", "high"]), ([1, 2], ["low", "mid", "high"])])
    assert table.sort("grade").compute()["grade"].to_pylist() == ["low", "mid", "high", "high"]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_categories_of_unknown_order_are_read_but_not_sorted(tmp_path, use_dictionary):
    groups = [([1, 0], ["low", "high"]), ([1, 0], ["mid", "high"])][: 1 + use_dictionary]
    table = write_grades(tmp_path, groups, use_dictionary=use_dictionary)
    assert table.compute()["grade"].to_pylist() == [names[n] for ns, names in groups for n in ns]
    with pytest.raises(TypeError, match="order is unknown"):
        table.sort("grade")


def test_one_file_of_many_may_add_categories(tmp_path):
    for n in range(20):
        names = ["low", "mid", "high"] if n == 1 else ["low", "high"]
        grades = pa.DictionaryArray.from_arrays(range(len(names)), names, ordered=True)
        parquet(tmp_path, f"{n:02}", {"grade": grades})
    grades = mr.read_parquet(tmp_path).sort("grade").compute()["grade"]
    assert grades.to_pylist() == 20 * ["low"] + ["mid"] + 20 * ["high"]
