"""Finds the points in an HDF5 file, whose layout the command's options may leave open."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

import mrgraph as mr
from mrgraph.errors import Message, Option

# Simulations store several vectors for each particle, and give the positions one of these names.
_POSITION_NAMES = ("coordinates", "coords", "pos", "position", "positions", "points", "xyz")


def list_datasets(paths: Sequence[str], name: str | None) -> dict[str, Any]:
    """Returns the shape and the field names of the dataset `name`, or of all below that group.

    The files are looked at until one has rows, and every kind of particle has been met.
    """
    found: dict[str, Any] = {}
    awaited: set[str] | None = None
    for path in paths:
        try:
            with importlib.import_module("h5py").File(path) as file:
                own, lacking = _datasets_in(file, name), _lacking_particles(file, name)
        except (ImportError, OSError):
            mr.read_hdf5(path, {"points": name or "/"})  # This gives the cause.
            raise
        found = own | found | {key: entry for key, entry in own.items() if _has_rows(entry)}
        awaited = lacking if awaited is None else awaited & lacking
        if not awaited and any(map(_has_rows, found.values())):
            break
    if name and not found:
        mr.read_hdf5(paths, {"points": name})  # This gives the cause.
    return found


def _has_rows(entry: tuple[tuple[int, ...], Any]) -> bool:
    return any(entry[0][:1])


def _datasets_in(file: Any, name: str | None) -> dict[str, Any]:
    dataset_class = importlib.import_module("h5py").Dataset
    root, found = file.get(name or "/"), {}
    if isinstance(root, dataset_class):
        return {str(name): (root.shape or (), root.dtype.names)}

    def visit(inner: str, _: Any) -> None:
        if isinstance(item := root.get(inner), dataset_class) and not _is_dimension(item):
            prefix = f"{name.rstrip('/')}/" if name else ""
            found[prefix + inner] = item.shape or (), item.dtype.names

    if hasattr(root, "visititems_links"):
        root.visititems_links(visit)
    return found


def _is_dimension(dataset: Any) -> bool:
    """In netCDF, a dimension is a dataset without values, and may well be named x, y or z."""
    return "netCDF dimension but not" in str(dataset.attrs.get("NAME"))


def _lacking_particles(file: Any, name: str | None) -> set[str]:
    """Returns the groups, of those that `name` allows, that only other files of a snapshot have."""
    header = file["Header"].attrs if "Header" in file else {}
    own, total = (np.ravel(header.get(f"NumPart_{of}", ())) for of in ("ThisFile", "Total"))
    kinds = (n for n, count in enumerate(own[: len(total)]) if count == 0 and total[n])
    groups = {f"PartType{kind}" for kind in kinds}
    top = (name or "").lstrip("/").partition("/")[0]
    return groups & {top} if top else groups


def points_dataset(path: str, datasets: dict[str, Any], axes: Sequence[str]) -> str:
    """Returns the one dataset that has a whole point in each row, or raises."""
    wanted = {axis.casefold() for axis in axes}
    candidates = [
        name
        for name, (shape, fields) in datasets.items()
        if shape[1:] == (3,) or wanted <= {field.casefold() for field in fields or ()}
    ]
    named = [name for name in candidates if name.rpartition("/")[2].lower() in _POSITION_NAMES]
    if len(chosen := named or candidates) == 1:
        return chosen[0]
    problem = "several datasets that may be" if chosen else "no dataset that is clearly"
    raise mr.InputError(
        Message(
            f"{path} has {problem} the points, among {chosen or list(datasets)!r:.400}; name one"
            " that has a point in each row with ",
            Option("dataset"),
            ", or one for each axis with ",
            Option("columns"),
        )
    )
