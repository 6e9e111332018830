"""Tests `read_hdf5` and `from_arrays`, on files of the real h5py, netCDF4 and Zarr."""

import mmap
import os
import pickle
import tracemalloc
import warnings
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pyarrow as pa
import pytest
from array_files import ROWS, hdf5_rows, write_gadget, write_hdf5, write_netcdf
from stealing import eager_stealing, on_all_ranks

import mrgraph as mr
from harness import on_ranks, run_script
from mrgraph import col
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.runtime.io.sources.stored_arrays import StoredArray

DATASETS = {name: f"group/{name}" for name in hdf5_rows(0, 1)[0]}
LENGTHS = [0, 1, 0, ROWS, 9, 2]
TINY = {"block": 64, "buffer": 300, "memory": "8KB"}


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshot")
    for index, length in enumerate(LENGTHS):
        write_hdf5(folder / f"snap.{index}.hdf5", sum(LENGTHS[:index]), length)
    return folder


def write(path, **datasets):
    """Collective. Writes an HDF5 file, and returns its path."""

    def write_file():
        with h5py.File(path, "w") as file:
            file.update(datasets)

    on_one_rank(write_file)
    return path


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


@on_ranks(3)
def test_zarr_xarray_memory_maps_and_arrays_in_memory(tmp_path):
    import xarray
    import zarr

    numbers = np.arange(ROWS)
    stored = {
        "vector": np.stack([numbers, -numbers], 1).astype("f4"),
        "text": np.array([f"é{n}" for n in numbers], "T"),
        "time": numbers.astype("M8[ns]"),
    }

    def write_files():
        for name, values in stored.items():
            chunks = (5, *values.shape[1:])
            options = {"shards": (20, 2)} if name == "vector" else {}
            zarr.create_array(tmp_path / "z", name=name, data=values, chunks=chunks, **options)
        np.save(
            tmp_path / "m.npy", np.rec.fromarrays([numbers, numbers.astype(">f4")], names="a,b")
        )
        write_netcdf(tmp_path / "x.nc")

    on_one_rank(write_files)
    group, mapped = zarr.open_group(tmp_path / "z", mode="r"), np.load(tmp_path / "m.npy", "r")
    private = np.load(tmp_path / "m.npy", "c")["a"]
    private[-1] = -1
    in_memory = {
        "list": [None, *map(str, numbers[1:])],
        "masked": np.ma.array(numbers, mask=numbers % 2),
        "arrow": pa.chunked_array([numbers[:5], numbers[5:]]),
        "mapped": mapped["b"][::-1],
        "private": private,
    }
    with (
        xarray.open_dataset(tmp_path / "x.nc", drop_variables="missing") as labelled,
        mr.Context(**TINY),
    ):
        lazy = {"xarray": labelled["unsigned"], "dask": labelled["bounded"].chunk(8).data}
        table = mr.from_arrays({name: group[name] for name in stored} | in_memory | lazy)
        expected = stored | in_memory | {name: np.asarray(array) for name, array in lazy.items()}
        found, expected = table.compute(), mr.from_table(expected).compute()
    assert found.schema == expected.schema
    assert str(found.to_pylist()) == str(expected.to_pylist())  # NaN equals itself as text.


