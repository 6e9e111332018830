"""Opens binary files that may be gzipped, for the Parquet and .npy sources."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mrgraph.errors import InputError

_MAGIC = b"\x1f\x8b"


def is_gzipped(path: str) -> bool:
    """Returns whether the file has both the .gz extension and gzip's magic number.

    The name is not enough, because many `.parquet.gz` files are plain Parquet.
    """
    if not path.lower().endswith(".gz"):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


@contextmanager
def open_binary(path: str) -> Iterator[Any]:
    """Opens a file and decompresses it if needed. Damaged gzip data raises InputError."""
    try:
        with gzip.open(path) if is_gzipped(path) else open(path, "rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
