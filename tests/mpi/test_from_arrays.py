"""Tests `from_arrays`, on arrays of the real h5py, netCDF4, Zarr and xarray."""

import mmap
import os
import pickle
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from array_files import ROWS, TINY, write, write_netcdf
from stealing import eager_stealing, on_all_ranks

import mrgraph as mr
from harness import on_ranks, run_script
from mrgraph import col
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.runtime.io.sources.stored_arrays import StoredArray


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
