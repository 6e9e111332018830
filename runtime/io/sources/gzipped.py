"""Binary files that may be gzipped. The first bytes tell: many a `.parquet.gz` is plain Parquet."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mrgraph.errors import InputError

_MAGIC = b"\x1f\x8b"


def is_gzipped(path: str) -> bool:
    if not path.lower().endswith(".gz"):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


@contextmanager
def open_binary(path: str) -> Iterator[Any]:
    try:
        with gzip.open(path) if is_gzipped(path) else open(path, "rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from None
