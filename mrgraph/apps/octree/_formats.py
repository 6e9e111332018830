"""The file formats that `mrgraph octree` reads."""

import re

POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")
FORMATS = ("xyz", "txt", "csv", "parquet", "npy", *POSE_FORMATS)
_EXTENSION = re.compile(rf"\.({'|'.join(FORMATS)})(\.(gz|bgz|bz2|zst|lz4))?$", re.IGNORECASE)


def format_of(path: str) -> str | None:
    """Returns the format that a file's extension names, ignoring any compression suffix."""
    match = _EXTENSION.search(path)
    return match[1].lower() if match else None
