"""The checkpoint of `mrgraph octree --checkpoint`, which stores the points' keys.

The folder holds the manifest `job.json`, which records the inputs and options that produced the
keys, and the Table checkpoint `keys`. They are written in that order, and each is written
atomically, so a job may be killed at any time.
"""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import mrgraph as mr
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.apps.octree._cube import Cube
from mrgraph.apps.octree._inputs import Dialect, Inputs
from mrgraph.errors import Message, Option

_VERSION = 1
_MANIFEST, _DRAFT, _KEYS = "job.json", "job.json.draft", "keys"


class Checkpoint:
    """A checkpoint folder, and a description of the current job to compare its manifest with."""

    def __init__(
        self, folder: str, inputs: Inputs, bounds: Cube | None, depth: int, shifts: int
    ) -> None:
        """Collective. Records the options, and each input file's size and modification time."""
        self.folder = Path(folder)
        job = {
            "version": _VERSION,
            "files": on_one_rank(lambda: [_file_signature(file) for file in inputs.files]),
            "bounds": bounds,
            "depth": depth,
            "shifts": shifts,
            **dataclasses.asdict(inputs.dialect),
        }
        # The round trip turns tuples into lists, so that the job can equal a stored one.
        self._job = json.loads(json.dumps(job))

    def load(self) -> tuple[Cube, mr.Table] | None:
        """Collective. Returns the stored cube and keys, or None if no keys have been stored."""
        cube = on_one_rank(self._stored_cube)
        return cube and (cube, mr.read_checkpoint(self.folder / _KEYS))

    def store(self, cube: Cube, keys: mr.Table) -> mr.Table:
        """Collective. Writes the manifest and the keys, and returns the stored keys."""
        on_one_rank(lambda: self._write_manifest(cube))
        return keys.checkpoint(self.folder / _KEYS)

    def _stored_cube(self) -> Cube | None:
        """Returns the manifest's cube, or None if no keys have been stored.

        Raises InputError if the folder holds something else, or the keys of a different job.
        """
        entries = set(os.listdir(self.folder)) - {_DRAFT} if self.folder.exists() else set()
        if not entries:
            return None
        try:
            stored = json.loads((self.folder / _MANIFEST).read_bytes())
            cube = Cube(*stored["cube"])
            # A manifest may lack an option, which then had its default.
            job = dataclasses.asdict(Dialect()) | {"shifts": 1} | dict(stored["job"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise self._unusable_error(
                "is neither empty nor a checkpoint of this command"
            ) from None
        if _KEYS not in entries:
            return None
        for name, value in self._job.items():
            if job.get(name) != value:
                raise self._unusable_error(_describe_difference(name, job.get(name), value))
        return cube

    def _write_manifest(self, cube: Cube) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / _DRAFT, "w") as file:
            json.dump({"cube": cube, "job": self._job}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(self.folder / _DRAFT, self.folder / _MANIFEST)

    def _unusable_error(self, reason: str) -> mr.InputError:
        return mr.InputError(
            Message(f"{self.folder} ", reason, "; pass another folder to ", Option("checkpoint"))
        )


def _file_signature(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return path, status.st_size, status.st_mtime_ns


def _describe_difference(name: str, stored: Any, current: Any) -> str:
    """Explains how the manifest's entry `name` differs from that of the current job."""
    if name == "version":
        return "was written by another version of mrgraph"
    if name != "files":
        return Message("was made with a different value of ", Option(name))
    changed = {*map(tuple, stored)} ^ {*map(tuple, current)}
    detail = f"{min(changed)[0]} is new, changed or gone" if changed else "their order differs"
    return f"was made from other files: {detail}"
