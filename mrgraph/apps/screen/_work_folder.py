"""The hidden folder next to a screen's output, in which `--resume` keeps unfinished work."""

import os
import shutil
from pathlib import Path

import mrgraph as mr

_MAX_NAME_BYTES = 240


class WorkFolder:
    """It holds the checkpoint of the first pass, and the staged output of each attempt."""

    def __init__(self, output: str) -> None:
        self._output = output
        parent, name = os.path.split(output)
        name = os.fsdecode(os.fsencode(name)[:_MAX_NAME_BYTES])
        self.path = os.path.join(parent, f".{name}.resume")

    def keep(self, rows: mr.Table, overwrite: bool) -> mr.Table:
        """Collective. Does what is left of the first pass, and returns its result."""
        return rows.checkpoint(os.path.join(self.path, "poses"), resume=True, overwrite=overwrite)

    def _marker_of(self, folder: str) -> Path:
        """A folder keeps its inode number when it is renamed."""
        return Path(self.path, f"published-{os.stat(folder).st_ino}")

    def note_publishing(self, staged: str) -> None:
        """Records that a staged folder is about to become the output."""
        self._marker_of(staged).touch()

    def has_published(self) -> bool:
        """Returns whether the output is that of an attempt that was killed just before its end."""
        return os.path.exists(self._output) and self._marker_of(self._output).exists()

    def remove(self) -> None:
        """Renames the checkpoint first, so that a kill cannot leave a part of it to be resumed."""
        os.rename(os.path.join(self.path, "poses"), os.path.join(self.path, os.urandom(8).hex()))
        shutil.rmtree(self.path, ignore_errors=True)
