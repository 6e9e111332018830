"""The formats that the octree job reads."""

import re

POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")
FORMATS = ("xyz", "txt", "csv", "parquet", "npy", *POSE_FORMATS)
_ENDING = re.compile(rf"\.({'|'.join(FORMATS)})(\.(gz|bgz|bz2|zst|lz4))?$", re.IGNORECASE)


def format_of(path: str) -> str | None:
    match = _ENDING.search(path)
    return match[1].lower() if match else None
