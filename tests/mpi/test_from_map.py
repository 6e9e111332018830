"""Tests `from_map`, and functions of batches that yield."""

import random
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from array_files import ROWS, write_netcdf
from stealing import dawdle, eager_stealing, on_all_ranks

import mrgraph as mr
from harness import on_ranks
from mrgraph import col
from mrgraph.apps._one_rank import on_one_rank

SCHEMA = {"n": int, "x": float}


def rows_of(item):
    return [(10 * item + row, item / 2) for row in range(item % 5)]


def in_any_form(item):
    """Returns the item's rows, in a form that depends on the item."""
    import pandas as pd

    n, x = (np.array([row[i] for row in rows_of(item)], t) for i, t in enumerate([int, float]))
    table = pa.table({"n": n, "x": x})
    forms = [
        {"n": n, "x": x},
        pa.concat_tables([table[:1], table[1:]]),
        table.to_reader(max_chunksize=2),
        pd.DataFrame({"n": n, "x": x}, index=n + 7),
        np.rec.fromarrays([n, x.astype(">f8")], names="n,x"),
        table.to_pylist(),
        (batch for batch in table.to_batches(max_chunksize=1)),
    ]
    return forms[item % len(forms)]


def as_tuples(table):
    return [tuple(row.values()) for row in table.compute().to_pylist()]


@on_ranks(1, 3)
def test_batches_of_every_form_keep_the_order_of_their_items():
    expected = [row for item in range(70) for row in rows_of(item)]
    for schema, settings in (None, {}), (SCHEMA, {"buffer": 300, "memory": "1MB"}):
        with mr.Context(**settings):
            table = mr.from_map(in_any_form, range(70), schema=schema)
            assert table.columns == (schema and ["n", "x"])
            assert as_tuples(table) == expected
            sums = table.combine("x", n=mr.sum("n")).sort("x").compute()["n"].to_pylist()
            assert sums == [sum(n for n, _ in rows_of(item)) for item in range(70) if item % 5]
    from_bag = mr.from_map(in_any_form, mr.from_sequence("123").map(int))
    assert as_tuples(from_bag) == expected[:6]
    for items in [], [0], [0, 5, 10, 15]:
        empty = mr.from_map(in_any_form, items, schema=SCHEMA).compute()
        assert (empty.num_rows, empty.schema.types) == (0, [pa.int64(), pa.float64()])
        assert mr.from_map(in_any_form, items).count().compute() == 0


@on_ranks(3)
def test_types_are_declared_or_found_on_any_rank():
    late = mr.from_map(lambda n: {"text": [str(n) if n == 8 else None]}, range(9))
    assert late.compute()["text"].to_pylist() == [None] * 8 + ["8"]
    masked = np.ma.array(np.arange(4, dtype=">i2").reshape(2, 2), mask=[[0, 1], [0, 0]])
    assert as_tuples(mr.from_map(lambda _: {"v": masked}, [0])) == [([0, None],), ([2, 3],)]
    with pytest.raises(mr.TaskError, match="pass schema="):
        mr.from_map(lambda n: {"x": [n]}, [1, 2, 0.5]).compute()
    declared = mr.from_map(lambda n: {"x": [n]}, [1, 2, 0.5], schema={"x": "float32"})
    assert declared.compute()["x"] == pa.chunked_array([[1, 2, 0.5]], pa.float32())


@on_ranks(2)
def test_a_function_that_needs_columns_gets_those_that_the_job_uses(tmp_path):
    data = pa.table({"a": [1, 2], "b": [3, 4], "c": ["x", "y"]})
    on_one_rank(lambda: [pq.write_table(data, tmp_path / str(n)) for n in range(3)])
    asked = []

    def load(path, columns):
        asked.append(columns)
        return pq.read_table(path, columns=columns)

    table = mr.from_map(load, mr.read_files(tmp_path), schema=data.schema)
    assert table.filter(col("c") == "y").aggregate(a=mr.sum("a")).compute() == {"a": 6}
    assert on_all_ranks(asked) == [["a", "c"]] * 3
    assert "columns b" in table.select("b").explain()
    assert table.count().compute() == 6
    whole = mr.from_map(pq.read_table, sorted(tmp_path.iterdir()), schema=data.schema)
    assert as_tuples(whole.select("b")) == [(3,), (4,)] * 3


def test_a_generator_may_refill_its_array():
    def refill(_):
        values = np.empty(1)
        for values[0] in range(0, 6, 3):
            for convert in dict, pa.table, pa.record_batch:
                yield convert({"x": values})
                values += 1

    for table in mr.from_map(refill, [0]), mr.from_table({"x": [0]}).map_batches(refill):
        assert table.compute()["x"].to_pylist() == list(range(6))


