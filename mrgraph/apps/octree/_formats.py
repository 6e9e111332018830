"""The file formats that `mrgraph octree` reads."""

import re

POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")
FORMATS = ("xyz", "txt", "csv", "parquet", "npy", "hdf5", *POSE_FORMATS)
# Other suffixes of the same formats. `mr.read_poses` knows those of poses too.
_OTHER_SUFFIXES = {
    "tsv": "csv",
    "h5": "hdf5",
    "he5": "hdf5",
    "nc": "hdf5",
    "nc4": "hdf5",
    "ent": "pdb",
    "dok": "pdb",
    "sd": "sdf",
    "mol": "sdf",
    "mdl": "sdf",
    "ml2": "mol2",
    "sy2": "mol2",
}
_SUFFIXES = "|".join([*FORMATS, *_OTHER_SUFFIXES])
_EXTENSION = re.compile(rf"\.({_SUFFIXES})(\.(gz|bgz|bz2|zst|lz4))?$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz|tbz2?|tzst)$", re.IGNORECASE)


def is_archive(path: str) -> bool:
    """Tests for the name of a tar archive, which is taken to hold poses."""
    return bool(_ARCHIVE.search(path))


def format_of(path: str) -> str | None:
    """Returns the format that a file's extension names, ignoring any compression suffix."""
    match = _EXTENSION.search(path)
    return _OTHER_SUFFIXES.get(suffix := match[1].lower(), suffix) if match else None
