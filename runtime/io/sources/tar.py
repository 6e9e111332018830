"""Reads the members of a tar archive in one pass, without unpacking the archive."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Self

from mrgraph.errors import InputError
from mrgraph.runtime.io.sources.compression import archive_codec, decompressed_chunks
from mrgraph.runtime.io.sources.paths import is_data

_CHUNK_BYTES = 1 << 18
# A larger member is copied to a temporary file.
_MAX_BYTES_IN_MEMORY = 16 << 20


class Member(NamedTuple):
    """A file in an archive. It can be opened, any number of times, until the next is requested."""

    # The archive's path, followed by the member's name as if the archive were a folder.
    path: str
    size: int
    # This is None for a link, whose data is elsewhere.
    open: Callable[[], IO[bytes]] | None
    # How far the archive's file has been read, in bytes.
    position: int


class _CheckedHeader(tarfile.TarInfo):
    """Raises for a damaged or missing header, which `tarfile` takes for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"expected a header at byte {archive.offset:,}") from None


class _ChunkReader:
    """A file of decompressed chunks, which can seek only forwards."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk, self._position = chunks, io.BytesIO(), 0

    def read(self, size: int) -> bytes:
        pieces = [self._chunk.read(size)]
        while (size := size - len(pieces[-1])) and (chunk := next(self._chunks, None)):
            self._chunk = io.BytesIO(chunk)
            pieces.append(self._chunk.read(size))
        self._position += len(data := b"".join(pieces))
        return data

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(position - self._position, _CHUNK_BYTES)):
            pass

    def tell(self) -> int:
        return self._position


def members(
    path: str, start: int, stop: int | None, wants: Callable[[str], bool], spill_dir: str | None
) -> Iterator[Member]:
    """Yields the wanted files whose headers start in a range of the archive. None is its end.

    Only an uncompressed archive may have a range. The headers before the range are read too, since
    nothing else shows where a header starts. `wants` sees them all, except for hidden names.
    Damage raises InputError in the range of the damaged member, or in the last range.
    """
    offset = 0
    with open(path, "rb") as file:
        codec = archive_codec(path)
        chunks = decompressed_chunks(path, codec, _CHUNK_BYTES, file) if codec else iter(())
        stream: Any = _ChunkReader(chunks) if codec else file
        try:
            archive = tarfile.TarFile(fileobj=stream, tarinfo=_CheckedHeader)
            while header := archive.next():
                # Otherwise the archive would keep every header.
                archive.members.clear()  # type: ignore[attr-defined]
                if stop is not None and header.offset >= stop:
                    return
                if (member := _path_of(path, header)) and wants(member) and header.offset >= start:
                    with _opener(archive, header, spill_dir) as open_member:
                        yield Member(member, header.size, open_member, file.tell())
                offset = archive.offset
        except tarfile.TarError as error:
            if start <= offset and (stop is None or offset < stop):
                raise InputError(f"{path} is truncated, damaged or not tar: {error}") from None
        # The checksum of the compressed data comes last.
        for _ in chunks:
            pass


def _path_of(archive: str, header: tarfile.TarInfo) -> str | None:
    """Returns the path of a file or a link, or None for a hidden one and for anything else."""
    if not (header.isfile() or header.islnk() or header.issym()):
        return None
    *folders, name = posixpath.normpath(f"/{header.name}").lstrip("/").split("/")
    is_visible = is_data(name, False) and all(is_data(folder, True) for folder in folders)
    return os.path.join(archive, *folders, name) if is_visible else None


@contextlib.contextmanager
def _opener(
    archive: tarfile.TarFile, header: tarfile.TarInfo, spill_dir: str | None
) -> Iterator[Callable[[], IO[bytes]] | None]:
    """Copies a member's data, and gives a function that opens the copy."""
    if not (header.isfile() and (data := archive.extractfile(header))):
        yield None
    elif header.size <= _MAX_BYTES_IN_MEMORY:
        yield functools.partial(io.BytesIO, data.read())
    else:
        with tempfile.TemporaryFile(dir=spill_dir) as copy:
            shutil.copyfileobj(data, copy, _CHUNK_BYTES)
            copy.flush()
            # The file has no name, so that a killed job leaves nothing behind.
            yield lambda: open(f"/proc/self/fd/{copy.fileno()}", "rb")  # noqa: SIM115
