"""Strings that are hard to write correctly, and helpers that inspect written files."""

from pathlib import Path

import mrgraph as mr

AWKWARD = [
    "\ufeffbom",
    "",
    " ",
    "a,b",
    'say "x"',
    '"',
    "x\ny",
    "x\r\ny",
    "\r",
    "NA",
    "é日",
    "\\",
    "\0\x1f",
]


def barrier():
    mr.from_sequence([]).compute()


def written(folder):
    """Returns the concatenated text of a folder's files, in name order."""
    return b"".join(part.read_bytes() for part in sorted(Path(folder).iterdir())).decode()


def snapshot(folder):
    """Collective. Reads everything under a folder, hidden or not, while no rank is writing."""
    barrier()
    found = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    barrier()
    return found
