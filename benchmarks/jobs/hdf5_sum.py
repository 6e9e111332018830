"""Sums a chunked, compressed HDF5 dataset: hdf5_sum.py mrgraph|loop|dask FILE

Each process prints the sum, and the number of bytes that it read while it computed the sum.
"""

import re
import sys
from pathlib import Path

import h5py

DATASET = "values"


def with_mrgraph(path):
    import mrgraph as mr

    return mr.read_hdf5(path, {"x": DATASET}).aggregate(total=mr.sum("x")).compute


def with_loop(path):
    """Each rank sums a contiguous range of chunks, which it reads into one buffer."""
    import numpy as np
    from mpi4py import MPI

    def run():
        comm, total = MPI.COMM_WORLD, 0.0
        with h5py.File(path) as file:
            dataset = file[DATASET]
            (rows,), (step,) = dataset.shape, dataset.chunks
            starts, buffer = range(0, rows, step), np.empty(step, dataset.dtype)
            first, last = (len(starts) * n // comm.size for n in (comm.rank, comm.rank + 1))
            for start in starts[first:last]:
                count = min(step, rows - start)
                dataset.read_direct(buffer, np.s_[start : start + count], np.s_[:count])
                total += buffer[:count].sum()
        return {"total": comm.allreduce(total)}

    return run


def with_dask(path):
    import dask.array

    total = dask.array.from_array(h5py.File(path)[DATASET]).sum()
    return lambda: {"total": total.compute(num_workers=2)}


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


if __name__ == "__main__":
    run = {"mrgraph": with_mrgraph, "loop": with_loop, "dask": with_dask}[sys.argv[1]](sys.argv[2])
    before = bytes_read()
    total = run()["total"]
    sys.stdout.write(f"{total} {bytes_read() - before}\n")
