"""The direct reading of compressed HDF5 chunks gives what h5py gives."""

import h5py
import numpy as np
import pytest

from mrgraph.runtime.io.sources.hdf5_chunks import row_reader

ROWS = 50_000


def patterns(rng):
    """Yields values whose matches are short, long, overlapping and far apart."""
    yield rng.integers(100, size=ROWS)
    yield np.zeros(ROWS)
    yield rng.integers(100, size=ROWS // 50).repeat(50)
    for period in 3, 17, 1000:
        yield np.resize(rng.integers(100, size=period), ROWS)


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_any_range_of_rows(tmp_path, compression, shuffle):
    rng = np.random.default_rng(0)
    options = {"chunks": (17_001,), "compression": compression, "shuffle": shuffle}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for dtype in "u1", ">i2", "f4", ">f8", "i8":
            for number, values in enumerate(patterns(rng)):
                file.create_dataset(f"{dtype} {number}", data=values.astype(dtype), **options)
        # LZF stores a chunk as it is if it would grow.
        file.create_dataset("noise", data=rng.integers(1 << 63, size=ROWS), **options)
    with h5py.File(tmp_path / "a.h5") as file:
        for dataset in file.values():
            read = row_reader(dataset)
            assert read != dataset.__getitem__
            some = slice(*sorted(rng.choice(ROWS, 2, replace=False)))
            for rows in slice(0, ROWS), slice(17_001, 34_002), slice(1, 17_002), some:
                assert read(rows).dtype == dataset.dtype
                assert np.array_equal(read(rows), dataset[rows])


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_a_damaged_chunk_is_an_error(tmp_path, compression):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("a", (ROWS,), "i8", chunks=(ROWS,), compression=compression)
        dataset.id.write_direct_chunk((0,), b"\x40garbage")
    with h5py.File(tmp_path / "a.h5") as file, pytest.raises(OSError, match="read"):
        row_reader(file["a"])(slice(0, ROWS))
