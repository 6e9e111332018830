"""Tests `read_hdf5`, on files of the real h5py and netCDF4."""

import os
import tracemalloc
import warnings
import zlib
from unittest import mock

import h5py
import numpy as np
import pyarrow as pa
import pytest
from array_files import ROWS, TINY, hdf5_rows, write, write_gadget, write_hdf5, write_netcdf

import mrgraph as mr
from harness import on_ranks
from mrgraph import col
from mrgraph.apps._one_rank import on_one_rank

DATASETS = {name: f"group/{name}" for name in hdf5_rows(0, 1)[0]}
LENGTHS = [0, 1, 0, ROWS, 9, 2]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshot")
    for index, length in enumerate(LENGTHS):
        write_hdf5(folder / f"snap.{index}.hdf5", sum(LENGTHS[:index]), length)
    return folder


@on_ranks(1, 3)
def test_files_of_unequal_length_with_datasets_of_every_kind(snapshot):
    expected = hdf5_rows(0, sum(LENGTHS))
    table = mr.read_hdf5(snapshot, DATASETS)
    assert table.schema.field("packed").type == pa.list_(pa.int32(), 3)
    for settings in {}, TINY:
        with mr.Context(**settings):
            assert table.compute().to_pylist() == expected
    assert table.count().compute() == len(expected)
    named = table.filter(col("record")["at"]["ok"]).combine("text", y=mr.sum(col("packed")[1]))
    assert {row["text"]: row["y"] for row in named.compute().to_pylist()} == {
        "é" * k: sum(n + 1 for n in range(6, len(expected)) if n % 3 == k) for k in range(3)
    }
    options = {"include_path": True, "include_position": True, "encoding": None}
    placed = mr.read_hdf5(snapshot / "*.hdf5", ["group/text"], **options).compute()
    assert placed["text"].to_pylist() == [row["text"].encode() for row in expected]
    assert list(zip(*(placed[n].to_pylist() for n in ("path", "position")), strict=True)) == [
        (str(snapshot / f"snap.{index}.hdf5"), row)
        for index, length in enumerate(LENGTHS)
        for row in range(length)
    ]
    with h5py.File(snapshot / "snap.3.hdf5") as file, mr.Context(**TINY):
        opened = mr.from_arrays({name: file[dataset] for name, dataset in DATASETS.items()})
        assert opened.schema == table.schema
        assert opened.compute().to_pylist() == expected[1 : 1 + ROWS]


@on_ranks(3)
def test_large_gzip_chunks_of_any_shape(tmp_path):
    def write_file():
        rng = np.random.default_rng(0)
        with h5py.File(tmp_path / "a.h5", "w") as file:
            for name, shape, dtype, chunks, shuffle in [
                ("flat", (), "f8", (2100,), True),
                ("big", (), ">i4", (4100,), False),
                ("axes", (3,), ">f4", (4500, 1), True),
                ("cube", (5, 3), "u2", (1400, 3, 2), True),
                ("sparse", (), "i8", (2100,), True),
            ]:
                options = {"chunks": chunks, "shuffle": shuffle, "fillvalue": 7}
                dataset = file.create_dataset(name, (9001, *shape), dtype, compression=1, **options)
                rows = 3000 if name == "sparse" else 9001
                dataset[:rows] = rng.integers(1 << 15, size=(rows, *shape))
            # A writer may leave out any filter for one chunk.
            file["flat"].id.write_direct_chunk((2100,), zlib.compress(np.arange(2100.0)), 1)

    on_one_rank(write_file)
    with h5py.File(tmp_path / "a.h5") as file:
        expected = mr.from_table({name: file[name][:] for name in file}).compute()
        for settings in {}, {"block": 5000, "memory": "300KB"}:
            with mr.Context(**settings):
                assert mr.read_hdf5(tmp_path, list(file)).compute() == expected
                assert mr.from_arrays(file).compute() == expected


@on_ranks(3)
def test_empty_datasets_have_any_type_unless_all_are_empty(tmp_path):
    write(tmp_path / "a.h5", v=np.zeros(0))
    write(tmp_path / "b.h5", v=h5py.Empty("f4"))
    write(tmp_path / "c.h5", v=np.ones((2, 3), "i1"))
    assert mr.read_hdf5(tmp_path, "v").compute()["v"].to_pylist() == [[1, 1, 1]] * 2
    for name, type in ("a.h5", pa.float64()), ("b.h5", pa.float32()):
        assert mr.read_hdf5(tmp_path / name, "v").compute() == pa.table({"v": pa.array([], type)})


