"""A checkpoint of the job's keys.

Its folder holds `job.json`, which tells what the keys are made from, and the checkpoint `keys`.
They are written in that order, each whole or not at all, so a job may be killed at any time.
"""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import mrgraph as mr
from mrgraph.apps.octree._cube import Cube
from mrgraph.apps.octree._inputs import Inputs
from mrgraph.errors import Message, Option

T = TypeVar("T")

_VERSION = 1
_MANIFEST, _DRAFT, _KEYS = "job.json", "job.json.draft", "keys"


class Checkpoint:
    def __init__(self, folder: str, inputs: Inputs, bounds: Cube | None, depth: int) -> None:
        """Collective."""
        self.folder = Path(folder)
        job = {
            "version": _VERSION,
            "files": on_one_rank(lambda: [_stamp(file) for file in inputs.files]),
            "bounds": bounds,
            "depth": depth,
            **dataclasses.asdict(inputs.dialect),
        }
        self._job = json.loads(json.dumps(job))

    def load(self) -> tuple[Cube, mr.Table] | None:
        """Collective. What an earlier job left, if it got that far."""
        cube = on_one_rank(self._stored_cube)
        return cube and (cube, mr.read_checkpoint(self.folder / _KEYS))

    def store(self, cube: Cube, keys: mr.Table) -> mr.Table:
        """Collective."""
        on_one_rank(lambda: self._write_manifest(cube))
        return keys.checkpoint(self.folder / _KEYS)

    def _stored_cube(self) -> Cube | None:
        present = set(os.listdir(self.folder)) - {_DRAFT} if self.folder.exists() else set()
        if not present:
            return None
        try:
            stored = json.loads((self.folder / _MANIFEST).read_bytes())
            cube, job = Cube(*stored["cube"]), dict(stored["job"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise self._refusal("is neither empty nor a checkpoint of this command") from None
        if _KEYS not in present:
            return None
        for name, value in self._job.items():
            if job.get(name) != value:
                raise self._refusal(_difference(name, job.get(name), value))
        return cube

    def _write_manifest(self, cube: Cube) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / _DRAFT, "w") as file:
            json.dump({"cube": cube, "job": self._job}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(self.folder / _DRAFT, self.folder / _MANIFEST)

    def _refusal(self, reason: str) -> mr.InputError:
        return mr.InputError(
            Message(f"{self.folder} ", reason, "; give ", Option("checkpoint"), " another folder")
        )


def on_one_rank(action: Callable[[], T]) -> T:
    """Collective. All ranks get the result, or the error."""
    result: T = mr.from_sequence([None]).map(lambda _: action()).compute()[0]
    return result


def _stamp(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return path, status.st_size, status.st_mtime_ns


def _difference(name: str, then: Any, now: Any) -> str:
    if name == "version":
        return "was written by another version of mrgraph"
    if name != "files":
        return Message("was made with another ", Option(name), " than this job's")
    changed = {*map(tuple, then)} ^ {*map(tuple, now)}
    detail = f"{min(changed)[0]} is new, changed or gone" if changed else "their order differs"
    return f"was made from other files: {detail}"
