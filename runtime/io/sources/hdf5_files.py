"""Opens HDF5 files and finds their datasets, with errors that name the file and the dataset."""

import importlib.util
import os
import re
import sys
from typing import Any

import numpy as np

from mrgraph.errors import InputError

_MAX_LISTED_NAMES = 20
# The attributes of `/Header` that count a group's rows, in the halo catalogues of Gadget and AREPO.
_CATALOGUE_COUNTS = {
    "Group": ("Ngroups_ThisFile",),
    "Subhalo": ("Nsubgroups_ThisFile", "Nsubhalos_ThisFile"),
}


def import_h5py() -> Any:
    if importlib.util.find_spec("h5py") is None:
        raise ImportError("reading HDF5 needs h5py; install mrgraph with the extra `hdf5`")
    import h5py

    return h5py


def open_file(path: str, **options: Any) -> Any:
    """Opens a file for reading, and returns h5py's `File`."""
    try:
        return import_h5py().File(path, "r", **options)
    except BlockingIOError:
        raise InputError(f"{path} is locked, because a program has it open for writing") from None
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, os.strerror(error.errno), path) from None
        with open(path, "rb") as file:
            if file.read(3) == b"CDF":
                raise InputError(
                    f"{path} has an older netCDF format, which is not HDF5; open it with netCDF4,"
                    " and use from_arrays"
                ) from None
        raise InputError(f"{path} is not a complete HDF5 file: {error}") from None


def find_dataset(file: Any, path: str, name: str) -> Any:
    """Returns a dataset of an open file, and raises if it or one of its filters is missing."""
    h5py = import_h5py()
    try:
        found = file[name]
    except (KeyError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path} has no dataset {name!r}{_why_missing(file, name, error)}"
        ) from None
    if isinstance(found, h5py.Group):
        raise InputError(f"{path}: {name!r} is not a dataset but a group{_contents(found)}")
    if not isinstance(found, h5py.Dataset):
        raise InputError(f"{path}: {name!r} is not a dataset but a named type")
    if _is_bare_dimension(found):
        # A variable is stored under another name if a dimension has its own.
        group, slash, own = name.rpartition("/")
        if (found := file.get(f"{group}{slash}_nc4_non_coord_{own}")) is None:
            raise InputError(f"{path}: {name!r} is a dimension of netCDF, which has no values")
    check_filters(found, f"{path}, dataset {name!r}")
    return found


def _is_bare_dimension(dataset: Any) -> bool:
    """Tests for the dataset of zeros that netCDF makes for a dimension without coordinates."""
    label = dataset.attrs["NAME"] if "NAME" in dataset.attrs else None  # noqa: SIM401
    return isinstance(label, bytes) and label.startswith(b"This is a netCDF dimension but not")


def is_left_out(file: Any, name: str) -> bool:
    """Tests for a dataset that is missing because, by the file's header, it would have no rows.

    Gadget, AREPO, GIZMO and SWIFT write no datasets for the kinds of particles that a file lacks.
    """
    group = name.lstrip("/").partition("/")[0]
    particles = re.fullmatch(r"PartType(\d+)", group)
    attributes = ("NumPart_ThisFile",) if particles else _CATALOGUE_COUNTS.get(group)
    if not attributes or name in file or (header := file.get("Header")) is None:
        return False
    index = int(particles[1]) if particles else 0
    counts = (np.ravel(header.attrs.get(attribute, ())) for attribute in attributes)
    return any(index < len(count) and count[index] == 0 for count in counts)


def _why_missing(file: Any, name: str, error: Exception) -> str:
    """Describes the deepest group that exists on the way to a dataset."""
    group, h5py = file, import_h5py()
    try:
        for part in filter(None, name.split("/")):
            if part not in list(group):
                return f"; there is the group {group.name!r}{_contents(group)}"
            if not isinstance(group := group[part], h5py.Group):
                return f", because {group.name!r} is not a group"
    except (KeyError, OSError, RuntimeError, ValueError):
        pass
    return f" that can be opened: {error.args[0]}"


def _contents(group: Any) -> str:
    names = list(group)
    more = ", ..." * (len(names) > _MAX_LISTED_NAMES)
    listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    return f", which has {listed}{more}" if names else ", which is empty"


def is_dataset(array: Any) -> bool:
    """Tests for a dataset of h5py, without importing that."""
    h5py = sys.modules.get("h5py")
    return h5py is not None and type(array) is h5py.Dataset


def filters_of(dataset: Any) -> dict[int, str]:
    """Returns the name of each filter by its code, in the order in which they were applied."""
    properties = dataset.id.get_create_plist()
    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return {code: name.decode(errors="replace") for code, _, _, name in filters}


def check_filters(dataset: Any, place: str) -> None:
    """Raises if a dataset needs a compression filter that is missing."""
    is_available = import_h5py().h5z.filter_avail
    for code, name in filters_of(dataset).items():
        if not is_available(code) and importlib.util.find_spec("hdf5plugin"):
            importlib.import_module("hdf5plugin")  # This registers its filters.
        if not is_available(code):
            raise ImportError(
                f"{place} needs the HDF5 filter {code} ({name}), which h5py lacks; the package"
                " hdf5plugin has most filters"
            )


def files_of(dataset: Any, place: str) -> list[str]:
    """Returns the files that hold a dataset's values. A link may have led to another file.

    Raises if some of those values are missing, for which HDF5 would give zeros or fill values.
    """
    paths, remaining = [dataset.file.filename], dataset.nbytes
    for name, offset, limit in dataset.external or ():
        remaining -= (size := min(limit, remaining))
        raw = os.path.join(os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()), name)
        if size and not (os.path.isfile(raw) and os.path.getsize(raw) >= offset + size):
            raise InputError(f"{place} is stored in {raw}, which is missing or truncated")
        paths += [raw] * bool(size)
    for file_name, name in _virtual_sources(dataset):
        path = _find_source(dataset, file_name)
        if path is None or _lacks(path, name):
            raise InputError(
                f"{place} takes some of its rows from {file_name}, dataset {name!r}, which is"
                " missing"
            )
        paths.append(path)
    return list(map(os.path.abspath, paths))


def _virtual_sources(dataset: Any) -> list[tuple[str, str]]:
    """Leaves out the dataset's own file, and the patterns that stand for any number of sources."""
    sources = dataset.virtual_sources() if dataset.is_virtual else ()
    names = dict.fromkeys((source.file_name, source.dset_name) for source in sources)
    return [(file, name) for file, name in names if file != "." and "%" not in file + name]


def _lacks(path: str, name: str) -> bool:
    try:
        with import_h5py().File(path, "r") as file:
            return name not in file
    except OSError:  # It may be open with other locks, and so be readable through the dataset.
        return False


def _find_source(dataset: Any, name: str) -> str | None:
    """Looks for the source of a virtual dataset in the places where HDF5 does."""
    own_folder = os.path.dirname(os.path.abspath(dataset.file.filename))
    real_folder = os.path.dirname(os.path.realpath(dataset.file.filename))
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", own_folder).split(":")
    relative = os.path.basename(name) if os.path.isabs(name) else name
    folders = *filter(None, prefixes), own_folder, "", real_folder
    paths = [name] * os.path.isabs(name) + [os.path.join(folder, relative) for folder in folders]
    return next(filter(os.path.isfile, paths), None)
