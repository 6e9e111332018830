import h5py
import numpy as np

import mrgraph as mr
from mrgraph import col

for number, count in enumerate([4, 0, 2]):
    with h5py.File(f"snap.{number}.hdf5", "w") as file:
        file["Gas/Coordinates"] = np.full((count, 3), float(number))
        file["Gas/Masses"] = np.ones(count)

gas = mr.read_hdf5("snap.*.hdf5", {"position": "Gas/Coordinates", "mass": "Gas/Masses"})
high = gas.filter(col("position")[2] > 1)
assert high.aggregate(mass=mr.sum("mass")).compute() == {"mass": 2.0}

import zarr

temperature = zarr.create_array("t.zarr", data=np.arange(6.0), chunks=(2,))
with h5py.File("snap.0.hdf5") as file:
    table = mr.from_arrays({"mass": file["Gas/Masses"], "id": np.arange(4)})
    assert table.count().compute() == 4

assert mr.from_arrays({"t": temperature}).aggregate(t=mr.max("t")).compute() == {"t": 5.0}

for run in range(3):
    np.arange(1000 * run, dtype="<i4").tofile(f"run{run}.bin")


def load(path):
    with open(path, "rb") as file:
        while data := file.read(1024):
            yield {"count": np.frombuffer(data, "<i4")}


counts = mr.from_map(load, mr.read_files("run*.bin"), schema={"count": "int32"})
assert counts.count().compute() == 3000
