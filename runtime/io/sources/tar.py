"""Reads the members of a tar archive without unpacking it."""

from __future__ import annotations

import array
import contextlib
import functools
import io
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Self

import numpy as np

from mrgraph.errors import InputError
from mrgraph.runtime.io.sources.compression import archive_codec, decompressed_chunks, is_cut_short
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
    def fromtarfile(cls, archive: Any) -> Self:
        follows_zeros, archive.is_in_zeros = archive.is_in_zeros, False
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            # These classes are not public. The first stands for a block of zeros.
            archive.is_in_zeros = type(error).__name__ == "EOFHeaderError"
            is_at_end = type(error).__name__ in ("EmptyHeaderError", "TruncatedHeaderError")
            if archive.is_in_zeros or (is_at_end and follows_zeros):
                raise
            raise tarfile.ReadError(f"expected a header at byte {archive.offset:,}") from None


class _Archive(tarfile.TarFile):
    """Reads on after the zeros that end an archive, since `cat` may have appended another."""

    tarinfo = _CheckedHeader
    ignore_zeros = True
    is_in_zeros = False

    def files(self, path: str) -> Iterator[tuple[str, tarfile.TarInfo]]:
        """Yields the path and header of each file and link that is not hidden."""
        while header := self.next():
            # Otherwise the archive would keep every header.
            self.members.clear()  # type: ignore[attr-defined]
            *folders, name = posixpath.normpath(f"/{header.name}").lstrip("/").split("/")
            is_visible = not name.startswith(".") and all(is_data(f, True) for f in folders)
            if is_visible and (header.isfile() or header.islnk() or header.issym()):
                yield "/".join([path, *folders, name]), header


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
    nothing else shows where a header starts. `wants` sees their paths as well.

    Damaged compressed data raises InputError at once. If the archive is only cut short, or has a
    bad header, the members before that place come first, and only the last range raises.
    """
    replaced = _replaced_files(path)
    with open(path, "rb") as file:
        try:
            archive = _Archive(fileobj=_decompressed(path, file))
            for number, (member, header) in enumerate(archive.files(path)):
                if stop is not None and header.offset >= stop:
                    return
                if wants(member) and header.offset >= start and number not in replaced:
                    with _opener(archive, header, spill_dir) as open_member:
                        yield Member(member, header.size, open_member, file.tell())
        except tarfile.TarError as error:
            if stop is None:
                raise InputError(f"{path} is truncated, damaged or not tar: {error}") from None


def _decompressed(path: str, file: IO[bytes]) -> Any:
    codec = archive_codec(path)
    return _ChunkReader(decompressed_chunks(path, codec, _CHUNK_BYTES, file)) if codec else file


def _replaced_files(path: str) -> set[int]:
    """Returns the numbers of the files that a later one of the same name replaces, as tar has it.

    This pass also reaches the checksum at the end of compressed data, without which no member can
    be trusted.
    """
    hashes = array.array("q")
    with open(path, "rb") as file:
        stream = _decompressed(path, file)
        try:
            with contextlib.suppress(tarfile.TarError):
                hashes.extend(hash(member) for member, _ in _Archive(fileobj=stream).files(path))
            while stream is not file and stream.read(_CHUNK_BYTES):
                pass
        except InputError as error:
            if not is_cut_short(error):
                raise
    order = np.argsort(hashes, kind="stable")
    return set(order[:-1][np.diff(np.asarray(hashes)[order]) == 0].tolist())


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
