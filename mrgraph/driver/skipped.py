"""The list of files that a run left out, which is `Run.skipped`."""

import os
from typing import Any, Self


class SkippedFile(str):
    """The absolute path of a file that was left out. It also equals that path as a `Path`."""

    # The message of the error that reading the file gave.
    reason: str

    def __new__(cls, path: str, reason: str) -> Self:
        file = super().__new__(cls, path)
        file.reason = reason
        return file

    @property
    def path(self) -> str:
        return str(self)

    def __eq__(self, other: object) -> bool:
        return self.path == (os.fspath(other) if isinstance(other, os.PathLike) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return SkippedFile, (self.path, self.reason)


class SkippedFiles(list[SkippedFile]):
    """A list in which `in` also finds a relative path, such as the one that the reader got."""

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str | os.PathLike) and super().__contains__(os.path.abspath(path))
