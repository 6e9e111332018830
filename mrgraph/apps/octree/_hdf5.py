"""Finds the points in an HDF5 file, whose layout the command's options may leave open."""

import importlib
from collections.abc import Sequence
from typing import Any

import mrgraph as mr
from mrgraph.errors import Message, Option

# Simulations store several vectors for each particle, and give the positions one of these names.
_POSITION_NAMES = ("coordinates", "coords", "pos", "position", "positions", "points", "xyz")


def list_datasets(path: str, name: str | None) -> dict[str, Any]:
    """Returns the shape and the field names of the dataset `name`, or of all below that group."""
    try:
        h5py = importlib.import_module("h5py")
        with h5py.File(path) as file:
            root, found = file[name or "/"], {}
            if isinstance(root, h5py.Dataset):
                return {str(name): (root.shape or (), root.dtype.names)}

            def visit(inner: str, _: Any) -> None:
                if isinstance(item := root.get(inner), h5py.Dataset):
                    prefix = f"{name.rstrip('/')}/" if name else ""
                    found[prefix + inner] = item.shape or (), item.dtype.names

            root.visititems_links(visit)
            return found
    except (ImportError, OSError, KeyError):
        mr.read_hdf5(path, {"points": name or "/"})  # This gives the cause.
        raise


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