class Recorded:
    """An array that notes which chunks are read, and returns views of one buffer."""

    def __init__(self, rows, chunk_rows, width=1):
        self.shape, self.chunks, self.reads = (rows, width), (chunk_rows, 1), []
        self._buffer = np.empty((rows, width), int)

    def __getitem__(self, rows):
        self.reads += [range(rows.start, rows.stop)] if rows.stop > rows.start else []
        values = self._buffer[: rows.stop - rows.start]
        values[:] = np.arange(rows.start, rows.stop)[:, None]
        return values

    def times_read(self):
        """Collective. Returns how often each chunk has been read."""
        size = self.chunks[0]
        chunks = (chunk for rows in self.reads for chunk in {row // size for row in rows})
        return Counter(on_all_ranks(chunks))


@on_ranks(1, 3)
def test_each_needed_chunk_is_read_once_by_one_rank():
    for settings in {}, {"block": 512, "memory": "64KB"}:
        arrays = {"a": Recorded(5001, 60), "b": Recorded(5001, 40), "unused": Recorded(5001, 7)}
        table = mr.from_arrays(arrays)
        with mr.Context(**settings), eager_stealing(0):
            assert table.count().compute() == 5001
            found = table.select(a=col("a")[0], b=col("b")[0]).compute()
        assert found.to_pydict() == {name: list(range(5001)) for name in "ab"}
        assert arrays["a"].times_read() == Counter(range(84))
        assert arrays["b"].times_read() == Counter(range(126))
        assert not arrays["unused"].times_read()


def test_a_band_of_chunks_that_exceeds_the_budget_is_read_in_parts():
    wide = Recorded(1000, 500, width=100)
    with mr.Context(memory="256KB", block=1000):
        found = mr.from_arrays({"v": wide}).select(v=col("v")[99]).compute()
    assert found["v"].to_pylist() == list(range(1000))
    assert max(map(len, wide.reads)) * 800 <= 32 << 10


def test_reads_are_limited_by_their_chunks_and_by_the_other_columns():
    tiny, many = Recorded(5000, 1), {str(n): Recorded(20_000, 10) for n in range(20)}
    assert mr.from_arrays({"v": tiny}).compute().num_rows == 5000
    assert max(map(len, tiny.reads)) <= 1024
    with mr.Context(memory="4MB", buffer=1000):
        assert mr.from_arrays(many).compute().num_rows == 20_000
    assert max(map(len, many["0"].reads)) * 8 * len(many) <= 1 << 19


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


def test_a_slice_across_a_memory_map_maps_little_of_it(tmp_path):
    def mapped_bytes():
        return int(Path("/proc/self/statm").read_text().split()[2]) * mmap.PAGESIZE

    def measure(batch):
        return {"bytes": [mapped_bytes() - before], "sum": [batch["v"].sum()]}

    np.save(tmp_path / "a.npy", np.ones((20_000, 500)))
    matrix = np.load(tmp_path / "a.npy", "r")
    for view in matrix[::-1, 3], matrix.T[:2]:
        table, before = mr.from_arrays({"v": view}).map_batches(measure), mapped_bytes()
        found = table.aggregate(bytes=mr.max("bytes"), sum=mr.sum("sum")).compute()
        assert found["sum"] == view.size and found["bytes"] < matrix.nbytes / 2


def test_subclasses_of_numpy_arrays():
    arrays = {
        "matrix": np.eye(2).view(np.matrix),
        "objects": np.ma.array(["a", "b"], object, mask=[0, 1]),
    }
    assert mr.from_arrays(arrays).compute().to_pydict() == {
        "matrix": [[1, 0], [0, 1]],
        "objects": ["a", None],
    }


@on_ranks(3)
def test_ranks_may_have_copies_of_a_file_but_not_different_values(tmp_path):
    with h5py.File(tmp_path / f"{mr.rank()}.h5", "w") as file:
        file.update(same=np.arange(9), own=np.arange(9) + (mr.rank() == 2) * (np.arange(9) == 0))
        assert mr.from_arrays({"v": file["same"]}).compute()["v"].to_pylist() == list(range(9))
        for array in file["own"], file["own"][:], np.ma.array([1, 2], mask=[mr.rank() == 1, 0]):
            with pytest.raises(ValueError, match=r"from_arrays at .* has other"):
                mr.from_arrays({"v": array}).compute()


@on_ranks(3)
def test_lazy_arrays_must_be_the_same_on_all_ranks(tmp_path):
    import xarray

    path, is_changed = tmp_path / f"{mr.rank()}.nc", (np.arange(9) == 1) * (mr.rank() == 2)
    xarray.Dataset({"same": ("row", np.arange(9)), "own": ("row", is_changed)}).to_netcdf(path)
    with xarray.open_dataset(path) as file:
        assert mr.from_arrays({"v": file["same"]}).compute()["v"].to_pylist() == list(range(9))
        shifted = xarray.DataArray(np.arange(9) + mr.rank())
        for array in file["own"], shifted, shifted.chunk(2).data:
            with pytest.raises(ValueError, match=r"from_arrays at .* has other"):
                mr.from_arrays({"v": array}).compute()


def test_a_memory_map_keeps_its_values_when_its_file_is_replaced(tmp_path):
    for name in "a", "b":
        np.save(tmp_path / f"{name}.npy", np.array([name] * 3))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    os.replace(tmp_path / "b.npy", tmp_path / "a.npy")
    with pickle.loads(pickle.dumps(StoredArray.of(mapped))).opened() as array:
        assert array[0:3].tolist() == ["a"] * 3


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


def test_a_resumed_checkpoint_notices_changed_values(tmp_path):
    import zarr

    def resume(name, array):
        table = mr.from_arrays({"v": array}).checkpoint(tmp_path / name, resume=True)
        return table.compute()["v"].to_pylist()

    chunked = zarr.create_array(tmp_path / "z", data=np.arange(9), chunks=(2,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"] = np.arange(9)
        arrays = {"zarr": chunked, "hdf5": file["v"], "wrapped": file["v"].astype("f4")}
        file.flush()
        for name, array in [*arrays.items()] * 2:
            assert resume(name, array) == list(range(9))
        chunked[8] = file["v"][8] = 0
        file.flush()
        for name, array in arrays.items():
            with pytest.raises(mr.InputError, match="has changed"):
                resume(name, array)

    linked = write(tmp_path / "link.h5", v=h5py.ExternalLink("a.h5", "v"))
    mr.read_hdf5(linked, "v").checkpoint(tmp_path / "linked", resume=True)
    os.remove(tmp_path / "a.h5")
    write(tmp_path / "a.h5", v=np.ones(9, int))
    with pytest.raises(mr.InputError, match=r"a\.h5 has changed"):
        mr.read_hdf5(linked, "v").checkpoint(tmp_path / "linked", resume=True)


def test_started_ranks_open_the_arrays_themselves(tmp_path):
    write_netcdf(tmp_path / "a.nc")
    script = """
        import pickle
        import h5py, netCDF4, numpy as np, zarr
        import mrgraph as mr

        numbers = np.arange(53)
        file, variables = h5py.File("a.h5", "w"), netCDF4.Dataset("a.nc").variables
        file["v"] = numbers
        variables["packed"].set_auto_maskandscale(False)
        mapped = np.lib.format.open_memmap("a.npy", "w+", "i8", (53, 10_000))
        mapped[:, 7] = numbers
        arrays = {
            "h5py": file["v"],
            "masked": variables["filled"],
            "raw": variables["packed"],
            "zarr": zarr.create_array("a.zarr", data=numbers, chunks=(10,)),
            "reversed": mapped[::-1, 7],
            "matrix": mapped,
        }
        table = mr.from_arrays(arrays)
        assert len(pickle.dumps(table._node.source)) < 10_000
        with mr.Context(ranks=3):
            found = table.compute().to_pydict()
            assert mr.read_hdf5("a.nc", "filled").compute()["filled"].to_pylist() == found["masked"]
        assert found == {name: array[:].tolist() for name, array in arrays.items()}
    """
    run_script(script, cwd=tmp_path)
