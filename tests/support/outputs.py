"""Awkward values to write, and ways to look at what was written."""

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
    return b"".join(part.read_bytes() for part in sorted(Path(folder).iterdir())).decode()


def snapshot(folder):
    """Everything under a folder, hidden or not, while no rank is at work on it."""
    barrier()
    found = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    barrier()
    return found
