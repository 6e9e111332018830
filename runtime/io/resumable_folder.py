"""The folder of a resumable checkpoint, which only rank 0 changes, apart from journals and parts.

    _job.json                    the description of the job, and a random id
    _unfinished/ID-0-*.journal   the journals of stage 0
    _unfinished/ID-0/            the checkpoint of stage 0, once no work is missing
    _side-0/                     the side of a `try_map` that the job did not take

The last stage's checkpoint is moved up into the folder, with its manifest last. Each change is a
rename or removes what is no longer needed, so a kill at any point leaves a state that can be
continued. The id keeps the files of a job that was replaced, but still runs, from being used.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from typing import Any, NamedTuple

from mrgraph.errors import InputError, Message, Option
from mrgraph.runtime.io import checkpoint_format
from mrgraph.runtime.io.checkpoint_format import JOB_FILE, MANIFEST
from mrgraph.runtime.io.sinks.flushing import flush_to_disk
from mrgraph.runtime.io.sinks.folder import OutputFolder, check_target, output_error_context

_FORMAT = "mrgraph job"
_UNFINISHED = "_unfinished"


def read_job(path: str) -> dict[str, Any] | None:
    """Returns the contents of a folder's job file, or None if it has none."""
    file = os.path.join(path, JOB_FILE)
    return checkpoint_format.read_contents(file, _FORMAT) if os.path.isfile(file) else None


def create(path: str, job: dict[str, Any], overwrite: bool) -> dict[str, Any]:
    """Makes a folder with a job file, all at once, and returns the contents of that file.

    They are another job's if that was faster.
    """
    is_empty = os.path.isdir(path) and not os.listdir(path)
    if os.path.exists(path) and not (overwrite or is_empty or read_job(path)):
        check_target(path, overwrite=True)
        advice = "open it with read_checkpoint, or " * os.path.isfile(os.path.join(path, MANIFEST))
        message = Message(
            "The output was not written with ",
            Option("resume", True),
            f", so its job is unknown; {advice}pass ",
            Option("overwrite", True),
            " to replace it",
        )
        raise FileExistsError(errno.EEXIST, message, path)
    replaces = is_empty or (overwrite and os.path.exists(path))
    check_target(path, overwrite=True)
    job = job | {"id": os.urandom(8).hex()}
    folder = OutputFolder(path, job["id"])
    try:
        with output_error_context(path):
            with open(folder.staged_path(JOB_FILE), "wb") as file:
                file.write(checkpoint_format.manifest_bytes(job, _FORMAT))
            flush_to_disk(file.name)
            folder.publish(replaces)
    except BaseException as error:
        folder.roll_back()
        folder.discard(0)
        if not replaces and isinstance(error, FileExistsError) and (other := read_job(path)):
            return other
        raise
    folder.commit()
    return job


class ResumableFolder(NamedTuple):
    path: str
    job_id: str

    @property
    def _unfinished(self) -> str:
        return os.path.join(self.path, _UNFINISHED)

    def is_complete(self) -> bool:
        """Raises if the folder now belongs to another job."""
        is_complete = os.path.isfile(os.path.join(self.path, MANIFEST))
        # This comes second, so that the manifest was this job's.
        with contextlib.suppress(FileNotFoundError), open(f"{self.path}/{JOB_FILE}", "rb") as file:
            if self.job_id.encode() in file.read():
                return is_complete
        raise InputError(f"the checkpoint {self.path} was removed or replaced during this job")

    def stage(self, number: int) -> str:
        """Returns the path of a stage's checkpoint."""
        return os.path.join(self._unfinished, f"{self.job_id}-{number}")

    def side(self, number: int) -> str:
        """Returns the path of the other side of the `try_map` that ends a stage."""
        return os.path.join(self.path, f"_side-{number}")

    def unfinished_side(self, number: int) -> str:
        """Returns where that side is until the checkpoint is complete."""
        return f"{self.stage(number)}.side"

    def journals(self, stage: int) -> list[str]:
        """Returns the paths of a stage's journals, with those of earlier attempts first."""
        with output_error_context(self.path):
            os.makedirs(self._unfinished, exist_ok=True)
        paths = (os.path.join(self._unfinished, name) for name in os.listdir(self._unfinished))
        return sorted(path for path in paths if path.startswith(f"{self.stage(stage)}-"))

    def journal_prefix(self, stage: int, earlier_journals: int) -> str:
        """Returns a start for new journals' paths, which sorts after those of the earlier ones."""
        return f"{self.stage(stage)}-{earlier_journals:09}"

    def remove_journals(self, stage: int) -> None:
        """Frees the space of a stage's journals, once its checkpoint exists."""
        with contextlib.suppress(FileNotFoundError):  # Another job may be doing the same.
            flush_to_disk(self.stage(stage))
            flush_to_disk(self._unfinished)
            for path in self.journals(stage):
                os.remove(path)

    def complete(self, last_stage: int) -> None:
        """Moves the last stage's checkpoint into the folder, and removes all unfinished work."""
        stage = self.stage(last_stage)
        sides = (number for number in range(last_stage) if not os.path.isdir(self.side(number)))
        moves = [(self.unfinished_side(number), self.side(number)) for number in sides]
        with contextlib.suppress(FileNotFoundError):
            parts = (name for name in os.listdir(stage) if name != MANIFEST)
            moves += [(os.path.join(stage, name), os.path.join(self.path, name)) for name in parts]
        # Once the folder is complete, a slower job may write a stage with other parts.
        if not self.is_complete():
            self._move(moves)
            self._move([(os.path.join(stage, MANIFEST), os.path.join(self.path, MANIFEST))])
            checkpoint_format.read_manifest(self.path)
        shutil.rmtree(self._unfinished, ignore_errors=True)

    def _move(self, moves: list[tuple[str, str]]) -> None:
        """Renames what exists of some paths. An earlier attempt may have moved the others."""
        with output_error_context(self.path):
            for old, new in moves:
                with contextlib.suppress(FileNotFoundError):
                    os.rename(old, new)
            flush_to_disk(self.path)
