"""Messages between a process and the ranks that it started, over Unix sockets.

Only a number and a file descriptor pass through the socket, so a message is never half sent, and
all ranks read one copy of it.
"""

import contextlib
import mmap
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

_NUMBER = struct.Struct("<q")
# A mapping keeps a descriptor open, which only a large body is worth.
_SMALLEST_MAPPED = 16 << 20


class Letter(NamedTuple):
    number: int
    # Writable, and private to the receiver.
    body: memoryview | None


@contextlib.contextmanager
def written(pieces: Sequence[bytes | memoryview]) -> Iterator[IO[bytes]]:
    """A body to send: a file with no name."""
    with _nameless_file() as file:
        file.writelines(pieces)
        file.flush()
        yield file


def send(line: socket.socket, number: int, body: IO[bytes] | None = None) -> None:
    """The other end may have gone. `receive` is what tells of that."""
    with contextlib.suppress(ConnectionError):
        socket.send_fds(line, [_NUMBER.pack(number)], [body.fileno()] if body else [])


def receive(line: socket.socket) -> Letter | None:
    """None once the other end has gone."""
    try:
        head, descriptors, _, _ = socket.recv_fds(line, _NUMBER.size, 1)
    except ConnectionError:
        return None
    if not head:
        return None
    try:
        return Letter(_NUMBER.unpack(head)[0], _read(descriptors[0]) if descriptors else None)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _read(descriptor: int) -> memoryview:
    size = os.fstat(descriptor).st_size
    mapped = mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY)
    return memoryview(mapped) if size >= _SMALLEST_MAPPED else np.array(mapped, np.uint8).data


def _nameless_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return open(os.memfd_create("mrgraph"), "wb")
    return tempfile.TemporaryFile()
