"""Writes HDF5 and netCDF files with datasets of many kinds, and says what they hold."""

import h5py
import numpy as np

from mrgraph.apps._one_rank import on_one_rank

ROWS = 53
# These settings cut even those rows into many reads and batches.
TINY = {"block": 64, "buffer": 300, "memory": "8KB"}
_COMPOUND = np.dtype(
    [
        ("id", ">u2"),
        ("name", h5py.string_dtype()),
        ("code", "S4"),
        ("at", [("xyz", "<f4", (3,)), ("ok", "?")]),
    ]
)


def hdf5_rows(first, count):
    """Returns the value of each dataset of `write_hdf5`, row by row."""
    return [
        {
            "plain": n,
            "big": n / 4,
            "packed": [n, n + 1, n + 2],
            "cube": [[n, 1], [2, 3]],
            "text": "é" * (n % 3),
            "fixed": f"r{n}",
            "flag": n % 2 == 0,
            "ragged": list(range(n % 4)),
            "record": {
                "id": n,
                "name": f"ü{n}",
                "code": "ab"[: n % 3],
                "at": {"xyz": [n, 0, 0.5], "ok": n > 5},
            },
        }
        for n in range(first, first + count)
    ]


def write_hdf5(path, first, count):
    rows = hdf5_rows(first, count)

    def add(name, dtype, shape=(), chunks=None, convert=lambda value: value, **options):
        options |= {"chunks": chunks, "maxshape": (None, *shape)} if chunks else {}
        dataset = file.create_dataset(f"group/{name}", (count, *shape), dtype, **options)
        values = np.empty((count, *shape), dtype)
        for index, row in enumerate(rows):
            values[index] = convert(row[name])
        if name == "ragged":
            for index, value in enumerate(values):
                dataset[index] = value
        elif count:
            dataset[:] = values

    with h5py.File(path, "w") as file:
        add("plain", "i8")
        add("big", ">f8", chunks=(7,), compression="gzip", shuffle=True, fletcher32=True)
        add("packed", ">i4", (3,), chunks=(10, 1), compression="lzf")
        add("cube", "f2", (2, 2))
        add("text", h5py.string_dtype(), chunks=(4,))
        add("fixed", f"S{len(str(first + count)) + 1}")
        add("flag", "?")
        add("ragged", h5py.vlen_dtype("i2"), convert=lambda value: np.array(value, "i2"))
        add(
            "record",
            _COMPOUND,
            chunks=(9,),
            convert=lambda r: (r["id"], r["name"], r["code"], tuple(r["at"].values())),
        )


def write_netcdf(path, format="NETCDF4"):
    """Writes variables whose missing values are marked in every way that netCDF has."""
    import netCDF4

    numbers = np.arange(ROWS)
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("row", None)
        file.createDimension("axis", 3)

        def add(name, type, values, dimensions=("row",), fill_value=None, **attributes):
            variable = file.createVariable(name, type, dimensions, fill_value=fill_value)
            variable.setncatts(attributes)
            variable[: len(values)] = values

        gaps = np.ma.array(numbers, mask=numbers % 4 == 1)
        add("filled", "i4", gaps, fill_value=-9)
        add("nan", "f4", gaps, fill_value=np.nan)
        for type in "i1", "i2", "f4", "f8", *(("u2", "i8", "u8") if format == "NETCDF4" else ()):
            add(f"default_{type}", type, gaps)
        add("missing", "f8", numbers, missing_value=[3.0, 7.0])
        add("bounded", "i2", numbers, valid_range=np.array([2, 40], "i2"))
        add("above", "f4", numbers, valid_min=np.float32(5))
        add("packed", "i2", gaps / 2, fill_value=-1, scale_factor=np.float32(0.5), add_offset=3.0)
        add("unsigned", "i1", 150 + gaps, fill_value=-1, _Unsigned="true")
        add("unsigned_default", "i2", numbers - 32767, _Unsigned="true")
        add("vector", "f4", np.ma.stack([gaps, gaps[::-1], numbers], 1), ("row", "axis"))
        add("chars", "S1", numbers.astype("S3"), ("row", "axis"), _Encoding="ascii")
        add("latin", "S1", np.full((ROWS, 3), b"\xe9"), ("row", "axis"), _Encoding="latin-1")
        # These end before their unlimited dimension does.
        add("short", "f4", numbers[:20])
        add("short_bytes", "i1", numbers[:1])
        add("short_chars", "S1", numbers[:9].astype("S3"), ("row", "axis"), _Encoding="ascii")
        file.createVariable("unwritten", "i4", ("row", "axis"), fill_value=5)
        if format == "NETCDF4":
            add("text", str, np.array([f"é{n}" for n in numbers], object))
            add("short_text", str, np.array(["a", "é"], object))
            add("axis", "i4", numbers)


def write_gadget(folder, files):
    """Writes a snapshot. Each of `files` has the coordinates of each kind of particle."""
    folder.mkdir(exist_ok=True)
    counts = np.array([list(map(len, kinds)) for kinds in files])
    for index, kinds in enumerate(files):
        with h5py.File(folder / f"snap.{index}.hdf5", "w") as file:
            header = {"NumPart_ThisFile": counts[index], "NumPart_Total": counts.sum(0)}
            file.create_group("Header").attrs.update(header)
            file.update({f"PartType{n}/Coordinates": p for n, p in enumerate(kinds) if len(p)})


def write(path, **datasets):
    """Collective. Writes an HDF5 file, and returns its path."""

    def write_file():
        with h5py.File(path, "w") as file:
            file.update(datasets)

    on_one_rank(write_file)
    return path
