"""Checks the names that `to_files` is given, and records them in the output's manifest.

The files may have any names, so only the manifest tells them from files that someone added later.
It is a line with the format's name and version, and then a sorted array of little-endian 64-bit
hashes: one for the path of each file, and one for that of each folder with a slash at its end.
"""

import os
from _blake2 import blake2b  # This is hashlib's, which would also spend 4 ms loading OpenSSL.
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrgraph.runtime.io.sinks.folder import MAX_NAME_BYTES

MANIFEST = ".mrgraph-files"
_HEADER = b"mrgraph files 1\n"
_HASH_TYPE = np.dtype("<u8")
# This leaves room for the output's own path, and limits the depth of the folders.
_MAX_PATH_BYTES = 1024


def checked_name(name: Any) -> str:
    """Returns a file's path within the output, in its simplest form. Raises if it is not one."""
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"to_files: a file's name must be text or a path, not {name!r:.80}")
    text = os.fsdecode(name)
    components = [part for part in text.split(os.sep) if part not in ("", os.curdir)]
    if fault := _fault(text, components):
        raise ValueError(f"to_files: the name {text!r:.300} {fault}")
    return os.sep.join(components)


def _fault(text: str, components: Sequence[str]) -> str | None:
    if os.path.isabs(text):
        return "is absolute, but must be relative to the output folder"
    if os.pardir in components:
        return "contains '..', which could lead out of the output folder"
    if os.path.basename(text) in ("", os.curdir):
        return "names a folder, not a file" if text else "is empty"
    if "\0" in text:
        return "contains a NUL character"
    if components[0].lower() == MANIFEST:
        return "is reserved for the list of the output's files"
    try:
        encoded = os.fsencode(text)
    except UnicodeEncodeError as error:
        return f"cannot be encoded: {error.reason}"
    if len(encoded) > _MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
        return f"is too long: it may have {_MAX_PATH_BYTES} bytes, and each part {MAX_NAME_BYTES}"
    return None


def name_hash(name: str) -> bytes:
    return blake2b(os.fsencode(name), digest_size=_HASH_TYPE.itemsize).digest()


def write_manifest(path: str, hashes: bytearray) -> None:
    """Writes the manifest for the joined results of `name_hash`, which it sorts in place."""
    np.frombuffer(hashes, _HASH_TYPE).sort()
    with open(path, "xb") as file:
        file.writelines([_HEADER, hashes])


def listed_in_manifest(folder: Path) -> Callable[[str], bool]:
    """Returns a test for the names in a folder's manifest. Without a valid one, no name passes."""
    manifest = folder / MANIFEST
    try:
        data = manifest.read_bytes() if manifest.is_file() else b""
    except FileNotFoundError:  # Another job is replacing the output.
        data = b""
    if not data.startswith(_HEADER) or len(data) % _HASH_TYPE.itemsize:
        return lambda name: False
    hashes = np.frombuffer(data, _HASH_TYPE, offset=len(_HEADER)).astype(np.uint64, copy=False).data

    def is_listed(name: str) -> bool:
        wanted = int.from_bytes(name_hash(name), "little")
        place = bisect_left(hashes, wanted)
        return name == MANIFEST or (place < len(hashes) and hashes[place] == wanted)

    return is_listed
