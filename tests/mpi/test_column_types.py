"""Known answers for zones, nanoseconds, ordered categories, nulls and declared types."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrgraph as mr
from harness import on_ranks, run_script
from mrgraph import col

SIZES = ["small", "medium", "large"]


def ordered(values, categories=SIZES):
    indices = [None if value is None else categories.index(value) for value in values]
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), categories, ordered=True)


def values_of(table, name):
    return table.compute()[name].to_pylist()


def on_rank_0(write):
    if mr.rank() == 0:
        write()
    mr.broadcast(None)


@on_ranks(3)
def test_times_are_compared_to_the_nanosecond_in_any_zone():
    ticks = pa.array([999, 1000, 1001], pa.timestamp("ns", "Asia/Kolkata"))
    plain = np.array([999, 1000, 1001], "datetime64[ns]")
    table = mr.from_table({"n": [0, 1, 2], "zoned": ticks, "plain": plain})
    microsecond = datetime(1970, 1, 1, microsecond=1, tzinfo=UTC)
    for condition, expected in [
        (col("zoned") >= microsecond, [1, 2]),
        (col("zoned") == ticks[2], [2]),
        (col("zoned") < datetime(9999, 1, 1, tzinfo=UTC), [0, 1, 2]),
        (col("plain") > plain[0], [1, 2]),
        (col("plain").isin([plain[2], datetime(1970, 1, 1)]), [2]),
    ]:
        assert values_of(table.filter(condition), "n") == expected
    with pytest.raises(TypeError, match="one side has a time zone"):
        table.filter(col("plain") < microsecond)
    near = table.merge(table, "plain", within=np.timedelta64(1, "ns"))
    assert near.count().compute() == 7
    assert table.to_bag().to_table("n", "zoned", "plain").compute().equals(table.compute())


@on_ranks(1)
def test_the_hour_that_daylight_saving_repeats_is_two_hours():
    first = datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    both = [first, first.replace(fold=1)]
    table = mr.from_table({"n": [0, 1], "at": both})
    for n, constant in enumerate(both):
        assert values_of(table.filter(col("at").isin([constant])), "n") == [n]
        assert values_of(table.filter(col("at") == constant), "n") == [n]
    with pytest.raises(TypeError, match="one side has a time zone"):
        table.assign(at=col("at").fill_null(datetime(2024, 1, 1)))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "UTC"])
def test_daylight_saving_goes_on_after_2037(tmp_path, zone):
    moments = [
        datetime(year, month, 1, 0, 15, tzinfo=ZoneInfo(zone))
        for year in (2030, 2040, 2500, 9999)
        for month in (1, 7)
    ]
    data = pa.table({"at": pa.array([*moments, None], pa.timestamp("us", zone))})
    local = mr.from_table(data).select(day=col("at").cast(date), time=col("at").cast(time))
    assert values_of(local, "day") == [*map(datetime.date, moments), None]
    assert values_of(local, "time") == [*map(datetime.time, moments), None]
    format, path = "%d/%m/%Y %H:%M", tmp_path / "in.csv"
    path.write_text("\n".join(["at", *(moment.strftime(format) for moment in moments), "NA"]))
    read = mr.read_csv(path, types=data.schema, date_format={"at": format})
    assert read.compute().equals(data)


@on_ranks(1)
def test_times_as_text_are_exact_or_refused(tmp_path):
    """Until 1911, the offset of Paris was 9 minutes and 21 seconds."""
    data = pa.table({"at": pa.array([-(10**10), None, 0], pa.timestamp("s", "Europe/Paris"))})
    mr.from_table(data).to_csv(tmp_path / "out")
    assert mr.read_csv(tmp_path / "out", types=data.schema).compute().equals(data)
    text = values_of(mr.from_table(data).select(at=col("at").cast(str)), "at")
    assert text == ["1653-02-10 06:13:20Z", None, "1970-01-01 01:00:00+0100"]
    endless = mr.from_table({"until": pa.array([2**31 - 1], pa.date32())})
    with pytest.raises(mr.TaskError, match="column 'until' cannot be written as text"):
        endless.to_csv(tmp_path / "endless")


@on_ranks(1)
def test_a_column_that_exports_an_arrow_stream_keeps_its_type():
    """A Polars Series is such a column, and its Python values have no nanoseconds."""
    ticks = pa.chunked_array([[1, 2]], pa.timestamp("ns"))
    members = {"__len__": lambda _: 2, "__arrow_c_stream__": ticks.__arrow_c_stream__}
    assert mr.from_table({"at": type("Series", (), members)()}).compute()["at"].equals(ticks)


@on_ranks(3)
def test_a_merge_carries_lists_that_hold_no_union_values():
    """Arrow crashes if it is asked for the size of such a column after an exchange."""
    union = pa.UnionArray.from_sparse(pa.array([], pa.int8()), [pa.array([], pa.int64())])
    table = mr.from_table({"k": range(6), "lists": pa.ListArray.from_arrays([0] * 7, union)})
    assert values_of(table.merge(table, "k", "outer"), "lists_right") == [[]] * 6


@on_ranks(3)
def test_a_nested_key_keeps_its_nanoseconds():
    times = pa.array([[1], [2], [1], [1001]], pa.list_(pa.time64("ns")))
    assert mr.from_table({"at": times}).distinct().count().compute() == 3
    with pytest.raises(ValueError, match="column 'last' is time64"):
        mr.from_table({"at": times.values}).aggregate(last=mr.max("at")).compute()


@on_ranks(1, 3)
def test_numpy_batches_keep_copied_nulls_and_compute_nan():
    def change(batch):
        x = batch["x"]
        chosen = np.where(batch["n"] == 0, 5, x)
        computed = {"x": x * 1, "seen": x != x, "sum": x[:, None].sum(axis=1)}
        doubled, filled = x.copy(), x.copy()
        doubled *= 2
        filled[np.isnan(x)] = 0
        changed = {"doubled": doubled, "filled": filled}
        return {"renamed": x, "copy": np.array(x), "chosen": chosen} | computed | changed

    table = mr.from_table({"n": [0, 1, 2], "x": [0.5, None, np.nan]})
    found = {k: repr(v) for k, v in table.map_batches(change).compute().to_pydict().items()}
    assert found == {
        "renamed": "[0.5, None, nan]",
        "copy": "[0.5, None, nan]",
        "chosen": "[5.0, None, nan]",
        "x": "[0.5, nan, nan]",
        "seen": "[False, True, True]",
        "sum": "[0.5, nan, nan]",
        "doubled": "[1.0, nan, nan]",
        "filled": "[0.5, 0.0, 0.0]",
    }
    for rebuild in pa.table, pa.record_batch, lambda batch: {"x": pa.array(batch["x"])}:
        assert repr(values_of(table.map_batches(rebuild), "x")) == "[0.5, None, nan]"


@on_ranks(3)
def test_a_group_returns_its_key_with_the_keys_type():
    seen = pa.array([0, 60, None, 0], pa.timestamp("s", "America/Lima"))
    days = pa.array([0, 1, None, 0], pa.date32())
    sizes = ordered(["small", "large", None, "small"])
    for keys in seen, days, sizes, pa.array([0.5, 2, None, 0.5]):
        for format in "numpy", "arrow":
            table = mr.from_table({"k": keys})
            found = table.reduce("k", lambda g: {"k": g["k"][0], "n": len(g["k"])}, format=format)
            assert found.sort("k").compute().equals(pa.table({"k": keys[:3], "n": [2, 1, 1]}))


@on_ranks(1, 3)
def test_a_column_of_nulls_takes_the_type_that_another_batch_has():
    def label(batch):
        is_last = batch["n"] == 8
        return {
            "text": ["z" if last else None for last in is_last],
            "list": [[1] * int(last) for last in is_last],
        }

    with mr.Context(memory="1KB", buffer=256):
        labelled = mr.from_table({"n": range(9)}).map_batches(label)
        expected = pa.table({"text": [None] * 8 + ["z"], "list": [[]] * 8 + [[1]]})
        assert labelled.compute().equals(expected)
        assert labelled.take(1).equals(expected[:1])
        assert labelled.filter(col("text") > "a").count().compute() == 1
        assert labelled.map_batches(lambda b: b, format="arrow").sort("text").count().compute() == 9
    own = mr.from_local_table({"x": [2.5 if mr.rank() == mr.size() - 1 else None]})
    assert values_of(own, "x") == [None] * (mr.size() - 1) + [2.5]
    unknown = mr.from_table({"n": range(3)}).map_batches(lambda b: {"x": [None] * len(b["n"])})
    assert unknown.compute().equals(pa.table({"x": pa.nulls(3)}))


@on_ranks(3)
def test_concat_does_not_mix_the_types_that_ranks_without_values_chose():
    floats = mr.from_local_table({"x": [2.5] * (mr.rank() == 1)})
    both = mr.concat([floats.repartition(), mr.from_table({"x": [1.0]})])
    assert values_of(both, "x") == [2.5, 1.0]
    with pytest.raises(mr.TaskError, match=r"x: int64.*x: double"):
        mr.concat([floats, mr.from_local_table({"x": [1]})]).aggregate(x=mr.sum("x")).compute()


@on_ranks(3)
def test_ranks_may_have_different_categories():
    def local(*shares):
        return mr.from_local_table({"size": shares[mr.rank()]})

    some = local(ordered(["large"], ["large"]), [], ordered(["medium", "small"]))
    assert values_of(some.sort("size"), "size") == SIZES
    inferred = local(*(ordered([size], [size]) for size in SIZES))
    assert values_of(inferred.sort("size"), "size") == sorted(SIZES)
    opposed = local(ordered(SIZES), ordered(SIZES, SIZES[::-1]), [None])
    assert opposed.distinct().count().compute() == 4
    with pytest.raises(mr.TaskError, match="order is unknown"):
        opposed.sort("size").compute()


@on_ranks(3)
def test_a_rank_that_waits_for_a_type_learns_of_a_failure():
    def fail_at_the_end(batch):
        if 8 in batch["n"]:
            raise KeyError("the last batch")
        return {"x": [None] * len(batch["n"])}

    with pytest.raises(mr.TaskError, match="the last batch"):
        mr.from_table({"n": range(9)}).map_batches(fail_at_the_end).compute()


@on_ranks(2)
def test_ranks_that_lack_types_at_different_steps_do_not_wait_for_each_other():
    """Rank 0 reads nothing from the first function, whose type rank 1 asks for."""

    def notes(batch):
        return {"note": [None] * len(batch["n"])}

    def numbers(rows):
        return [(1,)] if mr.rank() == 0 else [(1,) for _ in rows]

    first = mr.from_table({"n": range(4)}).map_batches(notes).to_bag().map_partitions(numbers)
    second = first.to_table(schema={"n": int}).map_batches(notes).to_bag().map_partitions(list)
    assert second.compute() == [(None,)] * 3


@on_ranks(3)
def test_categories_that_are_inferred_from_each_batch_keep_their_ascending_order():
    def categorize(batch):
        words = batch["word"].tolist()
        return {"word": ordered(words, sorted(set(words)))}

    table = mr.from_table({"word": list("dcbaab")})
    for categorized in table.map_batches(categorize), table.reduce("word", categorize):
        assert values_of(categorized.sort("word"), "word") == list("aabbcd")


@on_ranks(3)
def test_ordered_categories_follow_their_own_order():
    table = mr.from_table({"size": ordered(["large", None, "small", "medium"])})
    assert values_of(table.sort("size"), "size") == [*SIZES, None]
    assert values_of(table.filter(col("size") > "small"), "size") == ["large", "medium"]
    assert table.aggregate(most=mr.max("size")).compute() == {"most": "large"}
    as_text = table.select(size=col("size").cast(str))
    assert values_of(as_text.sort("size"), "size") == [*sorted(SIZES), None]
    with pytest.raises(TypeError, match="'huge' is not one of the categories"):
        table.filter(col("size") > "huge")
    fewer = mr.from_table({"size": ordered(["large"], ["small", "large"])})
    assert values_of(mr.concat([fewer, table]).sort("size"), "size") == [*SIZES, "large", None]
    backwards = mr.from_table({"size": ordered(["large"], SIZES[::-1])})
    with pytest.raises(TypeError, match="column 'size' has ordered categories whose order is unk"):
        mr.concat([backwards, table]).sort("size")


@on_ranks(3)
def test_parquet_files_of_other_programs_give_their_categories(tmp_path):
    def write(name, column):
        on_rank_0(lambda: pq.write_table(pa.table({"size": column}), tmp_path / name, 1))

    write("a.parquet", ordered([None, "large"]))
    write("b.parquet", ordered(["small", "medium"]))
    assert values_of(mr.read_parquet(tmp_path).sort("size"), "size") == [*SIZES, None]
    assert mr.read_parquet(tmp_path).filter(col("size") > "medium").count().compute() == 1
    write("c.parquet", ordered(["small"], SIZES[::-1]))
    assert mr.read_parquet(tmp_path).distinct().count().compute() == 4
    with pytest.raises(TypeError, match="order is unknown"):
        mr.read_parquet(tmp_path).sort("size")


@on_ranks(1)
def test_parquet_output_has_the_types_that_other_programs_expect(tmp_path):
    data = pa.table({"size": ordered(["large"]), "at": pa.array([60], pa.timestamp("s"))})
    mr.from_table(data).to_parquet(tmp_path / "out")
    assert pq.read_table(tmp_path / "out")["size"].equals(data["size"])
    late = mr.read_parquet(tmp_path / "out").filter(col("at") > datetime(1971, 1, 1))
    assert late.compute().equals(data[:0])
    assert not mr.last_run().counts.get("row_groups_read")


@on_ranks(1)
def test_isin_finds_a_decimal_with_more_digits_than_pythons_default_precision():
    largest = Decimal("9" * 36 + ".99")
    table = mr.from_table({"x": pa.array([largest, 1], pa.decimal128(38, 2))})
    assert values_of(table.filter(col("x").isin([largest])), "x") == [largest]


def test_ordered_categories_reach_the_ranks_that_a_context_starts():
    script = """
        import pyarrow as pa, mrgraph as mr
        sizes = pa.DictionaryArray.from_arrays([1, 0], ["small", "large"], ordered=True)
        with mr.Context(ranks=2):
            print(mr.from_table({"size": sizes}).persist().sort("size").compute()["size"][0])
    """
    assert run_script(script).stdout == "small\n"


@on_ranks(1)
def test_python_types_name_column_types():
    row = {"day": date(2024, 2, 29), "at": datetime(2024, 2, 29, 6), "price": Decimal("19.99")}
    schema = {name: type(value) for name, value in row.items()}
    texts = mr.from_table({name: [str(value)] for name, value in row.items()})
    cast = texts.select(**{name: col(name).cast(type) for name, type in schema.items()})
    assert cast.schema.types == [pa.date32(), pa.timestamp("us"), pa.decimal128(38, 9)]
    assert cast.compute().to_pylist() == [row]
    assert mr.from_sequence([row]).to_table(schema=schema).compute().equals(cast.compute())
    assert cast.map_batches(lambda batch: batch, schema=schema).compute().equals(cast.compute())
    with pytest.raises(mr.TaskError, match=r"column 'price' cannot be decimal128\(38, 9\)"):
        mr.from_sequence([(Decimal(1) / 3,)]).to_table(schema={"price": Decimal}).compute()
    with pytest.raises(TypeError, match="is not a column type"):
        col("day").cast(dict)


@on_ranks(1)
def test_a_schema_converts_python_values_but_drops_no_fraction():
    def convert(value, type):
        return values_of(mr.from_sequence([(value,)]).to_table(schema={"x": type}), "x")

    assert convert(date(2024, 2, 29), datetime) == [datetime(2024, 2, 29)]
    assert convert(Decimal("2.5"), float) == [2.5]
    assert convert([2.0, None], pa.list_(pa.int8())) == [[2, None]]
    inner = pa.struct({"a": pa.list_(pa.int8())})
    for value, type in (np.float64(2.5), int), (Decimal("2.5"), int), ({"a": [2.5]}, inner):
        with pytest.raises(mr.TaskError, match=r"column 'x' .* has a fraction"):
            convert(value, type)
