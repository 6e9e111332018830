"""Compresses text files with the codecs that the readers know by the extensions of their names.

In each of these formats, several compressed streams in a row are a valid file. So ranks can
compress the parts of a single file independently.
"""

from typing import IO, Any

import pyarrow as pa

SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "zstd": ".zst", "lz4": ".lz4"}
# This is the level of the gzip tool. Arrow's own is 9, which is several times as slow.
_GZIP_LEVEL = 6


def compressing(file: IO[bytes], codec: str) -> Any:
    """Returns a stream that compresses into a file. Closing it leaves the file open."""
    if codec == "gzip":
        from zlib_ng.gzip_ng import GzipNGFile

        # With no name and no time in the header, equal data gives equal files.
        return GzipNGFile("", "wb", _GZIP_LEVEL, file, mtime=0)  # type: ignore[no-untyped-call]
    return pa.CompressedOutputStream(_KeptOpen(file), codec)


class _KeptOpen:
    """A file for Arrow to write to and close, while the real one stays open."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self.write = file.write

    def close(self) -> None:
        self.closed = True
