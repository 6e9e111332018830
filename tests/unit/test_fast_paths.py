"""Each fast path of Tables must agree with the general path, or with plain Python."""

import datetime
import itertools
import operator
import random
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from large_plans import as_if_large

import mrgraph as mr
from mrgraph import col
from mrgraph.data.batch import Batch
from mrgraph.functions.accumulators.base import RowGroups
from mrgraph.functions.accumulators.counts import Counts
from mrgraph.functions.values import to_numpy
from mrgraph.runtime.algorithms import evaluation
from mrgraph.runtime.algorithms.combining import AggregationTable
from mrgraph.runtime.algorithms.filtering import Predicate
from mrgraph.runtime.algorithms.joining.key_sets import Keys, KeySet
from mrgraph.runtime.io.sources import parquet_snappy

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
DAY = datetime.date(2020, 1, 1)
MOMENT = datetime.datetime(2020, 1, 1)
EDGES = {
    pa.int8(): [-128, 0, 1, 127],
    pa.int64(): [-(2**63), 1, 2**53 + 1, 2**63 - 1],
    pa.uint64(): [0, 1, 2**63, 2**64 - 1],
    pa.float32(): [0.1, 1.0, float("nan"), 2.0**53],
    pa.float64(): [0.1, -0.0, float("inf"), 2.0**53],
    pa.decimal128(9, 2): ["0.10", "1.00", "-0.07", "9999999.99"],
    pa.decimal128(19, 0): [0, 1, 2**63 - 1, -(2**63)],
    pa.decimal128(30, 18): ["0.1", 1, "-9.223372036854775808", "9.223372036854775807"],
    pa.decimal128(38, 3): ["0.1", 1, 10**20, -1],
    pa.date32(): [DAY, DAY.min, DAY.max, DAY],
    pa.timestamp("us"): [MOMENT, MOMENT.min, MOMENT.max, MOMENT],
}
CONSTANTS = [
    1,
    -1,
    300,
    2**53 + 1,
    2**63,
    0.1,
    1e30,
    Decimal("0.095"),
    Decimal(10**19),
    DAY,
    MOMENT,
]


def outcome(expr, batch):
    try:
        result = evaluation.evaluate(expr, batch)
    except (TypeError, ArithmeticError, ValueError) as error:
        return type(error)
    return result.type, repr(result.to_pylist())


def test_bound_kernels_agree_with_the_general_ones(monkeypatch):
    batch = Batch(
        {
            str(type): pa.array(map(Decimal, edges) if pa.types.is_decimal(type) else edges, type)
            for type, edges in EDGES.items()
        }
    )
    names = list(map(col, batch.columns))
    pairs = [*itertools.product(names, names + CONSTANTS), *itertools.product(CONSTANTS, names)]
    functions = [*COMPARISONS[::2], operator.add, operator.sub, operator.mul]
    exprs = [function(*pair) for pair in pairs for function in functions]
    dividing = operator.rshift, operator.floordiv, operator.mod
    constants = [*CONSTANTS, 0, 63, 64, 2**63 - 1, True, None]
    exprs += [function(col("int64"), c) for c in constants for function in dividing]
    exprs += [x.cast(type) for x in names for type in (float, int, pa.decimal128(20, 2))]
    exprs += [y.is_null() for x in names for y in (x, x > 0, mr.where(x > 0, x, None))]
    exprs += [~(x > 0) | ((x == 1) & (x >= 1)) | (x <= -1) & (x != 0) for x in names]
    batches = [batch, batch.slice(0, 2)]
    found = [outcome(expr, part) for expr in exprs for part in batches]
    monkeypatch.setattr(evaluation, "bind", lambda *arguments: None)
    for result, (expr, part) in zip(found, itertools.product(exprs, batches), strict=True):
        assert result == outcome(expr, part), expr


def test_decimals_become_the_nearest_floats():
    rng = random.Random(0)
    for digits in 9, 15, 18:
        numbers = [Decimal(rng.randrange(-(10**digits), 10**digits)).scaleb(-2) for _ in range(500)]
        column = pa.array(numbers, pa.decimal128(18, 2))
        for expr in col("x").cast(float), (col("x") + 0).cast(float):
            floats = evaluation.evaluate(expr, Batch({"x": column})).to_pylist()
            wanted = list(map(float, numbers))
            assert floats == (wanted if digits <= 15 else pytest.approx(wanted, rel=3e-16))