@on_ranks(3)
def test_a_file_may_lack_the_particles_that_its_header_does_not_count(tmp_path):
    gas, stars = np.ones((1, 3)), np.zeros((2, 3))
    files = [(gas, [], []), ([], stars, []), ([], [], []), (gas, stars, [])]
    on_one_rank(lambda: write_gadget(tmp_path, files))
    for on_error in "raise", "skip":
        table = mr.read_hdf5(tmp_path, "/PartType1/Coordinates", on_error=on_error)
        assert table.compute()["Coordinates"].to_pylist() == [[0, 0, 0]] * 4
        assert not mr.last_run().skipped
    for datasets, message in [
        (["PartType1/Masses"], "snap.1.hdf5 has no dataset 'PartType1/Masses'"),
        (["PartType2/Coordinates"], "snap.0.hdf5 has no dataset 'PartType2/Coordinates'"),
        ({n: f"PartType{n}/Coordinates" for n in "01"}, "snap.0.hdf5 has no dataset 'PartType1"),
    ]:
        with pytest.raises(mr.InputError, match=message):
            mr.read_hdf5(tmp_path, datasets).compute()


@on_ranks(3)
def test_errors_name_the_file_and_the_dataset(tmp_path):
    good = write(tmp_path / "good.h5", a=[1, 2], b=["x", "y"])
    compressed = tmp_path / "damaged.h5"

    def write_damaged():
        with h5py.File(compressed, "w") as file:
            file["b"] = ["x"] * 100
            dataset = file.create_dataset("a", data=range(100), chunks=(10,), compression="gzip")
            dataset.id.write_direct_chunk((90,), b"garbage")
        (tmp_path / "short.h5").write_bytes(good.read_bytes()[:-100])
        (tmp_path / "text.h5").write_text("a,b\n")
        for name, source in ("virtual.h5", ("gone.h5", "a")), ("hollow.h5", ("good.h5", "c")):
            layout = h5py.VirtualLayout((2,), "i8")
            layout[:] = h5py.VirtualSource(*source, (2,))
            with h5py.File(tmp_path / name, "w") as file:
                file.create_virtual_dataset("a", layout)
                file["b"] = ["x", "y"]

    on_one_rank(write_damaged)
    two = {"b": ["x", "y"]}
    cases = {
        write(tmp_path / "missing.h5", a=[1], c=[2]): "no dataset 'b'.*which has 'a', 'c'",
        write(tmp_path / "unequal.h5", a=[1, 2, 3], **two): "'b' has 2 rows, .*'a' has 3",
        write(tmp_path / "floats.h5", a=[0.5, 1], **two): "'a' has the type double, .* int64",
        write(tmp_path / "group.h5", **{"a/x": [1]}): "'a' is not a dataset but a group",
        write(tmp_path / "scalar.h5", a=1, **two): "'a' is a single value",
        write(tmp_path / "complex.h5", a=[1j, 2j], **two): "'a': .* cannot hold .* complex128",
        write(tmp_path / "latin.h5", a=[1], b=[b"\xe9"]): "'b', rows 0 to 0: .* valid utf-8",
        write(tmp_path / "link.h5", a=h5py.ExternalLink("gone.h5", "a")): "no dataset 'a'",
        compressed: r"'a', rows \d+ to 99 cannot be read",
        tmp_path / "short.h5": "not a complete HDF5 file",
        tmp_path / "text.h5": "not a complete HDF5 file",
        tmp_path / "virtual.h5": "'a' takes some of its rows from gone.h5",
        tmp_path / "hollow.h5": "good.h5, dataset 'c', which is missing",
    }
    for path, message in cases.items():
        with pytest.raises(mr.InputError, match=f"{path.name}.*{message}"):
            mr.read_hdf5([good, path], ["a", "b"]).compute()
    with warnings.catch_warnings(action="ignore", category=mr.MrgraphWarning):
        kept = mr.read_hdf5([good, *cases, good], ["a", "b"], on_error="skip").compute()
    assert kept["a"].to_pylist() == [1, 2, 1, 2]
    assert sorted(mr.last_run().skipped) == sorted(map(str, cases))
    latin = mr.read_hdf5(tmp_path / "latin.h5", "b", encoding="latin-1")
    assert latin.compute()["b"].to_pylist() == ["é"]
    # The damaged dataset is not needed.
    assert mr.read_hdf5(compressed, ["a", "b"]).select("b").distinct().count().compute() == 1


