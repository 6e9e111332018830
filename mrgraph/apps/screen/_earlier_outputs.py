"""Keeps the pose files that earlier screens wrote from being read as docking results.

An output often lies among the inputs, as after `mrgraph screen . --output hits`.
"""

import os
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_FILES_BESIDE_BEST = ("ligands.csv", "skipped.csv")


def named_folders(paths: Iterable[Any]) -> list[str]:
    """Returns the folders called `best` that the inputs name themselves. These are read."""
    absolute_paths = (os.path.abspath(os.path.expanduser(os.fsdecode(path))) for path in paths)
    return sorted({folder for path in absolute_paths for folder in _best_folders(path)})


def without_outputs(named: list[str], rows: pa.RecordBatch) -> pa.RecordBatch:
    """Leaves out the rows of files in a screen's `best` folder, unless that is one of `named`."""
    files = rows["file"].filter(pc.match_substring(rows["file"], "/best/"))
    for folder in {f for file in pc.unique(files).to_pylist() for f in _best_folders(file)}:
        beside = (os.path.join(folder, os.pardir, name) for name in _FILES_BESIDE_BEST)
        if folder not in named and all(map(os.path.isfile, beside)):
            rows = rows.filter(pc.invert(pc.starts_with(rows["file"], folder)))
    return rows


def _best_folders(path: str) -> list[str]:
    """Returns each start of the path that is a folder named `best`, with a slash at its end."""
    return [f"{path}/"[: match.end() + 1] for match in re.finditer(r"/best(?=/|$)", path)]