def test_a_batch_may_hold_arrays_that_are_still_in_their_files(tmp_path):
    import h5py
    import netCDF4
    import xarray
    import zarr

    def load(path):
        with netCDF4.Dataset(path) as variables, h5py.File(path) as datasets:
            yield {
                "netcdf": variables["filled"],
                "hdf5": datasets["missing"],
                "xarray": xarray.DataArray(np.arange(ROWS), {"time": np.ones(ROWS)}, name="v"),
                "zarr": zarr.array(np.arange(ROWS)),
            }

    write_netcdf(tmp_path / "a.nc")
    assert as_tuples(mr.from_map(load, [tmp_path / "a.nc"]))[:2] == [(0,) * 4, (None, 1, 1, 1)]


@on_ranks(3)
def test_an_error_shows_the_item():
    def fail_midway(item):
        yield {"n": [item], "x": [0.5]}
        yield {"n": [1 // (item - 4)], "x": [0.5]}

    cases = [
        (fail_midway, "ZeroDivisionError"),
        (lambda item: None if item == 4 else [], "a dict of arrays .* not NoneType"),
        (lambda item: {"n": [1]} if item == 4 else [], "the schema has the columns"),
    ]
    for fn, message in cases:
        with pytest.raises(mr.TaskError, match=message) as caught:
            mr.from_map(fn, range(6), schema=SCHEMA).compute()
        assert caught.value.record == "4" and Path(__file__).name in caught.value.line


def test_wrong_arguments_are_refused_at_once():
    for arguments, message in [
        ((range(3), len), "expects a function"),
        ((len, "*.csv"), "a list of items"),
        ((lambda item, columns: item, [1]), "needs schema="),
    ]:
        with pytest.raises(TypeError, match=message):
            mr.from_map(*arguments)


def test_a_resumed_checkpoint_notices_a_changed_file_among_the_items(tmp_path):
    def resume(name, items, load):
        return as_tuples(mr.from_map(load, items).checkpoint(tmp_path / name, resume=True))

    path = tmp_path / "store" / "number"
    path.parent.mkdir()
    path.with_name("zarr.json").touch()
    jobs = [
        ("paths", [path], lambda item: {"n": [int(item.read_text())]}),
        ("tuples", [(str(path), 0)], lambda item: {"n": [int(Path(item[0]).read_text())]}),
        ("nested", [{"in": [path]}], lambda item: {"n": [int(item["in"][0].read_text())]}),
        ("mapped", mr.from_sequence([str(path)]).map(Path), lambda p: {"n": [int(p.read_text())]}),
        ("zarr", [path.parent], lambda item: {"n": [int((item / "number").read_text())]}),
    ]
    for job in jobs * 2:
        path.write_text("1")
        assert resume(*job) == [(1,)]
        path.write_text("2")
        with pytest.raises(mr.InputError, match=r"store(/number)? has changed"):
            resume(*job)


@pytest.mark.alone
@on_ranks(3)
def test_idle_ranks_take_over_items():
    for seed, schema in enumerate([SCHEMA, None] * 2):
        wait, calls = dawdle(seed, 120), []

        def load(item, wait=wait, calls=calls):
            wait(item)
            time.sleep(0.004 * (item < 30))
            calls.append(item)
            yield from ({"n": [n], "x": [x if item > 50 else None]} for n, x in rows_of(item))

        with mr.Context(buffer=random.Random(seed).choice([300, 1 << 20])), eager_stealing(seed):
            table = mr.from_map(load, range(120), schema=schema)
            rows = as_tuples(table.map_batches(dict, format="numpy") if seed > 1 else table)
            assert mr.last_run().counts["loans"]
        assert rows == [(n, x if x > 25 else None) for i in range(120) for n, x in rows_of(i)]
        assert sorted(on_all_ranks(calls)) == list(range(120))


@on_ranks(1, 3)
def test_a_generator_runs_only_as_far_as_its_rows_are_needed():
    def endless(_):
        while True:
            yield {"n": np.arange(1 << 16)}

    assert mr.from_map(endless, range(3), schema={"n": int}).take(2)["n"].to_pylist() == [0, 1]


@on_ranks(3)
def test_map_batches_may_yield():
    times = pa.array([1, None, 3, 4, None, 6], pa.timestamp("ns", "Asia/Tokyo"))
    data = pa.table({"n": range(6), "x": [0.5, None] * 3, "time": times})
    expected = data.take([n for n in range(6) for _ in "ab"])

    def twice(batch):
        for row in range(len(batch["n"])):
            is_dict = isinstance(batch, dict)
            one = {k: v[row : row + 1] for k, v in batch.items()} if is_dict else batch[row:][:1]
            yield from (one, one)

    for format in "numpy", "arrow", "pandas":
        for schema in None, data.schema:
            table = mr.from_table(data)
            assert table.map_batches(twice, format=format, schema=schema).compute() == expected
    assert table.map_batches(lambda batch: iter(()), schema=SCHEMA).compute().num_rows == 0
    with pytest.raises(mr.TaskError, match="ZeroDivisionError") as caught:
        table.select("n").map_batches(lambda batch: ({"n": [1 // n]} for n in (1, 0))).compute()
    assert "'n'" in caught.value.record
