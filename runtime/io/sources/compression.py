"""Decompresses text files, by the extensions of their names."""

import os
import zlib
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from mrgraph.errors import InputError

# Python decompresses the formats that may end in zeros, and Arrow the others.
try:
    import bz2

    _PADDED_CODECS: tuple[str, ...] = ("gzip", "bz2")
except ImportError:  # Python can be built without it.
    _PADDED_CODECS = ("gzip",)

_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_UNSUPPORTED_ARCHIVES = (".xz", ".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".xlsx")
# The end of each member copies the unused input, and the members of a BGZF file are this small.
_INPUT_BYTES = 1 << 16
# These window bits make zlib accept a gzip header or its own.
_ANY_HEADER = 32 + zlib.MAX_WBITS


def compression_of(path: str) -> str | None:
    """Returns the Arrow codec for a file's extension, or None. Raises for unsupported archives."""
    if path.lower().endswith(_UNSUPPORTED_ARCHIVES):
        raise InputError(
            f"{path} must be unpacked first; the supported extensions are {', '.join(_CODECS)}"
        )
    return _CODECS.get(os.path.splitext(path)[1].lower())


def decompressed_chunks(path: str, codec: str, size: int) -> Iterator[bytes]:
    """Yields a compressed file's data, in non-empty chunks of at most `size` bytes."""
    is_padded = codec in _PADDED_CODECS
    with open(path, "rb", buffering=0) if is_padded else pa.OSFile(path) as file:
        try:
            if is_padded:
                yield from _joined(_decompress_members(file, codec, size), size)
            else:
                with pa.CompressedInputStream(file, codec) as stream:
                    yield from iter(lambda: stream.read(size), b"")
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is truncated, damaged or not {codec}: {error}") from None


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
    return zlib.decompressobj(_ANY_HEADER) if codec == "gzip" else bz2.BZ2Decompressor()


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
