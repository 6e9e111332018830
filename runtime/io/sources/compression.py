"""Decompresses text files, by the extensions of their names."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
from zlib_ng import zlib_ng

from mrgraph.errors import InputError

# Python decompresses the formats that may end in zeros, and Arrow the others.
try:
    import bz2

    _PADDED_CODECS: tuple[str, ...] = ("gzip", "bz2")
except ImportError:  # Python can be built without it.
    _PADDED_CODECS = ("gzip",)

_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
UNSUPPORTED_ARCHIVES = (".xz", ".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".xlsx")
_TAR = re.compile(r"\.(tar(\.gz|\.bgz|\.bz2|\.zst|\.lz4)?|tgz|tbz2?|tzst)\Z", re.IGNORECASE)
_SHORT_TAR_CODECS = {"tgz": "gzip", "tbz": "bz2", "tbz2": "bz2", "tzst": "zstd"}
# The end of each member copies the unused input, and the members of a BGZF file are this small.
_INPUT_BYTES = 1 << 16
# These window bits make zlib accept a gzip header or its own.
_ANY_HEADER = 32 + zlib_ng.MAX_WBITS
# The library's type stubs declare this class as an instance.
_ZLIB_ERROR: Any = zlib_ng.error


def compression_of(path: str) -> str | None:
    """Returns the Arrow codec for a file's extension, or None. Raises for unsupported archives."""
    if path.lower().endswith(UNSUPPORTED_ARCHIVES):
        raise InputError(
            f"{path} must be unpacked first; the supported extensions are {', '.join(_CODECS)}"
        )
    return _CODECS.get(os.path.splitext(path)[1].lower())


def is_tar(path: str) -> bool:
    """Returns whether a file's name is that of a tar archive, perhaps a compressed one."""
    return _TAR.search(path[-9:]) is not None


def archive_codec(path: str) -> str | None:
    """Returns the Arrow codec of a tar archive or any other file, or None if it has none."""
    suffix = os.path.splitext(path)[1].lower()
    return _CODECS.get(suffix) or _SHORT_TAR_CODECS.get(suffix[1:])


def decompressed_chunks(
    path: str, codec: str, size: int, opened: IO[bytes] | None = None
) -> Iterator[bytes]:
    """Yields a compressed file's data, in non-empty chunks of at most `size` bytes.

    If the file is `opened` already, `path` only names it in errors.
    """
    is_padded = codec in _PADDED_CODECS
    with contextlib.nullcontext(opened) if opened else _open(path, is_padded) as file:
        try:
            if is_padded:
                yield from _joined(_decompress_members(file, codec, size), size)
            else:
                with pa.CompressedInputStream(file, codec) as stream:
                    yield from iter(lambda: stream.read(size), b"")
        except (OSError, EOFError, _ZLIB_ERROR) as error:
            raise InputError(f"{path} is truncated, damaged or not {codec}: {error}") from None


def is_cut_short(error: InputError) -> bool:
    """Tests whether an error of `decompressed_chunks` says only that the file ends too early."""
    # Arrow has no exception class for that, and says it in these words.
    return isinstance(error.__context__, EOFError) or "Truncated compressed" in str(
        error.__context__
    )


def _open(path: str, is_for_python: bool) -> Any:
    return open(path, "rb", buffering=0) if is_for_python else pa.OSFile(path)


def _decompress_members(file: IO[bytes], codec: str, size: int) -> Iterator[bytes]:
    """Yields the data of each member of a gzip or bzip2 file, in pieces of at most `size` bytes.

    Tapes and block devices pad a file with zeros. The tools of these two formats allow that, but
    Arrow does not.
    """
    data = file.read(_INPUT_BYTES)
    while data:
        member = _decompressor(codec)
        while True:
            yield (piece := member.decompress(data, size))
            if member.eof:
                break
            # zlib hands back the input that it has not used, and bz2 keeps it.
            data = getattr(member, "unconsumed_tail", b"")
            if not data and len(piece) < size and not (data := file.read(_INPUT_BYTES)):
                raise EOFError("the file ends in the middle of the compressed data")
        data = member.unused_data.lstrip(b"\0")
        while not data and (more := file.read(_INPUT_BYTES)):
            data = more.lstrip(b"\0")


def _decompressor(codec: str) -> Any:
    # zlib-ng has zlib's interface, and twice its speed.
    return zlib_ng.decompressobj(_ANY_HEADER) if codec == "gzip" else bz2.BZ2Decompressor()


def _joined(pieces: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Joins consecutive pieces into non-empty chunks of at most `size` bytes."""
    pending: list[bytes] = []
    length = 0
    for piece in pieces:
        if length + len(piece) > size:
            yield b"".join(pending)
            pending, length = [], 0
        pending.append(piece)
        length += len(piece)
    if length:
        yield b"".join(pending)