def test_wrong_arguments_are_refused_at_once(tmp_path):
    path = write(tmp_path / "a.h5", a=[1], b=[1, 2])
    for datasets in {}, {"a": 1}, [""], None:
        with pytest.raises(TypeError, match="datasets must give"):
            mr.read_hdf5(path, datasets)
    with pytest.raises(ValueError, match="columns of one name"):
        mr.read_hdf5(path, ["x/a", "y/a"])
    no_h5py = mock.patch("importlib.util.find_spec", return_value=None)
    with no_h5py, pytest.raises(ImportError, match="the extra `hdf5`"):
        mr.read_hdf5(path, "a")
    with h5py.File(path, "r+") as file:
        with pytest.raises(mr.InputError, match=r"a\.h5, dataset '/b' has 2 rows, .*'/a' has 1"):
            mr.from_arrays({"a": file["a"], "b": file["b"]})
        for array in file, 3, "text":
            with pytest.raises(TypeError, match="column 'a' must be an array"):
                mr.from_arrays({"a": array})
        with pytest.raises(mr.InputError, match=r"column 'a' .* its length is unknown"):
            mr.from_arrays({"a": mock.MagicMock(shape=(np.nan,))})
        table = mr.from_arrays({"a": file["a"]})
        options = {"compression": 32999, "allow_unknown_filter": True}
        file.create_dataset("filtered", (4,), "i1", chunks=(2,), **options)
    with pytest.raises(mr.InputError, match="'/a' cannot be read: its file has been closed"):
        table.compute()
    with pytest.raises(ImportError, match="'filtered' needs the HDF5 filter 32999"):
        mr.read_hdf5(path, "filtered")


@on_ranks(3)
def test_masked_and_packed_values_are_those_of_netcdf4(tmp_path):
    import netCDF4

    for format in "NETCDF3_CLASSIC", "NETCDF4":
        path = tmp_path / f"{format}.nc"
        on_one_rank(lambda: write_netcdf(path, format))  # noqa: B023
        with netCDF4.Dataset(path) as file, mr.Context(**TINY):
            expected = {name: variable[:].tolist() for name, variable in file.variables.items()}
            table = mr.from_arrays(file.variables)
            assert table.compute().to_pydict() == expected
            assert table.aggregate(n=mr.count("filled")).compute() == {"n": 40}
    assert mr.read_hdf5(path, list(expected)).compute() == pa.table(expected, schema=table.schema)
    with mr.Context(**TINY):
        assert mr.read_hdf5(path, "short").compute()["short"].to_pylist() == expected["short"]
    with pytest.raises(mr.InputError, match=r"NETCDF4\.nc: 'row' is a dimension"):
        mr.read_hdf5(path, "row")
    with pytest.raises(mr.InputError, match=r"CLASSIC\.nc has an older netCDF format"):
        mr.read_hdf5(tmp_path / "NETCDF3_CLASSIC.nc", "short")


def test_long_values_are_read_a_few_at_a_time(tmp_path):
    path = write(tmp_path / "a.h5", v=["x" * 20_000] * 600)
    table = mr.read_hdf5(path, "v").filter(col("v") > "x").count()
    with mr.Context(block=1 << 18, buffer=1 << 18):
        assert table.compute() == 600
        tracemalloc.start()
        table.compute()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 3 << 20


def test_raw_files_that_hold_a_dataset_must_be_whole(tmp_path):
    raw = [(str(tmp_path / name), 0, 40) for name in ("first", "second", "unused")]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=np.arange(9), external=raw)
    table = mr.read_hdf5(tmp_path / "a.h5", "v")
    assert table.compute()["v"].to_pylist() == list(range(9))
    os.truncate(tmp_path / "second", 31)
    with pytest.raises(mr.InputError, match=r"'v' is stored in .*second, which .* truncated"):
        table.compute()


def test_a_scale_of_one_keeps_integers_exact(tmp_path):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("row", 1)
        file.createVariable("v", "i8", "row")[:] = 2**53 + 1
        file["v"].scale_factor = 1.0
    assert mr.read_hdf5(tmp_path / "a.nc", "v").compute()["v"].to_pylist() == [2**53 + 1]