@pytest.mark.parametrize("share", [0.01, 0.9])
def test_a_row_that_one_term_rejects_cannot_raise_in_the_next(share):
    divisors = (np.random.default_rng(0).random(1000) < share) * 2
    batch = Batch({"d": pa.array(divisors)})
    rows = Predicate((col("d") != 0) & (4 // col("d") == 2) & (col("d") < 9)).matching_rows(batch)
    assert rows.tolist() == np.flatnonzero(divisors).tolist()
    with pytest.raises(ZeroDivisionError):
        Predicate((col("d") >= 0) & (4 // col("d") == 2)).matching_rows(batch)


def random_keys(rng, kind, rows):
    low = rng.choice([0, 0, -40, 10**6, 2**63 - 20] if kind == "moving" else [0])
    numbers = [rng.randrange(20) for _ in range(rows)]
    mask = np.array([rng.random() < 0.1 for _ in numbers]) & (rng.random() < 0.2)
    if kind != "text":
        narrow = abs(low) < 100 and rng.random() < 0.5
        return pa.array([low + n for n in numbers], pa.int16() if narrow else pa.int64(), mask=mask)
    entries = pa.array(rng.choices("abcdefghijkl", k=20))
    column = pa.DictionaryArray.from_arrays(pa.array(numbers, pa.int32(), mask=mask), entries)
    return column if rng.random() < 0.8 else column.dictionary_decode()


@pytest.mark.parametrize("seed", range(40))
def test_the_group_cache_gives_each_key_one_group(seed):
    rng, wanted = random.Random(seed), {}
    kinds = rng.choices(["fixed", "fixed", "moving", "text"], k=rng.randint(1, 2))
    names = tuple(f"k{n}" for n in range(len(kinds)))
    table = AggregationTable(names, (("n", mr.count()),), lambda a: a.accumulator(0))
    for _ in range(12):
        rows = rng.choice([3, 1100, 1100])
        batch = Batch(
            {n: random_keys(rng, kind, rows) for n, kind in zip(names, kinds, strict=True)}
        )
        for piece in table.pieces(batch, 1 << 26):
            table.add(piece, ["n"])
        for key in zip(*(column.to_pylist() for column in batch.columns.values()), strict=True):
            wanted[key] = wanted.get(key, 0) + 1
    results = [batch.columns.values() for batch in table.drain(1 << 20, final=True)]
    rows = [row for columns in results for row in zip(*map(as_list, columns), strict=True)]
    assert rows == [(*key, count) for key, count in wanted.items()]


@pytest.mark.parametrize("then", ["stay", "move", "scatter", "leave", "turn null"])
def test_keys_that_cluster_in_a_wide_range_are_cached_in_pages(then):
    rng, wanted = np.random.default_rng(0), Counter()
    table = AggregationTable(("k",), (("n", mr.count()),), lambda a: a.accumulator(0))
    centres = rng.integers(-(10**6), 10**6, 20)
    for number in range(8):
        keys = (rng.choice(centres, 2000) + rng.integers(0, 200, 2000)).tolist()
        if number == 4:
            assert table._cache._pages
            keys[1000:] = {
                "stay": [],
                "move": [key + 10**6 for key in keys],
                "scatter": rng.integers(-(10**6), 10**6, 20_000).tolist(),
                "leave": [2**40],
                "turn null": [None],
            }[then]
        for piece in table.pieces(Batch({"k": pa.array(keys)}), 1 << 24):
            table.add(piece, ["n"])
        wanted.update(keys)
    assert bool(table._cache._pages) == (then not in ("scatter", "leave"))
    results = [batch.columns.values() for batch in table.drain(1 << 20, final=True)]
    rows = [row for columns in results for row in zip(*map(as_list, columns), strict=True)]
    assert rows == list(wanted.items())


def test_the_counts_of_many_groups_carry_out_of_their_bytes():
    rng, counts, group_count = np.random.default_rng(0), Counts(), 0
    wanted = np.zeros(100_000, np.int64)
    for total in 10, 40_000, 40_000, 70_000, 100_000:
        common = rng.choice([0, 7, total // 2, total - 1], 3000)
        groups = np.concatenate([np.arange(group_count, total), common]).astype(np.uint32)
        counts.add(RowGroups(groups, group_count, total), None)
        partial = rng.choice([0, 1, 255, 256, 2**40 + 255], 5000)
        counts.merge(RowGroups(groups[-5000:], total, total), [pa.array(partial[: len(groups)])])
        np.add.at(wanted, groups, 1)
        np.add.at(wanted, groups[-5000:], partial[: len(groups)])
        assert counts.results(0, total).to_pylist() == wanted[:total].tolist()
        group_count = total
    counts.add(RowGroups(np.array([100_000], np.uint32), group_count, 100_002), None)
    assert counts.results(99_999, 100_002).to_pylist() == [wanted[-1], 1, 0]
    assert counts.results(100_001, 100_002).to_pylist() == [0]


def as_list(column):
    return column if isinstance(column, list) else column.to_pylist()


@pytest.mark.parametrize("step", [1, 10**13])
@pytest.mark.parametrize("count", [0, 5, 3000])
def test_a_key_set_finds_all_its_keys_and_few_others(step, count):
    members = (np.arange(count) * 3 - 50) * step
    parts = [Keys.of([pa.array([*part, None], pa.int64())]) for part in np.array_split(members, 2)]
    key_set = KeySet(Keys.concat(parts), 1 << 30)
    probes = np.arange(-100, 9000) * step
    is_member = np.isin(probes, members)
    for column in pa.array(probes), pa.array(probes.tolist(), pa.decimal128(30, 1)):
        found = np.zeros(len(probes), bool)
        found[key_set.matching_rows(["k"], Batch({"k": column}))] = True
        assert found[is_member].all() and found[~is_member].mean() < 0.02
        if (condition := key_set.condition(pa.field("k", column.type))) is not None:
            assert to_numpy(evaluation.evaluate(condition, Batch({"k": column})))[found].all()


@pytest.fixture
def compressible():
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 10**6, 60_000)
    lists = pa.ListArray.from_arrays(np.arange(len(numbers) + 1, dtype=np.int32), numbers)
    texts = pa.array([f"a long row of text {n}" for n in numbers], mask=numbers % 9 == 0)
    return pa.table({"n": numbers, "noise": rng.random(len(numbers)), "l": lists, "text": texts})


@pytest.mark.parametrize(
    ("options", "is_expanded"),
    [
        ({}, True),
        ({"use_dictionary": False, "data_page_size": 1 << 15, "row_group_size": 25_000}, True),
        ({"use_dictionary": False, "data_page_version": "1.0"}, True),
        ({"use_dictionary": False, "data_page_version": "2.0"}, True),
        ({"write_page_checksum": True}, False),
        ({"compression": "zstd"}, False),
    ],
)
def test_snappy_pages_are_decompressed_ahead_of_arrow(
    tmp_path, monkeypatch, compressible, options, is_expanded
):
    growth, expand_page = [], parquet_snappy._expand_page

    def watched(*arguments):
        read, written = expand_page(*arguments)
        growth.append(written - read)
        return read, written

    monkeypatch.setattr(parquet_snappy, "_expand_page", watched)
    pq.write_table(compressible, path := tmp_path / "t.parquet", **options)
    for names in ["n"], ["noise"], compressible.column_names:
        assert mr.read_parquet(path, columns=names).compute() == pq.read_table(path, columns=names)
    assert any(growth) == is_expanded


def test_damaged_pages_give_the_same_outcome_with_and_without_the_fast_paths(
    tmp_path, monkeypatch, compressible
):
    def read():
        try:
            return mr.read_parquet(path).compute()
        except mr.InputError as error:
            assert str(path) in str(error)
            return None

    kinds = pa.array(["x", "y", "z"] * 20_000)
    table = compressible.select(["n"]).append_column("kind", kinds)
    pq.write_table(table, path := tmp_path / "t.parquet", use_dictionary=["kind"])
    whole, group = path.read_bytes(), pq.read_metadata(path).row_group(0)
    starts = [group.column(0).data_page_offset, group.column(1).dictionary_page_offset]
    rng, outcomes = random.Random(0), []
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.choice(starts) + rng.randrange(rng.choice([24, 160]))] = rng.randrange(256)
        path.write_bytes(damaged)
        outcomes.append(read())
        with monkeypatch.context() as patched:
            patched.setattr("mrgraph.runtime.io.sources.parquet_encodings._MAX_BYTES_PER_INDEX", 0)
            patched.setattr("mrgraph.runtime.io.sources.parquet._MAX_WHOLE_BYTES", 0)
            assert read() == outcomes[-1]
    assert any(result is None for result in outcomes)


def test_a_file_that_is_replaced_is_not_read_by_its_old_footer(tmp_path):
    path = tmp_path / "t.parquet"
    for scale in 1, 2:
        column = pa.array([Decimal(n).scaleb(-scale) for n in range(9)], pa.decimal128(9, scale))
        pq.write_table(pa.table({"x": column}), path, store_decimal_as_integer=True)
        with as_if_large():
            assert mr.read_parquet(path).compute()["x"].combine_chunks() == column


def test_a_dictionary_that_falls_back_to_deltas_is_read_as_plain_text(tmp_path):
    ids, path = pa.table({"id": [f"sample-{n:08}" for n in range(9000)]}), tmp_path / "t.parquet"
    pq.write_table(ids, path, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    # PyArrow writes no such chunk, so its list of encodings gets RLE_DICTIONARY in place of RLE.
    path.write_bytes(path.read_bytes().replace(b"\x19\x25\x06\x0e", b"\x19\x25\x10\x0e"))
    assert "RLE_DICTIONARY" in pq.read_metadata(path).row_group(0).column(0).encodings
    assert mr.read_parquet(path).compute() == ids
